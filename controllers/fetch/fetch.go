// Package fetch makes one attempt against a bucket: it lists a synchronizer's
// paths, and downloads and decodes the files that it has not seen before.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/gcs"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

const (
	// stallAfter is how long an attempt may go without any answer before what
	// it has so far is handed over, so that one hanging file holds back no other.
	stallAfter = time.Second
	// maxRounds bounds how often an attempt starts over because a file was
	// replaced between the listing and the read.
	maxRounds = 3
)

// Storage is the part of gcs.Client that a Fetcher needs.
type Storage interface {
	List(ctx context.Context, bucket, prefix string) iter.Seq2[gcs.Object, error]
	Find(ctx context.Context, bucket, name string) (gcs.Object, bool, error)
	Stat(ctx context.Context, bucket, name string) (gcs.Object, error)
	Read(ctx context.Context, bucket string, object gcs.Object, limit int64) ([]byte, error)
	ProjectNumber(ctx context.Context, bucket string) (int64, error)
}

// Fetcher scans buckets. It is safe for concurrent use.
type Fetcher struct {
	storage  Storage
	timeout  time.Duration
	contents contents
	shared   chan struct{}
	// decoding admits files by size, because one can take 500 times that while it is parsed.
	decoding *semaphore.Weighted
}

// New returns a Fetcher whose attempts last no longer than timeout.
func New(storage Storage, timeout time.Duration) *Fetcher {
	return &Fetcher{storage: storage, timeout: timeout, shared: make(chan struct{}, sharedRequests), decoding: semaphore.NewWeighted(allowlist.MaxFileBytes)}
}

// Scan makes one attempt. Each time the bucket keeps it waiting, it passes
// what it has learned so far to interim.
func (f *Fetcher) Scan(ctx context.Context, request plan.Request, interim func(plan.Scan)) plan.Scan {
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	// Contents are cached only while something refers to them.
	var earlier []*round
	for {
		r := &round{Fetcher: f, Request: request, limiter: newLimiter(f.shared)}
		r.scan = plan.Scan{Paths: map[allowlist.Path]error{}, Files: map[string]plan.Read{}}
		r.watch(ctx, interim)
		if earlier = append(earlier, r); !r.replaced || len(earlier) == maxRounds || ctx.Err() != nil {
			r.scan.TimedOut = ctx.Err() != nil
			return r.scan
		}
	}
}

// round is one pass over the paths.
type round struct {
	*Fetcher
	plan.Request
	limiter *limiter

	mu         sync.Mutex
	scan       plan.Scan
	answeredAt time.Time
	replaced   bool
	failed     bool
}

// watch runs the round and reports when it stalls.
func (r *round) watch(ctx context.Context, interim func(plan.Scan)) {
	r.answeredAt = time.Now()
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.run(ctx)
	}()
	ticker := time.NewTicker(stallAfter / 4)
	defer ticker.Stop()
	for reported := (time.Time{}); ; {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		r.mu.Lock()
		if r.answeredAt.Equal(reported) || time.Since(r.answeredAt) < stallAfter {
			r.mu.Unlock()
			continue
		}
		reported = r.answeredAt
		soFar := plan.Scan{Paths: maps.Clone(r.scan.Paths), Files: maps.Clone(r.scan.Files), Interim: true}
		r.mu.Unlock()
		interim(soFar)
	}
}

// record changes the scan, unless it has failed as a whole.
func (r *round) record(change func(*plan.Scan)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answeredAt = time.Now()
	if !r.failed {
		change(&r.scan)
	}
}

var (
	errTooManyFiles = fmt.Errorf("the synchronizer selects more than the limit of %d files; narrow its paths or split it", allowlist.MaxFiles)
	errDownloading  = errors.New("the download has not finished yet")
)

func (r *round) run(ctx context.Context) {
	if len(r.Paths) == 0 {
		return
	}
	if err := r.checkProject(ctx); err != nil {
		r.record(func(*plan.Scan) { r.failAll(err) })
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var work sync.WaitGroup
	for _, path := range r.Paths {
		// Listings are not limited: there are at most 256, and none may wait behind one that hangs.
		work.Go(func() {
			objects, err := r.list(ctx, path)
			fresh, tooMany := r.listed(path, objects, err)
			if tooMany {
				cancel()
				return
			}
			for _, object := range fresh {
				release := r.limiter.acquire()
				work.Go(func() {
					defer release()
					r.download(ctx, object)
				})
			}
		})
	}
	work.Wait()
}

// failAll makes err the round's whole and final result. It runs within record.
func (r *round) failAll(err error) {
	clear(r.scan.Files)
	for _, path := range r.Paths {
		r.scan.Paths[path] = err
	}
	r.failed = true
}

func (r *round) checkProject(ctx context.Context) error {
	if r.Project == 0 {
		return nil
	}
	number, err := r.storage.ProjectNumber(ctx, r.Bucket)
	switch {
	case err != nil:
		return fmt.Errorf("cannot check spec.projectNumber, which needs storage.buckets.get: %w", r.advise(err))
	case number != r.Project:
		return fmt.Errorf("%w: the bucket %s belongs to project %d, not to spec.projectNumber %d", plan.ErrWrongProject, r.Bucket, number, r.Project)
	}
	return nil
}

// list returns every file at the path, or stops just past the limit.
func (r *round) list(ctx context.Context, path allowlist.Path) ([]gcs.Object, error) {
	if !path.IsWildcard() {
		return r.lookUp(ctx, path)
	}
	var files []gcs.Object
	seen := 0
	for object, err := range r.storage.List(ctx, r.Bucket, path.Prefix()) {
		if err != nil {
			return nil, err
		}
		if seen++; seen%500 == 0 {
			r.record(func(*plan.Scan) {})
		}
		if !path.Selects(object.Name) {
			continue
		}
		if files = append(files, object); len(files) > allowlist.MaxFiles {
			break
		}
	}
	return files, nil
}

// lookUp finds an exact path. A bare 404 proves nothing, so a listing has to
// confirm it; a path already known to be missing goes straight to that.
func (r *round) lookUp(ctx context.Context, path allowlist.Path) ([]gcs.Object, error) {
	if !r.Missing.Has(path) {
		object, err := r.storage.Stat(ctx, r.Bucket, string(path))
		if err == nil {
			return []gcs.Object{object}, nil
		}
		if !errors.Is(err, gcs.ErrNotFound) {
			return nil, err
		}
	}
	object, found, err := r.storage.Find(ctx, r.Bucket, string(path))
	if !found || err != nil {
		return nil, err
	}
	return []gcs.Object{object}, nil
}

// listed records a path's files and returns those that need a download.
func (r *round) listed(path allowlist.Path, objects []gcs.Object, err error) (fresh []gcs.Object, tooMany bool) {
	r.record(func(scan *plan.Scan) {
		for _, object := range objects {
			if _, overlaps := scan.Files[object.Name]; overlaps {
				continue
			}
			read := plan.Read{Generation: object.Generation, Content: r.contents.cached(r.version(object))}
			if read.Content == nil {
				read.Err = errDownloading
				fresh = append(fresh, object)
			}
			scan.Files[object.Name] = read
		}
		scan.Paths[path] = r.advise(err)
		// A listing that stopped at the limit must never be seen as complete.
		if tooMany = len(scan.Files) > allowlist.MaxFiles; tooMany {
			r.failAll(errTooManyFiles)
		}
	})
	return fresh, tooMany
}

func (r *round) version(object gcs.Object) version {
	return version{r.Bucket, object.Name, object.Generation}
}

func (r *round) download(ctx context.Context, object gcs.Object) {
	content, err := r.contents.load(ctx, r.version(object), func() (*plan.Content, error) {
		data, err := r.storage.Read(ctx, r.Bucket, object, allowlist.MaxFileBytes)
		switch {
		case errors.Is(err, gcs.ErrTooLarge):
			return plan.Invalid(allowlist.ErrTooLarge), nil
		case err != nil:
			return nil, err
		}
		if err := r.decoding.Acquire(ctx, int64(len(data))); err != nil {
			return nil, err
		}
		defer r.decoding.Release(int64(len(data)))
		return plan.Decode(data), nil
	})
	r.record(func(scan *plan.Scan) {
		scan.Files[object.Name] = plan.Read{Generation: object.Generation, Content: content, Err: r.advise(err)}
		r.replaced = r.replaced || errors.Is(err, gcs.ErrNotFound)
	})
}

// advise adds what the person on call can do about an error.
func (r *round) advise(err error) error {
	switch {
	case errors.Is(err, gcs.ErrCredentials):
		return fmt.Errorf("%w (give the manager Workload Identity or a valid key, or run it with --anonymous for a public bucket)", err)
	case errors.Is(err, gcs.ErrDenied):
		return fmt.Errorf("%w (the manager needs roles/storage.objectViewer on gs://%s)", err, r.Bucket)
	case errors.Is(err, gcs.ErrNoBucket):
		return fmt.Errorf("%w (check that gs://%s exists)", err, r.Bucket)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: no answer within --sync-timeout (%s)", gcs.ErrUnreachable, r.timeout)
	}
	return err
}
