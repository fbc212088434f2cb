package allowlist

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSelects(t *testing.T) {
	for _, c := range []struct {
		path   Path
		object string
		want   bool
	}{
		{"a/x.yaml", "a/x.yaml", true},
		{"a/x", "a/x", true},
		{"a/x.yaml", "a/X.yaml", false},
		{"a/x", "a/x.yaml", false},
		{"a/*", "a/b/c/x.YML", true},
		{"a/*", "a/x.Json", true},
		{"a/*", "ab/x.yaml", false},
		{"a/*", "A/x.yaml", false},
		{"a/*", "a/README.md", false},
		{"a/*", "a/dir.yaml/", false},
		{"a/*", "a/*", false},
		{"*", "x.yaml", true},
	} {
		assert.Equal(t, c.want, c.path.Selects(c.object), "%s selects %s", c.path, c.object)
	}
}

func TestSources(t *testing.T) {
	sources, err := ParseSources([]string{"gs://one/team/*", " gs://two/only.yaml"})
	require.NoError(t, err)
	for url, want := range map[string]bool{
		"gs://one/team/*": true, "gs://one/team/sub/*": true, "gs://one/team/x.yaml": true, "gs://two/only.yaml": true,
		"gs://one/*": false, "gs://one/team": false, "gs://one/team2/x.yaml": false, "gs://one-evil/team/x.yaml": false,
		"gs://two/*": false, "gs://two/only.yaml.bak": false,
	} {
		source, _ := SplitURL(url)
		assert.Equal(t, want, sources.Allow(source), url)
	}
	for url, want := range map[string]string{
		"one/*": "write gs://", "gs://one": "write * for", "gs://one/dir/": "write dir/*", "gs://*/x": "not a bucket",
		"gs://one/a*": "whole last segment", "gs://one/../x": "..",
	} {
		_, err := ParseSources([]string{url})
		assert.ErrorContains(t, err, want, url)
	}
}

// checkPath holds for any path and object: the two ways of matching agree, and
// a listing by prefix misses nothing.
func checkPath(t *testing.T, path Path, object string) {
	t.Helper()
	selecting := slices.Collect(Selecting(object))
	for _, p := range selecting {
		require.True(t, p.Selects(object), "%q yielded for %q", p, object)
	}
	require.Equal(t, path.Selects(object), slices.Contains(selecting, path), "%q and %q", path, object)
	if path.Selects(object) {
		require.True(t, strings.HasPrefix(object, path.Prefix()))
	}
}

func TestPathProperties(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	name := func() string {
		parts := []string{"a", "b", "/", "/", "*", "/*", ".yaml", ".JSON"}
		var s strings.Builder
		for range random.IntN(6) {
			s.WriteString(parts[random.IntN(len(parts))])
		}
		return s.String()
	}
	for range 20000 {
		checkPath(t, Path(name()), name())
	}
}

func FuzzPath(f *testing.F) {
	f.Add("a/*", "a/b/c.yaml")
	f.Add("*", "*")
	f.Fuzz(func(t *testing.T, path, object string) { checkPath(t, Path(path), object) })
}
