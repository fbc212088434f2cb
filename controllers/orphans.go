package controllers

import (
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// orphanRetry is the pause before the API server is asked again about a synchronizer.
const orphanRetry = time.Second

// orphan is a synchronizer in its grace period: deleted, or known only from a label.
type orphan struct {
	checkAt time.Time
	alarm   alarm
	// presumed is set if the watch has not told of the deletion. A watch that
	// broke before the CRD was deleted never will.
	presumed *v1.AllowlistSynchronizer
}

func (c *Controller) orphan(owner string, now time.Time) *orphan {
	if c.orphans[owner] == nil {
		c.orphans[owner] = &orphan{checkAt: now.Add(c.options.OrphanGrace)}
	}
	return c.orphans[owner]
}

func (c *Controller) forgetOrphan(owner string) {
	if o := c.orphans[owner]; o != nil {
		o.alarm.stop()
		delete(c.orphans, owner)
	}
}

// presumeDeleted starts the grace period of a synchronizer that the API server no longer finds.
func (c *Controller) presumeDeleted(s *synchronizer) {
	c.synchronizerDeleted(s.watched.Name)
	c.orphan(s.owner, time.Now()).presumed = s.watched
}

func (c *Controller) attendOrphan(owner string, now time.Time) {
	if !c.ledger.Deleted(owner) {
		return
	}
	o := c.orphan(owner, now)
	switch {
	case now.Before(o.checkAt):
		c.wakeAt(&o.alarm, o.checkAt, func() { c.dueOwners.Insert(owner) })
	case !c.checkingOrphans:
		c.checkOrphans(now)
	}
}

// checkOrphans asks the API server about those whose grace period is over, since
// the watch may not show yet that one has come back. It takes a list, because a
// long name cannot be recovered from its label.
func (c *Controller) checkOrphans(now time.Time) {
	due := maps.Clone(c.orphans)
	maps.DeleteFunc(due, func(_ string, o *orphan) bool { return now.Before(o.checkAt) })
	c.checkingOrphans = true
	c.tasks.Go(func() {
		list, err := c.api.list(c.ctx, synchronizerResource)
		c.post(func() { c.orphansChecked(due, list, err) })
	})
}

func (c *Controller) orphansChecked(due map[string]*orphan, list *metav1.PartialObjectMetadataList, err error) {
	c.checkingOrphans = false
	existing := map[string]types.UID{}
	if err != nil {
		c.logFailure(err, "Cannot confirm that deleted synchronizers are gone")
	} else {
		for i := range list.Items {
			existing[v1.OwnerID(list.Items[i].Name)] = list.Items[i].UID
		}
	}
	for owner, o := range c.orphans {
		c.dueOwners.Insert(owner)
		uid, exists := existing[owner]
		switch {
		case due[owner] != o:
		case o.presumed != nil && o.presumed.UID == uid:
			c.synchronizerChanged(o.presumed)
		case err != nil || exists:
			o.checkAt = time.Now().Add(orphanRetry)
		default:
			c.log.Info("Releasing the allowlists of a deleted synchronizer", "synchronizer", owner)
			c.forgetOrphan(owner)
			c.ledger.Release(owner)
		}
	}
}
