package cli

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

const stdin = "-"

// expand replaces each directory by the YAML and JSON files below it, in the
// order in which a bucket lists them. It skips dot directories such as .git.
func expand(paths []string) (files []string, err error) {
	for _, path := range paths {
		found := []string{path}
		if info, err := os.Stat(path); path != stdin && err != nil {
			return nil, err
		} else if path != stdin && info.IsDir() {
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
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !entry.IsDir() && allowlist.IsFileName(name):
			files = append(files, filepath.Join(dir, name))
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no .yaml, .yml or .json file", dir)
	}
	slices.Sort(files)
	return files, err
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

// inParallel returns f of each input, or the error of the first that fails.
func inParallel[In, Out any](inputs []In, f func(In) (Out, error)) ([]Out, error) {
	outputs, errs := make([]Out, len(inputs)), make([]error, len(inputs))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	// In chunks, since a goroutine that starts anew has to grow its stack anew.
	const chunk = 16
	for from := 0; from < len(inputs); from += chunk {
		group.Go(func() error {
			for i := from; i < min(from+chunk, len(inputs)); i++ {
				outputs[i], errs[i] = f(inputs[i])
			}
			return nil
		})
	}
	_ = group.Wait()
	return outputs, cmp.Or(errs...)
}

// allowlistFile is a file as the operator would take it.
type allowlistFile struct {
	name       string
	allowlists []*v1.WorkloadAllowlist
	warnings   []string
	// invalid is why the operator would not install it. clash is set if that is another file.
	invalid error
	clash   bool
}

func (a *app) readAllowlists(paths []string) ([]allowlistFile, error) {
	names, err := expand(paths)
	if err != nil {
		return nil, err
	}
	files, err := inParallel(names, func(name string) (allowlistFile, error) {
		data, err := a.read(name, allowlist.MaxFileBytes)
		file := allowlistFile{name: name}
		file.allowlists, file.warnings, file.invalid = allowlist.DecodeWithWarnings(data)
		return file, err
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
