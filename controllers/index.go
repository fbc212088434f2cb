package controllers

import (
	"context"
	"time"

	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/controllers/trust"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

const (
	// keyPoll is how often the file of trusted keys is read.
	keyPoll = time.Second
	// indexPatience is how long a finished listing waits for its index before it is passed on as an interim one.
	indexPatience = time.Second
)

// indexSchedule says when a bucket's index is next checked. That is once in each
// poll interval, whatever its synchronizers do, and whenever one of them has a reason.
type indexSchedule struct {
	follower *trust.Follower
	// latest is the last check begun, and next the one that waits for it to end. Either may be nil.
	latest, next *indexCheck
	running      bool
	retry        time.Duration
	alarm        alarm
	// proving is set while files are read for prove.
	proving bool
	state   trust.State
}

type indexCheck struct {
	// began is no later than its first request.
	began time.Time
	// done is closed once the ledger has its result.
	done chan struct{}
}

// followIndexes sets up a schedule for each allowed bucket.
func (c *Controller) followIndexes(mgr manager.Manager, stores scan.Stores) error {
	core, err := coreclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	records := &records{configMaps: core.ConfigMaps(c.options.Namespace)}
	for _, bucket := range c.options.Allowed.Buckets() {
		c.indexes[bucket] = &indexSchedule{follower: &trust.Follower{
			Bucket: bucket, Store: stores[bucket.Kind()], Keys: c.options.TrustedKeys, Records: records, Timeout: c.options.SyncTimeout,
		}}
		c.ledger.RequireIndex(bucket)
	}
	return nil
}

// watchKeys has every index checked when the trusted keys change, until ctx ends.
func (c *Controller) watchKeys(ctx context.Context) {
	known, _ := c.options.TrustedKeys.Load()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(keyPoll):
		}
		if keys, _ := c.options.TrustedKeys.Load(); keys != known {
			known = keys
			c.post(c.checkIndexes)
		}
	}
}

func (c *Controller) checkIndexes() {
	for bucket := range c.indexes {
		c.checkIndex(bucket, time.Now())
	}
}

// checkIndex returns a check that begins no earlier than some time in the past, or nil if the bucket needs none.
func (c *Controller) checkIndex(bucket store.Bucket, since time.Time) *indexCheck {
	x := c.indexes[bucket]
	switch {
	case x == nil || !c.loaded:
		return nil
	case x.latest != nil && !x.latest.began.Before(since):
		return x.latest
	case !x.running:
		c.startCheck(x, &indexCheck{began: since, done: make(chan struct{})})
		return x.latest
	case x.next == nil:
		x.next = &indexCheck{done: make(chan struct{})}
	}
	return x.next
}

func (c *Controller) startCheck(x *indexSchedule, check *indexCheck) {
	x.latest, x.running = check, true
	x.alarm.stop()
	c.tasks.Go(func() {
		state := x.follower.Check(c.ctx)
		c.post(func() { c.checked(x, state) })
	})
}

func (c *Controller) checked(x *indexSchedule, state trust.State) {
	bucket, now := x.follower.Bucket, time.Now()
	c.tellOfIndex(bucket, x.state, state)
	c.ledger.SetIndex(bucket, state, x.latest.began, now)
	x.state, x.running = state, false
	close(x.latest.done)
	unproven := c.prove(x)

	if next := x.next; next != nil {
		x.next, next.began = nil, now
		c.startCheck(x, next)
		return
	}
	wait := c.options.PollInterval
	if state.Err == nil && state.Unrecorded == nil && !unproven {
		x.retry = 0
	} else {
		x.retry = min(max(2*x.retry, firstRetry), wait)
		wait = x.retry
	}
	c.wakeAt(&x.alarm, x.latest.began.Add(wait), func() { c.checkIndex(bucket, time.Now()) })
}

// checkFor returns the check whose result must come before a scan's listing, or nil. So files
// and an index that were uploaded together are judged together. It runs in the scan's goroutine.
func (c *Controller) checkFor(s *synchronizer, running *runningScan, bucket store.Bucket, listing scan.Listing) *indexCheck {
	found := make(chan *indexCheck, 1)
	c.post(func() {
		if running.check == nil && s.running == running && !c.ledger.Agrees(s.owner, listing) {
			running.check = c.checkIndex(bucket, s.began)
		}
		found <- running.check
	})
	select {
	case check := <-found:
		return check
	case <-c.stopped:
		return nil
	}
}

// await returns once the check is done. If that takes long, it passes the listing on as an interim one meanwhile.
func (check *indexCheck) await(ctx context.Context, listing scan.Listing, deliver func(scan.Listing)) {
	if check == nil {
		return
	}
	for patience := time.After(indexPatience); ; {
		select {
		case <-ctx.Done():
			return
		case <-check.done:
			return
		case <-patience:
			listing.Interim = true
			deliver(listing)
		}
	}
}

// prove reads the files of allowlists that were installed without a SHA-256, and reports whether there are any.
func (c *Controller) prove(x *indexSchedule) (remain bool) {
	requests, remain := c.ledger.ProofRequests(x.follower.Bucket)
	if x.proving || len(requests) == 0 {
		return remain
	}
	x.proving = true
	c.tasks.Go(func() {
		for _, request := range requests {
			c.scanner.Scan(c.ctx, request, func(listing scan.Listing) {
				c.call(func() { c.ledger.Prove(request.Bucket, listing) })
			})
		}
		c.post(func() { x.proving = false })
	})
	return true
}

func (c *Controller) tellOfIndex(bucket store.Bucket, before, state trust.State) {
	refused := state.Err != nil && !store.IsOutage(state.Err)
	// An outage leaves open whether the index is good.
	if refused {
		indexRefused.WithLabelValues(string(bucket)).Set(1)
	} else if state.Err == nil {
		indexRefused.WithLabelValues(string(bucket)).Set(0)
	}
	if refused && state != before {
		c.log.Info("Refused the index", "bucket", bucket, "detail", text.Printable(state.Err.Error()))
	}
	if state.Index != nil && state.Index != before.Index {
		indexIssued.WithLabelValues(string(bucket)).Set(float64(state.Index.Issued.Unix()))
		c.log.Info("Accepted the index", "bucket", bucket, "issuedAt", state.Index.Issued, "key", state.Index.Key, "files", len(state.Index.Files))
	}
}
