package scan

import (
	"context"
	"errors"
	"fmt"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// errAbandoned is what a download comes to when the scan that made it ends first.
var errAbandoned = fmt.Errorf("%w: the download was abandoned", store.ErrUnreachable)

// fetch waits for a place, then gets a file's content in the background: by its
// own download, or by that of another scan.
func (r *round) fetch(ctx context.Context, object store.Object) {
	release, err := r.limiter.acquire(ctx, object.Size)
	if err != nil {
		r.downloaded(object, File{Revision: object.Revision, Err: r.cutOff(ctx, object)})
		return
	}
	d, mine := r.cache.begin(r.source(object), object.Revision, int(object.Size))
	if !mine {
		release()
		r.work.Go(func() { r.downloaded(object, r.await(ctx, object, d)) })
		return
	}
	r.work.Go(func() {
		defer release()
		content, err := r.download(ctx, object)
		if err != nil && ctx.Err() != nil {
			r.cache.finish(r.source(object), d, nil, errAbandoned)
			r.downloaded(object, File{Revision: object.Revision, Err: r.cutOff(ctx, object)})
			return
		}
		r.cache.finish(r.source(object), d, content, err)
		r.downloaded(object, d.result)
	})
}

func (r *round) await(ctx context.Context, object store.Object, d *download) File {
	select {
	case <-d.done:
		return d.result
	case <-ctx.Done():
		return File{Revision: object.Revision, Err: r.cutOff(ctx, object)}
	}
}

// cutOff is the error of a file that had not arrived when the scan ended.
func (r *round) cutOff(ctx context.Context, object store.Object) error {
	return fmt.Errorf("cannot download %s: %w: %w", r.source(object), store.ErrUnreachable, context.Cause(ctx))
}

func (r *round) download(ctx context.Context, object store.Object) (*Content, error) {
	body, err := r.store.Read(ctx, r.Bucket.Name(), object)
	if err != nil {
		return nil, err
	}
	size := int64(len(body.Bytes))
	if body.Gzipped {
		size = allowlist.MaxFileBytes
	}
	if err := r.decoding.Acquire(ctx, size); err != nil {
		return nil, err
	}
	defer r.decoding.Release(size)
	return decodeBody(body), nil
}

func (r *round) downloaded(object store.Object, file File) {
	r.record(func() {
		r.listing.Files[object.Name] = file
		replaced := errors.Is(file.Err, store.ErrNotFound)
		if replaced || errors.Is(file.Err, errAbandoned) {
			r.interrupted = true
		}
	})
}
