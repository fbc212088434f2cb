package gcs

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const bucket = harness.DefaultBucket

func clientOf(t *testing.T, url string) *Client {
	client, err := NewClient(t.Context(), Options{Anonymous: true, Endpoint: url})
	require.NoError(t, err)
	return client
}

func start(t *testing.T) (*harness.Storage, *Client) {
	storage, err := harness.StartStorage()
	require.NoError(t, err)
	t.Cleanup(storage.Stop)
	return storage, clientOf(t, storage.URL)
}

func names(ctx context.Context, client *Client, prefix string) (found []string, err error) {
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

func TestAListingFollowsItsPages(t *testing.T) {
	storage, client := start(t)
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

func TestOnlyAListingPassesForOne(t *testing.T) {
	storage, client := start(t)
	storage.Put("v/a", "x")
	for name, fault := range map[string]harness.Fault{
		"no content":            {Status: http.StatusNoContent},
		"an error with 200":     {Status: http.StatusOK},
		"an empty object":       answer(`{}`),
		"null":                  answer(`null`),
		"a portal's page":       answer(`<html>`),
		"another kind":          answer(`{"kind": "storage#buckets"}`),
		"another prefix":        answer(`{"kind": "storage#objects", "items": [{"name": "w/a", "generation": "1"}]}`),
		"an item with no name":  answer(`{"kind": "storage#objects", "items": [null]}`),
		"no generation to read": answer(`{"kind": "storage#objects", "items": [{"name": "v/a"}]}`),
	} {
		t.Run(name, func(t *testing.T) {
			storage.FailAll(fault)
			_, err := names(t.Context(), client, "v/")
			require.ErrorIs(t, err, store.ErrBadAnswer)
			_, _, err = client.Find(t.Context(), bucket, "v/a")
			require.ErrorIs(t, err, store.ErrBadAnswer)
			_, err = client.Stat(t.Context(), bucket, "v/a")
			require.ErrorIs(t, err, store.ErrBadAnswer)
			_, err = client.ProjectNumber(t.Context(), bucket)
			require.ErrorIs(t, err, store.ErrBadAnswer)
		})
	}
}

func TestADownloadIsHeldToItsListing(t *testing.T) {
	storage, client := start(t)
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

func TestGzipIsToldFromAProxysCompression(t *testing.T) {
	storage, client := start(t)
	plain := []byte("some text")
	storage.PutObject(harness.Object{Bucket: bucket, Name: "packed", Content: compress(t, plain), ContentEncoding: "gzip"})
	storage.Put("plain", string(plain))

	object, err := client.Stat(t.Context(), bucket, "packed")
	require.NoError(t, err)
	body, err := client.Read(t.Context(), bucket, object)
	require.NoError(t, err)
	assert.Equal(t, store.Body{Bytes: compress(t, plain), Gzipped: true}, body)

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(compress(t, plain))
	}))
	defer proxy.Close()
	object, err = client.Stat(t.Context(), bucket, "plain")
	require.NoError(t, err)
	body, err = clientOf(t, proxy.URL).Read(t.Context(), bucket, object)
	require.NoError(t, err)
	assert.Equal(t, store.Body{Bytes: plain}, body)
}

func TestAnErrorNamesTheOperationTheBucketAndTheRemedy(t *testing.T) {
	storage, client := start(t)
	for code, c := range map[int]struct {
		kind     error
		want     string
		attempts int
	}{
		http.StatusBadRequest:         {store.ErrRefused, "request refused: HTTP 400: injected Bad Request", 1},
		http.StatusUnauthorized:       {store.ErrCredentials, "a valid key", 1},
		http.StatusForbidden:          {store.ErrDenied, "needs roles/storage.objectViewer", 1},
		http.StatusNotFound:           {store.ErrNoBucket, "bucket not found", 1},
		http.StatusPreconditionFailed: {store.ErrRefused, "uniform bucket-level access", 1},
		http.StatusTooManyRequests:    {store.ErrUnreachable, "HTTP 429", maxAttempts},
		http.StatusServiceUnavailable: {store.ErrUnreachable, "HTTP 503", maxAttempts},
	} {
		t.Run(http.StatusText(code), func(t *testing.T) {
			storage.FailAll(harness.Fault{Status: code})
			_, err := names(t.Context(), client, "v/")
			require.ErrorIs(t, err, c.kind)
			require.ErrorContains(t, err, "cannot list gs://allowlists/v/: ")
			require.ErrorContains(t, err, c.want)
			assert.Len(t, storage.TakeRequests(), c.attempts)
		})
	}
}
