package controllers

import (
	"errors"
	"time"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
)

const (
	// confirmWithin is how long the watch may take to show a write before the allowlist is read.
	// While it is busy showing others it gets maxWatchLag, since reads would only add to the load.
	confirmWithin, maxWatchLag = time.Second, 10 * time.Second
	// rereadAfter is how long a read stands in for the watch. One that was broken
	// meanwhile never tells of an allowlist that came and went.
	rereadAfter = 30 * time.Second
	// longestWatch is when the API server ends a watch, and with it any old events still on their way.
	longestWatch = 10 * time.Minute
)

var errAltered = errors.New("the API server stored something other than what was sent; look for a mutating webhook or an outdated CRD")

// sight is what is known of the cluster under one name. It comes from the watch,
// or from a read while the watch lags, and never from the answer to a write.
type sight struct {
	installed *plan.Installed
	// sightings counts the changes to installed.
	sightings int
	// watched is the resourceVersion of the watch's latest event.
	watched string
	// readVersion is that of a read which the watch has yet to catch up with, and
	// recheckAt when that read is too old. Both are zero otherwise.
	readVersion string
	recheckAt   time.Time
}

func (s *sight) isAhead() bool { return s.readVersion != "" }

func (s *sight) caughtUp() { s.readVersion, s.recheckAt = "", time.Time{} }

// expire stops guarding against old events for an allowlist that is long gone.
func (s *sight) expire(now time.Time) {
	if s.installed == nil && s.isAhead() && !now.Before(s.recheckAt) {
		s.caughtUp()
	}
}

// shows reports whether that very version, or absence, is already known.
func (s *sight) shows(in *plan.Installed) bool {
	if in == nil || s.installed == nil {
		return in == s.installed
	}
	return in.ResourceVersion == s.installed.ResourceVersion
}

// sentStep is a write, with the resourceVersion that it was answered with.
type sentStep struct {
	plan.Step
	version string
	readAt  time.Time
}

// readTime returns when to give up on the watch for a write.
func (c *Controller) readTime(sent *sentStep) time.Time {
	wait := min(max(c.watchedAt.Add(confirmWithin).Sub(sent.readAt), 0), maxWatchLag)
	if accepted := sent.version != "" || sent.Verb == plan.Delete; !accepted {
		// The watch may have nothing to show.
		wait = 0
	}
	return sent.readAt.Add(wait)
}

func (c *Controller) allowlistChanged(in *plan.Installed, inherited bool) {
	a := c.allowlist(in.Name)
	a.watched, c.watchedAt = in.ResourceVersion, time.Now()
	switch {
	case inherited:
		a.installed = in
		c.ledger.Inherit(in)
	case !a.isAhead() || a.shows(in) || newer(in.ResourceVersion, a.readVersion):
		a.caughtUp()
		c.observe(in.Name, a, in)
	}
}

func (c *Controller) allowlistDeleted(object *v1.WorkloadAllowlist) {
	a := c.allowlist(object.Name)
	a.watched, c.watchedAt = object.ResourceVersion, time.Now()
	// A deletion that the watch missed comes with an old resourceVersion, but is final for its UID.
	sameObject := a.installed != nil && a.installed.UID == object.UID
	if !a.isAhead() || sameObject || newer(object.ResourceVersion, a.readVersion) {
		a.caughtUp()
		c.observe(object.Name, a, nil)
	}
}

func (c *Controller) observeReading(name string, a *allowlistState, r *reading) {
	if newer(a.watched, r.version) {
		return
	}
	switch {
	case r.installed == nil:
		a.readVersion, a.recheckAt = r.version, time.Now().Add(longestWatch)
	case r.installed.ResourceVersion == a.watched:
		a.caughtUp()
	default:
		a.readVersion, a.recheckAt = r.version, time.Now().Add(rereadAfter)
	}
	c.observe(name, a, r.installed)
}

func (c *Controller) observe(name string, a *allowlistState, in *plan.Installed) {
	c.dueNames.Insert(name)
	if a.shows(in) {
		return
	}
	a.installed = in
	a.sightings++
	c.ledger.Observe(name, in, time.Now())
	if a.unconfirmed != nil {
		c.endWait(name, a)
	}
}

func (c *Controller) readDone(name string, a *allowlistState, o outcome) {
	if o.err == nil {
		c.observeReading(name, a, o.reading)
	} else {
		c.logFailure(o.err, "Cannot read the allowlist", "allowlist", name)
		a.postponeRecheck()
	}
	switch sent := a.unconfirmed; {
	case sent == nil:
	case o.err == nil:
		c.endWait(name, a)
	default:
		c.fail(name, a, sent.Step, o.err)
		sent.readAt = a.retry.until
	}
}

func (s *sight) postponeRecheck() {
	if s.installed != nil && s.isAhead() {
		s.recheckAt = time.Now().Add(rereadAfter)
	}
}

// endWait ends the wait for a write, and fails it if it did not bring about what it was for.
func (c *Controller) endWait(name string, a *allowlistState) {
	sent := a.unconfirmed
	a.unconfirmed = nil
	c.ledger.SetUnsure(name, false)
	next := c.ledger.Next(name)
	if next.Verb != plan.Update && next.Verb != plan.Unblock {
		return
	}
	// The very version that the write stored needs another write for the same claim.
	if next.Claim == sent.Claim && next.Installed.ResourceVersion == sent.version {
		c.fail(name, a, sent.Step, errAltered)
	}
}
