package controllers

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/controllers/status"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

const (
	// namedInEvent is how many items an Event spells out before it counts the rest.
	namedInEvent = 5
	// maxNote is the API server's limit on an Event's text.
	maxNote = 1024
	// newsPatience is how long the Events of finished syncs give way to the writes of others.
	newsPatience = 10 * time.Second
)

// The reasons of the Events that tell of writes.
const (
	reasonInstalled = "Installed"
	reasonUpdated   = "Updated"
	reasonRestored  = "Restored"
	reasonRemoved   = "Removed"
)

// news is the names written for a synchronizer since its last Events, by reason.
type news map[string]sets.Set[string]

// tellOfWrite logs a write that the API server has accepted, and keeps it for its synchronizers' next Events.
func (c *Controller) tellOfWrite(name string, r request, stored metav1.ObjectMeta) {
	var reason string
	switch {
	case r.Verb == plan.Delete && len(r.Installed.Finalizers) > 0, r.Verb == plan.Unblock && len(stored.Finalizers) > 0:
		// It is still there.
		return
	case r.Verb == plan.Delete || r.Verb == plan.Unblock:
		reason = reasonRemoved
	case r.Verb == plan.Update && stored.ResourceVersion == r.Installed.ResourceVersion:
		// The API server found nothing to change.
		return
	case r.repair:
		reason = reasonRestored
		driftRepairs.Inc()
	case r.Verb == plan.Create:
		reason = reasonInstalled
	default:
		reason = reasonUpdated
	}
	c.log.Info(reason+" allowlist", "allowlist", name, "source", text.Printable(r.Claim.File.String()), "revision", text.Printable(r.Claim.Revision))

	for _, owner := range r.Claim.Owners {
		s := c.synchronizers[owner]
		switch {
		case s == nil:
		case reason != reasonUpdated:
			s.note(reason, name)
		case !slices.Contains(r.Installed.Owners, owner):
			s.note(reasonInstalled, name)
		case !slices.Equal(r.Installed.Owners, r.Claim.Owners) && r.Installed.Revision == r.Claim.Revision:
			// Only another synchronizer's label has changed.
		default:
			s.note(reasonUpdated, name)
		}
	}
}

func (r *reporter) note(reason, name string) {
	if r.news == nil {
		r.news = news{}
	}
	if r.news[reason] == nil {
		r.news[reason] = sets.New[string]()
	}
	r.news[reason].Insert(name)
}

// holdNews lines up a synchronizer's Events, now that its status is stored.
func (c *Controller) holdNews(s *synchronizer) {
	if s.news == nil {
		return
	}
	if len(c.heldNews) == 0 {
		c.heldSince = time.Now()
	}
	c.heldNews.Insert(s)
}

// releaseNews records the Events that are lined up, once no release waits for the API server.
func (c *Controller) releaseNews(now time.Time) {
	busy := c.writing > 0 || c.reporting > 0
	if busy && now.Sub(c.heldSince) < newsPatience {
		return
	}
	for s := range c.heldNews {
		c.tellNews(s)
	}
	clear(c.heldNews)
}

// tellNews records one Event for each kind of write.
func (c *Controller) tellNews(s *synchronizer) {
	for _, reason := range []string{reasonInstalled, reasonUpdated, reasonRemoved} {
		c.event(s.object(), corev1.EventTypeNormal, reason, "allowlist", sets.List(s.news[reason]))
	}
	c.event(s.object(), corev1.EventTypeWarning, reasonRestored, "allowlist", sets.List(s.news[reasonRestored]))
	s.news = nil
}

// tellOfStatus records the files that have begun to fail, and a recovery.
func (c *Controller) tellOfStatus(object *v1.AllowlistSynchronizer, before v1.AllowlistSynchronizerStatus) {
	phases := make(map[string]v1.Phase)
	for _, entry := range before.ManagedAllowlistStatus {
		if entry.Phase != v1.PhaseInstalled {
			phases[entry.FilePath] = entry.Phase
		}
	}
	var failed []string
	for _, entry := range object.Status.ManagedAllowlistStatus {
		// By phase, not by text: some errors differ on every attempt, if only in a port number.
		if entry.Phase != v1.PhaseInstalled && phases[entry.FilePath] != entry.Phase {
			failed = append(failed, status.Problem(entry))
		}
	}
	if note := c.event(object, corev1.EventTypeWarning, "Failed", "file", failed); note != "" {
		c.log.Info("Sync failed", "synchronizer", object.Name, "detail", note)
	}
	if meta.IsStatusConditionFalse(before.Conditions, v1.ConditionReady) && object.Ready() {
		c.recorder.Eventf(object, nil, corev1.EventTypeNormal, "Recovered", "Sync", "Ready again with %s files installed", object.Status.Installed)
	}
}

// event records some items, if there are any, and returns what it said.
func (c *Controller) event(object *v1.AllowlistSynchronizer, kind, reason, noun string, items []string) (note string) {
	if len(items) == 0 {
		return ""
	}
	note = text.Clip(reason+" "+text.Count(len(items), noun)+": "+text.First(items, namedInEvent, ", "), maxNote)
	c.recorder.Eventf(object, nil, kind, reason, "Sync", "%s", note)
	return note
}
