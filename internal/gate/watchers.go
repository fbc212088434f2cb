package gate

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// settle spaces out re-evaluations, so that a flood of changes costs little.
const settle = 5 * time.Millisecond

// watcher is told of changes to some objects, so that a change costs nothing for those whom it does not concern.
type watcher struct {
	// wake gets the object that changed, or a Ref with no name if any of a kind may have. It runs under the Cache's lock.
	wake func(changed Ref)
	keys []Ref
}

// membersOf is the key for the Applications that a set owns. No object has such a name.
func membersOf(set types.UID) Ref { return Ref{Kind: Application, Name: "owned by " + string(set)} }

// subscribeLocked replaces what a watcher is told of. The caller holds the lock.
func (c *Cache) subscribeLocked(w *watcher, keys []Ref) {
	for _, key := range w.keys {
		if c.watchers[key].Delete(w); len(c.watchers[key]) == 0 {
			delete(c.watchers, key)
		}
	}
	w.keys = keys
	for _, key := range keys {
		if c.watchers[key] == nil {
			c.watchers[key] = sets.New[*watcher]()
		}
		c.watchers[key].Insert(w)
	}
}

// subscribe takes the lock. With no keys it ends the watcher.
func (c *Cache) subscribe(w *watcher, keys ...Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subscribeLocked(w, keys)
}

// tell wakes those whom a change concerns, given the versions before and after. The caller holds the lock.
func (f *Feed) tell(versions ...*Object) {
	for _, o := range versions {
		if o == nil {
			continue
		}
		changed := o.Ref
		changed.Cluster = f.ref.Cluster
		for _, key := range []Ref{changed, {Kind: o.Kind, Cluster: changed.Cluster}, membersOf(o.Set)} {
			for w := range f.cache.watchers[key] {
				w.wake(changed)
			}
		}
	}
}

// tellAll wakes everybody who has read from the scope's kind. The caller holds the lock.
func (f *Feed) tellAll() {
	for key, watchers := range f.cache.watchers {
		if key.Kind != f.ref.Kind {
			continue
		}
		for w := range watchers {
			w.wake(Ref{Kind: key.Kind})
		}
	}
}

// signal is a channel that remembers one wake-up.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Until evaluates after each change that bears on the answers, until done accepts them or ctx ends, and returns the last ones.
func (c *Cache) Until(ctx context.Context, refs []Ref, done func([]Answer) bool) (answers []Answer) {
	// Even if ctx has ended, there is one whole answer.
	c.reevaluate(c.ctx, ctx.Done(), refs, func(results []result) bool {
		answers = answers[:0]
		for _, r := range results {
			answers = append(answers, r.Answer)
		}
		return done(answers)
	})
	return answers
}

// reevaluate stops waiting for changes when end is closed. done may replace a result's Answer with a better one.
func (c *Cache) reevaluate(ctx context.Context, end <-chan struct{}, refs []Ref, done func([]result) bool) {
	changed := newSignal()
	w := &watcher{wake: func(Ref) { changed.raise() }}
	defer c.subscribe(w)
	for {
		next, results := time.Now().Add(settle), c.evaluate(ctx, w, refs...)
		if done(results) {
			return
		}
		// No change tells when a read that failed is worth making again.
		var retry <-chan time.Time
		if slices.ContainsFunc(results, func(r result) bool { return r.Has(Unavailable) }) {
			retry = time.After(time.Second)
		}
		select {
		case <-end:
			return
		case <-retry:
		case <-changed:
			time.Sleep(time.Until(next))
		}
	}
}
