package scan

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// maxRounds bounds how often a scan starts over because a file was replaced
// between the listing and the read.
const maxRounds = 3

// Scanner scans buckets. It is safe for concurrent use.
type Scanner struct {
	stores  Stores
	timeout time.Duration
	cache   cache
	// shared and bytes bound the downloads of all scans together; see limiter.
	shared chan struct{}
	bytes  *semaphore.Weighted
	// newFiles bounds the memory of the listings under way.
	newFiles *semaphore.Weighted
	// decoding admits files by size, because one can take 500 times that while it is parsed.
	decoding *semaphore.Weighted
}

// New returns a Scanner whose scans last no longer than timeout.
func New(stores Stores, timeout time.Duration) *Scanner {
	return &Scanner{
		stores:   stores,
		timeout:  timeout,
		cache:    cache{limit: allowlist.MaxInstalledBytes, entries: map[allowlist.Source]*entry{}},
		shared:   make(chan struct{}, sharedRequests),
		bytes:    semaphore.NewWeighted(allBytes),
		newFiles: semaphore.NewWeighted(allowlist.MaxSelectedFiles),
		decoding: semaphore.NewWeighted(allowlist.MaxFileBytes),
	}
}

// Scan makes one attempt, and passes the result to deliver. Before that, each
// time the bucket keeps it waiting, it passes on an interim Listing.
//
// Once deliver has returned, only the files that were retained stay cached.
func (s *Scanner) Scan(ctx context.Context, request Request, deliver func(Listing)) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, fmt.Errorf("no answer within --sync-timeout (%s)", s.timeout))
	defer cancel()
	for rounds := 1; ; rounds++ {
		r := newRound(s, request)
		// Not before the end, so that a later round finds this one's downloads.
		defer r.release()
		r.watch(ctx, deliver)
		if !r.interrupted || rounds == maxRounds || ctx.Err() != nil {
			deliver(r.listing)
			return
		}
	}
}

// Retain keeps a file's content cached, and keeps room for its installed
// allowlists, which have that weight. It holds until Forget is called.
func (s *Scanner) Retain(file allowlist.Source, installedWeight int) {
	s.cache.change(file, func(e *entry) { e.retained, e.installed = true, installedWeight })
}

// Forget undoes Retain.
func (s *Scanner) Forget(file allowlist.Source) {
	s.cache.change(file, func(e *entry) { e.retained, e.installed = false, 0 })
}

var errTooManyObjects = errors.New("too many objects")

// Survey lists the objects below some prefixes and downloads none. It fails past limit objects.
func (s *Scanner) Survey(ctx context.Context, bucket store.Bucket, prefixes []string, limit int) ([]store.Object, error) {
	var objects []store.Object
	for _, prefix := range prefixes {
		for object, err := range s.stores[bucket.Kind()].List(ctx, bucket.Name(), prefix) {
			if err != nil {
				return nil, err
			}
			if objects = append(objects, object); len(objects) > limit {
				return nil, errTooManyObjects
			}
		}
	}
	return objects, nil
}
