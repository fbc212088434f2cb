package fetch

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// ownRequests is how many downloads each attempt may always have under way.
	ownRequests = 4
	// sharedRequests is how many more all attempts may borrow between them.
	sharedRequests = 128
	// lease is how long a download may keep a borrowed place.
	lease = 250 * time.Millisecond
)

// limiter bounds one attempt's downloads. Memory stays flat however many
// synchronizers scan at once, and those whose bucket hangs cannot starve the
// rest: an overdue download gives its place back and stops its attempt borrowing.
type limiter struct {
	own, shared chan struct{}
	overdue     atomic.Int32
	// recovered tells waiting callers that borrowing may be possible again.
	recovered chan struct{}
}

func newLimiter(shared chan struct{}) *limiter {
	return &limiter{own: make(chan struct{}, ownRequests), shared: shared, recovered: make(chan struct{}, 1)}
}

// acquire waits for a place. Every download ends by its attempt's deadline, so one comes.
func (l *limiter) acquire() (release func()) {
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

func (l *limiter) borrowed() (release func()) {
	giveBack := sync.OnceFunc(func() { <-l.shared })
	timer := time.AfterFunc(lease, func() {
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
