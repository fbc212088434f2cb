package gate

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"
)

// settle spaces out re-evaluations, so that a flood of changes costs little.
const settle = 5 * time.Millisecond

// Cache keeps a World current by watches. It starts the watch of a scope when
// an evaluation first asks about it, so nothing is watched that nobody needs.
type Cache struct {
	ctx     context.Context
	client  *Client
	options CacheOptions

	mu      sync.Mutex
	scopes  map[Ref]*Scope
	changed chan struct{}
}

// CacheOptions configures a Cache.
type CacheOptions struct {
	// Narrow watches each object by itself, which suits a short wait and needs
	// few rights. Otherwise a kind is watched across the cluster, and an Argo
	// kind that is not installed is not asked for again until its CRD changes.
	Narrow bool
	// Report is told when a scope becomes readable (Met) or unreadable.
	Report func(scope Ref, reason Reason, err error)
}

// NewCache returns a Cache whose watches end with ctx.
func NewCache(ctx context.Context, client *Client, options CacheOptions) *Cache {
	return &Cache{ctx: ctx, client: client, options: options, scopes: map[Ref]*Scope{}, changed: make(chan struct{})}
}

// scope returns the scope that holds ref. The caller holds the lock.
func (c *Cache) scope(ref Ref) *Scope {
	if !c.options.Narrow {
		ref = Ref{Kind: ref.Kind}
	}
	s := c.scopes[ref]
	if s == nil {
		s = c.add(ref)
		go c.follow(ref, &Feed{c, s})
	}
	return s
}

func (c *Cache) add(ref Ref) *Scope {
	c.scopes[ref] = NewScope(nil, nil)
	c.scopes[ref].unreadable = NotSynced
	return c.scopes[ref]
}

// Watch starts the watches of whole kinds ahead of their first use.
func (c *Cache) Watch(kinds ...Kind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, kind := range kinds {
		c.scope(Ref{Kind: kind})
	}
}

// Loaded reports whether every object of some kinds is known.
func (c *Cache) Loaded(kinds ...Kind) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !slices.ContainsFunc(kinds, func(kind Kind) bool { return c.scope(Ref{Kind: kind}).unreadable != "" })
}

// Feed returns the way to supply a whole kind from a watch that the caller already has.
func (c *Cache) Feed(kind Kind) *Feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &Feed{c, c.add(Ref{Kind: kind})}
}

// Feed changes one scope of a Cache.
type Feed struct {
	cache *Cache
	scope *Scope
}

func (f *Feed) change(apply func(*Scope) (changed bool)) {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	if apply(f.scope) {
		close(f.cache.changed)
		f.cache.changed = make(chan struct{})
	}
}

// Put adds or replaces an object. Argo CD rewrites Applications all the time,
// so one whose summary is the same wakes nobody.
func (f *Feed) Put(o *Object) {
	f.change(func(s *Scope) bool {
		same := reflect.DeepEqual(s.objects[o.Ref], o)
		s.put(o)
		return !same
	})
}

// Remove drops an object.
func (f *Feed) Remove(ref Ref) {
	f.change(func(s *Scope) bool {
		s.remove(ref)
		return true
	})
}

// Synced says that every object has been Put.
func (f *Feed) Synced() {
	f.change(func(s *Scope) bool {
		s.unreadable = ""
		return true
	})
}

// Fill replaces the objects. With an error, it says why there are none.
func (f *Feed) Fill(objects []*Object, err error) {
	f.change(func(s *Scope) bool {
		*s = *NewScope(objects, err)
		return true
	})
}

// world is a Cache that is locked.
type world struct{ *Cache }

func (w world) Scope(ref Ref) *Scope { return w.scope(ref) }

// Evaluate returns the answers for some objects at one moment.
func (c *Cache) Evaluate(refs ...Ref) []Answer {
	answers, _ := c.evaluate(refs)
	return answers
}

func (c *Cache) evaluate(refs []Ref) (answers []Answer, changed <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ref := range refs {
		answers = append(answers, Evaluate(world{c}, ref))
	}
	return answers, c.changed
}

// Until evaluates after every change until done accepts the answers or ctx ends, and returns the last ones.
func (c *Cache) Until(ctx context.Context, refs []Ref, done func([]Answer) bool) []Answer {
	for {
		next := time.Now().Add(settle)
		answers, changed := c.evaluate(refs)
		if done(answers) {
			return answers
		}
		select {
		case <-ctx.Done():
			return answers
		case <-changed:
			time.Sleep(time.Until(next))
		}
	}
}

// All returns the objects of some kinds, and a channel that is closed at the next change.
func (c *Cache) All(kinds ...Kind) (objects []*Object, changed <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, kind := range kinds {
		objects = slices.AppendSeq(objects, maps.Values(c.scope(Ref{Kind: kind}).objects))
	}
	return objects, c.changed
}
