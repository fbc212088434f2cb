package inforce

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"
)

// checkTimeout is for a whole check, which may have to read many allowlists.
const checkTimeout = time.Minute

// confirmation says that a snapshot shows every change made before a time.
type confirmation struct {
	*snapshot
	at time.Time
}

// confirm returns a snapshot that was confirmed at or after since.
func (s *Source) confirm(ctx context.Context, since time.Time) (*snapshot, error) {
	for s.confirmed.Load().at.Before(since) {
		if err := s.awaitCheck(ctx, since); err != nil {
			return nil, fmt.Errorf("making sure that the allowlists are current: %w", err)
		}
	}
	return s.withNews(s.confirmed.Load()), nil
}

// awaitCheck waits for the check under way, or a new one. One that began before since says nothing, so its failure is none.
func (s *Source) awaitCheck(ctx context.Context, since time.Time) error {
	s.waiters.Add(1)
	defer s.waiters.Add(-1)
	select {
	case result := <-s.joinCheck():
		if began := result.Val.(time.Time); began.Before(since) {
			return nil
		}
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// withNews returns a confirmed snapshot or, if the watch has delivered more since, that. So a revocation need not wait for the next check.
func (s *Source) withNews(known *confirmation) *snapshot {
	hasNews := func() bool {
		watched := s.watch.GetStore().LastStoreSyncResourceVersion()
		return watched != known.version && reaches(watched, known.version)
	}
	if !hasNews() {
		return known.snapshot
	}
	s.takingNews.Lock()
	defer s.takingNews.Unlock()
	if known = s.confirmed.Load(); !hasNews() {
		return known.snapshot
	}
	newer := s.watched(known.snapshot, known.cluster)
	s.confirmed.CompareAndSwap(known, &confirmation{newer, known.at})
	return newer
}

// joinCheck starts a check unless one is under way. Its result has the time at which it began.
func (s *Source) joinCheck() <-chan singleflight.Result {
	return s.checks.DoChan("", func() (any, error) {
		// It serves every caller, so it ends with none of them.
		ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
		defer cancel()
		began := time.Now()
		current, err := s.check(ctx, s.confirmed.Load().snapshot)
		if err == nil {
			s.confirmed.Store(&confirmation{current, began})
		}
		return began, err
	})
}
