package harness

import (
	"bytes"
	"io/fs"
	"os"
	"strings"
)

// Mirror keeps DefaultBucket equal to a directory.
type Mirror struct {
	Storage *Storage
	Dir     string
	stored  map[string][]byte
}

// Update copies what has changed, and returns the names. It skips dot files and
// dot directories, which editors and Git fill. After an error it changes nothing.
func (m *Mirror) Update() (changed []string, err error) {
	dir, files := os.DirFS(m.Dir), map[string][]byte{}
	err = fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		hidden := strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if info, err := fs.Stat(dir, name); hidden || err != nil || !info.Mode().IsRegular() {
			return nil //nolint:nilerr // A dangling link is no file.
		}
		files[name], err = fs.ReadFile(dir, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	for name, content := range files {
		if before, ok := m.stored[name]; !ok || !bytes.Equal(before, content) {
			m.Storage.Put(name, string(content))
			changed = append(changed, name)
		}
	}
	for name := range m.stored {
		if _, ok := files[name]; !ok {
			m.Storage.Delete(name)
			changed = append(changed, name)
		}
	}
	m.stored = files
	return changed, nil
}
