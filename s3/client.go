// Package s3 lists and reads objects in Amazon S3, and in servers that speak its
// API. It knows nothing of Kubernetes.
package s3

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

// pageSize is the most that S3 returns at once.
const pageSize = 1000

// Options configures a Client. The rest comes from AWS's own variables and files.
type Options struct {
	// Anonymous reads without credentials.
	Anonymous bool
	// Endpoint is the URL of another server, on which buckets are addressed by path.
	Endpoint string
	// Owners has the account that must own a bucket, by its name. That under "" is for all others.
	Owners  map[string]string
	Observe store.Observer
}

// Client reads from S3. An object's revision is its ETag, without the quotes.
// A Client is safe for concurrent use, and every call ends with its context.
type Client struct {
	api     *api.Client
	options Options
	// credentials is nil for an anonymous Client.
	credentials *defaultCredentials
	// regions has, by name, the region of each bucket that S3 has said to be in another than the default.
	regions sync.Map
}

// NewClient makes no request, and succeeds without credentials: calls then fail with store.ErrCredentials.
func NewClient(ctx context.Context, options Options) (*Client, error) {
	config, err := loadConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("loading AWS's configuration: %w", err)
	}
	c := &Client{options: options}
	// This transport trusts AWS_CA_BUNDLE.
	transport := store.Transport(config.HTTPClient.(*awshttp.BuildableClient).GetTransport(), "max-keys")
	c.api = api.NewFromConfig(config, func(o *api.Options) {
		// A signature holds for one host and one region, so do follows redirects itself.
		o.HTTPClient = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
		o.Retryer, o.HTTPSignerV4 = aws.NopRetryer{}, signer{}
		o.DisableLogOutputChecksumValidationSkipped = true
		if options.Endpoint != "" {
			o.BaseEndpoint = &options.Endpoint
		}
		o.UsePathStyle = o.BaseEndpoint != nil
		o.Credentials = aws.AnonymousCredentials{}
		if !options.Anonymous {
			c.credentials = &defaultCredentials{}
			o.Credentials = c.credentials
		}
	})
	return c, nil
}

// owner is nil if any account may own the bucket.
func (c *Client) owner(bucket string) *string {
	if owner := cmp.Or(c.options.Owners[bucket], c.options.Owners[""]); owner != "" {
		return &owner
	}
	return nil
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

func (c *Client) list(ctx context.Context, bucket, prefix string, pageSize int32) iter.Seq2[store.Object, error] {
	return store.Pages(func(token string) (page store.Page, err error) {
		input := &api.ListObjectsV2Input{
			Bucket: &bucket, ExpectedBucketOwner: c.owner(bucket), Prefix: &prefix, MaxKeys: &pageSize,
			// XML cannot hold every character that a key can.
			EncodingType: types.EncodingTypeUrl,
		}
		if token != "" {
			input.ContinuationToken = &token
		}
		err = c.do(ctx, store.List, bucket, prefix, func(inRegion func(*api.Options)) error {
			answer, err := c.api.ListObjectsV2(ctx, input, inRegion)
			if err == nil {
				page, err = pageOf(answer, prefix)
			}
			return err
		})
		return page, err
	})
}

// pageOf guards against a proxy's or a portal's answer. The SDK takes any XML, or
// none, for an empty listing, which would pass for the deletion of every file.
func pageOf(answer *api.ListObjectsV2Output, prefix string) (page store.Page, err error) {
	if answer.Name == nil || answer.IsTruncated == nil {
		return page, store.BadAnswer("it is not a listing")
	}
	if *answer.IsTruncated {
		if page.Next = aws.ToString(answer.NextContinuationToken); page.Next == "" {
			return page, store.BadAnswer("it is one page of several, and names no next one; the server must know ListObjectsV2")
		}
	}
	page.Objects = make([]store.Object, 0, len(answer.Contents))
	for _, item := range answer.Contents {
		name := aws.ToString(item.Key)
		// Not every server encodes keys when it is asked to.
		if answer.EncodingType == types.EncodingTypeUrl {
			if name, err = url.QueryUnescape(name); err != nil {
				return page, store.BadAnswer("it has a key that is not URL-encoded")
			}
		}
		if name == "" || !strings.HasPrefix(name, prefix) {
			return page, store.BadAnswer("it lists something other than what was asked for")
		}
		// A console's folders are objects whose names end in a slash. Some servers give them no ETag.
		if strings.HasSuffix(name, "/") {
			continue
		}
		object, err := objectOf(name, item.ETag, item.Size)
		if err != nil {
			return page, err
		}
		page.Objects = append(page.Objects, object)
	}
	return page, nil
}

func objectOf(name string, etag *string, size *int64) (store.Object, error) {
	if revisionOf(etag) == "" || size == nil || *size < 0 {
		return store.Object{}, store.BadAnswer("it does not give an object's ETag and size")
	}
	return store.Object{Name: name, Revision: revisionOf(etag), Size: *size}, nil
}

func revisionOf(etag *string) string { return strings.Trim(aws.ToString(etag), `"`) }

// Stat returns an object's current revision.
func (c *Client) Stat(ctx context.Context, bucket, name string) (object store.Object, err error) {
	input := &api.HeadObjectInput{Bucket: &bucket, ExpectedBucketOwner: c.owner(bucket), Key: &name}
	err = c.do(ctx, store.Stat, bucket, name, func(inRegion func(*api.Options)) error {
		answer, err := c.api.HeadObject(ctx, input, inRegion)
		if err == nil {
			object, err = objectOf(name, answer.ETag, answer.ContentLength)
		}
		return err
	})
	if !isUnexplained(err) {
		return object, err
	}
	object, found, err := c.Find(ctx, bucket, name)
	if err == nil && !found {
		return store.Object{}, fmt.Errorf("cannot look up %s/%.200s: %w", store.S3.Bucket(bucket), name, store.ErrNotFound)
	}
	return object, err
}

// ProjectNumber fails: only Cloud Storage has projects.
func (c *Client) ProjectNumber(_ context.Context, bucket string) (int64, error) {
	return 0, fmt.Errorf("%s is in S3, which has no projects; remove the field, and guard the bucket with the manager's --expected-bucket-owner",
		store.S3.Bucket(bucket))
}
