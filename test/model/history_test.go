package model

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

// history is every change to both kinds, from two watches. They share one etcd,
// so resourceVersions put the changes in their true order.
type history struct {
	mu     sync.Mutex
	events []watch.Event
}

func (h *history) record(ctx context.Context, list client.ObjectList) error {
	if err := stack.Client.List(ctx, list); err != nil {
		return err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return stack.Client.Watch(ctx, list, &client.ListOptions{Raw: &options})
		},
	})
	if err != nil {
		return err
	}
	go func() {
		for event := range watcher.ResultChan() {
			h.mu.Lock()
			h.events = append(h.events, event)
			h.mu.Unlock()
		}
	}()
	return nil
}

func revision(object client.Object) int {
	n, _ := strconv.Atoi(object.GetResourceVersion())
	return n
}

// take returns the changes since the last call, once the one to last has arrived.
// The statuses are in by then, since the test has seen them settle.
func (h *history) take(ctx context.Context, last client.Object) (events []watch.Event, err error) {
	err = harness.Poll(ctx, patience, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if !slices.ContainsFunc(h.events, func(e watch.Event) bool { return revision(e.Object.(client.Object)) == revision(last) }) {
			return fmt.Errorf("the watch has not delivered %s", last.GetName())
		}
		events, h.events = h.events, nil
		return nil
	})
	slices.SortFunc(events, func(a, b watch.Event) int {
		return cmp.Compare(revision(a.Object.(client.Object)), revision(b.Object.(client.Object)))
	})
	return events, err
}

func summarise(a *v1.WorkloadAllowlist) installed {
	image := harness.Image(a)
	if len(a.Exemptions) != 1 {
		image += " with other exemptions"
	}
	return installed{strings.TrimPrefix(a.Annotations[v1.SourceAnnotation], "gs://allowlists/"), image, a.Owners()}
}

// audit checks the invariants on each change in a round.
func (r *run) audit(start cluster, events []watch.Event) error {
	safe := protected(start, r.worlds)
	// seen holds every name and image that was in the cluster so far this round.
	seen := map[[2]string]bool{}
	for name, a := range start {
		seen[[2]string{name, a.image}] = true
	}
	for _, event := range events {
		if sync, ok := event.Object.(*v1.AllowlistSynchronizer); ok {
			if err := r.auditStatus(sync, seen); err != nil {
				return err
			}
			continue
		}
		a := event.Object.(*v1.WorkloadAllowlist)
		got := summarise(a)
		from := r.uploads[got.image]
		switch {
		case a.Name == marker, r.tampered[a.ResourceVersion] && event.Type != watch.Deleted, r.tampered[string(a.UID)] && event.Type == watch.Deleted:
		case event.Type == watch.Deleted && safe[a.Name]:
			return fmt.Errorf("%w: %s", errWantedDeleted, a.Name)
		case event.Type == watch.Deleted:
		case !allowed(from.file) || from.file != got.file || !slices.Contains(from.names, a.Name):
			return fmt.Errorf("%w: %s with %q from %s", errBadInstall, a.Name, got.image, got.file)
		default:
			seen[[2]string{a.Name, got.image}] = true
		}
	}
	return nil
}

func (r *run) auditStatus(sync *v1.AllowlistSynchronizer, seen map[[2]string]bool) error {
	if !harness.Ready(sync) {
		return nil
	}
	for _, entry := range sync.Status.ManagedAllowlistStatus {
		u := r.generations[entry.Generation]
		if u.file != entry.FilePath || len(u.names) == 0 || slices.ContainsFunc(u.names, func(name string) bool { return !seen[[2]string{name, u.image}] }) {
			return fmt.Errorf("%w: %s reports %+v", errUntrueReady, sync.Name, entry)
		}
	}
	return nil
}
