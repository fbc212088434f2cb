package controllers

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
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
	switch {
	case !progress.Working:
		s.workingSince = time.Time{}
	case s.workingSince.IsZero():
		s.workingSince = now
	}
	// Writes that time out or queue can take minutes, and Ready must not stand for that long.
	overdueAt := s.workingSince.Add(requestTimeout)
	switch {
	case !progress.Heard:
		return time.Time{}
	case now.Before(s.reportRetry.until):
		return s.reportRetry.until
	case progress.Failing && now.Before(s.builtAt.Add(failingSpacing)):
		return s.builtAt.Add(failingSpacing)
	case progress.Working && !object.Ready():
		return time.Time{}
	case progress.Working && !progress.Failing && now.Before(overdueAt):
		return overdueAt
	case progress.Working:
		attempt = status.Attempt{}
	case now.Before(progress.WithdrawnAt.Add(removalPatience)):
		return progress.WithdrawnAt.Add(removalPatience)
	}

	facts := c.ledger.Report(s.owner)
	s.builtAt = now
	if object.Suspended() {
		if s.frozen == nil {
			s.frozen = status.Freeze(object.Status, facts)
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
