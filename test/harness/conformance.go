package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// Conformance returns the files that match a pattern in the directory named by
// CONFORMANCE_DATA. It skips the test if that is unset, and fails it if none match.
func Conformance(t testing.TB, pattern string) []string {
	t.Helper()
	dir := os.Getenv("CONFORMANCE_DATA")
	if dir == "" {
		t.Skip("CONFORMANCE_DATA is not set, so there are no third-party files to test against")
	}
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	if len(files) == 0 {
		t.Fatalf("nothing matches %s in CONFORMANCE_DATA (%v)", pattern, err)
	}
	return files
}

// ReadFile returns a file's text or fails the test.
func ReadFile(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
