package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Evidence is why an allowlist is withdrawn. Its text follows the file's URL.
type Evidence string

// The evidence on which an allowlist goes. There is no other.
const (
	NotSelected Evidence = "is no longer selected by any synchronizer that has read it"
	NotAllowed  Evidence = "is no longer an allowed source"
	NotDefined  Evidence = "no longer defines it"
	FileGone    Evidence = "is no longer in the bucket"
	NotSigned   Evidence = "is no longer vouched for by a trusted index"
	// Remembered is evidence from the bucket or its index that an earlier run had, and left in a status.
	Remembered Evidence = "withdrew it before the manager restarted"
)

// Revokes reports whether the evidence came from the publisher, not from a spec or a flag.
func (e Evidence) Revokes() bool { return e.FromBucket() || e == NotSigned }

// FromBucket reports whether it came from a listing. That says nothing of other paths, as an index does.
func (e Evidence) FromBucket() bool { return e == NotDefined || e == FileGone || e == Remembered }

// Withdrawal is the decision that an allowlist goes. It never changes.
type Withdrawal struct {
	Evidence Evidence
	// Since is when the evidence came.
	Since time.Time
	// Deadline is when the wait for a successor ends, whatever else is going on.
	Deadline time.Time
	// Due is set once that wait is over.
	Due bool
}

// final reports whether only a file that is read anew can bring the allowlist
// back. Otherwise it is enough for a synchronizer to select its file again, or for an index to list it.
func (w *Withdrawal) final() bool { return w.Due || w.Evidence.FromBucket() }

// Wait says why a withdrawn allowlist is not to be deleted yet, or is empty.
//
// Its name may only have moved, or a differently named successor may be on its
// way, and deleting it first would leave a workload with neither. This is the
// only rule that delays a deletion.
func Wait(w *World, claim *Claim, now time.Time) string {
	if !now.Before(claim.Withdrawal.Deadline) {
		return ""
	}
	if reason := w.MidUpload(claim); reason != "" {
		return reason
	}
	for _, owner := range claim.Owners {
		if s := w.Synchronizers[owner]; s != nil {
			if doubt := s.ownDoubt(claim); doubt != "" {
				return fmt.Sprintf("the synchronizer %s %s", owner, doubt)
			}
		}
	}
	// The first by name, so that the reason does not change at random.
	awaited := ""
	for owner, s := range w.Synchronizers {
		comesFirst := awaited == "" || owner < awaited
		if comesFirst && s.hasYetToList(claim, now.Add(-w.RemovalDeadline)) {
			awaited = owner
		}
	}
	if awaited != "" {
		return "the synchronizer " + awaited + " has yet to list"
	}
	return ""
}

// ownDoubt says why an owner of a withdrawn allowlist may still come up with its successor.
func (s *Synchronizer) ownDoubt(claim *Claim) string {
	switch {
	case s.Deleted:
		// A Helm hook is about to.
		return "is deleted and may come back"
	case s.Installing > 0:
		return "is still installing"
	case s.Spec.Suspended:
		return ""
	case !s.FailingSince.IsZero():
		return "cannot read all of its paths"
	case !s.current(s.Listed, claim):
		return "has yet to list"
	}
	matched := s.Matched()
	for _, path := range slices.Sorted(maps.Keys(s.Paths)) {
		// A source that the manager's flags have withdrawn is not about to have a successor.
		hopeless := s.Paths[path].Refused && claim.Withdrawal.Evidence == NotAllowed
		if !hopeless && !matched.Has(path) {
			return fmt.Sprintf("has no file at %s", path)
		}
	}
	for f := range s.Files {
		if f.newlyBad(claim.Withdrawal) {
			return "has a new file that cannot be installed"
		}
	}
	return ""
}

// newlyBad reports whether f came with or after the withdrawal, and cannot be installed.
// Whether one that is not signed is worth a wait is for MidUpload to say.
func (f *File) newlyBad(withdrawal *Withdrawal) bool {
	if f.Unvouched != nil {
		return false
	}
	bad := !f.valid() || f.Conflict != nil
	return bad && !f.ChangedAt.Before(withdrawal.Since)
}

// hasYetToList reports whether any synchronizer may still find the name's new
// file. One that was failing before longAgo gets one try and no patience, or it
// would slow every removal in the cluster.
func (s *Synchronizer) hasYetToList(claim *Claim, longAgo time.Time) bool {
	if !s.Active() || s.current(s.Listed, claim) {
		return false
	}
	if s.FailingSince.IsZero() || s.FailingSince.After(longAgo) {
		return true
	}
	return !s.Silent && !s.current(s.Tried, claim)
}

// current reports whether a scan that began at some time is recent enough to
// have found the successor. Listings are not atomic and synchronizers poll
// apart, so after evidence from a bucket each of its readers must look again.
func (s *Synchronizer) current(began time.Time, claim *Claim) bool {
	if claim.Withdrawal.Evidence.FromBucket() && s.Spec.Bucket == claim.File.Bucket {
		return began.After(claim.Withdrawal.Since)
	}
	return !began.IsZero()
}
