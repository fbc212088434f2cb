package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/inventory"
	"github.com/allowlistsync/allowlistsync/internal/parallel"
)

const stdin = "-"

var errNoFiles = errors.New("has no .yaml, .yml or .json file")

// expand replaces each directory by the YAML and JSON files below it, in the
// order in which a bucket lists them. It skips only .git, since a wildcard selects files in any other directory.
func expand(paths []string) (files []string, err error) {
	for _, path := range paths {
		found := []string{path}
		if path != stdin && isDirectory(path) {
			if found, err = filesBelow(path); err != nil {
				return nil, err
			}
		}
		files = append(files, found...)
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(files, func(file string) (again bool) {
		again, seen[filepath.Clean(file)] = seen[filepath.Clean(file)], true
		return again
	}), nil
}

func filesBelow(dir string) (files []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", dir, err)
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink && isDirectory(filepath.Join(dir, name)):
			return fmt.Errorf("%s is a link to a directory, which is not followed; name the directories themselves", filepath.Join(dir, name))
		case !entry.IsDir() && allowlist.IsFileName(name):
			files = append(files, filepath.Join(dir, name))
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s %w", dir, errNoFiles)
	}
	slices.Sort(files)
	return files, err
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// read returns at most one byte more than limit.
func (a *app) read(file string, limit int64) ([]byte, error) {
	in := a.In
	if file != stdin {
		opened, err := os.Open(file) //nolint:gosec // The user named it.
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		in = opened
	}
	return io.ReadAll(io.LimitReader(in, limit+1))
}

const maxManifestBytes = 64 << 20

// readWorkloads returns the objects that are or make pods, in the order of the input.
func (a *app) readWorkloads(paths []string) ([]*inventory.Object, error) {
	names, err := expand(paths)
	if err != nil {
		return nil, err
	}
	files, err := parallel.Map(names, func(name string) (inventory.File, error) {
		data, err := a.read(name, maxManifestBytes)
		if len(data) > maxManifestBytes {
			err = fmt.Errorf("%s: larger than the limit of %d MiB", name, maxManifestBytes>>20)
		}
		return inventory.File{Name: name, Data: data}, err
	})
	if err != nil {
		return nil, err
	}
	return inventory.FromFiles(files)
}

// allowlistFile is a file as the operator would take it.
type allowlistFile struct {
	name       string
	allowlists []*v1.WorkloadAllowlist
	warnings   []error
	data       []byte
	// invalid is why the operator would not install it. clash is set if that is another file.
	invalid error
	clash   bool
}

func (a *app) readAllowlists(paths []string) ([]allowlistFile, error) {
	names, err := expand(paths)
	if err != nil {
		return nil, err
	}
	files, err := parallel.Map(names, func(name string) (allowlistFile, error) {
		data, err := a.read(name, allowlist.MaxFileBytes)
		parsed, invalid := allowlist.Parse(data)
		return allowlistFile{name: name, data: data, allowlists: parsed.Allowlists, warnings: parsed.Warnings, invalid: invalid}, err
	})
	definedIn := map[string]string{}
	for i := range files {
		file := &files[i]
		if at := slices.IndexFunc(file.allowlists, func(a *v1.WorkloadAllowlist) bool { return definedIn[a.Name] != "" }); at >= 0 {
			name := file.allowlists[at].Name
			file.invalid, file.clash = fmt.Errorf("name conflict: %s is also defined in %s", name, definedIn[name]), true
			continue
		}
		for _, a := range file.allowlists {
			definedIn[a.Name] = file.name
		}
	}
	return files, err
}
