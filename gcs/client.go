// Package gcs lists and reads Cloud Storage objects, and receives their change
// notifications. It knows nothing of Kubernetes.
//
// It uses the generated JSON API client. Through the higher-level one, any 2xx
// answer passes for an empty listing, and a download cannot be held to its listing.
package gcs

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"os"
	"strconv"
	"strings"

	"google.golang.org/api/option"
	api "google.golang.org/api/storage/v1"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

const (
	// pageSize is the most that Cloud Storage returns at once.
	pageSize = 1000
	// listingKind tells an empty listing from any other JSON object.
	listingKind  = "storage#objects"
	objectFields = "name,generation,size,crc32c"
)

// Options configures a Client.
type Options struct {
	// Anonymous reads without credentials, as does setting STORAGE_EMULATOR_HOST.
	Anonymous bool
	// Endpoint replaces https://storage.googleapis.com.
	Endpoint string
	Observe  store.Observer
}

// Client reads from Cloud Storage. An object's revision is its generation.
// A Client is safe for concurrent use, and every call ends with its context.
type Client struct {
	api     *api.Service
	observe store.Observer
}

// NewClient returns a client with read-only scope. It makes no request, and
// succeeds without credentials: calls then fail with store.ErrCredentials.
func NewClient(ctx context.Context, options Options) (*Client, error) {
	emulator := os.Getenv("STORAGE_EMULATOR_HOST")
	var transport http.RoundTripper = asStored{store.Transport(http.DefaultTransport.(*http.Transport).Clone(), "maxResults")}
	if !options.Anonymous && emulator == "" {
		transport = authorized{&defaultCredentials{scope: api.DevstorageReadOnlyScope}, transport}
	}
	service, err := api.NewService(ctx,
		option.WithHTTPClient(&http.Client{Transport: transport}),
		option.WithEndpoint(strings.TrimSuffix(endpoint(options.Endpoint, emulator), "/")+"/storage/v1/"))
	if err != nil {
		return nil, fmt.Errorf("creating the Cloud Storage client: %w", err)
	}
	return &Client{api: service, observe: options.Observe}, nil
}

func endpoint(configured, emulator string) string {
	switch {
	case configured != "":
		return configured
	case strings.Contains(emulator, "://"):
		return emulator
	case emulator != "":
		return "http://" + emulator
	}
	return "https://storage.googleapis.com"
}

// List yields the objects whose names start with prefix, in name order, fetching
// pages as they are needed. After an error, what was yielded is not the whole.
func (c *Client) List(ctx context.Context, bucket, prefix string) iter.Seq2[store.Object, error] {
	return c.list(ctx, bucket, prefix, pageSize)
}

// Find looks for one object with a listing. Unlike store.ErrNotFound from Stat,
// an answer of false proves that the bucket exists and the object does not.
func (c *Client) Find(ctx context.Context, bucket, name string) (store.Object, bool, error) {
	return store.FindFirst(c.list(ctx, bucket, name, 1), name)
}

func (c *Client) list(ctx context.Context, bucket, prefix string, pageSize int64) iter.Seq2[store.Object, error] {
	return store.Pages(func(token string) (page store.Page, err error) {
		call := c.api.Objects.List(bucket).Context(ctx).Prefix(prefix).MaxResults(pageSize).
			Fields("kind,nextPageToken,items(" + objectFields + ")")
		if token != "" {
			call.PageToken(token)
		}
		err = c.do(ctx, store.List, bucket, prefix, func() error {
			answer, err := call.Do()
			if err == nil {
				page, err = pageOf(answer, prefix)
			}
			return err
		})
		return page, err
	})
}

// pageOf guards against a proxy's or a portal's answer, which would pass for the deletion of every file.
func pageOf(answer *api.Objects, prefix string) (page store.Page, err error) {
	if answer == nil || answer.Kind != listingKind {
		return page, store.BadAnswer("it is not a listing")
	}
	page = store.Page{Objects: make([]store.Object, 0, len(answer.Items)), Next: answer.NextPageToken}
	for _, item := range answer.Items {
		if !isObject(item) || !strings.HasPrefix(item.Name, prefix) {
			return page, store.BadAnswer("it lists something other than what was asked for")
		}
		page.Objects = append(page.Objects, objectOf(item))
	}
	return page, nil
}

func isObject(item *api.Object) bool { return item != nil && item.Name != "" && item.Generation != 0 }

func objectOf(item *api.Object) store.Object {
	return store.Object{
		Name:     item.Name,
		Revision: strconv.FormatInt(item.Generation, 10),
		Size:     int64(item.Size), //nolint:gosec // An object has at most 5 TiB.
		Checksum: item.Crc32c,
	}
}

// Stat returns an object's current revision.
func (c *Client) Stat(ctx context.Context, bucket, name string) (object store.Object, err error) {
	err = c.do(ctx, store.Stat, bucket, name, func() error {
		item, err := c.api.Objects.Get(bucket, name).Context(ctx).Fields(objectFields).Do()
		if err != nil {
			return err
		}
		if !isObject(item) || item.Name != name {
			return store.BadAnswer("it does not describe the object")
		}
		object = objectOf(item)
		return nil
	})
	return object, err
}

// ProjectNumber returns the number of the project that owns the bucket. It is
// the only call that needs the permission storage.buckets.get.
func (c *Client) ProjectNumber(ctx context.Context, bucket string) (number int64, err error) {
	err = c.do(ctx, store.Describe, bucket, "", func() error {
		attrs, err := c.api.Buckets.Get(bucket).Context(ctx).Fields("name,projectNumber").Do()
		if err != nil {
			return err
		}
		if attrs == nil || attrs.Name != bucket {
			return store.BadAnswer("it does not describe the bucket")
		}
		number = int64(attrs.ProjectNumber) //nolint:gosec // Project numbers are int64 in Google's other APIs.
		return nil
	})
	return number, err
}
