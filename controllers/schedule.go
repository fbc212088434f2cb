package controllers

import (
	"context"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

const (
	// firstRetry is the pause after a first failure. It doubles up to the poll interval.
	firstRetry = time.Second
	// notifiedSpacing is the least time between two scans started by
	// notifications, so that a burst of them collapses into a few.
	notifiedSpacing = 250 * time.Millisecond
)

// schedule says when a synchronizer next reads its bucket.
type schedule struct {
	// running is the scan under way, if any.
	running *scan
	began   time.Time
	due     time.Time
	retry   time.Duration
	// unreported is when the latest finished scan began, until its result is stored.
	unreported time.Time
}

type scan struct {
	cancel  context.CancelFunc
	request string
	stalled bool
}

func (s *schedule) abandonScan() {
	if s.running != nil {
		s.running.cancel()
		s.running = nil
	}
}

// Notify brings forward the next scan of each synchronizer that selects an object.
// The bucket, not the notification, says what changed, so a wrong one is harmless.
func (c *Controller) Notify(bucket, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, owner := range c.state.Selecting(bucket, name) {
		s := c.synchronizers[owner]
		if due := s.began.Add(notifiedSpacing); s.due.IsZero() || due.Before(s.due) {
			s.due = due
			c.enqueue(owner)
		}
	}
}

// scanIfDue returns how long it is until a scan is due, or 0 if one is under way.
func (c *Controller) scanIfDue(owner string, s *synchronizer) time.Duration {
	request := s.object().Annotations[v1.SyncRequestAnnotation]
	if s.running != nil {
		// Somebody who asks for a sync should not have to wait out a hanging one.
		if !s.running.stalled || s.running.request == request {
			return 0
		}
		s.abandonScan()
	} else if wait := time.Until(s.due); wait > 0 && request == s.attempt.Request && !c.state.WantsScan(owner) {
		return wait
	}

	ctx, cancel := context.WithCancel(context.Background())
	running := &scan{cancel: cancel, request: request}
	s.running, s.began, s.due = running, time.Now(), time.Time{}
	paths := c.state.Begin(owner)
	commit := func(result plan.Scan) {
		c.change(func() {
			if s.running == running {
				c.commit(owner, s, result)
			}
		})
	}
	go func() {
		defer cancel()
		commit(c.fetcher.Scan(ctx, paths, commit))
	}()
	return 0
}

func (c *Controller) commit(owner string, s *synchronizer, result plan.Scan) {
	whole := c.state.Commit(owner, result)
	if result.Interim {
		s.running.stalled = true
		return
	}
	if whole {
		s.attempt = plan.Attempt{At: metav1.Now(), Request: s.running.request}
		s.unreported = s.began
	}
	s.running = nil

	wait := c.options.PollInterval
	if succeeded(result) {
		s.retry = 0
	} else {
		s.retry = min(max(2*s.retry, firstRetry), wait)
		wait = s.retry
	}
	// A notification during the scan has already set an earlier time. Jitter only
	// shortens the wait, so the interval is an upper bound.
	if s.due.IsZero() {
		s.due = time.Now().Add(wait - rand.N(wait/10+1)) //nolint:gosec // Jitter.
	}
}

// succeeded reports whether every path gave files and every file was good.
func succeeded(result plan.Scan) bool {
	matched := map[allowlist.Path]bool{}
	for name, read := range result.Files {
		if !read.Content.Valid() {
			return false
		}
		for path := range allowlist.Selecting(name) {
			matched[path] = true
		}
	}
	for path, err := range result.Paths {
		if err != nil || !matched[path] {
			return false
		}
	}
	return true
}
