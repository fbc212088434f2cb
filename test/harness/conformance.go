package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// Conformance returns the files that match a pattern in test/testdata, and in the directory
// named by CONFORMANCE_DATA if that is set. It skips the test if there are none.
func Conformance(t testing.TB, pattern string) []string {
	t.Helper()
	files, _ := filepath.Glob(Path("test", "testdata", pattern))
	if dir := os.Getenv("CONFORMANCE_DATA"); dir != "" {
		theirs, err := filepath.Glob(filepath.Join(dir, pattern))
		if len(theirs) == 0 {
			t.Fatalf("nothing matches %s in CONFORMANCE_DATA (%v)", pattern, err)
		}
		files = append(files, theirs...)
	}
	if len(files) == 0 {
		t.Skip("this needs third-party files, and CONFORMANCE_DATA is not set")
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
