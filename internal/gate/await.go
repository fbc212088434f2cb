package gate

import (
	"context"
	"errors"
	"sync/atomic"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// ErrDeleted is the error of Await for a synchronizer that does not exist.
var ErrDeleted = errors.New("the synchronizer was deleted")

// Await watches a synchronizer as a gate would, but whole, and returns the first version that done accepts.
func (c *Client) Await(ctx context.Context, name string, done func(*v1.AllowlistSynchronizer) bool) (*v1.AllowlistSynchronizer, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var accepted atomic.Pointer[v1.AllowlistSynchronizer]
	r := resources[Synchronizer]
	r.summarise = typed(Synchronizer, func(s *v1.AllowlistSynchronizer) *Object {
		if done(s) && accepted.CompareAndSwap(nil, s) {
			stop(nil)
		}
		return FromSynchronizer(s)
	})
	absence := store{put: func(*Object) {}, remove: func(Ref) { stop(ErrDeleted) }, fill: func(objects []*Object) {
		if len(objects) == 0 {
			stop(ErrDeleted)
		}
	}}
	for {
		err := c.reflect(ctx, r, Ref{Kind: Synchronizer, Name: name}, absence)
		switch {
		case accepted.Load() != nil:
			return accepted.Load(), nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err != nil:
			return nil, err
		}
		pause(ctx, firstRetry)
	}
}
