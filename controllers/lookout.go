package controllers

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

const (
	// The time between two looks doubles from the first to the second while they find nothing.
	minLookSpacing, maxLookSpacing = 5 * time.Second, time.Minute
	// lookers is how many paths are listed at once.
	lookers = 8
)

// lookout lists the paths at which a new file may have appeared, when a pod was refused.
// A release that follows its upload then need not wait for the poll.
type lookout struct {
	// wanted is set from a request until a look begins, so one is put off but never dropped.
	wanted, running bool
	// The next look may begin spacing after the last did.
	last    time.Time
	spacing time.Duration
	alarm   alarm
}

// ask notes a request. The looks before it no longer count after a quiet spell, nor for a
// namespace that is new to asking: one team's stuck pods must not hold up another's release.
func (l *lookout) ask(now time.Time, newcomer bool) {
	wasQuiet := !l.wanted && now.After(l.last.Add(2*l.spacing))
	if wasQuiet || newcomer {
		l.spacing = 0
	}
	l.wanted = true
}

func (l *lookout) due() time.Time { return l.last.Add(max(l.spacing, minLookSpacing)) }

func (l *lookout) begin(now time.Time) { l.wanted, l.running, l.last = false, true, now }

func (l *lookout) end(found bool) {
	l.running, l.spacing = false, min(max(2*l.spacing, minLookSpacing), maxLookSpacing)
	if found {
		l.spacing = 0
	}
}

func (c *Controller) lookOutIfDue(now time.Time) {
	switch l := &c.lookout; {
	case !l.wanted || l.running:
	case now.Before(l.due()):
		c.wakeAt(&l.alarm, l.due(), func() {})
	default:
		l.begin(now)
		c.checkIndexes()
		paths := c.ledger.OpenPaths()
		c.tasks.Go(func() { c.lookOut(paths) })
	}
}

// lookOut passes on what each path holds as soon as that is known, so that one which hangs holds back no other.
func (c *Controller) lookOut(paths []allowlist.Source) {
	var group errgroup.Group
	group.SetLimit(lookers)
	// Only the Controller's goroutine uses it.
	found := false
	for _, source := range paths {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(c.ctx, surveyTimeout)
			defer cancel()
			objects, err := c.scanner.Survey(ctx, source.Bucket, []string{source.Path.Prefix()}, surveyPageSize*maxSurveyPages)
			c.call(func() {
				found = c.ledger.Spotted(source.Bucket, objects, time.Now()) || found
				// The request stands until a listing works, or a poll reports the failure and takes over.
				c.lookout.wanted = c.lookout.wanted || err != nil
			})
			return nil
		})
	}
	_ = group.Wait()
	c.post(func() { c.lookout.end(found) })
}
