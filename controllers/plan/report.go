package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/trust"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// Facts is what is true of one synchronizer.
type Facts struct {
	// Files is sorted by path, and Removals by name.
	Files    []FileFacts
	Removals []RemovalFacts
	// Refusal is why a path may not be read, if one may not.
	Refusal string
	// Outage is set if the bucket has left some request without an answer.
	Outage bool
	// Trust is the state of the bucket's index, if files must be signed.
	Trust trust.State
}

// FileFacts is one file, or a path that gave none.
type FileFacts struct {
	Path  string
	Phase v1.Phase
	// Revision and Allowlists are what is in the cluster.
	Revision   string
	Allowlists []string
	// Store is where the file is kept.
	Store store.Kind
	// Expires is the first expiry among those allowlists, or zero.
	Expires time.Time
	// Err is nil exactly if the file is Installed. BucketErr is the part of it that no write can mend.
	Err, BucketErr error
	// Unmatched is set for a path that was listed and has no file.
	Unmatched bool
}

// RemovalFacts is a withdrawn allowlist that is still in the cluster.
type RemovalFacts struct {
	Name, Reason string
	// Revision is that of the allowlist, if the evidence against it came from the bucket or its index.
	Revision string
	Deadline time.Time
	// Err is set if deleting it has failed.
	Err error
}

// Report returns the facts about a synchronizer.
func Report(w *World, s *Synchronizer) Facts {
	facts := Facts{Files: make([]FileFacts, 0, len(s.Files)), Outage: s.Silent}
	if signing := w.Signing[s.Spec.Bucket]; signing != nil && len(s.Paths) > 0 {
		facts.Trust = signing.State
		facts.Outage = facts.Outage || store.IsOutage(signing.Err)
	}
	// told holds the paths whose failure some file's entry tells of.
	told := sets.New[allowlist.Path]()
	for f := range s.Files {
		checkErr := s.checkError(f)
		if checkErr != nil {
			told.Insert(slices.Collect(allowlist.Selecting(string(f.Source.Path)))...)
		}
		if !s.Lost.Has(f.Source.Path) {
			facts.Files = append(facts.Files, w.describe(f, cmp.Or(checkErr, s.contentError(f))))
		}
	}
	for path := range s.Lost {
		if s.selects(string(path)) {
			facts.Files = append(facts.Files, FileFacts{Path: string(path), Phase: v1.PhaseFailed, Err: ErrNotRestored})
		}
	}
	matched := s.Matched()
	for _, file := range w.withheld(s) {
		facts.Files = append(facts.Files, file)
		matched.Insert(slices.Collect(allowlist.Selecting(file.Path))...)
	}
	for path, state := range s.Paths {
		// A failed wildcard may hide files, even if other paths vouch for those known below it.
		mayHideFiles := state.Err != nil && path.IsWildcard() && !told.Has(path)
		hasNoEntry := !matched.Has(path) && !s.Lost.Has(path)
		if mayHideFiles || hasNoEntry {
			err := cmp.Or(state.Err, s.nothingAt(path))
			facts.Files = append(facts.Files, FileFacts{Path: string(path), Phase: v1.PhaseFailed, Err: err, BucketErr: err, Unmatched: state.Err == nil})
		}
	}
	slices.SortFunc(facts.Files, func(a, b FileFacts) int {
		if order := cmp.Compare(a.Path, b.Path); order != 0 {
			return order
		}
		return cmp.Compare(a.Revision, b.Revision)
	})
	for _, file := range facts.Files {
		facts.Outage = facts.Outage || store.IsOutage(file.Err)
	}
	for _, path := range s.Spec.Paths {
		if state := s.Paths[path]; state.Refused {
			facts.Refusal = state.Err.Error()
			break
		}
	}
	for _, name := range sets.List(s.Removals) {
		facts.Removals = append(facts.Removals, describeRemoval(name, w.Names[name]))
	}
	return facts
}

func (s *Synchronizer) nothingAt(path allowlist.Path) error {
	source := allowlist.Source{Bucket: s.Spec.Bucket, Path: path}
	if path.IsWildcard() {
		return fmt.Errorf("no .yaml, .yml or .json file found at %s; paths are case-sensitive", source)
	}
	return fmt.Errorf("file not found at %s; paths are case-sensitive, and a directory needs /* after it", source)
}

// ErrNotRestored is the error of a file that a suspended synchronizer has no good copy of.
var ErrNotRestored = errors.New("its allowlists are not all in the cluster, and the synchronizer is suspended")

var (
	errNotRead  = errors.New("the file has not been read yet")
	errDisowned = errors.New("not signed: no trusted index lists the version that is installed")
)

// contentError says why a file's latest revision is not the one to install, or is nil.
func (s *Synchronizer) contentError(f *File) error {
	switch {
	case f.Read == nil && s.Spec.Suspended:
		return nil
	case f.Read == nil:
		return errNotRead
	case f.Read.Err != nil:
		return f.Read.Err
	}
	return cmp.Or(f.Unvouched, f.Read.Content.Err, f.Conflict)
}

// describe compares a file's claims with the cluster. err is what is wrong with the file itself.
func (w *World) describe(f *File, err error) FileFacts {
	facts := FileFacts{Path: string(f.Source.Path), Store: f.Source.Bucket.Kind(), Err: err, BucketErr: err}
	lastGoodIsComplete := true
	var behindErr error
	for _, name := range sets.List(f.Claimed) {
		n := w.Names[name]
		if n.Claim.Withdrawn() {
			if n.Claim.Withdrawal.Evidence == NotSigned && f.Read == nil {
				facts.Err = cmp.Or(err, errDisowned)
			}
			continue
		}
		if n.Installed.from(f.Source) {
			facts.Allowlists = append(facts.Allowlists, name)
			facts.Revision = oldest(facts.Revision, n.Installed.Revision, n.Claim.Revision)
			facts.Expires = firstExpiry(facts.Expires, n.Installed.Expires)
		} else {
			lastGoodIsComplete = false
		}
		isBehind := n.Err != nil || !n.Installed.holds(n.Claim)
		if isBehind && behindErr == nil {
			behindErr = whyBehind(name, n)
		}
	}
	if behindErr != nil {
		facts.Err = withCause(err, behindErr)
	}
	if f.Conflict != nil && facts.Revision == f.Read.Revision {
		// A name was taken from under the installed version itself.
		lastGoodIsComplete = false
	}

	switch {
	case facts.Err == nil && f.Read != nil:
		facts.Phase, facts.Revision = v1.PhaseInstalled, f.Read.Revision
	case facts.Err == nil:
		facts.Phase = v1.PhaseInstalled
	case lastGoodIsComplete && len(facts.Allowlists) > 0:
		facts.Phase = v1.PhaseStale
	default:
		facts.Phase = v1.PhaseFailed
	}
	return facts
}

// oldest picks between two installed revisions. They have no order, except that the claimed one is the newest.
func oldest(a, b, claimed string) string {
	switch {
	case a == "" || a == claimed:
		return b
	case b == claimed:
		return a
	}
	return min(a, b)
}

// firstExpiry takes zero for never.
func firstExpiry(a, b time.Time) time.Time {
	if a.IsZero() {
		return b
	}
	if !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func whyBehind(name string, n *Name) error {
	switch {
	case n.Err != nil:
		return fmt.Errorf("cannot write %s: %w", name, n.Err)
	case n.Claim.Definition == nil:
		return fmt.Errorf("%s was edited in the cluster, and no good copy is at hand to restore", name)
	}
	return fmt.Errorf("%s has not been written yet", name)
}

func withCause(err, cause error) error {
	if err == nil {
		return cause
	}
	return fmt.Errorf("%w; %w", err, cause)
}

func describeRemoval(name string, n *Name) RemovalFacts {
	withdrawal := n.Claim.Withdrawal
	facts := RemovalFacts{Name: name, Deadline: withdrawal.Deadline, Err: n.Err}
	if withdrawal.Evidence.Revokes() && n.Installed != nil {
		facts.Revision = n.Installed.Revision
	}
	why := "it is being deleted"
	switch {
	case n.Err != nil:
		why = "deleting it failed: " + n.Err.Error()
	case !withdrawal.Due:
		why = "a successor may still come, since " + n.Waiting
	}
	facts.Reason = fmt.Sprintf("%s %s; %s", n.Claim.File, withdrawal.Evidence, why)
	return facts
}
