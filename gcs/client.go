// Package gcs lists and reads Cloud Storage objects, and receives their change
// notifications. It knows nothing of Kubernetes.
package gcs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
	"strings"
	"time"

	"cloud.google.com/go/storage"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
)

const (
	// pageSize is the most that Cloud Storage returns at once.
	pageSize = 1000
	// maxAttempts bounds retries, of which the library would make any number.
	maxAttempts = 3
)

// Object is one generation of an object.
type Object struct {
	Name       string
	Generation int64
	// Size is the stored size. A gzip-encoded object is larger when read.
	Size int64
}

// Options configures a Client.
type Options struct {
	// Anonymous reads without credentials, as does setting STORAGE_EMULATOR_HOST.
	Anonymous bool
	// Endpoint replaces https://storage.googleapis.com.
	Endpoint string
	// Observe, if set, is told of each HTTP request. kind is list, stat, read or
	// bucket; result is ok, not_found, denied, throttled or error.
	Observe func(kind, result string)
}

// Client reads from Cloud Storage. It is safe for concurrent use. Every call
// ends at its context's deadline.
type Client struct {
	storage *storage.Client
}

// NewClient returns a client with read-only scope. It makes no request, and
// succeeds without credentials: calls then fail with ErrCredentials.
func NewClient(ctx context.Context, options Options) (*Client, error) {
	transport := newTransport()
	if !options.Anonymous && os.Getenv("STORAGE_EMULATOR_HOST") == "" {
		transport = authorized{&defaultCredentials{scope: storage.ScopeReadOnly}, transport}
	}
	if options.Observe != nil {
		transport = observed{options.Observe, transport}
	}
	settings := []option.ClientOption{
		option.WithHTTPClient(&http.Client{Transport: wholeReads{transport}}),
		// The transport signs requests; this only keeps the library from looking for credentials too.
		option.WithoutAuthentication(),
		storage.WithJSONReads(),
	}
	if options.Endpoint != "" {
		settings = append(settings, option.WithEndpoint(strings.TrimSuffix(options.Endpoint, "/")+"/storage/v1/"))
	}
	client, err := storage.NewClient(ctx, settings...)
	if err != nil {
		return nil, fmt.Errorf("creating the Cloud Storage client: %w", err)
	}
	client.SetRetry(
		storage.WithMaxAttempts(maxAttempts),
		storage.WithBackoff(gax.Backoff{Initial: 50 * time.Millisecond, Max: time.Second}),
	)
	return &Client{storage: client}, nil
}

// List yields the objects whose names start with prefix, in name order, fetching
// pages as they are needed. After an error, what was yielded is not the whole.
func (c *Client) List(ctx context.Context, bucket, prefix string) iter.Seq2[Object, error] {
	return c.list(ctx, bucket, prefix, pageSize)
}

// Find looks for one object with a listing. Unlike ErrNotFound from Stat, an
// answer of false proves that the bucket exists and the object does not.
func (c *Client) Find(ctx context.Context, bucket, name string) (Object, bool, error) {
	// A name sorts before every longer name that starts with it.
	for first, err := range c.list(ctx, bucket, name, 1) {
		return first, first.Name == name, err
	}
	return Object{}, false, nil
}

func (c *Client) list(ctx context.Context, bucket, prefix string, pageSize int) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		query := &storage.Query{Prefix: prefix, Projection: storage.ProjectionNoACL}
		if err := query.SetAttrSelection([]string{"Name", "Generation", "Size"}); err != nil {
			yield(Object{}, err)
			return
		}
		objects := c.storage.Bucket(bucket).Objects(ctx, query)
		objects.PageInfo().MaxSize = pageSize
		for {
			attrs, err := objects.Next()
			switch {
			case errors.Is(err, iterator.Done):
				return
			case err != nil:
				yield(Object{}, classify(err, ErrNoBucket))
				return
			case !yield(Object{attrs.Name, attrs.Generation, attrs.Size}, nil):
				return
			}
		}
	}
}

// Stat returns an object's current generation.
func (c *Client) Stat(ctx context.Context, bucket, name string) (Object, error) {
	attrs, err := c.storage.Bucket(bucket).Object(name).Attrs(ctx)
	if err != nil {
		return Object{}, classify(err, ErrNotFound)
	}
	return Object{name, attrs.Generation, attrs.Size}, nil
}

// Read returns exactly that generation of the object, decompressed. It gives up
// with ErrTooLarge as soon as there is more than limit.
func (c *Client) Read(ctx context.Context, bucket string, object Object, limit int64) ([]byte, error) {
	if object.Size > limit {
		return nil, ErrTooLarge
	}
	handle := c.storage.Bucket(bucket).Object(object.Name).Generation(object.Generation)
	for attempt := 1; ; attempt++ {
		opened := false
		reader, err := handle.NewReader(context.WithValue(ctx, openedKey{}, &opened))
		if err != nil {
			return nil, classify(err, ErrNotFound)
		}
		opened = true
		body := bytes.NewBuffer(make([]byte, 0, object.Size+bytes.MinRead))
		n, err := body.ReadFrom(io.LimitReader(reader, limit+1))
		_ = reader.Close()
		switch {
		case n > limit:
			return nil, ErrTooLarge
		case err == nil:
			return body.Bytes(), nil
		case attempt == maxAttempts || ctx.Err() != nil:
			return nil, classify(err, ErrNotFound)
		}
	}
}

// ProjectNumber returns the number of the project that owns the bucket. It is
// the only call that needs the permission storage.buckets.get.
func (c *Client) ProjectNumber(ctx context.Context, bucket string) (int64, error) {
	attrs, err := c.storage.Bucket(bucket).Attrs(ctx)
	if err != nil {
		return 0, classify(err, ErrNoBucket)
	}
	return int64(attrs.ProjectNumber), nil //nolint:gosec // Project numbers are int64 in Google's API.
}
