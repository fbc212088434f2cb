package status

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Frozen is what a suspended synchronizer last knew from its bucket that the
// cluster cannot tell, by file path. Without it, suspending a synchronizer that
// has a bad file would make it Ready.
type Frozen map[string]plan.FileFacts

// Freeze takes it from the stored status, when the suspension or the manager begins.
func Freeze(stored v1.AllowlistSynchronizerStatus, facts plan.Facts) Frozen {
	frozen, present := Frozen{}, allowlistsIn(facts)
	for _, entry := range stored.ManagedAllowlistStatus {
		file := plan.FileFacts{Path: entry.FilePath, Phase: v1.PhaseFailed}
		if entry.Generation != 0 {
			file.Revision = strconv.FormatInt(entry.Generation, 10)
		}
		switch {
		case entry.Phase != v1.PhaseInstalled:
			file.Err = errors.New(entry.LastError)
		case !present.HasAll(entry.Allowlists...):
			file.Err = plan.ErrNotRestored
		case len(entry.Allowlists) == 0:
			file.Phase = v1.PhaseInstalled
		default:
			continue
		}
		frozen[entry.FilePath] = file
	}
	return frozen
}

func allowlistsIn(facts plan.Facts) sets.Set[string] {
	names := sets.New[string]()
	for _, file := range facts.Files {
		names.Insert(file.Allowlists...)
	}
	return names
}

// Apply adds to the facts what still holds: the paths still select the file, and no other synchronizer has updated it.
func (frozen Frozen) Apply(facts plan.Facts, paths []string) plan.Facts {
	files, covered := slices.Clone(facts.Files), sets.New[string]()
	for i, file := range files {
		covered.Insert(file.Path)
		earlier, has := frozen[file.Path]
		switch {
		case !has || errors.Is(file.Err, plan.ErrNotRestored):
		case file.Revision == "":
			files[i].Phase, files[i].Revision, files[i].Err = earlier.Phase, earlier.Revision, earlier.Err
		case file.Revision == earlier.Revision && file.Err == nil && earlier.Err != nil:
			files[i].Phase, files[i].Err = v1.PhaseStale, earlier.Err
		}
	}
	asked := sets.New(paths...)
	for path, file := range frozen {
		if !covered.Has(path) && selects(asked, path) {
			files = append(files, file)
		}
	}
	slices.SortStableFunc(files, func(a, b plan.FileFacts) int { return cmp.Compare(a.Path, b.Path) })
	facts.Files = files
	return facts
}

// selects reports whether an entry's filePath is one of the paths, or a file that they select.
func selects(paths sets.Set[string], filePath string) bool {
	for path := range allowlist.Selecting(filePath) {
		if paths.Has(string(path)) {
			return true
		}
	}
	return paths.Has(filePath)
}
