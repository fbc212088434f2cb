// Package allowlist decides which objects of a bucket are allowlist files, and
// decodes and validates them. It does no I/O.
package allowlist

import (
	"errors"
	"iter"
	"path"
	"strings"
)

const (
	// MaxPaths is how many paths one synchronizer may have.
	MaxPaths = 256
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
	case strings.HasPrefix(s, "s3://"):
		return errors.New("leave out s3:// and the bucket")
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
	if p.IsWildcard() && !IsFileName(object) {
		return false
	}
	return p.Covers(Path(object))
}

// Covers reports whether other lies wholly within p.
func (p Path) Covers(other Path) bool {
	if p.IsWildcard() {
		return strings.HasPrefix(string(other), p.Prefix())
	}
	return p == other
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
