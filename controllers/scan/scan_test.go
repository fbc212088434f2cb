package scan

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/gcs"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

var bucketURL = store.GCS.Bucket(harness.DefaultBucket)

type rig struct {
	*testing.T
	*Scanner
	bucket *harness.Storage
}

func newRig(t *testing.T, timeout time.Duration) rig {
	bucket, err := harness.StartStorage(store.GCS)
	require.NoError(t, err)
	t.Cleanup(bucket.Stop)
	client, err := gcs.NewClient(t.Context(), gcs.Options{Anonymous: true, Endpoint: bucket.URL})
	require.NoError(t, err)
	return rig{t, New(Stores{store.GCS: client}, timeout), bucket}
}

func source(name string) allowlist.Source {
	return allowlist.Source{Bucket: bucketURL, Path: allowlist.Path(name)}
}

// scanAll retains every file, and returns every listing.
func (r rig) scanAll(paths ...allowlist.Path) (listings []Listing) {
	r.Scan(r.Context(), Request{Bucket: bucketURL, Paths: paths}, func(listing Listing) {
		for name := range listing.Files {
			r.cache.change(source(name), func(e *entry) { e.retained = true })
		}
		listings = append(listings, listing)
	})
	return listings
}

func (r rig) scan(paths ...allowlist.Path) Listing {
	listings := r.scanAll(paths...)
	return listings[len(listings)-1]
}

func (r rig) reads() int { return r.bucket.TakeRequests().Counts()[harness.Read] }

func TestOnlyACompleteListingProvesAbsence(t *testing.T) {
	r := newRig(t, time.Minute)
	r.bucket.Put("v/a.yaml", harness.Allowlist("a", "one"))
	r.bucket.Intercept(func(request harness.Request) harness.Fault {
		return map[string]harness.Fault{"denied/": {Status: http.StatusForbidden}}[request.Name]
	})
	listing := r.scan("v/*", "denied/*", "exact.yaml")
	assert.True(t, listing.Files["v/a.yaml"].Content.Defines("a"))
	for name, want := range map[string]bool{"v/a.yaml": false, "v/b.yaml": true, "exact.yaml": true, "denied/a.yaml": false, "other/a.yaml": false} {
		assert.Equal(t, want, listing.Lacks(name), name)
	}
}

func TestScansShareOneDownloadOfEachRevision(t *testing.T) {
	r := newRig(t, time.Minute)
	for i := range 20 {
		r.bucket.Put(fmt.Sprintf("v/%d.yaml", i), harness.Allowlist(fmt.Sprint("a", i), "one"))
	}
	r.bucket.SetLatency(10 * time.Millisecond)
	var scans sync.WaitGroup
	for range 10 {
		scans.Go(func() { assert.True(t, r.scan("v/*").Files["v/7.yaml"].Valid()) })
	}
	scans.Wait()
	assert.Equal(t, 20, r.reads())

	r.bucket.Put("v/7.yaml", "{")
	r.Forget(source("v/8.yaml"))
	require.ErrorContains(t, r.scan("v/*").Files["v/7.yaml"].Content.Err, "not valid")
	assert.Equal(t, 2, r.reads(), "the new revision, and the file that was forgotten")
}

func TestWhatNobodyRetainsIsNotKept(t *testing.T) {
	r := newRig(t, time.Minute)
	r.bucket.Put("a.yaml", harness.Allowlist("a", "one"))
	r.Scan(t.Context(), Request{Bucket: bucketURL, Paths: []allowlist.Path{"*"}}, func(Listing) { assert.Positive(t, r.cache.weight) })
	assert.Empty(t, r.cache.entries)
	assert.Zero(t, r.cache.weight)
}

func TestAHangingFileHoldsBackNoOther(t *testing.T) {
	r := newRig(t, 3*stallAfter)
	r.bucket.Put("a.yaml", harness.Allowlist("a", "one"))
	r.bucket.Put("hangs.yaml", harness.Allowlist("b", "one"))
	r.bucket.Intercept(func(request harness.Request) harness.Fault { return harness.Fault{Hang: request.Name == "hangs.yaml"} })
	listings := r.scanAll("*")
	require.Len(t, listings, 2)
	assert.True(t, listings[0].Interim)
	assert.True(t, listings[0].Files["a.yaml"].Valid())
	err := listings[1].Files["hangs.yaml"].Err
	require.ErrorContains(t, err, "cannot download gs://allowlists/hangs.yaml: bucket unreachable: no answer within --sync-timeout (3s)")
	assert.True(t, store.IsOutage(err))

	r.bucket.Intercept(nil)
	assert.True(t, r.scan("*").Files["hangs.yaml"].Valid(), "a failure is not cached")
}

func TestTheBoundOnContent(t *testing.T) {
	r := newRig(t, time.Minute)
	file := func(image string) string { return harness.Allowlist("a", image) }
	weight := Decode([]byte(file("one"))).weight
	r.cache.limit = 2*weight + weight/2
	r.Retain(source("installed.yaml"), weight)
	r.bucket.Put("first.yaml", file("one"))
	assert.True(t, r.scan("*").Files["first.yaml"].Valid())

	r.bucket.Put("second.yaml", file("one"))
	r.bucket.Put("large.yaml", file(strings.Repeat("x", weight)))
	r.bucket.Put("installed.yaml", file(strings.Repeat("x", weight*2/3)))
	r.bucket.Put("first.yaml", file("two"))
	r.reads()
	files := r.scan("*").Files
	require.ErrorIs(t, files["second.yaml"].Content.Err, ErrNoRoom)
	require.ErrorIs(t, files["large.yaml"].Content.Err, ErrNoRoom)
	assert.True(t, files["installed.yaml"].Valid(), "its place was kept, and it may grow past the limit")
	assert.True(t, files["first.yaml"].Valid(), "a revision of the same weight fits")
	assert.LessOrEqual(t, r.reads(), 3, "a file that is larger than the room left is not downloaded")
	r.bucket.Put("third.yaml", file("one"))
	r.scan("*")
	assert.Zero(t, r.reads(), "nor is one that was found too heavy, or one as large")

	r.bucket.Put("first.yaml", "# Withdrawn.")
	r.scan("first.yaml")
	r.Forget(source("installed.yaml"))
	assert.True(t, r.scan("second.yaml").Files["second.yaml"].Valid())
}

func TestListingsUnderWayAreBoundedTogether(t *testing.T) {
	r := newRig(t, time.Minute)
	for i := range 2 * freeNewFiles {
		r.bucket.Put(fmt.Sprint(i, ".yaml"), "#")
	}
	require.True(t, r.newFiles.TryAcquire(allowlist.MaxSelectedFiles-1), "other scans have the rest")
	require.ErrorIs(t, r.scan("*").Paths["*"], ErrTooManySelected)
	r.Scan(t.Context(), Request{Bucket: bucketURL, Paths: []allowlist.Path{"*"}, Held: freeNewFiles - 1}, func(listing Listing) {
		assert.Len(t, listing.Files, 2*freeNewFiles)
	})
}

func TestAFilePastTheLimitIsNotDownloaded(t *testing.T) {
	r := newRig(t, time.Minute)
	r.bucket.Put("a.yaml", strings.Repeat("#", allowlist.MaxFileBytes+1))
	require.ErrorIs(t, r.scan("*").Files["a.yaml"].Content.Err, allowlist.ErrTooLarge)
	assert.Zero(t, r.reads())
}
