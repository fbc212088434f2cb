package gate

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

// smallWorld has four objects of each kind, which come, change and go at random.
type smallWorld struct {
	*rand.Rand
	cache   *Cache
	feeds   map[Kind]*Feed
	objects map[Ref]*Object
	refs    []Ref
}

func newSmallWorld(t *testing.T, seed uint64) *smallWorld {
	w := &smallWorld{Rand: rand.New(rand.NewPCG(seed, 0)), cache: NewCache(t.Context(), nil, CacheOptions{}), feeds: map[Kind]*Feed{}, objects: map[Ref]*Object{}}
	for _, kind := range []Kind{Synchronizer, Application, ApplicationSet} {
		w.feeds[kind] = w.cache.Feed(kind)
		w.feeds[kind].Synced()
		for n := range 4 {
			w.refs = append(w.refs, Ref{Kind: kind, Name: fmt.Sprint(n)})
		}
	}
	return w
}

func (w *smallWorld) name() string { return fmt.Sprint(w.IntN(4)) }

func (w *smallWorld) change() {
	ref := w.refs[w.IntN(len(w.refs))]
	if w.IntN(8) == 0 {
		delete(w.objects, ref)
		w.feeds[ref.Kind].Remove(ref)
		return
	}
	o := &Object{Ref: ref, UID: types.UID(ref.Name)}
	switch ref.Kind {
	case Application:
		o.Set, o.Needs = types.UID(w.name()), []Need{need(Synchronizer, w.name())}
	case ApplicationSet:
		o.Generated = []string{w.name()}
	}
	if w.IntN(5) == 0 {
		o.Unmet = map[Kind]Reason{Synchronizer: NotReady, Application: NoAnswer, ApplicationSet: NoAnswer}[ref.Kind]
	}
	w.objects[ref] = o
	w.feeds[ref.Kind].Put(o)
}

// shouldBeOpen is the rule, written the slow way.
func (w *smallWorld) shouldBeOpen(ref Ref) bool {
	o := w.objects[ref]
	if o == nil || o.Unmet != "" {
		return false
	}
	var needs []Ref
	for _, n := range o.Needs {
		needs = append(needs, n.Ref)
	}
	for _, name := range o.Generated {
		needs = append(needs, Ref{Kind: Application, Name: name})
	}
	for _, other := range w.objects {
		if ref.Kind == ApplicationSet && other.Set == o.UID {
			needs = append(needs, other.Ref)
		}
	}
	for _, n := range needs {
		if !w.shouldBeOpen(n) {
			return false
		}
	}
	return true
}

func TestAWaiterThatLooksOnlyWhenWokenAlwaysHasTheRightAnswer(t *testing.T) {
	for seed := range uint64(20) {
		w := newSmallWorld(t, seed)
		type waiter struct {
			watcher
			woken, open bool
		}
		waiters := map[Ref]*waiter{}
		for _, ref := range w.refs {
			waiters[ref] = &waiter{wake: func(Ref) { waiters[ref].woken = true }, woken: true}
		}
		for step := range 300 {
			w.change()
			for ref, waiter := range waiters {
				if waiter.woken {
					waiter.woken, waiter.open = false, w.cache.evaluate(t.Context(), &waiter.watcher, ref)[0].Open
				}
				require.Equal(t, w.shouldBeOpen(ref), waiter.open, "%s at step %d of seed %d", ref, step, seed)
			}
		}
	}
}

func TestOnlyAChangeThatConcernsAWaiterWakesIt(t *testing.T) {
	w := newSmallWorld(t, 0)
	application := func(name string) *Object {
		return &Object{Kind: Application, Name: name, Needs: []Need{need(Synchronizer, "needed")}}
	}
	w.feeds[Application].Put(application("mine"))
	var woken []string
	w.cache.evaluate(t.Context(), &watcher{wake: func(changed Ref) { woken = append(woken, changed.String()) }}, application("mine").Ref)

	w.feeds[Application].Put(application("mine"))
	w.feeds[Application].Put(application("another"))
	for _, name := range []string{"other", "needed"} {
		w.feeds[Synchronizer].Put(&Object{Kind: Synchronizer, Name: name})
	}
	assert.Equal(t, []string{"synchronizer/needed"}, woken)
}
