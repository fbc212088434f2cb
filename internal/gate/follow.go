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

// The gate reads Argo's objects, their workloads and their CRDs, and writes only Events.
// +kubebuilder:rbac:groups=argoproj.io,resources=applications;applicationsets;rollouts,verbs=get;list;watch
// +kubebuilder:rbac:groups=apps,resources=deployments;replicasets,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=podtemplates,verbs=list;watch
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,resourceNames=applications.argoproj.io;applicationsets.argoproj.io;rollouts.argoproj.io,verbs=list;watch

const (
	firstRetry = 100 * time.Millisecond
	maxRetry   = 5 * time.Second
	// idleRetry is only a backstop: a change to the CRD ends the pause.
	idleRetry = 5 * time.Minute
)

// follow keeps a scope current, apart from every other: a kind that is missing
// or forbidden closes only the gates that depend on it.
func (c *Cache) follow(ref Ref, feed *Feed) {
	var crdChanged <-chan struct{}
	if !c.options.Narrow && slices.Contains(ArgoKinds, ref.Kind) {
		crdChanged = c.watchCRD(ref.Kind)
	}
	reported, pause := NotSynced, time.Duration(0)
	fill := func(objects []*Object, err error) {
		if reason := cmp.Or(reasonFor(err), Met); reason != reported && c.options.Report != nil {
			reported = reason
			c.options.Report(ref, reason, err)
		}
		feed.Fill(objects, err)
	}
	for {
		began := time.Now()
		err := c.reflect(ref, store{put: feed.Put, remove: feed.Remove, fill: func(objects []*Object) { fill(objects, nil) }})
		if c.ctx.Err() != nil {
			return
		}
		if err != nil {
			fill(nil, err)
		}
		switch {
		case time.Since(began) > maxRetry:
			pause = firstRetry
		case crdChanged != nil && apierrors.IsNotFound(err) && (pause == 0 || pause >= maxRetry):
			pause = idleRetry
		default:
			pause = min(max(2*pause, firstRetry), maxRetry)
		}
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(pause):
		case <-crdChanged:
			// The kind is served a moment after its CRD says so.
			pause = firstRetry
		}
	}
}

func (c *Cache) watchCRD(kind Kind) <-chan struct{} {
	changed := make(chan struct{}, 1)
	signal := func(*Object) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	r := resources[kind]
	crdStore := store{put: signal, remove: func(Ref) {}, fill: func(objects []*Object) {
		for _, o := range objects {
			signal(o)
		}
	}}
	go func() {
		for c.ctx.Err() == nil {
			// Without this watch, the kind is still found; only later.
			if c.reflect(Ref{Kind: crd, Name: r.plural + "." + r.version.Group}, crdStore) != nil {
				signal(nil)
			}
			select {
			case <-c.ctx.Done():
			case <-time.After(6 * maxRetry):
			}
		}
	}()
	return changed
}

// reflect lists and watches until something goes wrong.
func (c *Cache) reflect(ref Ref, s store) error {
	quiet := logr.Discard()
	return cache.NewReflectorWithOptions(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return c.client.list(ctx, ref, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			w, err := c.client.watch(ctx, ref, options)
			if utilnet.IsConnectionRefused(err) && options.SendInitialEvents != nil {
				// The reflector would retry that in silence. Any other error makes it list, and report.
				return nil, errors.New(err.Error())
			}
			return w, err
		},
	}, &item{}, s, cache.ReflectorOptions{Name: string(ref.Kind), Logger: &quiet}).ListAndWatchWithContext(logr.NewContext(c.ctx, quiet))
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
