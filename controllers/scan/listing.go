// Package scan makes one attempt against a bucket: it lists some paths,
// downloads and decodes the revisions that it has not seen, and returns an
// immutable Listing. It knows nothing of the cluster.
//
// Start at Scanner.Scan. round.go lists, download.go downloads, and cache.go
// shares the results between scans and bounds their memory.
package scan

import (
	"context"
	"iter"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// Store is a service that keeps buckets. Its errors wrap those of package store.
type Store interface {
	// List yields the objects whose names start with prefix. After an error, they are not all.
	List(ctx context.Context, bucket, prefix string) iter.Seq2[store.Object, error]
	// Stat is the cheap way to look up an object that probably exists.
	Stat(ctx context.Context, bucket, name string) (store.Object, error)
	// Find is the way whose answer of false proves that the object does not exist.
	Find(ctx context.Context, bucket, name string) (store.Object, bool, error)
	// Read returns that very revision, whole, or an error.
	Read(ctx context.Context, bucket string, object store.Object) (store.Body, error)
	// ProjectNumber says who owns the bucket.
	ProjectNumber(ctx context.Context, bucket string) (int64, error)
}

// Stores has one for each kind of bucket that may be read.
type Stores map[store.Kind]Store

// Request is what one scan should read.
type Request struct {
	Bucket store.Bucket
	// Project, unless it is 0, must own the bucket, or nothing is read.
	Project int64
	Paths   []allowlist.Path
	// Held is how many files the synchronizer has now.
	Held int
	// Missing holds the paths at which the previous scan found nothing.
	Missing map[allowlist.Path]bool
}

// Listing is what a scan learned.
type Listing struct {
	// Paths has a nil error for each path whose files are all in Files. A path
	// that is still being listed is absent.
	Paths map[allowlist.Path]error
	// Files is by object name.
	Files map[string]File
	// Interim marks what a scan that is being kept waiting has learned so far.
	Interim bool
}

// Lacks reports whether the listing proves that there is no such object.
func (l Listing) Lacks(name string) bool {
	if _, listed := l.Files[name]; listed {
		return false
	}
	for path := range allowlist.Selecting(name) {
		if err, done := l.Paths[path]; done && err == nil {
			return true
		}
	}
	return false
}

// Failed returns the listing with an error for each of its paths, and no files.
func (l Listing) Failed(err error) Listing {
	failed := Listing{Paths: make(map[allowlist.Path]error, len(l.Paths)), Interim: l.Interim}
	for path := range l.Paths {
		failed.Paths[path] = err
	}
	return failed
}

// File is one revision of a file, with its content or else the reason that it could not be downloaded.
type File struct {
	Revision string
	Content  *Content
	Err      error
}

// SHA256 is empty if the file was not read whole.
func (f File) SHA256() string {
	if f.Content == nil {
		return ""
	}
	return f.Content.SHA256
}

// Valid reports whether the file was read and can be installed.
func (f File) Valid() bool { return f.Content != nil && f.Content.Err == nil }
