package controllers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

const (
	// namedInEvent is how many items an Event spells out before it counts the rest.
	namedInEvent = 5
	// maxNote is the API server's limit on an Event's text.
	maxNote = 1024
)

// announce records at most one Event for each kind of change between two statuses.
func (c *Controller) announce(ctx context.Context, object *v1.AllowlistSynchronizer, before v1.AllowlistSynchronizerStatus) {
	emit := func(kind, reason, noun string, items []string) {
		if len(items) == 0 {
			return
		}
		note := text.Clip(reason+" "+text.Count(len(items), noun)+": "+text.First(items, namedInEvent, ", "), maxNote)
		c.recorder.Eventf(object, nil, kind, reason, "Sync", "%s", note)
		if kind == corev1.EventTypeWarning {
			log.FromContext(ctx).Info("Sync failed", "detail", note)
		}
	}
	d := diff(before.ManagedAllowlistStatus, object.Status.ManagedAllowlistStatus)
	emit(corev1.EventTypeNormal, "Installed", "allowlist", d.installed)
	emit(corev1.EventTypeNormal, "Updated", "allowlist", d.updated)
	emit(corev1.EventTypeNormal, "Removed", "allowlist", d.removed)
	emit(corev1.EventTypeWarning, "Failed", "file", d.failed)
	if meta.IsStatusConditionFalse(before.Conditions, v1.ConditionReady) && meta.IsStatusConditionTrue(object.Status.Conditions, v1.ConditionReady) {
		c.recorder.Eventf(object, nil, corev1.EventTypeNormal, "Recovered", "Sync", "Ready again with %s files installed", object.Status.Installed)
	}
}

type changes struct{ installed, updated, removed, failed []string }

func diff(before, after []v1.ManagedAllowlistStatus) changes {
	files := make(map[string]v1.ManagedAllowlistStatus, len(before))
	generations := make(map[string]int64, len(before))
	for _, entry := range before {
		files[entry.FilePath] = entry
		for _, name := range entry.Allowlists {
			generations[name] = entry.Generation
		}
	}
	var d changes
	for _, entry := range after {
		// By phase, not by text: some errors differ on every attempt, if only in a port number.
		if entry.Phase != v1.PhaseInstalled && files[entry.FilePath].Phase != entry.Phase {
			d.failed = append(d.failed, plan.Problem(entry))
		}
		for _, name := range entry.Allowlists {
			if generation, was := generations[name]; !was {
				d.installed = append(d.installed, name)
			} else if generation != entry.Generation {
				d.updated = append(d.updated, name)
			}
			delete(generations, name)
		}
	}
	d.removed = sets.List(sets.KeySet(generations))
	return d
}

func installedNames(entries []v1.ManagedAllowlistStatus) sets.Set[string] {
	names := sets.New[string]()
	for _, entry := range entries {
		names.Insert(entry.Allowlists...)
	}
	return names
}
