package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Report is the state of one synchronizer's files.
type Report struct {
	// Files is sorted by path. Its timestamps are not set.
	Files []v1.ManagedAllowlistStatus
	// Refusal is why a path may not be read, if one may not.
	Refusal string
	// Stuck has an error for each allowlist that could not be removed.
	Stuck []string
	// Provisional is set while the first scan of the spec is being kept waiting.
	Provisional bool
	// Unfinished is set if a write has failed and others are still under way.
	Unfinished bool
}

// Report returns nil while there is nothing true to say yet: before the bucket
// has been asked about the current spec, and while writes are going well.
func (s *State) Report(owner string) *Report {
	v := s.views[owner]
	if v == nil || !v.heard || v.busy > 0 && v.failing == 0 {
		return nil
	}
	report := &Report{Provisional: !v.finished, Unfinished: v.busy > 0, Files: make([]v1.ManagedAllowlistStatus, 0, len(v.files))}
	// shown holds the paths whose failure some file's entry tells of.
	shown := sets.New[allowlist.Path]()
	for f := range v.files {
		report.Files = append(report.Files, f.status(v))
		if v.checkError(f) != nil {
			shown.Insert(slices.Collect(allowlist.Selecting(f.name))...)
		}
	}
	matched := v.matched()
	for path, p := range v.paths {
		if p.refused() && (report.Refusal == "" || p.err.Error() < report.Refusal) {
			report.Refusal = p.err.Error()
		}
		// A failed wildcard may hide files, even if other paths vouch for those known below it.
		if !matched.Has(path) || p.err != nil && path.IsWildcard() && !shown.Has(path) {
			report.Files = append(report.Files, v1.ManagedAllowlistStatus{
				FilePath: string(path), Phase: v1.PhaseFailed, LastError: cmp.Or(p.err, nothingAt(v.bucket, path)).Error(),
			})
		}
	}
	slices.SortFunc(report.Files, func(a, b v1.ManagedAllowlistStatus) int { return cmp.Compare(a.FilePath, b.FilePath) })

	for slot := range s.stuck {
		if slices.Contains(slot.live.owners, owner) {
			report.Stuck = append(report.Stuck, fmt.Sprintf("cannot remove %s: %v", slot.name, slot.err))
		}
	}
	slices.Sort(report.Stuck)
	return report
}

func nothingAt(bucket string, path allowlist.Path) error {
	source := allowlist.Source{Bucket: bucket, Path: path}
	if path.IsWildcard() {
		return fmt.Errorf("no .yaml, .yml or .json file found at %s; paths are case-sensitive", source)
	}
	return fmt.Errorf("file not found at %s; paths are case-sensitive, and a directory needs /* after it", source)
}

var errNotRead = errors.New("the file has not been read yet")

func (f *file) status(v *view) v1.ManagedAllowlistStatus {
	entry := v1.ManagedAllowlistStatus{FilePath: f.name}
	// whole: everything that the file last installed is in the cluster.
	whole := true
	var trouble *slot
	for slot := range f.slots {
		if slot.retired() {
			continue
		}
		if slot.intact() {
			entry.Allowlists = append(entry.Allowlists, slot.name)
			entry.Generation = cmp.Or(min(entry.Generation, slot.live.generation), slot.live.generation)
		}
		whole = whole && slot.intact()
		if (slot.err != nil || !slot.current()) && (trouble == nil || slot.name < trouble.name) {
			trouble = slot
		}
	}
	slices.Sort(entry.Allowlists)

	err := cmp.Or(v.checkError(f), f.readErr, f.contentError())
	if trouble != nil {
		err = trouble.explain(err)
	}
	// A name was taken from under the installed version itself.
	whole = whole && (f.blockedOn == nil || entry.Generation != f.generation)
	switch {
	case err == nil:
		entry.Phase = v1.PhaseInstalled
	case whole && len(entry.Allowlists) > 0:
		entry.Phase, entry.LastError = v1.PhaseStale, err.Error()
	default:
		entry.Phase, entry.LastError = v1.PhaseFailed, err.Error()
	}
	return entry
}

func (f *file) contentError() error {
	switch rival := f.blockedOn; {
	case f.content == nil:
		return errNotRead
	case rival == nil:
		return f.content.err
	case rival.file == nil:
		return fmt.Errorf("name conflict: a WorkloadAllowlist %s exists that this operator did not install; delete it or rename one", rival.name)
	default:
		return fmt.Errorf("name conflict: %s is already installed from %s; remove or rename one", rival.name, rival.file.url)
	}
}

// explain says why the slot is not current, beside the file's own error if it has one.
func (slot *slot) explain(fileErr error) error {
	err := fmt.Errorf("%s was edited in the cluster, and no good copy is at hand to restore", slot.name)
	if slot.err != nil {
		err = fmt.Errorf("cannot write %s: %w", slot.name, slot.err)
	} else if slot.want.object != nil {
		err = fmt.Errorf("%s has not been written yet", slot.name)
	}
	if fileErr == nil {
		return err
	}
	return fmt.Errorf("%w; %w", fileErr, err)
}
