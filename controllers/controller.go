// Package controllers keeps the cluster's allowlists equal to the bucket's. It is
// the only sync code that talks to the API server.
//
// One goroutine, Controller.Start, owns all state. Watches, scans, requests and
// timers run elsewhere and post their results to it. After each batch of those it
// settles the ledger, then attends to the names and synchronizers that changed:
//
//   - start.go loads the cluster, and specs.go follows the synchronizers.
//   - schedule.go runs scans (package scan) and records them (package ledger).
//   - index.go follows each bucket's signed index (package trust), and records.go remembers the newest.
//   - lookout.go looks for new files when a pod is refused, on whichever replica (relay.go).
//   - write.go carries out the steps of package plan; observe.go confirms them.
//   - report.go stores statuses (package status), and events.go tells of writes.
package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/allowlistsync/allowlistsync/controllers/ledger"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/controllers/trust"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// +kubebuilder:rbac:groups=auto.gke.io,resources=allowlistsynchronizers,verbs=get;list;watch
// +kubebuilder:rbac:groups=auto.gke.io,resources=allowlistsynchronizers/status,verbs=update
// +kubebuilder:rbac:groups=auto.gke.io,resources=workloadallowlists,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// inboxSize is also the largest batch, so that a flood of events cannot put off settling.
const inboxSize = 1024

// Options configures the Controller. The manager's flags describe each field.
type Options struct {
	plan.Config
	Bucket       store.Bucket
	PollInterval time.Duration
	SyncTimeout  time.Duration
	OrphanGrace  time.Duration
	// TrustedKeys is nil unless files must be signed. What has been accepted is recorded in Namespace.
	TrustedKeys *trust.KeyFile
	Namespace   string
	// Lease is nil without leader election.
	Lease *Lease
}

// Controller syncs every AllowlistSynchronizer.
type Controller struct {
	options  Options
	api      *api
	cache    cache.Cache
	scanner  *scan.Scanner
	recorder events.EventRecorder
	log      logr.Logger

	relay *relay
	inbox chan func()
	// stopped is closed when nothing reads the inbox any more.
	stopped chan struct{}
	tasks   sync.WaitGroup

	// Only the goroutine in Start uses the rest.
	ctx    context.Context
	loaded bool
	ledger *ledger.Ledger
	// synchronizers and orphans are by OwnerID, and allowlists by name.
	synchronizers map[string]*synchronizer
	orphans       map[string]*orphan
	allowlists    map[string]*allowlistState
	// dueOwners and dueNames need attention for a reason that the ledger does not know.
	dueOwners, dueNames sets.Set[string]
	settleAlarm         alarm

	queue   queue
	writing int
	// watchedAt is when the watch last told of an allowlist.
	watchedAt time.Time
	// reporting counts the status writes under way; reportBacklog waits for a place among them.
	reporting     int
	reportBacklog sets.Set[string]
	// heldNews has the synchronizers whose Events are lined up, the first of them at heldSince.
	heldNews  sets.Set[*synchronizer]
	heldSince time.Time
	// looks has the time after which each bucket must be looked at again, and surveying the buckets being surveyed.
	looks           map[store.Bucket]time.Time
	surveying       sets.Set[store.Bucket]
	checkingOrphans bool
	lookout         lookout
	// indexes is empty unless files must be signed.
	indexes map[store.Bucket]*indexSchedule
}

// Setup adds a Controller to the manager. It runs only on the leader.
func Setup(mgr manager.Manager, stores scan.Stores, options Options) (*Controller, error) {
	api, err := newAPI(mgr)
	if err != nil {
		return nil, err
	}
	scanner := scan.New(stores, options.SyncTimeout)
	c := &Controller{
		options:       options,
		api:           api,
		cache:         mgr.GetCache(),
		scanner:       scanner,
		recorder:      mgr.GetEventRecorder("allowlistsync"),
		log:           mgr.GetLogger().WithName("sync"),
		inbox:         make(chan func(), inboxSize),
		stopped:       make(chan struct{}),
		ledger:        ledger.New(options.Config, scanner),
		synchronizers: map[string]*synchronizer{},
		orphans:       map[string]*orphan{},
		allowlists:    map[string]*allowlistState{},
		dueOwners:     sets.New[string](),
		dueNames:      sets.New[string](),
		reportBacklog: sets.New[string](),
		heldNews:      sets.New[*synchronizer](),
		looks:         map[store.Bucket]time.Time{},
		surveying:     sets.New[store.Bucket](),
		indexes:       map[store.Bucket]*indexSchedule{},
	}
	if err := metrics.Registry.Register(statusCollector{mgr.GetCache(), mgr.Elected()}); err != nil {
		return nil, err
	}
	if options.TrustedKeys != nil {
		if err := c.followIndexes(mgr, stores); err != nil {
			return nil, err
		}
	}
	if c.relay, err = newRelay(mgr, c); err != nil {
		return nil, err
	}
	return c, errors.Join(mgr.Add(c), mgr.Add(c.relay))
}

// Start runs the Controller until ctx ends.
func (c *Controller) Start(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	c.ctx = ctx
	// No request may outlast the lease, which is given up when Start returns.
	defer c.tasks.Wait()
	defer close(c.stopped)
	defer cancel()

	failed := make(chan error, 1)
	c.tasks.Go(func() {
		if err := c.load(ctx); err != nil && ctx.Err() == nil {
			failed <- err
		}
	})
	if c.options.Lease != nil {
		c.tasks.Go(func() { c.relay.hearStandbys(ctx) })
	}
	if c.options.TrustedKeys != nil {
		c.tasks.Go(func() { c.watchKeys(ctx) })
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case apply := <-c.inbox:
			apply()
		}
		for range len(c.inbox) {
			(<-c.inbox)()
		}
		if c.loaded && ctx.Err() == nil {
			c.settle()
		}
	}
}

// settle starts all the work that follows from the latest changes.
func (c *Controller) settle() {
	now := time.Now()
	work := c.ledger.Settle(now)
	c.wakeAt(&c.settleAlarm, work.SettleAt, func() {})

	c.attendAllowlists(c.dueNames.Insert(work.Names...), now)
	c.dueNames = sets.New[string]()

	c.lookAgain(work.Buckets, now)
	for _, bucket := range work.Indexes {
		c.checkIndex(bucket, now)
	}
	c.lookOutIfDue(now)
	owners := c.dueOwners.Insert(work.Owners...)
	c.dueOwners = sets.New[string]()
	for owner := range owners {
		if s := c.synchronizers[owner]; s != nil {
			c.scanIfDue(s)
			c.reportBacklog.Insert(owner)
		} else {
			c.attendOrphan(owner, now)
		}
	}
	c.startReports(now)
	c.releaseNews(now)
}

// post has the Controller's goroutine run f.
func (c *Controller) post(f func()) {
	select {
	case c.inbox <- f:
	case <-c.stopped:
	}
}

// call is post that waits until f has run.
func (c *Controller) call(f func()) {
	done := make(chan struct{})
	c.post(func() {
		defer close(done)
		f()
	})
	select {
	case <-done:
	case <-c.stopped:
	}
}

// alarm is a timer that is set for one time at most.
type alarm struct{ timer *time.Timer }

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

// wakeAt has f posted at some time, or never if that is zero. An alarm that was
// replaced may still go off, so f must do no more than ask for attention.
func (c *Controller) wakeAt(a *alarm, at time.Time, f func()) {
	a.stop()
	if !at.IsZero() {
		a.timer = time.AfterFunc(time.Until(at), func() { c.post(f) })
	}
}

// backoff spaces out the retries of a request to the API server.
type backoff struct {
	delay time.Duration
	until time.Time
}

const firstRetryDelay, maxRetryDelay = 20 * time.Millisecond, 10 * time.Second

func (c *Controller) backOff(b *backoff) {
	b.delay = min(max(2*b.delay, firstRetryDelay), maxRetryDelay, c.options.PollInterval)
	b.until = time.Now().Add(b.delay)
}
