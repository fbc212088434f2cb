package controllers

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/ledger"
	"github.com/allowlistsync/allowlistsync/controllers/status"
)

const (
	// reportWorkers is the number of status writes under way at once.
	reportWorkers = 16
	// removalPatience is how long a status waits for a removal before it shows it as pending. Most take one listing.
	removalPatience = time.Second
	// failingSpacing keeps the retries of many failing writes from each costing a pass over all files.
	failingSpacing = 250 * time.Millisecond
)

// reporter is the state of a synchronizer's status writes. There is one at a time.
type reporter struct {
	reporting   bool
	reportRetry backoff
	reportAlarm alarm
	// builtAt is when a status was last worked out, and workingSince when the writes under way began.
	builtAt, workingSince time.Time
	// frozen is set while it is suspended.
	frozen status.Frozen
	news   news
}

func (c *Controller) startReports(now time.Time) {
	for owner := range c.reportBacklog {
		if c.reporting == reportWorkers {
			return
		}
		c.reportBacklog.Delete(owner)
		if s := c.synchronizers[owner]; s != nil && !s.reporting {
			wake := c.report(s, now)
			c.wakeAt(&s.reportAlarm, wake, func() { c.dueOwners.Insert(owner) })
		}
	}
}

// report stores a synchronizer's status once there is something true to say, so
// that a sync which goes well costs one write. It returns when to look again even if nothing happens.
func (c *Controller) report(s *synchronizer, now time.Time) (wake time.Time) {
	progress, object, attempt := c.ledger.Progress(s.owner), s.object(), s.attempt
	if !progress.Working {
		s.workingSince = time.Time{}
	} else if s.workingSince.IsZero() {
		s.workingSince = now
	}
	if until, held := s.holdBack(progress, object.Ready(), now); held {
		return until
	}
	if progress.Working {
		// This status only drops Ready. The attempt's own result is yet to come.
		attempt = status.Attempt{}
	}

	facts := c.ledger.Report(s.owner)
	s.builtAt = now
	if object.Suspended() {
		if s.frozen == nil {
			s.frozen = status.Recall(object.Status, facts)
		}
		facts = s.frozen.Apply(facts, object.Spec.AllowlistPaths)
	}
	if !progress.Finished && status.StillTrue(object, facts) {
		return time.Time{}
	}
	updated := *object
	updated.Status = status.Build(object, facts, attempt, now)
	if status.Equal(object.Status, updated.Status) {
		c.reported(s, attempt)
	} else {
		c.storeStatus(s, updated, attempt)
	}
	if deadline := updated.Status.ProgressDeadline; deadline != nil && now.Before(deadline.Time) {
		return deadline.Time
	}
	return time.Time{}
}

// holdBack reports whether it is too early for a status, and until when. Zero means until there is news.
func (r *reporter) holdBack(progress ledger.Progress, storedReady bool, now time.Time) (until time.Time, held bool) {
	stillGettingReady := progress.Working && !storedReady
	if !progress.Heard || stillGettingReady {
		// Nothing untrue is stored, and the result is still to come.
		return time.Time{}, true
	}
	until = r.reportRetry.until
	extend := func(to time.Time) {
		if to.After(until) {
			until = to
		}
	}
	if progress.Failing {
		extend(r.builtAt.Add(failingSpacing))
	}
	if progress.Working && !progress.Failing {
		// Writes that go well leave Ready standing, but not for longer than one of them may take.
		extend(r.workingSince.Add(requestTimeout))
	}
	if !progress.Working {
		extend(progress.WithdrawnAt.Add(removalPatience))
	}
	return until, now.Before(until)
}

func (c *Controller) storeStatus(s *synchronizer, updated v1.AllowlistSynchronizer, attempt status.Attempt) {
	before, decidedAt := s.object().Status, time.Now()
	s.reporting = true
	c.reporting++
	c.tasks.Go(func() {
		var stored metav1.ObjectMeta
		err := c.options.Lease.confirm(c.ctx, decidedAt)
		if err == nil {
			stored, err = c.api.storeStatus(c.ctx, updated)
		}
		c.post(func() {
			s.reporting = false
			c.reporting--
			if c.synchronizers[s.owner] != s {
				return
			}
			// Whatever happened meanwhile was not reported.
			c.dueOwners.Insert(s.owner)
			if err != nil {
				c.statusFailed(s, err)
				return
			}
			if updated.ResourceVersion = stored.ResourceVersion; !newer(s.watched.ResourceVersion, updated.ResourceVersion) {
				s.written = &updated
			}
			s.reportRetry = backoff{}
			c.reported(s, attempt)
			c.tellOfStatus(&updated, before)
		})
	})
}

func (c *Controller) statusFailed(s *synchronizer, err error) {
	switch {
	case apierrors.IsNotFound(err):
		c.presumeDeleted(s)
	case apierrors.IsConflict(err):
		// The watch is about to deliver the newer version, which ends the wait.
		s.written = nil
		c.backOff(&s.reportRetry)
	default:
		c.backOff(&s.reportRetry)
		c.logFailure(err, "Cannot write the status", "synchronizer", s.watched.Name)
	}
}

// reported follows up a status that is now stored.
func (c *Controller) reported(s *synchronizer, attempt status.Attempt) {
	if !s.unreported.IsZero() && attempt == s.attempt {
		syncDuration.Observe(time.Since(s.unreported).Seconds())
		s.unreported = time.Time{}
	}
	c.holdNews(s)
}
