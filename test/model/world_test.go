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
	syncNames  = []string{"s0", "s1", "s2"}
	pathChoice = []string{"a/*", "a/*", "b/*", "b/*", "a/sub/*", "a/0.yaml", "b/3.yaml", "forbidden/*"}
)

const allowedSources = "--allowed-sources=gs://allowlists/a/*,gs://allowlists/b/*"

// upload is one generation of a file. Its image is unique to it.
type upload struct {
	file, image string
	generation  int64
	// names is empty if the file is broken. Only the first can clash with another file's.
	names []string
}

func (u upload) text() string {
	if len(u.names) == 0 {
		return harness.Allowlist("n0", u.image) + "typo: true\n"
	}
	var documents []string
	for _, name := range u.names {
		documents = append(documents, harness.Allowlist(name, u.image))
	}
	return strings.Join(documents, "---\n")
}

// world is the bucket and the specs at one moment.
type world struct {
	files map[string]upload
	specs map[string][]string
}

func (w world) clone() world { return world{maps.Clone(w.files), maps.Clone(w.specs)} }

func allowed(file string) bool { return !strings.HasPrefix(file, "forbidden/") }

func matches(path, file string) bool {
	dir, wildcard := strings.CutSuffix(path, "*")
	return allowed(file) && (path == file || wildcard && strings.HasPrefix(file, dir))
}

func (w world) selects(sync, file string) bool {
	_, exists := w.files[file]
	return exists && slices.ContainsFunc(w.specs[sync], func(path string) bool { return matches(path, file) })
}

func (w world) selectors(file string) []string {
	return slices.DeleteFunc(slices.Clone(syncNames), func(sync string) bool { return !w.selects(sync, file) })
}

// wants reports whether sync selects a file that defines the name, or still
// selects the file it was installed from and that file is merely broken.
func (w world) wants(sync, name, installedFrom string, fromStillCounts bool) bool {
	for file, u := range w.files {
		if w.selects(sync, file) && (slices.Contains(u.names, name) && (u.names[0] == name || fromStillCounts) ||
			file == installedFrom && fromStillCounts && len(u.names) == 0) {
			return true
		}
	}
	return false
}

// protected returns the installed names that one synchronizer wanted in every one of a round's worlds.
func protected(start cluster, worlds []world) map[string]bool {
	safe := map[string]bool{}
	for name, a := range start {
		for _, sync := range a.owners {
			wanted, fromStillCounts := true, true
			for _, w := range worlds {
				names := w.files[a.file].names
				fromStillCounts = fromStillCounts && w.selects(sync, a.file) && (len(names) == 0 || slices.Contains(names, name))
				wanted = wanted && w.wants(sync, name, a.file, fromStillCounts)
			}
			safe[name] = safe[name] || wanted
		}
	}
	return safe
}

// installed is what the model needs of an allowlist in the cluster.
type installed struct {
	file, image string
	owners      []string
}

type cluster map[string]installed

// current reports whether all of a file's latest content is in the cluster.
func (w world) current(file string, c cluster) bool {
	u := w.files[file]
	return len(u.names) > 0 && !slices.ContainsFunc(u.names, func(name string) bool { return c[name].image != u.image })
}

// mismatch says how the cluster differs from what it must settle to. Who wins a
// clash depends on history, so either rival may have the name.
func (w world) mismatch(c cluster, uploads map[string]upload) error {
	excused := func(file string) bool {
		u := w.files[file]
		if len(u.names) == 0 {
			return true
		}
		rival, taken := c[u.names[0]]
		rivalNames := w.files[rival.file].names
		return taken && rival.file != file && (len(rivalNames) == 0 || rivalNames[0] == u.names[0])
	}
	for name, a := range c {
		switch from := uploads[a.image]; {
		case from.file != a.file || !slices.Contains(from.names, name):
			return fmt.Errorf("%s has content %q that %s never gave it", name, a.image, a.file)
		case len(a.owners) == 0 || !slices.Equal(a.owners, w.selectors(a.file)):
			return fmt.Errorf("%s from %s has owners %v, want %v", name, a.file, a.owners, w.selectors(a.file))
		case a.image != w.files[a.file].image && !excused(a.file):
			return fmt.Errorf("%s has old content %q from %s", name, a.image, a.file)
		}
	}
	for file := range w.files {
		if len(w.selectors(file)) > 0 && !w.current(file, c) && !excused(file) {
			return fmt.Errorf("%s is not installed", file)
		}
	}
	return nil
}

// ready is what a synchronizer's Ready must settle to.
func (w world) ready(sync string, c cluster) bool {
	for _, path := range w.specs[sync] {
		found := false
		for file := range w.files {
			if matches(path, file) && !w.current(file, c) {
				return false
			}
			found = found || matches(path, file)
		}
		if !found {
			return false
		}
	}
	return true
}
