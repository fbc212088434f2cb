package allowlist

import (
	"fmt"
	"slices"
	"strings"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

// Source is a path in a bucket.
type Source struct {
	Bucket store.Bucket
	Path   Path
}

func (s Source) String() string { return string(s.Bucket) + "/" + string(s.Path) }

// SplitURL splits gs://bucket/path or s3://bucket/path without judging either part.
func SplitURL(url string) (Source, bool) {
	bucket, path, ok := store.SplitURL(url)
	return Source{Bucket: bucket, Path: Path(path)}, ok
}

// Sources is the set of places that allowlists may come from.
type Sources []Source

// ParseSources parses entries of the form gs://bucket/dir/* or gs://bucket/file, or the same with s3://.
func ParseSources(urls []string) (Sources, error) {
	var sources Sources
	for _, url := range urls {
		source, ok := SplitURL(strings.TrimSpace(url))
		if !ok {
			return nil, fmt.Errorf("%q: write gs://bucket/dir/* or gs://bucket/file, or the same with s3://", url)
		}
		if _, err := store.ParseBucket(string(source.Bucket)); err != nil {
			return nil, err
		}
		if err := source.Path.Validate(); err != nil {
			return nil, fmt.Errorf("%q: %w", url, err)
		}
		if err := sources.CheckName(source.Bucket); err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// Allow reports whether source lies wholly within one of s.
func (s Sources) Allow(source Source) bool {
	return slices.ContainsFunc(s, func(allowed Source) bool {
		return allowed.Bucket == source.Bucket && allowed.Path.Covers(source.Path)
	})
}

// Buckets returns those of the sources, sorted.
func (s Sources) Buckets() []store.Bucket {
	var buckets []store.Bucket
	for _, source := range s {
		buckets = append(buckets, source.Bucket)
	}
	slices.Sort(buckets)
	return slices.Compact(buckets)
}

// Named returns the bucket that a synchronizer means by a bare name. One that
// is not among the sources, and so is never read, is taken to be in the store of the first.
func (s Sources) Named(name string) store.Bucket {
	at := slices.IndexFunc(s, func(source Source) bool { return source.Bucket.Name() == name })
	return s[max(at, 0)].Bucket.Kind().Bucket(name)
}

// CheckName refuses a bucket whose name the sources have in another store.
func (s Sources) CheckName(bucket store.Bucket) error {
	for _, source := range s {
		if source.Bucket.Name() == bucket.Name() && source.Bucket != bucket {
			return fmt.Errorf("%s and %s have one name, so spec.bucketName could mean either", source.Bucket, bucket)
		}
	}
	return nil
}
