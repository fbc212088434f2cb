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
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// Frozen is what a suspended synchronizer last knew from its bucket that the
// cluster cannot tell, by file path. Without it, suspending a synchronizer that
// has a bad file would make it Ready.
type Frozen map[string]plan.FileFacts

// Freeze takes it from the facts, at the moment of suspension.
func Freeze(facts plan.Facts) Frozen {
	frozen := Frozen{}
	for _, file := range facts.Files {
		switch definesNothing := file.Err == nil && len(file.Allowlists) == 0; {
		case file.BucketErr != nil:
			frozen[file.Path] = plan.FileFacts{Path: file.Path, Phase: v1.PhaseFailed, Revision: file.Revision, Store: file.Store, Err: file.BucketErr}
		case definesNothing:
			frozen[file.Path] = file
		}
	}
	return frozen
}

// Recall takes it from the stored status, after a restart.
func Recall(stored v1.AllowlistSynchronizerStatus, facts plan.Facts) Frozen {
	frozen, present := Frozen{}, allowlistsIn(facts)
	for _, entry := range stored.ManagedAllowlistStatus {
		file := plan.FileFacts{Path: entry.FilePath, Phase: v1.PhaseFailed, Revision: entry.Revision}
		if entry.Generation != 0 {
			file.Revision, file.Store = strconv.FormatInt(entry.Generation, 10), store.GCS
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
	var files []plan.FileFacts
	covered, asked := sets.New[string](), sets.New(paths...)
	for _, file := range facts.Files {
		covered.Insert(file.Path)
		if earlier, has := frozen[file.Path]; has {
			file = overlay(file, earlier)
		}
		files = append(files, file)
	}
	for path, file := range frozen {
		if !covered.Has(path) && selects(asked, path) {
			files = append(files, file)
		}
	}
	// The cluster does not show a file that has nothing installed, so its wildcard seemed to have none.
	matched := sets.New[allowlist.Path]()
	for _, file := range files {
		matched.Insert(slices.Collect(allowlist.Selecting(file.Path))...)
	}
	files = slices.DeleteFunc(files, func(file plan.FileFacts) bool {
		path := allowlist.Path(file.Path)
		return file.Unmatched && path.IsWildcard() && matched.Has(path)
	})
	slices.SortStableFunc(files, func(a, b plan.FileFacts) int { return cmp.Compare(a.Path, b.Path) })
	facts.Files = files
	return facts
}

// overlay joins what the cluster tells of a file and what was known before.
func overlay(now, earlier plan.FileFacts) plan.FileFacts {
	if now.Unmatched {
		return earlier
	}
	sameVersionWasStale := now.Revision == earlier.Revision && earlier.Err != nil
	if now.Err == nil && sameVersionWasStale {
		now.Phase, now.Err = v1.PhaseStale, earlier.Err
	}
	return now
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
