package fetch

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync"
	"weak"

	"golang.org/x/sync/singleflight"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
)

// version is one generation of one object. Its bytes never change.
type version struct {
	bucket, name string
	generation   int64
}

// contents lets all synchronizers share one download of each version. It holds
// a content only for as long as the plan or a scan does.
type contents struct {
	known   sync.Map // version to weak.Pointer[plan.Content]
	loading singleflight.Group
}

func (c *contents) cached(v version) *plan.Content {
	if pointer, ok := c.known.Load(v); ok {
		return pointer.(weak.Pointer[plan.Content]).Value()
	}
	return nil
}

func (c *contents) load(ctx context.Context, v version, read func() (*plan.Content, error)) (*plan.Content, error) {
	key := strconv.FormatInt(v.generation, 10) + "/" + v.bucket + "/" + v.name
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case result := <-c.loading.DoChan(key, func() (any, error) { return c.fill(v, read) }):
			// The attempt that made the request may have ended; this one has not.
			if !errors.Is(result.Err, context.Canceled) && !errors.Is(result.Err, context.DeadlineExceeded) || !result.Shared {
				return result.Val.(*plan.Content), result.Err
			}
		}
	}
	return nil, ctx.Err()
}

func (c *contents) fill(v version, read func() (*plan.Content, error)) (*plan.Content, error) {
	if content := c.cached(v); content != nil {
		return content, nil
	}
	content, err := read()
	if err != nil {
		return nil, err
	}
	pointer := weak.Make(content)
	c.known.Store(v, pointer)
	runtime.AddCleanup(content, func(v version) { c.known.CompareAndDelete(v, pointer) }, v)
	return content, nil
}
