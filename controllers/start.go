package controllers

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/internal/follow"
)

// load tells the Controller of every synchronizer and allowlist, now and as they
// change. Nothing is decided before it has heard of all that there are.
func (c *Controller) load(ctx context.Context) error {
	for _, kind := range []client.Object{&v1.AllowlistSynchronizer{}, &v1.WorkloadAllowlist{}} {
		if _, err := c.cache.GetInformer(ctx, kind); err != nil {
			return err
		}
	}
	c.catchUp(ctx, synchronizerResource, &v1.AllowlistSynchronizerList{})
	c.catchUp(ctx, allowlistResource, &v1.WorkloadAllowlistList{})
	err := loadAll(ctx, c, &v1.AllowlistSynchronizer{},
		func(s *v1.AllowlistSynchronizer, _ bool) { c.post(func() { c.synchronizerChanged(s) }) },
		func(s *v1.AllowlistSynchronizer) { c.post(func() { c.synchronizerDeleted(s.Name) }) })
	if err != nil {
		return err
	}
	err = loadAll(ctx, c, &v1.WorkloadAllowlist{},
		func(a *v1.WorkloadAllowlist, inherited bool) {
			installed := plan.Inspect(a)
			c.post(func() { c.allowlistChanged(installed, inherited) })
		},
		func(a *v1.WorkloadAllowlist) { c.post(func() { c.allowlistDeleted(a) }) })
	if err != nil {
		return err
	}
	c.post(func() {
		c.rememberRemovals()
		c.loaded = true
		c.checkIndexes()
		c.log.Info("Syncing", "synchronizers", len(c.synchronizers), "allowlists", len(c.allowlists))
	})
	return nil
}

// loadAll passes on each change to a kind, and returns once those that exist have been passed on.
func loadAll[T client.Object](ctx context.Context, c *Controller, kind T, changed func(object T, initial bool), deleted func(T)) error {
	loaded, err := follow.Changes(ctx, c.cache, kind, changed, deleted)
	if err != nil {
		return err
	}
	select {
	case <-loaded:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Controller) rememberRemovals() {
	for _, s := range c.synchronizers {
		for _, pending := range s.watched.Status.PendingRemovals {
			c.ledger.Remember(pending, time.Now())
		}
	}
}

// catchUp waits until the cache of a kind is as new as the API server. A standby
// whose watch lagged would take the last leader's revocations for drift, and undo them.
func (c *Controller) catchUp(ctx context.Context, resource string, cached client.ObjectList) {
	for ctx.Err() == nil {
		listed, listErr := c.api.list(ctx, resource)
		err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 2*time.Second, true, func(context.Context) (bool, error) {
			return listErr == nil && c.cache.List(ctx, cached, client.UnsafeDisableDeepCopy) == nil && isCurrent(cached, listed), nil
		})
		switch {
		case err == nil || ctx.Err() != nil:
			return
		case listErr != nil:
			c.log.Error(listErr, "Cannot list; syncing has not begun", "resource", resource)
		default:
			c.log.Info("Waiting for the watch to catch up before syncing", "resource", resource)
		}
	}
}

// isCurrent reports whether the cached objects show every change that a list does.
func isCurrent(cached client.ObjectList, listed *metav1.PartialObjectMetadataList) bool {
	if listed.ResourceVersion == "" {
		// The CRD is gone, and no watch will say more.
		return true
	}
	unseen := make(map[string]string, len(listed.Items))
	for i := range listed.Items {
		unseen[listed.Items[i].Name] = listed.Items[i].ResourceVersion
	}
	current := true
	_ = meta.EachListItem(cached, func(item runtime.Object) error {
		object := item.(client.Object)
		version := object.GetResourceVersion()
		if version != unseen[object.GetName()] && !newer(version, listed.ResourceVersion) {
			current = false
		}
		delete(unseen, object.GetName())
		return nil
	})
	return current && len(unseen) == 0
}
