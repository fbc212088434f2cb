package plan

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

var (
	errNotAllowed = errors.New("source not allowed")
	errNoAnswer   = fmt.Errorf("%w: no answer yet", store.ErrUnreachable)
	errSuspended  = errors.New("the synchronizer is suspended, and this path has not been read")
)

// Spec is what a synchronizer asks for.
type Spec struct {
	// Bucket is empty if neither the synchronizer nor the manager names one.
	Bucket store.Bucket
	// DefaultBucket is set if Bucket comes from the manager's --bucket.
	DefaultBucket bool
	Paths         []allowlist.Path
	Project       int64
	Suspended     bool
	// Reported is set if a status for this very spec is already stored.
	Reported bool
}

// Synchronizer is a spec, and how reading its bucket has gone.
type Synchronizer struct {
	Owner string
	Spec  Spec
	// Paths is nil for a synchronizer that is known only from its label.
	Paths map[allowlist.Path]PathState
	// Deleted is set during the grace period of one that no longer exists.
	Deleted bool
	// followsFlag is set if it has named no bucket for as long as the manager has known it.
	followsFlag bool

	// Tried is when the latest scan of this spec began that has ended or stalled,
	// and Listed when the latest began that read everything.
	Tried, Listed time.Time
	// Silent is set while the bucket keeps a scan waiting.
	Silent bool
	// FailingSince is zero if the latest scan read everything.
	FailingSince time.Time

	Holdings
}

// Holdings indexes what a synchronizer has to do with. It outlasts changes of the spec.
type Holdings struct {
	// Files are those whose Holders include the synchronizer.
	Files sets.Set[*File]
	// Removals are its withdrawn names that are still in the cluster.
	Removals sets.Set[string]
	// Lost are the files of which an allowlist left the cluster while it was suspended.
	Lost sets.Set[allowlist.Path]
	// Installing counts its names that have yet to be created or updated.
	Installing int
}

// PathState is how listing one path has gone.
type PathState struct {
	// Err is nil if the latest scan learned every file at the path.
	Err error
	// Refused is set if the path may not be read. Err says why.
	Refused bool
	// following is set while its latest listing, for this spec or the one before, has succeeded.
	following bool
	// seenInBucket is set once any listing of it in this bucket has.
	seenInBucket bool
}

// WithSpec returns s with a new spec, of which nothing has been read yet.
func (s Synchronizer) WithSpec(spec Spec, config Config) Synchronizer {
	next := Synchronizer{Owner: s.Owner, Spec: spec, Paths: make(map[allowlist.Path]PathState, len(spec.Paths)), Holdings: s.Holdings}
	neverNamedABucket := s.Paths == nil || s.followsFlag
	next.followsFlag = spec.DefaultBucket && neverNamedABucket
	for _, path := range spec.Paths {
		state := s.inherit(path, spec)
		if err := config.refusal(allowlist.Source{Bucket: spec.Bucket, Path: path}); err != nil {
			state = PathState{Err: err, Refused: true}
		}
		next.Paths[path] = state
	}
	return next
}

// inherit returns the state in which a path of a new spec begins.
func (s Synchronizer) inherit(path allowlist.Path, spec Spec) PathState {
	state := PathState{Err: errNoAnswer}
	// A suspended synchronizer never lists, so after a restart its status has to vouch for its paths.
	vouchedFor := s.Paths == nil && spec.Reported
	// What was listed still counts, unless that was for another project or another object of this name.
	continues := !s.Deleted && s.Spec.Project == spec.Project
	for earlier, before := range s.Paths {
		if s.Spec.Bucket != spec.Bucket || !earlier.Covers(path) {
			continue
		}
		state.seenInBucket = state.seenInBucket || before.seenInBucket
		if continues {
			state.following = state.following || before.following
			vouchedFor = vouchedFor || before.following || before.Err == nil
		}
	}
	if spec.Suspended {
		state.following, state.Err = false, errSuspended
		if vouchedFor {
			state.Err = nil
		}
	}
	return state
}

func (c Config) refusal(source allowlist.Source) error {
	switch {
	case source.Bucket == "":
		return fmt.Errorf("%w: no bucket is named; set spec.bucketName or the manager's --bucket", errNotAllowed)
	case !c.Allowed.Allow(source):
		return fmt.Errorf("%w: %s is outside the manager's --allowed-sources", errNotAllowed, source)
	}
	return nil
}

// After returns s as it is once a scan, begun at began, has given a listing.
func (s Synchronizer) After(listing scan.Listing, began, now time.Time) Synchronizer {
	s.Paths = maps.Clone(s.Paths)
	failed := listing.Interim
	for path, err := range listing.Paths {
		s.Paths[path] = PathState{Err: err, following: err == nil, seenInBucket: err == nil || s.Paths[path].seenInBucket}
		failed = failed || err != nil
	}
	for _, file := range listing.Files {
		failed = failed || file.Err != nil
	}
	s.Tried, s.Silent = latest(s.Tried, began), listing.Interim
	switch {
	case !failed:
		s.Listed, s.FailingSince = latest(s.Listed, began), time.Time{}
	case s.FailingSince.IsZero():
		s.FailingSince = now
	}
	return s
}

// latest is needed because a survey can vouch for a later time than that of a scan still under way.
func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Active reports whether s scans its bucket.
func (s *Synchronizer) Active() bool { return !s.Deleted && !s.Spec.Suspended }

// follows reports whether s takes the files at a path, whichever synchronizer
// finds them. One that cannot list the path must not: it would never see them go.
func (s *Synchronizer) follows(path allowlist.Path) bool {
	return s.Active() && s.Paths[path].following
}

// selects reports whether one of the paths, allowed or not, selects an object.
func (s *Synchronizer) selects(object string) bool {
	for path := range allowlist.Selecting(object) {
		if _, has := s.Paths[path]; has {
			return true
		}
	}
	return false
}

// keeps reports whether s still wants a file whose allowlists bear its label.
// That takes less than following the file: an error must remove nothing.
func (s *Synchronizer) keeps(file allowlist.Source, config Config) bool {
	allowed := config.Allowed.Allow(file)
	if s.Paths == nil {
		return allowed
	}
	selected, listed := false, false
	for path := range allowlist.Selecting(string(file.Path)) {
		state, has := s.Paths[path]
		selected, listed = selected || has, listed || state.seenInBucket
	}
	switch {
	case !selected:
		return false
	case file.Bucket == s.Spec.Bucket:
		return allowed
	case s.followsFlag && !listed:
		// --bucket has changed, perhaps by mistake.
		return allowed || config.AllowedByDefault
	}
	return false
}

// checkError says why the latest scan tells nothing of a file, or is nil.
func (s *Synchronizer) checkError(f *File) error {
	var first error
	for path := range allowlist.Selecting(string(f.Source.Path)) {
		state, has := s.Paths[path]
		if has && state.Err == nil {
			return nil
		}
		if first == nil {
			first = state.Err
		}
	}
	return first
}

// Matched returns the paths that select at least one of the synchronizer's files.
func (s *Synchronizer) Matched() sets.Set[allowlist.Path] {
	matched := sets.New[allowlist.Path]()
	for f := range s.Files {
		for path := range allowlist.Selecting(string(f.Source.Path)) {
			if _, has := s.Paths[path]; has {
				matched.Insert(path)
			}
		}
		if len(matched) == len(s.Paths) {
			break
		}
	}
	return matched
}
