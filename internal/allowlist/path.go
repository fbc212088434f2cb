// Package allowlist decides which objects of a bucket are allowlist files, and
// decodes and validates them. It does no I/O.
package allowlist

import (
	"errors"
	"fmt"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	// MaxFiles is how many files one synchronizer may select.
	MaxFiles = 2000
	// MaxSelectedFiles bounds the sum over all synchronizers. Each has a status entry and a label for a shared file.
	MaxSelectedFiles = 50_000
	// MaxFileBytes bounds a file, decompressed.
	MaxFileBytes = 256 << 10
	// MaxInstalledBytes bounds the Weight of all synchronizers' allowlists together.
	MaxInstalledBytes = 64 << 20
)

// Path is an object name, "dir/*" for the allowlist files at any depth below
// dir, or "*" for those of a whole bucket.
type Path string

// Validate applies the same rules as the CRD.
func (p Path) Validate() error {
	s := string(p)
	switch {
	case s == "":
		return errors.New("the path is empty; write * for the whole bucket")
	case strings.HasPrefix(s, "gs://"):
		return errors.New("leave out gs:// and the bucket")
	case strings.HasPrefix(s, "/"):
		return errors.New("leave out the leading /")
	case strings.HasSuffix(s, "/"):
		return errors.New("a path cannot end in /; write dir/* for everything below dir")
	case strings.Contains("/"+s+"/", "/../"):
		return errors.New("a path cannot hold a .. segment")
	case strings.TrimSpace(s) != s:
		return errors.New("remove the spaces at the ends of the path")
	case strings.Contains(p.Prefix(), "*"):
		return errors.New("* must be the whole last segment, as in dir/*")
	}
	return nil
}

// IsWildcard reports whether p stands for a directory's files.
func (p Path) IsWildcard() bool { return p == "*" || strings.HasSuffix(string(p), "/*") }

// Prefix is what the name of every object that p selects starts with.
func (p Path) Prefix() string {
	if p.IsWildcard() {
		return string(p[:len(p)-1])
	}
	return string(p)
}

// Selects reports whether p selects the object.
func (p Path) Selects(object string) bool {
	return p.Covers(Path(object)) && (!p.IsWildcard() || IsFileName(object))
}

// Covers reports whether other lies wholly within p.
func (p Path) Covers(other Path) bool {
	return p == other || p.IsWildcard() && strings.HasPrefix(string(other), p.Prefix())
}

// Selecting yields every path that selects the object, so that callers can look
// paths up in a map and need not try each one.
func Selecting(object string) iter.Seq[Path] {
	return func(yield func(Path) bool) {
		if !Path(object).IsWildcard() && !yield(Path(object)) {
			return
		}
		if !IsFileName(object) || !yield("*") {
			return
		}
		for i := range len(object) {
			if object[i] == '/' && !yield(Path(object[:i+1]+"*")) {
				return
			}
		}
	}
}

// IsFileName reports whether a wildcard takes an object of this name for an allowlist file.
func IsFileName(name string) bool {
	switch strings.ToLower(path.Ext(name)) {
	case ".yaml", ".yml", ".json":
		return true
	}
	return false
}

// Source is a path in a bucket.
type Source struct {
	Bucket string
	Path   Path
}

func (s Source) String() string { return "gs://" + s.Bucket + "/" + string(s.Path) }

// SplitURL splits gs://bucket/path without judging either part.
func SplitURL(url string) (Source, bool) {
	rest, ok := strings.CutPrefix(url, "gs://")
	bucket, p, _ := strings.Cut(rest, "/")
	return Source{Bucket: bucket, Path: Path(p)}, ok
}

var bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)

// ValidateBucket checks that name is a bare bucket name.
func ValidateBucket(name string) error {
	if !bucketName.MatchString(name) {
		return fmt.Errorf("%q is not a bucket name: write it in lower case, without gs:// or a path", name)
	}
	return nil
}

// Sources is the set of places that allowlists may come from.
type Sources []Source

// ParseSources parses entries of the form gs://bucket/dir/* or gs://bucket/file.
func ParseSources(urls []string) (Sources, error) {
	var sources Sources
	for _, url := range urls {
		source, ok := SplitURL(strings.TrimSpace(url))
		if !ok {
			return nil, fmt.Errorf("%q: write gs://bucket/dir/* or gs://bucket/file", url)
		}
		if err := ValidateBucket(source.Bucket); err != nil {
			return nil, err
		}
		if err := source.Path.Validate(); err != nil {
			return nil, fmt.Errorf("%q: %w", url, err)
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
