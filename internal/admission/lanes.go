package admission

import (
	"context"
	"sync"
)

// lanes runs one decision at a time for each namespace. So a team that sends costly
// pods holds up only itself, and the work for a caller that has left is never begun.
type lanes struct {
	mu sync.Mutex
	// open has the lanes that are in use or waited for.
	open map[string]*lane
}

type lane struct {
	turn  chan struct{}
	users int
}

func (l *lanes) run(ctx context.Context, namespace string, work func() error) error {
	own := l.enter(namespace)
	defer l.leave(namespace, own)
	select {
	case own.turn <- struct{}{}:
		defer func() { <-own.turn }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return work()
}

func (l *lanes) enter(namespace string) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == nil {
		l.open = map[string]*lane{}
	}
	if l.open[namespace] == nil {
		l.open[namespace] = &lane{turn: make(chan struct{}, 1)}
	}
	l.open[namespace].users++
	return l.open[namespace]
}

func (l *lanes) leave(namespace string, own *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if own.users--; own.users == 0 {
		delete(l.open, namespace)
	}
}
