package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

// The world is small so that names clash and synchronizers overlap all the time.
// It shares no code with the operator.
var (
	fileNames  = []string{"a/0.yaml", "a/1.yaml", "a/sub/2.yaml", "b/3.yaml", "b/4.yaml", "b/5.yaml", "forbidden/6.yaml"}
	names      = []string{"n0", "n1", "n2", "n3", "n4", "n5"}
	syncNames  = []string{"s0", "s1", "s2", "s3"}
	pathChoice = []string{"a/*", "a/*", "a/*", "b/*", "b/*", "b/*", "a/sub/*", "a/0.yaml", "b/3.yaml", "forbidden/*", deniedPrefix + "*"}
)

const (
	// deniedPrefix can never be listed, so a synchronizer that has it fails even when all else is calm.
	deniedPrefix = "a/denied/"
	wrongProject = 42
)

// upload is one revision of a file. Its image is unique to it.
type upload struct {
	file, image, revision string
	broken                bool
	// names is empty if the file is broken or commented out. Only the first can clash with another file's.
	names []string
}

func (u upload) text() string {
	if u.broken {
		return harness.Allowlist("n0", u.image) + "typo: true\n"
	}
	text := "# " + u.image + "\n"
	for _, name := range u.names {
		text += "---\n" + harness.Allowlist(name, u.image)
	}
	return text
}

type spec struct {
	paths     []string
	project   int64
	suspended bool
}

// reads reports whether the synchronizer takes anything from the bucket. One that does not keeps what it has.
func (s spec) reads() bool { return !s.suspended && s.project != wrongProject }

func (s spec) matches(file string) bool {
	return slices.ContainsFunc(s.paths, func(path string) bool { return matches(path, file) })
}

func allowed(file string) bool { return !strings.HasPrefix(file, "forbidden/") }

func matches(path, file string) bool {
	if dir, wildcard := strings.CutSuffix(path, "*"); wildcard {
		return allowed(file) && strings.HasPrefix(file, dir)
	}
	return allowed(file) && path == file
}

// world is the bucket and the specs at one moment.
type world struct {
	files map[string]upload
	specs map[string]spec
}

func (w world) clone() world { return world{maps.Clone(w.files), maps.Clone(w.specs)} }

// readers returns the synchronizers that would install a file, whether or not it exists.
func (w world) readers(file string) []string {
	return slices.DeleteFunc(slices.Clone(syncNames), func(sync string) bool { return !w.specs[sync].reads() || !w.specs[sync].matches(file) })
}

// stillDefines reports whether a file gives no evidence against a name.
func (w world) stillDefines(file, name string) bool {
	return w.files[file].broken || slices.Contains(w.files[file].names, name)
}

// installed is what the model needs of an allowlist in the cluster.
type installed struct {
	file, image string
	owners      []string
}

type cluster map[string]installed

// revoked reports whether an allowlist has to go: no synchronizer of its asks for its file, or one that reads finds evidence against it.
func (w world) revoked(name string, a installed) bool {
	if len(w.readers(a.file)) > 0 {
		return !w.stillDefines(a.file, name)
	}
	return !slices.ContainsFunc(a.owners, func(sync string) bool { return w.specs[sync].matches(a.file) })
}

// current reports whether all of a file's latest content is in the cluster.
func (w world) current(file string, c cluster) bool {
	u := w.files[file]
	return !u.broken && !slices.ContainsFunc(u.names, func(name string) bool { return c[name].image != u.image })
}

// excused reports whether a file cannot be installed. Who wins a clash depends on history, so either rival may have the name.
func (w world) excused(file string, c cluster) bool {
	u := w.files[file]
	if len(u.names) == 0 {
		return u.broken
	}
	rival, taken := c[u.names[0]]
	return taken && rival.file != file
}

// mismatch says how the cluster differs from what it must settle to.
func (w world) mismatch(c cluster, uploads map[string]upload) error {
	for name, a := range c {
		readers := w.readers(a.file)
		keepers := slices.DeleteFunc(slices.Clone(a.owners), func(sync string) bool { return slices.Contains(readers, sync) })
		switch from := uploads[a.image]; {
		case from.file != a.file || !slices.Contains(from.names, name):
			return fmt.Errorf("%s has content %q that %s never gave it", name, a.image, a.file)
		case w.revoked(name, a):
			return fmt.Errorf("%w: %s from %s", errNotRevoked, name, a.file)
		case len(a.owners)-len(keepers) != len(readers):
			return fmt.Errorf("%s from %s has owners %v, want %v among them", name, a.file, a.owners, readers)
		case slices.ContainsFunc(keepers, func(sync string) bool { return !w.specs[sync].matches(a.file) }):
			return fmt.Errorf("%s from %s has owners %v that do not all select it", name, a.file, a.owners)
		case len(readers) > 0 && a.image != w.files[a.file].image && !w.excused(a.file, c):
			return fmt.Errorf("%s has old content %q from %s", name, a.image, a.file)
		}
	}
	for file := range w.files {
		if len(w.readers(file)) > 0 && !w.current(file, c) && !w.excused(file, c) {
			return fmt.Errorf("%s is not installed", file)
		}
	}
	return nil
}

// ready is what the Ready of a synchronizer that is not suspended must settle to.
func (w world) ready(sync string, c cluster) bool {
	for _, path := range w.specs[sync].paths {
		found := false
		for file := range w.files {
			if matches(path, file) && !w.current(file, c) {
				return false
			}
			found = found || matches(path, file)
		}
		if !found || !w.specs[sync].reads() {
			return false
		}
	}
	return true
}
