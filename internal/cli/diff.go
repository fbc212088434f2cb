package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/inforce"
	"github.com/allowlistsync/allowlistsync/internal/inventory"
	"github.com/allowlistsync/allowlistsync/internal/parallel"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// diffResult is the output of diff.
type diffResult struct {
	Wider   bool         `json:"wider"`
	Changes []fileChange `json:"changes"`
	// Losing is the running workloads that would lose admission. It is nil without --live.
	Losing []lostWorkload `json:"losing,omitzero"`
	// Incomplete is set if some workloads could not be read.
	Incomplete bool `json:"incomplete,omitempty"`
}

type fileChange struct {
	policy.Change
	File string `json:"file"`
	// MovedFrom is the file that had the allowlist, if that was another.
	MovedFrom string `json:"movedFrom,omitempty"`
}

type lostWorkload struct {
	inventory.ID
	Refusal policy.Verdict `json:"refusal"`
}

type diffOptions struct {
	live    bool
	mirrors []string
}

func (a *app) diffCommand() *cobra.Command {
	var o diffOptions
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Say what a change to allowlists newly grants, and what it withdraws",
		Long: `Say what a change to allowlists newly grants, and what it withdraws. OLD and NEW are
files or directories. Order and formatting do not count. It exits with 1 if anything
may be wider; when it is not sure, it is.`,
		Example:     "  kubectl allowlist diff main/allowlists allowlists -o markdown",
		Annotations: map[string]string{extraFormat: "markdown"},
		Args:        cobra.ExactArgs(2),
		RunE:        func(cmd *cobra.Command, args []string) error { return a.diff(cmd.Context(), args[0], args[1], o) },
	}
	cmd.Flags().BoolVar(&o.live, "live", false, "Add the cluster's running workloads that would lose admission, in all namespaces unless -n names one")
	addMirrorFlag(cmd, &o.mirrors)
	return cmd
}

// tree is one side of a diff.
type tree struct {
	allowlists []*policy.Allowlist
	// files has each allowlist's, relative to the tree if that is a directory.
	files map[string]string
	// paths has every file, by that name.
	paths       map[string]bool
	isDirectory bool
}

// readTree passes each file that the operator would not take to fault, and leaves it out unless that returns an error.
func (a *app) readTree(path string, fault func(error) error) (t tree, err error) {
	t = tree{files: map[string]string{}, paths: map[string]bool{}, isDirectory: isDirectory(path)}
	if path == os.DevNull {
		// That is how git names the other side of a file that was added or removed.
		return t, nil
	}
	files, err := a.readAllowlists([]string{path})
	if err != nil && !errors.Is(err, errNoFiles) {
		return t, err
	}
	contested := map[string]bool{}
	for _, file := range files {
		if file.invalid == nil {
			continue
		}
		if err := fault(fmt.Errorf("%s: %w", file.name, file.invalid)); err != nil {
			return t, err
		}
		// Which of two files has a name in a cluster depends on which came first.
		for _, list := range file.allowlists {
			contested[list.Name] = true
		}
	}
	var objects []*v1.WorkloadAllowlist
	for _, file := range files {
		if t.isDirectory {
			file.name, _ = filepath.Rel(path, file.name)
		}
		t.paths[filepath.ToSlash(file.name)] = true
		for _, list := range file.allowlists {
			if !contested[list.Name] {
				objects, t.files[list.Name] = append(objects, list), filepath.ToSlash(file.name)
			}
		}
	}
	t.allowlists, err = parallel.Map(objects, policy.Compile)
	return t, err
}

func (a *app) diff(ctx context.Context, oldPath, newPath string, o diffOptions) error {
	if oldPath == stdin && newPath == stdin {
		return errors.New("only one of OLD and NEW can be standard input")
	}
	before, err := a.readTree(oldPath, func(fault error) error {
		a.notify("warning: taken to grant nothing: %v", fault)
		return nil
	})
	if err != nil {
		return err
	}
	// The operator would keep an earlier version of such a file, which may be any.
	after, err := a.readTree(newPath, func(fault error) error { return fault })
	if err != nil {
		return err
	}
	result := diffResult{Changes: compareTrees(before, after)}
	result.Wider = slices.ContainsFunc(result.Changes, func(c fileChange) bool { return len(c.Grants) > 0 })
	var unread []error
	if o.live {
		live, err := a.openCluster(ctx, *a.kube.Namespace, o.mirrors)
		if err != nil {
			return err
		}
		result.Losing, unread = losing(ctx, live, before, after)
		result.Incomplete = len(unread) > 0
	}
	show := printDiff
	if a.output == "markdown" {
		show = printDiffAsMarkdown
	}
	if err := cmp.Or(emit(a, result, show), incomplete("the list of workloads", unread)); err != nil || !result.Wider {
		return err
	}
	return no{errors.New("the change may be wider")}
}

func compareTrees(before, after tree) []fileChange {
	changes := map[string]fileChange{}
	for _, c := range policy.Diff(before.allowlists, after.allowlists) {
		changes[c.Allowlist] = fileChange{Change: c, File: cmp.Or(after.files[c.Allowlist], before.files[c.Allowlist])}
	}
	for name, file := range after.files {
		was := before.files[name]
		if !before.isDirectory || !after.isDirectory || was == "" || was == file {
			continue
		}
		c := changes[name]
		c.Allowlist, c.Kind, c.File, c.MovedFrom = name, cmp.Or(c.Kind, "moved"), file, was
		// Other clusters may sync another directory, or a file that was there already.
		if filepath.Dir(was) != filepath.Dir(file) || before.paths[file] {
			c.Grants = append(c.Grants, "all that it allows, in any cluster that syncs its new path")
		}
		changes[name] = c
	}
	all := slices.AppendSeq([]fileChange{}, maps.Values(changes))
	slices.SortFunc(all, func(a, b fileChange) int { return cmp.Compare(a.Allowlist, b.Allowlist) })
	return all
}

// losing returns the workloads that the cluster admits, and would not with the new files in place of the old.
func losing(ctx context.Context, live *liveCluster, before, after tree) ([]lostWorkload, []error) {
	allowlists := slices.DeleteFunc(slices.Clone(live.rules.allowlists), func(list *policy.Allowlist) bool {
		return before.files[list.Name] != "" || after.files[list.Name] != ""
	})
	for _, list := range after.allowlists {
		if live.rules.google {
			list = inforce.CompileAsGKE(list.WorkloadAllowlist)
		}
		allowlists = append(allowlists, list)
	}
	changed, lost := policy.NewSet(allowlists, live.cluster), map[inventory.ID]lostWorkload{}
	unread := visit(ctx, live, func(o *inventory.Object) *policy.Verdict {
		pod, ns := o.Pod(), live.namespace(o.Namespace)
		if len(live.set.Needed(pod, ns, live.now)) == 0 {
			return nil
		}
		return new(changed.Decide(pod, ns, live.now))
	}, func(o *inventory.Object, verdict *policy.Verdict) {
		if verdict != nil && !verdict.Admitted {
			lost[o.Root] = lostWorkload{o.Root, *verdict}
		}
	})
	all := slices.AppendSeq([]lostWorkload{}, maps.Values(lost))
	slices.SortFunc(all, func(a, b lostWorkload) int { return a.Compare(b.ID) })
	return all, unread
}
