package store

import (
	"fmt"
	"regexp"
	"strings"
)

// Kind is a service that keeps buckets, named by the scheme of its URLs.
type Kind string

// The kinds of store.
const (
	GCS Kind = "gs"
	S3  Kind = "s3"
)

// Bucket is a bucket's URL, as in gs://name or s3://name.
type Bucket string

// Bucket returns the bucket of that name.
func (k Kind) Bucket(name string) Bucket { return Bucket(string(k) + "://" + name) }

// Kind is the store that keeps the bucket.
func (b Bucket) Kind() Kind {
	kind, _, _ := strings.Cut(string(b), "://")
	return Kind(kind)
}

// Name is the bare name.
func (b Bucket) Name() string {
	_, name, _ := strings.Cut(string(b), "://")
	return name
}

// SplitURL splits gs://bucket/path or s3://bucket/path, without judging the bucket's name or the path.
func SplitURL(url string) (bucket Bucket, path string, ok bool) {
	scheme, rest, _ := strings.Cut(url, "://")
	if kind := Kind(scheme); kind == GCS || kind == S3 {
		name, path, _ := strings.Cut(rest, "/")
		return kind.Bucket(name), path, true
	}
	return "", "", false
}

var bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)

// ParseBucket takes a bucket's URL, or a bare name for one in Cloud Storage.
func ParseBucket(s string) (Bucket, error) {
	bucket, path := GCS.Bucket(s), ""
	if strings.Contains(s, "://") {
		bucket, path, _ = SplitURL(s)
	}
	if path != "" || !bucketName.MatchString(bucket.Name()) {
		return "", fmt.Errorf("%q is not a bucket: write NAME or gs://NAME for Cloud Storage, or s3://NAME, in lower case and without a path", s)
	}
	return bucket, nil
}
