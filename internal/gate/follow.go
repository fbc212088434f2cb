package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// The gate reads Argo's objects, their workloads, namespaces and CRDs, and writes only Events.
// +kubebuilder:rbac:groups=argoproj.io,resources=applications;applicationsets;rollouts,verbs=get;list;watch
// +kubebuilder:rbac:groups=apps,resources=deployments;replicasets,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=podtemplates;namespaces,verbs=list;watch
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,resourceNames=applications.argoproj.io;applicationsets.argoproj.io;rollouts.argoproj.io,verbs=list;watch

const (
	firstRetry = 100 * time.Millisecond
	maxRetry   = 5 * time.Second
	// idleRetry is only a backstop: a change to the CRD ends the pause.
	idleRetry = 5 * time.Minute

	// factsInterval is how soon an upgrade of the control plane is noticed.
	factsInterval     = 5 * time.Minute
	namespaceInterval = time.Second
	pollTimeout       = 20 * time.Second
)

// keepCurrent feeds a scope, apart from every other: a kind that is missing
// or forbidden closes only the gates that depend on it.
func (c *Cache) keepCurrent(feed *Feed) {
	ref, reported := feed.ref, NotSynced
	fill := func(objects []*Object, err error) {
		if reason := cmp.Or(reasonFor(err), Met); reason != reported && c.options.Report != nil {
			reported = reason
			c.options.Report(ref, reason, err)
		}
		feed.fill(objects, err)
	}
	client, err := c.client, error(nil)
	if ref.Cluster != "" {
		client, err = c.options.Fleet.client(ref.Cluster)
	}
	switch {
	case err != nil:
		fill(nil, err)
	case ref.Kind == clusterKind:
		c.poll(factsInterval, fill, func(ctx context.Context) ([]*Object, error) {
			return client.facts(ctx, c.options.Google && ref.Cluster == "")
		})
	case ref.Kind == namespaceKind && c.options.Narrow:
		// A role within a namespace lets its members get it, but not watch it.
		c.poll(namespaceInterval, fill, func(ctx context.Context) ([]*Object, error) { return client.get(ctx, ref) })
	default:
		c.follow(client, feed, fill)
	}
}

func (c *Cache) poll(interval time.Duration, fill func([]*Object, error), read func(context.Context) ([]*Object, error)) {
	for {
		ctx, cancel := context.WithTimeout(c.ctx, pollTimeout)
		objects, err := read(ctx)
		cancel()
		if c.ctx.Err() != nil {
			return
		}
		fill(objects, err)
		next := interval
		if err != nil {
			next = time.Second
		}
		if !pause(c.ctx, next) {
			return
		}
	}
}

// pause reports whether the time has passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (c *Cache) follow(client *Client, feed *Feed, fill func([]*Object, error)) {
	var crdChanged signal
	if !c.options.Narrow && slices.Contains(ArgoKinds, feed.ref.Kind) {
		crdChanged = c.watchCRD(feed.ref.Kind)
	}
	for delay := time.Duration(0); ; {
		began := time.Now()
		err := client.reflect(c.ctx, resources[feed.ref.Kind], feed.ref, store{put: feed.Put, remove: feed.Remove, fill: func(objects []*Object) { fill(objects, nil) }})
		if c.ctx.Err() != nil {
			return
		}
		if err != nil {
			fill(nil, err)
		}
		// After a change to the CRD there are a few quick tries first.
		inQuickTries := delay > 0 && delay < maxRetry
		mayIdle := crdChanged != nil && !inQuickTries
		switch {
		case time.Since(began) > maxRetry:
			delay = firstRetry
		case mayIdle && apierrors.IsNotFound(err):
			delay = idleRetry
		default:
			delay = min(max(2*delay, firstRetry), maxRetry)
		}
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(delay):
		case <-crdChanged:
			// The kind is served a moment after its CRD says so.
			delay = firstRetry
		}
	}
}

func (c *Cache) watchCRD(kind Kind) signal {
	changed, r := newSignal(), resources[kind]
	crdStore := store{put: func(*Object) { changed.raise() }, remove: func(Ref) {}, fill: func(objects []*Object) {
		if len(objects) > 0 {
			changed.raise()
		}
	}}
	go func() {
		for c.ctx.Err() == nil {
			// Without this watch, the kind is still found; only later.
			if c.client.reflect(c.ctx, resources[crdKind], Ref{Kind: crdKind, Name: r.plural + "." + r.version.Group}, crdStore) != nil {
				changed.raise()
			}
			pause(c.ctx, 6*maxRetry)
		}
	}()
	return changed
}

// reflect lists and watches until something goes wrong.
func (c *Client) reflect(ctx context.Context, r resource, ref Ref, s store) error {
	quiet := logr.Discard()
	return cache.NewReflectorWithOptions(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return c.page(ctx, r, ref, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			w, err := c.watch(ctx, r, ref, options)
			if utilnet.IsConnectionRefused(err) {
				// The reflector would retry that in silence. Any other error ends it, so that the scope becomes unreadable.
				return nil, errors.New(err.Error())
			}
			return w, err
		},
	}, &item{}, s, cache.ReflectorOptions{Name: string(ref.Kind), Logger: &quiet}).ListAndWatchWithContext(logr.NewContext(ctx, quiet))
}

// store adapts three functions to a reflector.
type store struct {
	put    func(*Object)
	remove func(Ref)
	fill   func([]*Object)
}

func (s store) Add(i any) error { return s.Update(i) }

func (s store) Update(i any) error {
	s.put(i.(*item).object)
	return nil
}

func (s store) Delete(i any) error {
	s.remove(i.(*item).object.Ref)
	return nil
}

func (s store) Replace(items []any, _ string) error {
	objects := make([]*Object, len(items))
	for n, i := range items {
		objects[n] = i.(*item).object
	}
	s.fill(objects)
	return nil
}

func (s store) Resync() error { return nil }
