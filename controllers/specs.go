package controllers

import (
	"cmp"
	"time"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/controllers/status"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// synchronizer is the Controller's record of an AllowlistSynchronizer that exists.
type synchronizer struct {
	owner string
	// watched is the latest version from the watch, and written the result of our
	// own status write unless that is older. Both have the spec that the ledger has.
	watched, written *v1.AllowlistSynchronizer
	schedule
	reporter
}

// object returns the newest version known.
func (s *synchronizer) object() *v1.AllowlistSynchronizer { return cmp.Or(s.written, s.watched) }

func (c *Controller) synchronizerChanged(object *v1.AllowlistSynchronizer) {
	owner := v1.OwnerID(object.Name)
	s := c.synchronizers[owner]
	if s != nil && s.watched.UID != object.UID {
		// The watch missed the deletion in between.
		c.synchronizerDeleted(object.Name)
		s = nil
	}
	if s == nil {
		s = &synchronizer{owner: owner}
		c.synchronizers[owner] = s
		c.forgetOrphan(owner)
	}

	before, known := s.watched, s.object()
	switch {
	case !object.Suspended():
		s.frozen = nil
	case c.loaded && before != nil && !before.Suspended():
		// The stored status may not yet tell of the latest listing.
		c.settle()
		s.frozen = status.Freeze(c.ledger.Report(owner))
	}
	s.watched = object
	if s.written != nil && newer(object.ResourceVersion, s.written.ResourceVersion) {
		s.written = nil
	}
	if known != nil && s.object().ResourceVersion == known.ResourceVersion {
		return
	}
	s.reportRetry.until = time.Time{}
	c.dueOwners.Insert(owner)
	if before == nil || before.Generation != object.Generation || before.Suspended() != object.Suspended() {
		s.abandonScan()
		s.schedule = schedule{}
		c.ledger.SetSpec(owner, c.spec(object))
	}
}

func (c *Controller) spec(object *v1.AllowlistSynchronizer) plan.Spec {
	spec := plan.Spec{
		Bucket:        c.options.Bucket,
		DefaultBucket: object.Spec.BucketName == "",
		Project:       object.Spec.ProjectNumber,
		Suspended:     object.Suspended(),
		Reported:      object.Status.ObservedGeneration == object.Generation,
	}
	if !spec.DefaultBucket {
		spec.Bucket = c.options.Allowed.Named(object.Spec.BucketName)
	}
	for _, path := range object.Spec.AllowlistPaths {
		spec.Paths = append(spec.Paths, allowlist.Path(path))
	}
	return spec
}

func (c *Controller) synchronizerDeleted(name string) {
	owner := v1.OwnerID(name)
	s := c.synchronizers[owner]
	if s == nil {
		return
	}
	s.abandonScan()
	s.reportAlarm.stop()
	delete(c.synchronizers, owner)
	c.ledger.Delete(owner)
}
