// Package controllers keeps the cluster's allowlists equal to the bucket's.
// Package fetch reads the bucket and package plan decides; this one watches the
// API server, schedules scans, and writes allowlists, statuses and Events.
package controllers

import (
	"context"
	"math/bits"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/fetch"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// +kubebuilder:rbac:groups=auto.gke.io,resources=allowlistsynchronizers,verbs=get;list;watch
// +kubebuilder:rbac:groups=auto.gke.io,resources=allowlistsynchronizers/status,verbs=update
// +kubebuilder:rbac:groups=auto.gke.io,resources=workloadallowlists,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

const (
	// workers is the number of API requests under way at once. More gains nothing against one API server.
	workers = 32
	// requestTimeout turns a request that the API server never answers into a reported failure.
	requestTimeout = 15 * time.Second
	// maxRetryDelay is the longest pause before a failed request is repeated.
	maxRetryDelay = 10 * time.Second
)

// Options configures the Controller. The manager's flags describe each field.
type Options struct {
	Bucket         string
	AllowedSources allowlist.Sources
	PollInterval   time.Duration
	SyncTimeout    time.Duration
	OrphanGrace    time.Duration
}

// request names a synchronizer by its OwnerID, or else an allowlist.
type request struct{ owner, allowlist string }

type queue = workqueue.TypedRateLimitingInterface[request]

// Controller syncs every AllowlistSynchronizer.
type Controller struct {
	options  Options
	client   client.Client
	uncached client.Reader
	recorder events.EventRecorder
	fetcher  *fetch.Fetcher
	log      logr.Logger

	// mu is never held during a request.
	mu            sync.Mutex
	state         *plan.State
	synchronizers map[string]*synchronizer
	queue         priorityqueue.PriorityQueue[request]
}

// Setup adds a Controller to the manager. It runs only on the leader.
func Setup(mgr manager.Manager, storage fetch.Storage, options Options) (*Controller, error) {
	c := &Controller{
		options: options,
		// The plan checks what was stored, so the API server need not look for unknown fields.
		client:        client.WithFieldValidation(mgr.GetClient(), metav1.FieldValidationIgnore),
		uncached:      mgr.GetAPIReader(),
		recorder:      mgr.GetEventRecorder("allowlistsync"),
		fetcher:       fetch.New(storage, options.SyncTimeout),
		log:           mgr.GetLogger().WithName("sync"),
		state:         plan.New(options.AllowedSources, options.OrphanGrace, time.Now),
		synchronizers: map[string]*synchronizer{},
	}
	if err := metrics.Registry.Register(statusCollector{c}); err != nil {
		return nil, err
	}
	// One controller for both kinds: its workers start only once the plan has
	// been told of every synchronizer and every allowlist.
	return c, builder.TypedControllerManagedBy[request](mgr).
		Named("allowlistsync").
		Watches(&v1.AllowlistSynchronizer{}, watch(c.synchronizerChanged, c.synchronizerDeleted)).
		Watches(&v1.WorkloadAllowlist{}, watch(c.allowlistChanged, c.allowlistDeleted)).
		WithOptions(controller.TypedOptions[request]{
			MaxConcurrentReconciles: workers,
			NewQueue:                c.newQueue,
			LogConstructor:          c.logFor,
		}).
		Complete(c)
}

func watch[T client.Object](changed, deleted func(T)) handler.TypedEventHandler[client.Object, request] {
	return handler.TypedFuncs[client.Object, request]{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ queue) { changed(e.Object.(T)) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ queue) { changed(e.ObjectNew.(T)) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ queue) { deleted(e.Object.(T)) },
	}
}

func (c *Controller) newQueue(name string, _ workqueue.TypedRateLimiter[request]) queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = priorityqueue.New(name, func(o *priorityqueue.Opts[request]) {
		o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[request](20*time.Millisecond, min(maxRetryDelay, c.options.PollInterval))
	})
	return c.queue
}

func (c *Controller) logFor(r *request) logr.Logger {
	switch {
	case r == nil:
		return c.log
	case r.owner != "":
		return c.log.WithValues("synchronizer", r.owner)
	}
	return c.log.WithValues("allowlist", r.allowlist)
}

// Reconcile handles one synchronizer or one allowlist.
func (c *Controller) Reconcile(ctx context.Context, r request) (reconcile.Result, error) {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var (
		revisit time.Duration
		err     error
	)
	if r.owner != "" {
		revisit, err = c.reconcileSynchronizer(bounded, r.owner)
	} else {
		revisit, err = c.reconcileAllowlist(bounded, r.allowlist)
	}
	switch {
	case ctx.Err() != nil:
		// The manager is stopping, which is no failure.
		return reconcile.Result{}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: revisit}, nil
}

// change runs f on the shared state, then queues the work that follows from it.
func (c *Controller) change(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
	owners, names := c.state.Work()
	for _, owner := range owners {
		c.enqueue(owner)
	}
	if len(names) == 0 {
		return
	}
	requests := make([]request, len(names))
	for i, name := range names {
		requests[i] = request{allowlist: name}
	}
	// Smaller batches go first, so a repair or a small sync never waits behind a large one.
	c.queue.AddWithOpts(priorityqueue.AddOpts{Priority: new(-bits.Len(uint(len(names))))}, requests...)
}

func (c *Controller) enqueue(owner string) { c.queue.Add(request{owner: owner}) }
