package controllers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// synchronizer is the controller's record of one generation of an AllowlistSynchronizer.
type synchronizer struct {
	// watched is the latest version from the watch, and written the answer to
	// our latest status write. Both have the spec that the plan has.
	watched, written *v1.AllowlistSynchronizer
	attempt          plan.Attempt
	schedule
}

// object returns the newest version known.
func (s *synchronizer) object() *v1.AllowlistSynchronizer {
	if s.written != nil {
		if order, err := resourceversion.CompareResourceVersion(s.written.ResourceVersion, s.watched.ResourceVersion); err == nil && order > 0 {
			return s.written
		}
		s.written = nil
	}
	return s.watched
}

func (c *Controller) synchronizerChanged(object *v1.AllowlistSynchronizer) {
	owner := v1.OwnerID(object.Name)
	c.change(func() {
		s := c.synchronizers[owner]
		if s != nil && s.watched.UID == object.UID && s.watched.Generation == object.Generation {
			known := s.object().ResourceVersion
			if s.watched = object; s.object().ResourceVersion != known {
				c.enqueue(owner)
			}
			return
		}
		if s != nil {
			s.abandonScan()
		}
		c.synchronizers[owner] = &synchronizer{watched: object}
		c.state.SetSpec(owner, c.spec(object))
	})
}

func (c *Controller) spec(object *v1.AllowlistSynchronizer) plan.Spec {
	spec := plan.Spec{
		Bucket:   cmp.Or(object.Spec.BucketName, c.options.Bucket),
		Project:  object.Spec.ProjectNumber,
		Reported: object.Status.ObservedGeneration == object.Generation,
	}
	for _, path := range object.Spec.AllowlistPaths {
		spec.Paths = append(spec.Paths, allowlist.Path(path))
	}
	return spec
}

func (c *Controller) synchronizerDeleted(object *v1.AllowlistSynchronizer) {
	owner := v1.OwnerID(object.Name)
	c.change(func() {
		if s := c.synchronizers[owner]; s != nil {
			s.abandonScan()
		}
		delete(c.synchronizers, owner)
		c.state.Delete(owner)
	})
}

// reconcileSynchronizer starts a scan if one is due, and stores the status. It
// never waits for the bucket.
func (c *Controller) reconcileSynchronizer(ctx context.Context, owner string) (revisit time.Duration, err error) {
	c.mu.Lock()
	s := c.synchronizers[owner]
	if s == nil {
		c.mu.Unlock()
		return c.releaseOrphans(ctx, owner)
	}
	revisit = c.scanIfDue(owner, s)
	object, attempt, report := s.object(), s.attempt, c.state.Report(owner)
	if began := s.unreported; report != nil && !report.Unfinished && !began.IsZero() {
		s.unreported = time.Time{}
		defer func() { syncDuration.Observe(time.Since(began).Seconds()) }()
	}
	c.mu.Unlock()

	switch {
	case report == nil, report.Unfinished && !object.Ready():
		return revisit, nil
	case report.Unfinished:
		// Writes that time out can take minutes, and Ready must not stand for that long.
		attempt = plan.Attempt{}
	case report.Provisional && stillTrue(object, report):
		return revisit, nil
	}
	return revisit, c.storeStatus(ctx, s, object, plan.Status(object, report, attempt))
}

// stillTrue reports whether the stored status can stand until the bucket has
// answered, so that a restart beside a slow bucket does not flap Ready.
func stillTrue(object *v1.AllowlistSynchronizer, report *plan.Report) bool {
	return object.Status.ObservedGeneration == object.Generation &&
		installedNames(report.Files).IsSuperset(installedNames(object.Status.ManagedAllowlistStatus))
}

func (c *Controller) storeStatus(ctx context.Context, s *synchronizer, object *v1.AllowlistSynchronizer, status v1.AllowlistSynchronizerStatus) error {
	if sameStatus(object.Status, status) {
		return nil
	}
	// The resourceVersion ties the status to the very spec that was judged.
	updated := &v1.AllowlistSynchronizer{ObjectMeta: object.ObjectMeta, Spec: object.Spec, Status: status}
	err := c.client.Status().Update(ctx, updated)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		s.written = updated
		c.announce(ctx, updated, object.Status)
	case apierrors.IsConflict(err):
		s.written = nil
		c.queue.AddAfter(request{owner: v1.OwnerID(object.Name)}, 50*time.Millisecond)
	case !apierrors.IsNotFound(err):
		return fmt.Errorf("writing the status: %w", err)
	}
	return nil
}

// sameStatus is a typed comparison: reflection over 2,000 entries would cost more than the rest of a poll.
func sameStatus(a, b v1.AllowlistSynchronizerStatus) bool {
	return a.ObservedGeneration == b.ObservedGeneration && a.Installed == b.Installed &&
		a.LastHandledSyncRequest == b.LastHandledSyncRequest && a.LastSyncAttempt.Equal(b.LastSyncAttempt) &&
		slices.EqualFunc(a.Conditions, b.Conditions, func(a, b metav1.Condition) bool {
			a.LastTransitionTime = b.LastTransitionTime
			return a == b
		}) &&
		slices.EqualFunc(a.ManagedAllowlistStatus, b.ManagedAllowlistStatus, func(a, b v1.ManagedAllowlistStatus) bool {
			return a.FilePath == b.FilePath && a.Phase == b.Phase && a.Generation == b.Generation && a.LastError == b.LastError &&
				slices.Equal(a.Allowlists, b.Allowlists) && a.LastSuccessfulSync.Equal(b.LastSuccessfulSync)
		})
}

// releaseOrphans lets go of a deleted synchronizer's allowlists once its grace period is over.
func (c *Controller) releaseOrphans(ctx context.Context, owner string) (revisit time.Duration, err error) {
	c.mu.Lock()
	left, orphaned := c.state.Orphaned(owner)
	c.mu.Unlock()
	if !orphaned || left > 0 {
		return left, nil
	}
	// The cache may not show yet that it has come back. A list, because a long
	// name cannot be recovered from its label.
	existing := &metav1.PartialObjectMetadataList{}
	existing.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.AllowlistSynchronizerKind + "List"))
	if err := c.uncached.List(ctx, existing); err != nil {
		return 0, fmt.Errorf("confirming that the synchronizer is gone: %w", err)
	}
	if slices.ContainsFunc(existing.Items, func(item metav1.PartialObjectMetadata) bool { return v1.OwnerID(item.Name) == owner }) {
		return time.Second, nil
	}
	log.FromContext(ctx).Info("Releasing the allowlists of a deleted synchronizer")
	c.change(func() { c.state.Release(owner) })
	return 0, nil
}
