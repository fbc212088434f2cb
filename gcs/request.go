package gcs

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/googleapi"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

// maxAttempts is how often a request is tried before its caller is told of the failure.
const maxAttempts = 3

// operation is a kind of request.
type operation struct {
	// kind labels it in metrics, and verb in errors.
	kind, verb string
	// notFound is what a 404 means.
	notFound error
	// role grants the permission for it.
	role string
}

var (
	list     = operation{"list", "list", store.ErrNoBucket, "roles/storage.objectViewer"}
	stat     = operation{"stat", "look up", store.ErrNotFound, "roles/storage.objectViewer"}
	read     = operation{"read", "download", store.ErrNotFound, "roles/storage.objectViewer"}
	describe = operation{"bucket", "read the metadata of", store.ErrNoBucket, "storage.buckets.get (roles/storage.bucketViewer)"}
)

type request struct {
	operation
	bucket, name string
}

// do makes a request, and repeats it after a failure that may pass at once.
func (c *Client) do(ctx context.Context, r request, attempt func() error) error {
	backoff := gax.Backoff{Initial: 50 * time.Millisecond, Max: time.Second}
	for attempts := 1; ; attempts++ {
		err := attempt()
		if c.observe != nil && !errors.Is(ctx.Err(), context.Canceled) {
			c.observe(r.kind, result(err))
		}
		if err == nil {
			return nil
		}
		err = r.explain(ctx, err)
		mayPass := errors.Is(err, store.ErrUnreachable) || errors.Is(err, store.ErrBadAnswer)
		if !mayPass || attempts == maxAttempts || gax.Sleep(ctx, backoff.Pause()) != nil {
			return err
		}
	}
}

func result(err error) string {
	if err == nil {
		return "ok"
	}
	if errors.As(err, new(*credentialsError)) {
		return "denied"
	}
	if answer, ok := errors.AsType[*googleapi.Error](err); ok {
		switch answer.Code {
		case http.StatusNotFound:
			return "not_found"
		case http.StatusUnauthorized, http.StatusForbidden:
			return "denied"
		case http.StatusTooManyRequests:
			return "throttled"
		}
	}
	return "error"
}
