package scan

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// ownRequests is how many downloads each scan may always have under way.
	ownRequests = 4
	// sharedRequests is how many more all scans may borrow between them.
	sharedRequests = 128
	// loan is how long a download may keep a borrowed place.
	loan = 250 * time.Millisecond
	// ownBytes bounds the size of one scan's downloads under way, and allBytes that of all.
	ownBytes, allBytes = 2 << 20, 48 << 20
)

// limiter bounds one scan's downloads, in number and in bytes. Scans whose
// bucket hangs cannot starve the rest: each has only a small share of the
// bytes, and an overdue download gives its place back and stops its scan borrowing.
type limiter struct {
	own, shared        chan struct{}
	ownBytes, allBytes *semaphore.Weighted
	overdue            atomic.Int32
	// recovered tells waiting callers that borrowing may be possible again.
	recovered chan struct{}
}

func newLimiter(shared chan struct{}, allBytes *semaphore.Weighted) *limiter {
	return &limiter{
		own:       make(chan struct{}, ownRequests),
		shared:    shared,
		ownBytes:  semaphore.NewWeighted(ownBytes),
		allBytes:  allBytes,
		recovered: make(chan struct{}, 1),
	}
}

// acquire waits until a download of that size may begin.
func (l *limiter) acquire(ctx context.Context, size int64) (release func(), err error) {
	if err := l.ownBytes.Acquire(ctx, size); err != nil {
		return nil, err
	}
	if err := l.allBytes.Acquire(ctx, size); err != nil {
		l.ownBytes.Release(size)
		return nil, err
	}
	leave := l.place()
	return func() {
		leave()
		l.allBytes.Release(size)
		l.ownBytes.Release(size)
	}, nil
}

// place waits for a place. Every download ends with its scan, so one comes.
func (l *limiter) place() (leave func()) {
	for {
		shared := l.shared
		// A few slow files among fast ones are no reason to slow down.
		if l.overdue.Load() >= ownRequests {
			shared = nil
		}
		select {
		case l.own <- struct{}{}:
			return func() { <-l.own }
		case shared <- struct{}{}:
			return l.borrowed()
		case <-l.recovered:
		}
	}
}

func (l *limiter) borrowed() (leave func()) {
	giveBack := sync.OnceFunc(func() { <-l.shared })
	timer := time.AfterFunc(loan, func() {
		l.overdue.Add(1)
		giveBack()
	})
	return func() {
		if !timer.Stop() {
			l.overdue.Add(-1)
			select {
			case l.recovered <- struct{}{}:
			default:
			}
		}
		giveBack()
	}
}
