package plan

import (
	"errors"
	"slices"
	"time"
)

const (
	// lookLimit bounds the wait for scans, which normally end or stall within seconds.
	lookLimit = time.Minute
	// minPatience leaves room for two retries however short the grace period is.
	minPatience = 5 * time.Second
)

// removal is the wait between an allowlist's retirement and its deletion. The
// name may only have moved, and deleting it to create it again would open a gap.
type removal struct {
	since time.Time
	// awaits are the scans that might find the name's new file.
	awaits []awaitedScan
}

type awaitedScan struct {
	view   *view
	number int
	// wasWell is set if the view was in no trouble when the wait began.
	wasWell bool
}

// drop retires a slot on evidence from the bucket.
func (s *State) drop(slot *slot) {
	if !slot.dropped {
		slot.dropped, slot.droppedAt = true, s.scansBegun
	}
}

// beginRemoval runs when a worker first gets to a retired slot: by then a new
// claimant from the same scan has had its turn, and at start-up every spec is in.
func (s *State) beginRemoval(slot *slot) {
	slot.removal = &removal{since: s.now()}
	for _, v := range s.views {
		if !v.exists() {
			continue
		}
		// Listings are not atomic and synchronizers poll apart, so after evidence
		// from a bucket, each of its readers must have looked again.
		mustLook := slot.dropped && v.bucket == slot.file.bucket && !v.stalled
		wasWell := !v.unread && !v.unchecked
		switch {
		case mustLook && v.started <= slot.droppedAt:
			s.requestScan(v)
			slot.removal.awaits = append(slot.removal.awaits, awaitedScan{v, v.wanted, wasWell})
		case mustLook:
			slot.removal.awaits = append(slot.removal.awaits, awaitedScan{v, v.started, wasWell})
		case !v.finished:
			slot.removal.awaits = append(slot.removal.awaits, awaitedScan{v, v.wanted, wasWell})
		}
	}
}

// hold returns the longest that a retired slot may still have to wait, and
// whether that is only for scans or writes under way.
func (s *State) hold(slot *slot) (wait time.Duration, brief bool) {
	if slot.removal == nil {
		return 0, false
	}
	waited, concerned := s.now().Sub(slot.removal.since), s.concerned(slot)
	looking := slices.ContainsFunc(slot.removal.awaits, func(a awaitedScan) bool {
		return a.view.exists() && !a.view.stalled && a.view.looked < a.number
	}) || slices.ContainsFunc(concerned, func(v *view) bool {
		// Its own synchronizer has changed or come back since the wait began.
		return v.exists() && !v.stalled && !v.finished
	})
	if looking && waited < lookLimit {
		return lookLimit - waited, true
	}
	// A synchronizer in trouble may hold the successor. It gets some time, but
	// not for ever: a revocation must go through.
	mayHideIt := func(v *view) bool { return v.unread || slot.dropped && v.unchecked }
	troubled := slices.ContainsFunc(concerned, func(v *view) bool {
		if !v.exists() {
			// It cannot look until it comes back, as a Helm hook is about to.
			return slot.dropped
		}
		return v.writing > 0 || mayHideIt(v)
	}) || slices.ContainsFunc(slot.removal.awaits, func(a awaitedScan) bool {
		// One that has been failing all along must not slow every removal of the others.
		return a.wasWell && a.view.exists() && mayHideIt(a.view)
	})
	if patience := max(s.grace, minPatience); troubled && waited < patience {
		return patience - waited, false
	}
	if !slot.dropped && s.awaitsProjectCheck(slot.file) {
		return minPatience, false
	}
	return 0, false
}

// awaitsProjectCheck reports whether a synchronizer selects the file, and would
// hold it if only its bucket's project could be checked.
func (s *State) awaitsProjectCheck(f *file) bool {
	for _, v := range s.views {
		if v.exists() && v.project != 0 && !v.indexed && v.selects(f) && !errors.Is(v.checkError(f), ErrWrongProject) {
			return s.allowed.Allow(f.source())
		}
	}
	return false
}
