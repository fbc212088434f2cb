package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/internal/inventory"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// dependency is a synchronizer or an allowlist in the output of deps.
type dependency struct {
	gate.Ref
	State  string `json:"state,omitempty"`
	Source string `json:"source,omitempty"`
	// SharedWith are the other synchronizers that would keep an allowlist installed.
	SharedWith []string     `json:"sharedWith,omitempty"`
	NeededBy   []gate.Ref   `json:"neededBy,omitempty"`
	Allowlists []dependency `json:"allowlists,omitempty"`
}

func (a *app) depsCommand() *cobra.Command {
	var clusterNames, mirrors []string
	cmd := &cobra.Command{
		Use:   "deps [NAME]",
		Short: "Show what depends on each synchronizer and its allowlists",
		Long: `Show each synchronizer, its allowlists, and the workloads and Argo objects that need
them: what would break if a path were removed. It reads all namespaces unless -n names one.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeTarget(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.deps(cmd.Context(), args, clusterNames, mirrors)
		},
	}
	addClusterNamesFlag(cmd, &clusterNames)
	addMirrorFlag(cmd, &mirrors)
	return cmd
}

func (a *app) deps(ctx context.Context, names, clusterNames, mirrors []string) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	var (
		survey    *gate.Survey
		surveying sync.WaitGroup
	)
	surveying.Go(func() { survey = gate.NewSurvey(ctx, client, *a.kube.Namespace, clusterNames) })
	needs := needs{}
	unread := a.addWorkloads(ctx, needs, mirrors)
	surveying.Wait()
	if err := cmp.Or(explainList(gate.Synchronizer, survey.Lists[gate.Synchronizer].Err), explainList(gate.Allowlist, survey.Lists[gate.Allowlist].Err)); err != nil {
		return err
	}
	unknown := needs.addArgoObjects(survey)
	for _, kind := range slices.Sorted(maps.Keys(survey.Lists)) {
		if err := survey.Lists[kind].Err; err != nil && !apierrors.IsNotFound(err) {
			unread = append(unread, err)
		}
	}
	tree := dependencies(survey, needs.sorted())
	if len(names) == 1 {
		tree = slices.DeleteFunc(tree, func(d dependency) bool { return d.Kind != gate.Synchronizer || d.Name != names[0] })
		if len(tree) == 0 {
			return fmt.Errorf("there is no synchronizer %q, and nothing needs one", names[0])
		}
	}
	if len(unknown) > 0 {
		a.notify("warning: these may need more than is shown: %s", text.First(unknown, 5, "; "))
	}
	return cmp.Or(emit(a, tree, printTree), incomplete("the tree", unread))
}

// needs has, for each synchronizer or allowlist, what needs it.
type needs map[gate.Ref]sets.Set[gate.Ref]

func (n needs) add(needed, by gate.Ref) {
	if n[needed] == nil {
		n[needed] = sets.New[gate.Ref]()
	}
	n[needed].Insert(by)
}

func byName(a, b gate.Ref) int { return strings.Compare(a.String(), b.String()) }

func (n needs) sorted() map[gate.Ref][]gate.Ref {
	lists := map[gate.Ref][]gate.Ref{}
	for needed, by := range n {
		lists[needed] = slices.SortedFunc(maps.Keys(by), byName)
	}
	return lists
}

// addWorkloads counts the allowlist that a pod names, and those that admit it or would with a grant.
func (a *app) addWorkloads(ctx context.Context, n needs, mirrors []string) (unread []error) {
	live, err := a.openCluster(ctx, *a.kube.Namespace, mirrors)
	if err != nil {
		return []error{err}
	}
	return visit(ctx, live, live.judge, func(o *inventory.Object, j judgement) {
		for _, name := range append(j.wants(), j.label) {
			if name != "" {
				n.add(gate.Ref{Kind: gate.Allowlist, Name: name}, gate.Ref{Kind: gate.Kind(o.Root.Kind), Namespace: o.Namespace, Name: o.Root.Name})
			}
		}
	})
}

// addArgoObjects returns what could not be judged.
func (n needs) addArgoObjects(survey *gate.Survey) (unknown []string) {
	for _, kind := range gate.ArgoKinds {
		for _, o := range survey.Lists[kind].Objects {
			for _, r := range survey.Requirements(o.Ref) {
				switch {
				case r.Kind.Namespaced() || r.Reason == gate.Templated || r.Reason == gate.InvalidName:
					unknown = append(unknown, o.String()+": "+r.Explain())
				case r.Reason != gate.OtherCluster:
					n.add(r.Ref, o.Ref)
				}
			}
		}
	}
	return unknown
}

// dependencies returns the synchronizers, then the allowlists that belong to none, then what is needed and missing.
func dependencies(survey *gate.Survey, neededBy map[gate.Ref][]gate.Ref) []dependency {
	tree, at := []dependency{}, map[string]int{}
	for i, s := range survey.Lists[gate.Synchronizer].Objects {
		tree, at[v1.OwnerID(s.Name)] = append(tree, dependency{Ref: s.Ref, State: stateOf(s), NeededBy: neededBy[s.Ref]}), i
		delete(neededBy, s.Ref)
	}
	for _, a := range survey.Lists[gate.Allowlist].Objects {
		node := dependency{Ref: a.Ref, Source: a.Source, NeededBy: neededBy[a.Ref]}
		delete(neededBy, a.Ref)
		var owners []string
		for _, owner := range a.Owners {
			if i, exists := at[owner]; exists {
				owners = append(owners, tree[i].Name)
			}
		}
		if len(owners) == 0 {
			tree = append(tree, node)
		}
		for i, owner := range owners {
			node.SharedWith = slices.Concat(owners[:i], owners[i+1:])
			parent := &tree[at[v1.OwnerID(owner)]]
			parent.Allowlists = append(parent.Allowlists, node)
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(neededBy), byName) {
		tree = append(tree, dependency{Ref: ref, State: string(gate.NotFound), NeededBy: neededBy[ref]})
	}
	return tree
}

func printTree(p *printer, tree []dependency) {
	for _, d := range tree {
		printBranch(p, d, "", "")
	}
}

func printBranch(p *printer, d dependency, first, rest string) {
	switch {
	case d.State != "":
		p.line("%s%s (%s)", first, d.Ref, colourState(d.State))
	case len(d.SharedWith) > 0:
		p.line("%s%s  %s  (also kept by %s)", first, d.Ref, d.Source, text.First(d.SharedWith, 3, ", "))
	default:
		p.line("%s%s", first, strings.TrimSpace(d.String()+"  "+d.Source))
	}
	children := slices.Clone(d.Allowlists)
	for _, ref := range d.NeededBy {
		children = append(children, dependency{Ref: ref})
	}
	for i, child := range children {
		if i < len(children)-1 {
			printBranch(p, child, rest+"├── ", rest+"│   ")
		} else {
			printBranch(p, child, rest+"└── ", rest+"    ")
		}
	}
}
