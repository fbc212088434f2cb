package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Request is what one scan should read.
type Request struct {
	Bucket  string
	Project int64
	// Paths are sorted, and all allowed.
	Paths []allowlist.Path
	// Missing holds the paths at which the previous scan found nothing.
	Missing sets.Set[allowlist.Path]
}

// Scan is what one attempt against the bucket learned.
type Scan struct {
	// Paths has a nil error for each path whose files are all in Files. A path
	// still being listed is absent.
	Paths map[allowlist.Path]error
	// Files is by object name.
	Files map[string]Read
	// Interim marks what a scan that is being kept waiting has learned so far.
	Interim bool
	// TimedOut is set if the attempt ended at its deadline.
	TimedOut bool
}

// Read is a listed file with its content, or the reason it could not be downloaded.
type Read struct {
	Generation int64
	Content    *Content
	Err        error
}

// Begin notes that a scan starts. A synchronizer has one scan at a time.
func (s *State) Begin(owner string) Request {
	v := s.views[owner]
	s.scansBegun++
	v.started = s.scansBegun
	v.overtaken = sets.New[string]()
	request := Request{Bucket: v.bucket, Project: v.project, Missing: sets.New[allowlist.Path]()}
	matched := v.matched()
	for path, p := range v.paths {
		if !p.refused() {
			request.Paths = append(request.Paths, path)
		}
		if p.err == nil && !matched.Has(path) {
			request.Missing.Insert(path)
		}
	}
	slices.Sort(request.Paths)
	return request
}

// Commit records a scan's result. It returns false if part of the result was set
// aside because another synchronizer saw something different at the same time;
// a new scan is then wanted to tell which is the later.
func (s *State) Commit(owner string, scan Scan) (whole bool) {
	v := s.views[owner]
	anyRead := false
	for path, err := range scan.Paths {
		p := v.paths[path]
		p.err, p.everRead = err, p.everRead || err == nil
		anyRead = anyRead || err == nil
	}
	if v.project != 0 && (anyRead || !scan.Interim) {
		s.index(v, anyRead)
	}

	whole = true
	for name, read := range scan.Files {
		whole = s.found(v, name, read) && whole
	}
	for f := range v.files {
		if _, listed := scan.Files[f.name]; !listed && scan.covers(f.name) {
			whole = s.missed(v, f) && whole
		}
	}

	v.heard = true
	v.stalled = scan.Interim || scan.TimedOut
	switch {
	case scan.Interim:
	case whole:
		v.finished, v.looked, v.overtaken = true, v.started, nil
	default:
		s.requestScan(v)
	}
	v.assess()
	s.recheckHeld = true
	s.dirtyOwners.Insert(owner)
	return whole
}

// covers reports whether the scan would have found the object had it been there.
func (scan Scan) covers(name string) bool {
	for path := range allowlist.Selecting(name) {
		if err, done := scan.Paths[path]; done && err == nil {
			return true
		}
	}
	return false
}

func (s *State) found(v *view, name string, read Read) (applied bool) {
	key := fileKey{v.bucket, name}
	f := s.files[key]
	same := f != nil && !f.gone && f.generation == read.Generation
	switch {
	case !same && v.overtaken.Has(name):
		return false
	case same && f.content != nil && f.readErr == nil:
		return true
	}
	f = s.file(key)
	f.generation, f.readErr, f.gone = read.Generation, read.Err, false
	if read.Err == nil {
		f.content = read.Content
	}
	s.offer(f)
	if !same {
		s.overtake(f, v)
	}
	s.unsettle(f)
	return true
}

func (s *State) missed(v *view, f *file) (applied bool) {
	if v.overtaken.Has(f.name) {
		return false
	}
	s.overtake(f, v)
	f.gone, f.content, f.readErr = true, nil, nil
	for slot := range f.slots {
		s.drop(slot)
	}
	for _, holder := range slices.Clone(f.holders) {
		s.letGo(holder, f)
	}
	return true
}

// overtake warns the scans under way that f changed after they began.
// Generations cannot be ordered, so their word on f is no longer the latest.
func (s *State) overtake(f *file, by *view) {
	for _, v := range s.views {
		if v != by && v.overtaken != nil && (v.files.Has(f) || !v.indexed && v.selects(f)) {
			v.overtaken.Insert(f.name)
		}
	}
}

// assess sets unread and unchecked.
func (v *view) assess() {
	v.unread, v.unchecked = false, v.stalled
	for f := range v.files {
		v.unread = v.unread || f.readErr != nil
	}
	matched := v.matched()
	for path, p := range v.paths {
		if p.err != nil && !p.refused() {
			v.unchecked = true
			known := p.everRead || matched.Has(path) && (p.inherited || !path.IsWildcard())
			v.unread = v.unread || !known
		}
	}
}
