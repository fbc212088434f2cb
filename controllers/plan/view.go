package plan

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// ErrNotAllowed marks a path that the manager's flags do not let it read.
var ErrNotAllowed = errors.New("source not allowed")

// ErrWrongProject marks a bucket that is known to belong to another project than the spec names.
var ErrWrongProject = errors.New("wrong project")

// Spec is what a synchronizer asks for.
type Spec struct {
	// Bucket is empty if neither the synchronizer nor the manager names one.
	Bucket  string
	Paths   []allowlist.Path
	Project int64
	// Reported is set if a status for this very spec is already stored.
	Reported bool
}

// view is one synchronizer. A deleted one keeps its files until it is released.
// One that is known only from a label has no paths.
type view struct {
	owner     string
	bucket    string
	project   int64
	paths     map[allowlist.Path]*pathState
	files     sets.Set[*file]
	deletedAt time.Time
	indexed   bool

	// Scans are numbered across all views. These are the view's latest one begun,
	// its latest one finished, and a number that its next one must reach.
	started, looked, wanted int
	// overtaken names the files that another view saw change during this view's scan.
	overtaken sets.Set[string]
	// heard and finished say whether the current spec has had an interim or a full scan.
	heard, finished bool
	// stalled is set while the bucket keeps this view waiting.
	stalled bool
	// unread is set while a path or file has never been read; unchecked, also
	// while the latest attempt at one has failed.
	unread, unchecked bool

	// busy counts the slots that the status must wait for, and writing those
	// that are not yet as they should be. failing counts those of them whose write failed.
	busy, writing, failing int
}

type pathState struct {
	// err is nil if the latest scan learned every file at the path.
	err error
	// everRead is set if the files at the path were once known; inherited, if that was before a restart.
	everRead, inherited bool
}

func (p *pathState) refused() bool { return errors.Is(p.err, ErrNotAllowed) }

var errNoAnswer = errors.New("the bucket has not answered yet")

func (v *view) exists() bool { return v.deletedAt.IsZero() }

// selects reports whether v's spec asks for f. With no bucket named, it goes by
// the path alone, so that a forgotten --bucket uninstalls nothing.
func (v *view) selects(f *file) bool {
	if v.bucket != "" && v.bucket != f.bucket {
		return false
	}
	for path := range allowlist.Selecting(f.name) {
		if v.paths[path] != nil {
			return true
		}
	}
	return false
}

// checkError says why v's latest scan tells nothing of f, or is nil.
func (v *view) checkError(f *file) error {
	var first error
	for path := range allowlist.Selecting(f.name) {
		switch p := v.paths[path]; {
		case p == nil:
		case p.err == nil:
			return nil
		case first == nil:
			first = p.err
		}
	}
	return first
}

// matched returns the paths that select at least one of v's files.
func (v *view) matched() sets.Set[allowlist.Path] {
	matched := sets.New[allowlist.Path]()
	for f := range v.files {
		for path := range allowlist.Selecting(f.name) {
			if v.paths[path] != nil {
				matched.Insert(path)
			}
		}
	}
	return matched
}

func (s *State) view(owner string) *view {
	v := s.views[owner]
	if v == nil {
		v = &view{owner: owner, files: sets.New[*file](), deletedAt: s.now()}
		s.views[owner] = v
		s.dirtyOwners.Insert(owner)
	}
	return v
}

// SetSpec records a new synchronizer or a new generation of one. The caller
// must drop the result of any scan begun earlier.
func (s *State) SetSpec(owner string, spec Spec) {
	v := s.view(owner)
	s.index(v, false)
	paths := make(map[allowlist.Path]*pathState, len(spec.Paths))
	for _, path := range spec.Paths {
		p := &pathState{err: s.initialError(allowlist.Source{Bucket: spec.Bucket, Path: path}), inherited: v.paths == nil && spec.Reported}
		for earlier, before := range v.paths {
			if v.bucket == spec.Bucket && earlier.Covers(path) {
				p.everRead, p.inherited = p.everRead || before.everRead, p.inherited || before.inherited
			}
		}
		paths[path] = p
	}
	v.bucket, v.project, v.paths = spec.Bucket, spec.Project, paths
	v.deletedAt, v.heard, v.finished, v.stalled = time.Time{}, false, false, false

	for f := range v.files {
		if !v.selects(f) {
			s.letGo(v, f)
		}
	}
	// With a project to verify, not even another synchronizer's reads count yet.
	s.index(v, v.project == 0)
	s.requestScan(v)
}

func (s *State) initialError(source allowlist.Source) error {
	switch {
	case source.Bucket == "":
		return fmt.Errorf("%w: no bucket is named; set spec.bucketName or the manager's --bucket", ErrNotAllowed)
	case !s.allowed.Allow(source):
		return fmt.Errorf("%w: %s is outside the manager's --allowed-sources", ErrNotAllowed, source)
	}
	return errNoAnswer
}

// index starts or stops v sharing the files that other views find.
func (s *State) index(v *view, on bool) {
	if v.indexed == on {
		return
	}
	v.indexed = on
	for path, p := range v.paths {
		source := allowlist.Source{Bucket: v.bucket, Path: path}
		switch {
		case p.refused():
		case !on:
			if len(s.selectors[source].Delete(v)) == 0 {
				delete(s.selectors, source)
			}
		case s.selectors[source] == nil:
			s.selectors[source] = sets.New(v)
		default:
			s.selectors[source].Insert(v)
		}
	}
	if !on {
		return
	}
	for _, f := range s.files {
		if f.bucket == v.bucket && !f.gone {
			s.offer(f)
		}
	}
}

func (s *State) requestScan(v *view) {
	v.wanted = v.started + 1
	s.dirtyOwners.Insert(v.owner)
}

// WantsScan reports whether a scan is due whatever the poll interval says.
func (s *State) WantsScan(owner string) bool {
	v := s.views[owner]
	return v != nil && v.wanted > v.started
}

// Selecting returns the synchronizers that select an object.
func (s *State) Selecting(bucket, name string) []string {
	owners := sets.New[string]()
	for path := range allowlist.Selecting(name) {
		for v := range s.selectors[allowlist.Source{Bucket: bucket, Path: path}] {
			owners.Insert(v.owner)
		}
	}
	return owners.UnsortedList()
}

// Delete records that a synchronizer is gone, and starts its grace period.
func (s *State) Delete(owner string) {
	v := s.view(owner)
	s.index(v, false)
	v.deletedAt = s.now()
	s.recheckHeld = true
	s.dirtyOwners.Insert(owner)
}

// Orphaned reports whether the synchronizer is gone, and how much of its grace period is left.
func (s *State) Orphaned(owner string) (left time.Duration, orphaned bool) {
	v := s.views[owner]
	if v == nil || v.exists() {
		return 0, false
	}
	return max(0, v.deletedAt.Add(s.grace).Sub(s.now())), true
}

// Release lets go of the files of a synchronizer whose grace period is over.
// The caller must first confirm with the API server that it does not exist.
func (s *State) Release(owner string) {
	if left, orphaned := s.Orphaned(owner); !orphaned || left > 0 {
		return
	}
	v := s.views[owner]
	delete(s.views, owner)
	s.recheckHeld = true
	for f := range v.files {
		s.letGo(v, f)
	}
}
