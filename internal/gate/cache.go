package gate

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"

	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// Cache keeps a world current by watches. It starts the watch of a scope when
// an evaluation first asks about it, so nothing is watched that nobody needs.
type Cache struct {
	ctx     context.Context
	client  *Client
	options CacheOptions
	// sharedReads joins the reads of one object, and readSlots bounds those of all.
	sharedReads singleflight.Group
	readSlots   chan struct{}
	// templates has pod templates by their digest.
	templates *lru.Cache

	mu        sync.Mutex
	scopes    map[Ref]*scope
	manifests map[Ref]*Object
	// watchers has who is to be told of a change to each object or, under a Ref with no name, to any of a kind.
	watchers map[Ref]sets.Set[*watcher]
}

// CacheOptions configures a Cache.
type CacheOptions struct {
	// Narrow watches each object by itself, which suits a short wait and needs
	// few rights. Otherwise a kind is watched across the cluster, and an Argo
	// kind that is not installed is not asked for again until its CRD changes.
	Narrow bool
	// Report is told when a scope becomes readable (Met) or unreadable.
	Report func(scope Ref, reason Reason, err error)
	Fleet  Fleet
	// Google says that the cluster at hand is one of GKE's. Otherwise its CRDs tell.
	Google bool
	// Mirrors and OwnNamespace are the webhook's.
	Mirrors      []policy.Mirror
	OwnNamespace string
}

// NewCache returns a Cache whose watches end with ctx.
func NewCache(ctx context.Context, client *Client, options CacheOptions) *Cache {
	return &Cache{
		ctx: ctx, client: client, options: options, readSlots: make(chan struct{}, maxReads), templates: lru.New(keptTemplates),
		scopes: map[Ref]*scope{}, manifests: map[Ref]*Object{}, watchers: map[Ref]sets.Set[*watcher]{},
	}
}

// scopeOf returns the scope that holds ref, or all in its namespace if it has no name. The caller holds the lock.
func (c *Cache) scopeOf(ref Ref) *scope {
	if !c.options.Narrow {
		ref = Ref{Kind: ref.Kind, Cluster: ref.Cluster}
	}
	// The Applications of a set need no watch each.
	if wider := c.scopes[Ref{Kind: ref.Kind, Namespace: ref.Namespace, Cluster: ref.Cluster}]; wider != nil && c.scopes[ref] == nil {
		return wider
	}
	if c.scopes[ref] == nil {
		go c.keepCurrent(c.addScope(ref))
	}
	return c.scopes[ref]
}

func (c *Cache) addScope(ref Ref) *Feed {
	c.scopes[ref] = newScope(nil, nil)
	c.scopes[ref].unreadable = NotSynced
	return &Feed{c, ref, c.scopes[ref]}
}

// Watch starts the watches of whole kinds, and the reading of the cluster's facts, ahead of their first use.
func (c *Cache) Watch(kinds ...Kind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, kind := range append(kinds, clusterKind) {
		c.scopeOf(Ref{Kind: kind})
	}
}

// Loaded reports whether every object of some kinds is known.
func (c *Cache) Loaded(kinds ...Kind) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !slices.ContainsFunc(kinds, func(kind Kind) bool { return c.scopeOf(Ref{Kind: kind}).unreadable != "" })
}

// AddManifest gives an object from FromManifest a gate, in place of any of its name in the cluster.
func (c *Cache) AddManifest(o *Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.manifests[o.Ref] = o
}

// all returns the objects of a kind that is watched whole.
func (c *Cache) all(kind Kind) []*Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.scopeOf(Ref{Kind: kind}).objects))
}

// Feed returns the way to supply a whole kind from a watch that the caller already has.
func (c *Cache) Feed(kind Kind) *Feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.addScope(Ref{Kind: kind})
}

// Feed changes one scope of a Cache.
type Feed struct {
	cache *Cache
	ref   Ref
	scope *scope
}

// Put adds or replaces an object. Argo CD rewrites Applications all the time,
// so one whose summary is the same wakes nobody.
func (f *Feed) Put(o *Object) {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	if before := f.scope.objects[o.objectName()]; !reflect.DeepEqual(before, o) {
		f.scope.put(o)
		f.tell(before, o)
	}
}

// Remove drops an object.
func (f *Feed) Remove(ref Ref) {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	before := f.scope.objects[ref.objectName()]
	f.scope.remove(ref)
	f.tell(before)
}

// Synced says that every object has been Put.
func (f *Feed) Synced() {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	f.scope.unreadable = ""
	f.tellAll()
}

// fill replaces the objects. With an error, it says why there are none.
func (f *Feed) fill(objects []*Object, err error) {
	filled := newScope(objects, err)
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	if filled.unreadable != f.scope.unreadable || !reflect.DeepEqual(filled.objects, f.scope.objects) {
		*f.scope = *filled
		f.tellAll()
	}
}

// cached is a Cache that is locked, as a world. It notes what is read.
type cached struct {
	*Cache
	read sets.Set[Ref]
	// manifest is the object that was asked about, if that is one. It stands in for nothing that another needs.
	manifest *Object
}

func (w cached) object(ref Ref) (*Object, Reason) {
	if w.manifest != nil && w.manifest.Ref == ref {
		return w.manifest, ""
	}
	w.read.Insert(ref)
	return w.scopeOf(ref).object(ref)
}

func (w cached) ownedBy(set *Object) ([]string, Reason) {
	w.read.Insert(membersOf(set.UID))
	return w.scopeOf(Ref{Kind: Application, Namespace: set.Namespace}).ownedBy(set)
}

func (w cached) allowlists(facts *clusterFacts) (func() *policy.Set, Reason) {
	w.read.Insert(Ref{Kind: Allowlist})
	return w.scopeOf(Ref{Kind: Allowlist}).allowlists(facts, w.options.Mirrors)
}

func (w cached) clusterOf(destination string) (string, bool) {
	return w.options.Fleet.clusterOf(destination)
}

// result is an answer with what it rests on.
type result struct {
	Answer
	// object is the one that was asked about, if it exists.
	object *Object
	// read is what the evaluation read, and admittedBy the allowlists that admit its pods.
	read       []Ref
	admittedBy []string
}

// evaluate returns the answers at one moment. w, unless it is nil, is from then on told of changes to what they rest on, and of no others.
func (c *Cache) evaluate(ctx context.Context, w *watcher, refs ...Ref) []result {
	evaluations, results := make([]evaluation, len(refs)), make([]result, len(refs))
	var all []Ref
	c.mu.Lock()
	for i, ref := range refs {
		world := cached{c, sets.New[Ref](), c.manifests[ref]}
		evaluations[i] = evaluation{world: world, enforcement: world, now: time.Now(), ownNamespace: c.options.OwnNamespace}
		evaluations[i].evaluate(ref)
		results[i].object, _ = world.object(ref)
		results[i].read = world.read.UnsortedList()
		all = append(all, results[i].read...)
	}
	if w != nil {
		c.subscribeLocked(w, all)
	}
	c.mu.Unlock()
	for i := range results {
		results[i].Answer = evaluations[i].answer(ctx)
		results[i].admittedBy = evaluations[i].admittedBy
	}
	return results
}
