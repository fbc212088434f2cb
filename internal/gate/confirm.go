package gate

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// An open answer is confirmed by reading what it rests on.
// +kubebuilder:rbac:groups=apps,resources=deployments;replicasets,verbs=get
// +kubebuilder:rbac:groups="",resources=podtemplates;namespaces,verbs=get

const (
	readTimeout = 5 * time.Second
	// maxReads bounds the reads under way, however many callers there are. An ApplicationSet may rest on hundreds of objects.
	maxReads = 16
)

// confirm answers again from what the API server holds now, since a watch lags. cached is the answer
// from the watches, and tells what to read. Reading fewer allowlists than there are can only close a gate.
func (c *Cache) confirm(ctx context.Context, ref Ref, cached result) Answer {
	since, w := time.Now(), &live{Cache: c, readings: map[Ref]*scope{}}
	for _, read := range cached.read {
		if _, isObject := resources[read.Kind]; isObject && isName(read.Name) {
			w.unread = append(w.unread, read)
		}
	}
	for _, name := range cached.admittedBy {
		w.unread = append(w.unread, Ref{Kind: Allowlist, Name: name})
	}
	// What has changed meanwhile may need more. Each round reads that.
	for {
		w.readAll(ctx, since)
		e := evaluation{world: w, enforcement: w, now: time.Now(), ownNamespace: c.options.OwnNamespace}
		if e.evaluate(ref); len(w.unread) == 0 {
			return e.answer(ctx)
		}
	}
}

// live is a world of objects that were read one by one.
type live struct {
	*Cache
	// readings has a scope for each object that was read, and unread those that were asked for and not.
	readings map[Ref]*scope
	unread   []Ref
}

func (w *live) readAll(ctx context.Context, since time.Time) {
	var (
		group errgroup.Group
		mu    sync.Mutex
	)
	group.SetLimit(maxReads)
	for _, ref := range w.unread {
		group.Go(func() error {
			reading := newScope(nil, ctx.Err())
			if ctx.Err() == nil {
				reading = w.read(ref, since)
			}
			mu.Lock()
			defer mu.Unlock()
			w.readings[ref] = reading
			return nil
		})
	}
	w.unread = nil
	_ = group.Wait()
}

// read returns the result of a read that began at or after since. All who wait for the same object share it.
func (c *Cache) read(ref Ref, since time.Time) *scope {
	type reading struct {
		*scope
		began time.Time
	}
	for {
		shared, _, _ := c.sharedReads.Do(fmt.Sprint(ref.Kind, ref.objectName()), func() (any, error) {
			c.readSlots <- struct{}{}
			defer func() { <-c.readSlots }()
			ctx, cancel := context.WithTimeout(c.ctx, readTimeout)
			defer cancel()
			began := time.Now()
			return reading{newScope(c.client.get(ctx, ref)), began}, nil
		})
		if r := shared.(reading); !r.began.Before(since) {
			return r.scope
		}
	}
}

func (w *live) object(ref Ref) (*Object, Reason) {
	if ref.Kind == clusterKind {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.scopeOf(ref).object(ref)
	}
	if w.readings[ref] == nil {
		w.unread = append(w.unread, ref)
		return nil, NotSynced
	}
	return w.readings[ref].object(ref)
}

// ownedBy goes by the watch. The set's own status, which was read, has those that are newer.
func (w *live) ownedBy(set *Object) ([]string, Reason) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.scopeOf(Ref{Kind: Application, Namespace: set.Namespace}).ownedBy(set)
}

func (w *live) allowlists(facts *clusterFacts) (func() *policy.Set, Reason) {
	var read []*Object
	for ref, reading := range w.readings {
		if o, _ := reading.object(ref); o != nil && ref.Kind == Allowlist {
			read = append(read, o)
		}
	}
	return newScope(read, nil).allowlists(facts, w.options.Mirrors)
}

// clusterOf sees no other cluster, since only the cluster at hand is read.
func (w *live) clusterOf(destination string) (string, bool) {
	cluster, visible := w.options.Fleet.clusterOf(destination)
	return "", visible && cluster == ""
}
