// Package stores holds the clients of Cloud Storage and S3 to one contract, that of
// scan.Store, against fake-gcs-server and MinIO. Package scenarios does the same for the whole manager.
package stores

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/gcs"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/s3"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const bucket = harness.DefaultBucket

// start leaves the environment such that no client can reach anything else.
func start(t *testing.T, kind store.Kind) *harness.Storage {
	storage, err := harness.StartStorage(kind)
	require.NoError(t, err)
	t.Cleanup(storage.Stop)
	for _, variable := range storage.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return storage
}

func gcsClient(t *testing.T, url string) scan.Store {
	client, err := gcs.NewClient(t.Context(), gcs.Options{Anonymous: true, Endpoint: url})
	require.NoError(t, err)
	return client
}

func s3Client(t *testing.T, options s3.Options) scan.Store {
	client, err := s3.NewClient(t.Context(), options)
	require.NoError(t, err)
	return client
}

func TestBothStoresKeepTheContract(t *testing.T) {
	for _, kind := range harness.Stores {
		storage := start(t, kind)
		client := gcsClient(t, storage.URL)
		if kind == store.S3 {
			client = s3Client(t, s3.Options{Endpoint: storage.URL})
		}
		for name, rule := range map[string]func(*testing.T, *harness.Storage, scan.Store){
			"a listing follows its pages":                 aListingFollowsItsPages,
			"only a listing passes for one":               onlyAListingPassesForOne,
			"any name comes back as it was stored":        anyNameComesBackAsItWasStored,
			"absence is told from a missing bucket":       absenceIsToldFromAMissingBucket,
			"a download is held to its listing":           aDownloadIsHeldToItsListing,
			"a gzip-encoded object comes as it is stored": aGzipEncodedObjectComesAsItIsStored,
			"an error names the operation and the bucket": anErrorNamesTheOperationAndTheBucket,
			"a request that hangs ends with its context":  aRequestThatHangsEndsWithItsContext,
		} {
			t.Run(string(kind)+"/"+name, func(t *testing.T) {
				storage.Intercept(nil)
				storage.TakeRequests()
				rule(t, storage, client)
			})
		}
	}
}

func names(ctx context.Context, client scan.Store, prefix string) (found []string, err error) {
	for object, err := range client.List(ctx, bucket, prefix) {
		if err != nil {
			return found, err
		}
		found = append(found, object.Name)
	}
	return found, nil
}

func answer(body string) harness.Fault {
	return harness.Fault{Rewrite: func([]byte) []byte { return []byte(body) }}
}

func compress(t *testing.T, data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(data)
	require.NoError(t, errors.Join(err, w.Close()))
	return packed.Bytes()
}

func aListingFollowsItsPages(t *testing.T, storage *harness.Storage, client scan.Store) {
	for _, name := range []string{"v/a", "v/b", "v/c", "w/d"} {
		storage.Put(name, "x")
	}
	storage.FailAll(harness.Fault{PageSize: 2})
	found, err := names(t.Context(), client, "v/")
	require.NoError(t, err)
	assert.Equal(t, []string{"v/a", "v/b", "v/c"}, found)

	found, err = names(t.Context(), client, "nothing/")
	require.NoError(t, err)
	assert.Empty(t, found)

	_, exists, err := client.Find(t.Context(), bucket, "v/")
	require.NoError(t, err)
	assert.False(t, exists, "a longer name is another object")
}

func onlyAListingPassesForOne(t *testing.T, storage *harness.Storage, client scan.Store) {
	storage.Put("v/a", "x")
	const head = "<ListBucketResult><Name>allowlists</Name><IsTruncated>false</IsTruncated>"
	for name, fault := range map[string]harness.Fault{
		"no content":            {Status: http.StatusNoContent},
		"an error with 200":     {Status: http.StatusOK},
		"no body":               answer(``),
		"an empty object":       answer(`{}`),
		"null":                  answer(`null`),
		"a portal's page":       answer(`<html><body>Sign in</body></html>`),
		"another kind":          answer(`{"kind": "storage#buckets"}`),
		"another prefix":        answer(`{"kind": "storage#objects", "items": [{"name": "w/a", "generation": "1"}]}`),
		"an item with no name":  answer(`{"kind": "storage#objects", "items": [null]}`),
		"no generation to read": answer(`{"kind": "storage#objects", "items": [{"name": "v/a"}]}`),
		"a list of buckets":     answer(`<ListAllMyBucketsResult><Buckets/></ListAllMyBucketsResult>`),
		"XML that ends early":   answer(head),
		"another prefix in XML": answer(head + `<Contents><Key>w/a</Key><ETag>1</ETag><Size>1</Size></Contents></ListBucketResult>`),
		"no ETag to read":       answer(head + `<Contents><Key>v/a</Key><Size>1</Size></Contents></ListBucketResult>`),
		"no next page":          answer(strings.Replace(head, "false", "true", 1) + `</ListBucketResult>`),
	} {
		t.Run(name, func(t *testing.T) {
			storage.FailAll(fault)
			_, err := names(t.Context(), client, "v/")
			assert.True(t, store.IsOutage(err), "listing: %v", err)
			_, _, err = client.Find(t.Context(), bucket, "v/a")
			assert.True(t, store.IsOutage(err), "finding: %v", err)
			_, err = client.Stat(t.Context(), bucket, "v/a")
			assert.True(t, store.IsOutage(err), "looking up: %v", err)
		})
	}
}

func anyNameComesBackAsItWasStored(t *testing.T, storage *harness.Storage, client scan.Store) {
	for i, odd := range []string{"a b", "a+b", "100%2F", "q?x=1#y", "ünï/cödé", "<&>\"'", "\x01\x1b"} {
		prefix := fmt.Sprintf("odd/%d%s/", i, odd)
		name := prefix + odd
		revision := storage.Put(name, odd)
		found, err := names(t.Context(), client, prefix)
		require.NoError(t, err)
		assert.Equal(t, []string{name}, found)
		listed, _, err := client.Find(t.Context(), bucket, name)
		require.NoError(t, err)
		object, err := client.Stat(t.Context(), bucket, name)
		require.NoError(t, err)
		assert.Equal(t, listed, object)
		assert.Equal(t, revision, object.Revision)
		body, err := client.Read(t.Context(), bucket, object)
		require.NoError(t, err)
		assert.Equal(t, odd, string(body.Bytes))
	}
}

func absenceIsToldFromAMissingBucket(t *testing.T, _ *harness.Storage, client scan.Store) {
	_, err := client.Stat(t.Context(), bucket, "absent")
	require.ErrorIs(t, err, store.ErrNotFound)
	_, found, err := client.Find(t.Context(), bucket, "absent")
	require.NoError(t, err)
	assert.False(t, found)
	_, _, err = client.Find(t.Context(), "no-such-bucket", "absent")
	require.ErrorIs(t, err, store.ErrNoBucket)
}

func aDownloadIsHeldToItsListing(t *testing.T, storage *harness.Storage, client scan.Store) {
	storage.Put("a", "readOnly: true")
	object, err := client.Stat(t.Context(), bucket, "a")
	require.NoError(t, err)
	for name, c := range map[string]struct {
		fault harness.Fault
		want  string
	}{
		"it ends early but cleanly": {answer("readOnly"), "cut short, at 8 of the 14 bytes listed"},
		"the connection drops":      {harness.Fault{Cut: true}, "cut short"},
		"it is empty":               {harness.Fault{Status: http.StatusNoContent}, "cut short, at 0 of"},
		"it is longer":              {answer("readOnly: true\nmore: true"), "longer than the 14 bytes listed"},
		"it has other bytes":        {answer("readOnly: null"), "does not have the checksum listed"},
	} {
		t.Run(name, func(t *testing.T) {
			storage.FailAll(c.fault)
			_, err := client.Read(t.Context(), bucket, object)
			require.ErrorContains(t, err, c.want)
			assert.True(t, store.IsOutage(err))
		})
	}
	storage.Intercept(nil)
	body, err := client.Read(t.Context(), bucket, object)
	require.NoError(t, err)
	assert.Equal(t, store.Body{Bytes: []byte("readOnly: true")}, body)

	storage.Put("a", "replaced")
	_, err = client.Read(t.Context(), bucket, object)
	require.ErrorIs(t, err, store.ErrNotFound)
}

func aGzipEncodedObjectComesAsItIsStored(t *testing.T, storage *harness.Storage, client scan.Store) {
	packed := compress(t, []byte("some text"))
	storage.PutObject(harness.Object{Bucket: bucket, Name: "packed", Content: packed, ContentEncoding: "gzip"})
	object, err := client.Stat(t.Context(), bucket, "packed")
	require.NoError(t, err)
	body, err := client.Read(t.Context(), bucket, object)
	require.NoError(t, err)
	assert.Equal(t, store.Body{Bytes: packed, Gzipped: true}, body)
}

func anErrorNamesTheOperationAndTheBucket(t *testing.T, storage *harness.Storage, client scan.Store) {
	for code, c := range map[int]struct {
		kind     error
		want     string
		attempts int
	}{
		http.StatusBadRequest:         {store.ErrRefused, "request refused: HTTP 400: injected Bad Request", 1},
		http.StatusUnauthorized:       {store.ErrCredentials, "a valid key", 1},
		http.StatusForbidden:          {store.ErrDenied, "(the manager needs ", 1},
		http.StatusNotFound:           {store.ErrNoBucket, "bucket not found", 1},
		http.StatusTooManyRequests:    {store.ErrUnreachable, "HTTP 429", store.MaxAttempts},
		http.StatusServiceUnavailable: {store.ErrUnreachable, "HTTP 503", store.MaxAttempts},
	} {
		t.Run(http.StatusText(code), func(t *testing.T) {
			storage.FailAll(harness.Fault{Status: code})
			_, err := names(t.Context(), client, "v/")
			require.ErrorIs(t, err, c.kind)
			require.ErrorContains(t, err, "cannot list "+string(storage.Bucket())+"/v/: ")
			require.ErrorContains(t, err, c.want)
			assert.Len(t, storage.TakeRequests(), c.attempts)
		})
	}
}

func aRequestThatHangsEndsWithItsContext(t *testing.T, storage *harness.Storage, client scan.Store) {
	ctx, cancel := context.WithCancelCause(t.Context())
	storage.Intercept(func(harness.Request) harness.Fault {
		cancel(errors.New("out of patience"))
		return harness.Fault{Hang: true}
	})
	_, err := names(ctx, client, "v/")
	require.ErrorIs(t, err, store.ErrUnreachable)
	require.ErrorContains(t, err, "out of patience")
}
