package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/gate"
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
	var clusterNames []string
	cmd := &cobra.Command{
		Use:   "deps [NAME]",
		Short: "Show what depends on each synchronizer and its allowlists",
		Long: `Show each synchronizer, its allowlists and the Argo objects that need them:
what would break if a path were removed. It reads all namespaces unless -n names one.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeTarget(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := a.client()
			if err != nil {
				return err
			}
			survey := gate.NewSurvey(cmd.Context(), client, *a.kube.Namespace, clusterNames)
			if err := cmp.Or(explainList(gate.Synchronizer, survey.Lists[gate.Synchronizer].Err), explainList(gate.Allowlist, survey.Lists[gate.Allowlist].Err)); err != nil {
				return err
			}
			tree, unknown := dependencies(survey)
			if len(args) == 1 {
				tree = slices.DeleteFunc(tree, func(d dependency) bool { return d.Kind != gate.Synchronizer || d.Name != args[0] })
				if len(tree) == 0 {
					return fmt.Errorf("there is no synchronizer %q, and nothing needs one", args[0])
				}
			}
			if len(unknown) > 0 {
				a.notify("warning: these may need more than is shown: %s", text.First(unknown, 5, "; "))
			}
			return errors.Join(emit(a, tree, printTree), incomplete(survey))
		},
	}
	addClusterNamesFlag(cmd, &clusterNames)
	return cmd
}

// incomplete is an error if some kind is installed and could not be read.
func incomplete(survey *gate.Survey) error {
	for _, kind := range slices.Sorted(maps.Keys(survey.Lists)) {
		if err := survey.Lists[kind].Err; err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("the tree is incomplete: %w", err)
		}
	}
	return nil
}

// dependencies returns the synchronizers, then the allowlists that belong to
// none, then what is needed and missing; and what could not be judged.
func dependencies(survey *gate.Survey) (tree []dependency, unknown []string) {
	neededBy := map[gate.Ref][]gate.Ref{}
	for _, kind := range gate.ArgoKinds {
		for _, o := range survey.Lists[kind].Objects {
			for _, r := range survey.Requirements(o.Ref) {
				switch {
				case r.Kind.Namespaced() || r.Reason == gate.Templated || r.Reason == gate.InvalidName:
					unknown = append(unknown, o.String()+": "+r.Explain())
				case r.Reason != gate.OtherCluster:
					neededBy[r.Ref] = append(neededBy[r.Ref], o.Ref)
				}
			}
		}
	}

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
	for _, ref := range slices.SortedFunc(maps.Keys(neededBy), func(a, b gate.Ref) int { return strings.Compare(a.String(), b.String()) }) {
		tree = append(tree, dependency{Ref: ref, State: string(gate.NotFound), NeededBy: neededBy[ref]})
	}
	return tree, unknown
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
