package stores

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func TestGCSTellsAProxysCompressionFromAnObjectsOwn(t *testing.T) {
	storage, plain := start(t, store.GCS), []byte("some text")
	storage.Put("plain", string(plain))
	object, err := gcsClient(t, storage.URL).Stat(t.Context(), bucket, "plain")
	require.NoError(t, err)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(compress(t, plain))
	}))
	defer proxy.Close()
	body, err := gcsClient(t, proxy.URL).Read(t.Context(), bucket, object)
	require.NoError(t, err)
	assert.Equal(t, store.Body{Bytes: plain}, body)
}

func TestGCSTakesAProjectOnlyFromABucketsMetadata(t *testing.T) {
	storage := start(t, store.GCS)
	client := gcsClient(t, storage.URL)
	number, err := client.ProjectNumber(t.Context(), bucket)
	require.NoError(t, err)
	assert.EqualValues(t, harness.ProjectNumber, number)

	storage.FailAll(answer(`{}`))
	_, err = client.ProjectNumber(t.Context(), bucket)
	require.ErrorIs(t, err, store.ErrBadAnswer)
	storage.FailAll(harness.Fault{Status: http.StatusPreconditionFailed})
	_, err = client.ProjectNumber(t.Context(), bucket)
	require.ErrorContains(t, err, "uniform bucket-level access")
}
