package model

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

// history is every change to both kinds, from two watches. They share one etcd,
// so resourceVersions put the changes in their true order.
type history struct {
	mu     sync.Mutex
	events []change
}

// change is an event, and when it arrived.
type change struct {
	watch.Event
	at time.Time
}

func (h *history) record(ctx context.Context, list client.ObjectList) error {
	watcher, err := stack.Watch(ctx, list)
	if err != nil {
		return err
	}
	go func() {
		for event := range watcher.ResultChan() {
			h.mu.Lock()
			h.events = append(h.events, change{event, time.Now()})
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
func (h *history) take(ctx context.Context, last client.Object) (events []change, err error) {
	err = harness.Poll(ctx, patience, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if !slices.ContainsFunc(h.events, func(e change) bool { return revision(e.Object.(client.Object)) == revision(last) }) {
			return fmt.Errorf("the watch has not delivered %s", last.GetName())
		}
		events, h.events = h.events, nil
		return nil
	})
	slices.SortFunc(events, func(a, b change) int {
		return cmp.Compare(revision(a.Object.(client.Object)), revision(b.Object.(client.Object)))
	})
	return events, err
}
