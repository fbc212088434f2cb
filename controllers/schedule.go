package controllers

import (
	"context"
	"math/rand/v2"
	"time"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/controllers/status"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/signed"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

const (
	// firstRetry is the pause after a first failure. It doubles up to the poll interval.
	firstRetry = time.Second
	// notifiedSpacing is the least time between two scans started by
	// notifications, so that a burst of them collapses into a few.
	notifiedSpacing = 250 * time.Millisecond
)

// schedule says when a synchronizer next reads its bucket, for one spec.
type schedule struct {
	// running is the scan under way, if any.
	running *runningScan
	began   time.Time
	// due is zero if a scan is due at once, or if the one under way is to set it.
	due       time.Time
	retry     time.Duration
	scanAlarm alarm
	attempt   status.Attempt
	// unreported is when the scan of attempt began, until its result is stored.
	unreported time.Time
}

type runningScan struct {
	cancel  context.CancelFunc
	request string
	// extra is set if only the ledger asked for it. Unless that finds something, it costs no status write.
	extra   bool
	stalled bool
	// check is that of the index, if one was begun for this scan.
	check *indexCheck
}

func (s *schedule) abandonScan() {
	s.scanAlarm.stop()
	if s.running != nil {
		s.running.cancel()
		s.running = nil
	}
}

// bringForward has the next scan begin no later than at.
func (s *schedule) bringForward(at time.Time) {
	if s.due.IsZero() || at.Before(s.due) {
		s.due = at
	}
}

// Notify brings forward the next scan of each synchronizer that selects an object.
// The bucket, not the notification, says what changed, so a wrong one is harmless.
func (c *Controller) Notify(bucket store.Bucket, name string) {
	c.post(func() {
		if name == signed.ObjectName {
			c.checkIndex(bucket, time.Now())
		}
		for _, owner := range c.ledger.Selecting(bucket, name) {
			s := c.synchronizers[owner]
			s.bringForward(s.began.Add(notifiedSpacing))
			c.dueOwners.Insert(owner)
		}
	})
}

// isAskedAgain reports whether a sync request or a notification has come since the running scan began.
func (s *schedule) isAskedAgain(request string) bool {
	notified := !s.due.IsZero() && !time.Now().Before(s.due)
	return notified || request != s.running.request
}

func (c *Controller) scanIfDue(s *synchronizer) {
	if s.watched.Suspended() {
		return
	}
	request := s.watched.Annotations[v1.SyncRequestAnnotation]
	scheduled := !time.Now().Before(s.due) || request != s.attempt.Request
	switch {
	case s.running != nil && s.running.stalled && s.isAskedAgain(request):
		// One hanging file must not hold back the news of another.
		s.abandonScan()
		c.startScan(s, &runningScan{request: request})
	case s.running != nil:
	case scheduled || c.ledger.WantsScan(s.owner):
		c.startScan(s, &runningScan{request: request, extra: !scheduled})
	default:
		c.wakeAt(&s.scanAlarm, s.due, func() { c.dueOwners.Insert(s.owner) })
	}
}

func (c *Controller) startScan(s *synchronizer, running *runningScan) {
	ctx, cancel := context.WithCancel(c.ctx)
	running.cancel, s.running, s.began = cancel, running, time.Now()
	if !running.extra {
		s.due = time.Time{}
	}
	request := c.ledger.Begin(s.owner, s.began)
	// A mere poll leaves the index to its own schedule, so that it costs one request for the bucket.
	if isPoll := !s.attempt.At.IsZero() && running.request == s.attempt.Request; !isPoll {
		running.check = c.checkIndex(request.Bucket, s.began)
	}
	deliver := func(listing scan.Listing) {
		c.call(func() {
			if s.running == running {
				c.scanned(s, listing)
			}
		})
	}
	c.tasks.Go(func() {
		defer cancel()
		c.scanner.Scan(ctx, request, func(listing scan.Listing) {
			if c.options.TrustedKeys != nil && !listing.Interim {
				c.checkFor(s, running, request.Bucket, listing).await(ctx, listing, deliver)
			}
			deliver(listing)
		})
	})
}

func (c *Controller) scanned(s *synchronizer, listing scan.Listing) {
	now, running := time.Now(), s.running
	receipt := c.ledger.Commit(s.owner, listing, now)
	running.extra = running.extra && !receipt.Changed
	if listing.Interim {
		running.stalled = true
		return
	}
	s.running = nil
	if !receipt.Overtaken && !running.extra {
		s.attempt, s.unreported = status.Attempt{At: now, Request: running.request}, s.began
	}

	wait := c.options.PollInterval
	agreesWithIndex := c.ledger.Agrees(s.owner, listing) && !c.ledger.Awaits(s.owner)
	switch {
	case receipt.Overtaken:
		wait = 0
	case succeeded(listing) && agreesWithIndex:
		s.retry = 0
	default:
		s.retry = min(max(2*s.retry, firstRetry), wait)
		wait = s.retry
	}
	// Jitter only shortens the wait, so the interval is an upper bound.
	s.bringForward(now.Add(wait - rand.N(wait/10+1))) //nolint:gosec // Jitter.
}

// succeeded reports whether every path gave files and every file was good.
func succeeded(listing scan.Listing) bool {
	matched := map[allowlist.Path]bool{}
	for name, file := range listing.Files {
		if !file.Valid() {
			return false
		}
		for path := range allowlist.Selecting(name) {
			matched[path] = true
		}
	}
	for path, err := range listing.Paths {
		if err != nil || !matched[path] {
			return false
		}
	}
	return true
}
