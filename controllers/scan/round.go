package scan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// stallAfter is how long a scan may go without any answer before what it has so
// far is handed over, so that one hanging file holds back no other.
const stallAfter = time.Second

// freeNewFiles is how many files a scan may find beyond those held, whatever other scans are finding.
const freeNewFiles = 32

// ErrTooManySelected is the error of a synchronizer that would take all of them past their bound on files.
var ErrTooManySelected = fmt.Errorf("all synchronizers together would select more than the limit of %d files; narrow or delete some",
	allowlist.MaxSelectedFiles)

var (
	errTooManyFiles = fmt.Errorf("the synchronizer selects more than the limit of %d files; narrow its paths or split it", allowlist.MaxFiles)
	errDownloading  = fmt.Errorf("%w: the download has not finished yet", store.ErrUnreachable)
	tooLarge        = &Content{Err: allowlist.ErrTooLarge}
)

// round is one pass over a request's paths.
type round struct {
	*Scanner
	Request
	store   Store
	limiter *limiter
	work    sync.WaitGroup

	// mu guards the rest until work is done.
	mu         sync.Mutex
	listing    Listing
	answeredAt time.Time
	// names has every file listed so far, even by a path that is not done.
	names map[string]string
	// reserved is its share of newFiles.
	reserved int64
	// used are the files whose cache entries the round holds.
	used []allowlist.Source
	// interrupted is set if another round would do better.
	interrupted bool
	// failed is set once the listing has failed as a whole, and must not change.
	failed bool
}

func newRound(s *Scanner, request Request) *round {
	return &round{
		Scanner:    s,
		Request:    request,
		store:      s.stores[request.Bucket.Kind()],
		limiter:    newLimiter(s.shared, s.bytes),
		listing:    Listing{Paths: map[allowlist.Path]error{}, Files: map[string]File{}},
		answeredAt: time.Now(),
		names:      map[string]string{},
	}
}

func (r *round) release() {
	r.newFiles.Release(r.reserved)
	for _, file := range r.used {
		r.cache.release(file)
	}
}

// watch runs the round, and hands over what it has each time that it stalls.
func (r *round) watch(ctx context.Context, interim func(Listing)) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.run(ctx)
	}()
	ticker := time.NewTicker(stallAfter / 4)
	defer ticker.Stop()
	var reported time.Time
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		if soFar, stalled := r.stalledAfter(&reported); stalled {
			interim(soFar)
		}
	}
}

// stalledAfter returns the listing so far if the round has stalled anew since last, which it updates.
func (r *round) stalledAfter(last *time.Time) (Listing, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answeredAt.Equal(*last) || time.Since(r.answeredAt) < stallAfter {
		return Listing{}, false
	}
	*last = r.answeredAt
	return Listing{Paths: maps.Clone(r.listing.Paths), Files: maps.Clone(r.listing.Files), Interim: true}, true
}

// record notes that the bucket has answered, and changes the listing unless it has failed as a whole.
func (r *round) record(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answeredAt = time.Now()
	if !r.failed {
		change()
	}
}

// failAll makes err the round's whole and final result. It runs within record.
func (r *round) failAll(err error) {
	clear(r.listing.Files)
	for _, path := range r.Paths {
		r.listing.Paths[path] = err
	}
	r.failed = true
}

func (r *round) run(ctx context.Context) {
	if len(r.Paths) == 0 {
		return
	}
	if err := r.checkProject(ctx); err != nil {
		r.record(func() { r.failAll(err) })
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, path := range r.Paths {
		// Listings are not limited: there are at most 256, and none may wait behind one that hangs.
		r.work.Go(func() {
			objects, err := r.list(ctx, path)
			if errors.Is(err, errTooManyFiles) {
				cancel()
			}
			for _, object := range r.listed(path, objects, err) {
				r.fetch(ctx, object)
			}
		})
	}
	r.work.Wait()
}

func (r *round) checkProject(ctx context.Context) error {
	if r.Project == 0 {
		return nil
	}
	number, err := r.store.ProjectNumber(ctx, r.Bucket.Name())
	switch {
	case err != nil:
		return fmt.Errorf("cannot check spec.projectNumber: %w", err)
	case number != r.Project:
		return fmt.Errorf("the bucket %s belongs to project %d, not to spec.projectNumber %d", r.Bucket.Name(), number, r.Project)
	}
	return nil
}

// list returns every file at the path.
func (r *round) list(ctx context.Context, path allowlist.Path) ([]store.Object, error) {
	if !path.IsWildcard() {
		found, err := r.lookUp(ctx, path)
		if len(found) > 0 && !r.count(&found[0]) {
			return nil, errTooManyFiles
		}
		return found, err
	}
	var files []store.Object
	for object, err := range r.store.List(ctx, r.Bucket.Name(), path.Prefix()) {
		if err != nil {
			return nil, err
		}
		if !path.Selects(object.Name) {
			r.record(func() {})
			continue
		}
		if !r.count(&object) {
			return nil, errTooManyFiles
		}
		files = append(files, object)
	}
	return files, nil
}

// count adds a file to those of all paths, and fails the round as soon as they are too many.
func (r *round) count(object *store.Object) (withinLimit bool) {
	r.record(func() {
		if name, seen := r.names[object.Name]; seen {
			// Paths that overlap share one copy of each name.
			object.Name, withinLimit = name, true
			return
		}
		r.names[object.Name] = object.Name
		switch {
		case len(r.names) > allowlist.MaxFiles:
			r.failAll(errTooManyFiles)
		case len(r.names) > r.Held+freeNewFiles && !r.reserveNewFile():
			r.failAll(ErrTooManySelected)
		default:
			withinLimit = true
		}
	})
	return withinLimit
}

// reserveNewFile takes from what the scans under way may list together, beyond
// the files that their synchronizers hold. It runs within record.
func (r *round) reserveNewFile() bool {
	if !r.newFiles.TryAcquire(1) {
		return false
	}
	r.reserved++
	return true
}

// lookUp finds an exact path. A bare 404 proves nothing, so a listing has to
// confirm it; a path already known to be missing goes straight to that.
func (r *round) lookUp(ctx context.Context, path allowlist.Path) ([]store.Object, error) {
	if !r.Missing[path] {
		object, err := r.store.Stat(ctx, r.Bucket.Name(), string(path))
		if err == nil {
			return []store.Object{object}, nil
		}
		if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	object, found, err := r.store.Find(ctx, r.Bucket.Name(), string(path))
	if !found || err != nil {
		return nil, err
	}
	return []store.Object{object}, nil
}

// listed records a path's files and returns those that need a download.
func (r *round) listed(path allowlist.Path, objects []store.Object, err error) (unread []store.Object) {
	r.record(func() {
		for _, object := range objects {
			if _, overlaps := r.listing.Files[object.Name]; overlaps {
				continue
			}
			file := File{Revision: object.Revision, Content: r.cached(object)}
			if file.Content == nil {
				file.Err = errDownloading
				unread = append(unread, object)
			}
			r.listing.Files[object.Name] = file
		}
		r.listing.Paths[path] = err
	})
	return unread
}

// cached returns the object's content if that takes no download. It runs within record.
func (r *round) cached(object store.Object) *Content {
	if object.Size > allowlist.MaxFileBytes {
		return tooLarge
	}
	file := r.source(object)
	r.used = append(r.used, file)
	return r.cache.use(file, object.Revision, int(object.Size))
}

func (r *round) source(object store.Object) allowlist.Source {
	return allowlist.Source{Bucket: r.Bucket, Path: allowlist.Path(object.Name)}
}
