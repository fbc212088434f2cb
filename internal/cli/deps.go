package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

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
	return &cobra.Command{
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
			world := &snapshot{ctx: cmd.Context(), client: client, namespace: *a.kube.Namespace}
			world.load(append([]gate.Kind{gate.Synchronizer, gate.Allowlist}, gate.ArgoKinds...)...)
			if err := cmp.Or(explainList(gate.Synchronizer, world.kinds[gate.Synchronizer].err), explainList(gate.Allowlist, world.kinds[gate.Allowlist].err)); err != nil {
				return err
			}
			tree, unknown := dependencies(world)
			if len(args) == 1 {
				tree = slices.DeleteFunc(tree, func(d dependency) bool { return d.Kind != gate.Synchronizer || d.Name != args[0] })
				if len(tree) == 0 {
					return fmt.Errorf("there is no synchronizer %q, and nothing needs one", args[0])
				}
			}
			if len(unknown) > 0 {
				a.notify("warning: these may need more than is shown: %s", text.First(unknown, 5, "; "))
			}
			return errors.Join(emit(a, tree, printTree), world.incomplete())
		},
	}
}

// snapshot is a gate.World made of one list of each kind.
type snapshot struct {
	ctx       context.Context
	client    *gate.Client
	namespace string
	kinds     map[gate.Kind]*listed
}

type listed struct {
	*gate.Scope
	objects []*gate.Object
	err     error
}

func (s *snapshot) load(kinds ...gate.Kind) {
	if s.kinds == nil {
		s.kinds = map[gate.Kind]*listed{}
	}
	var lists sync.WaitGroup
	for _, kind := range kinds {
		l, scope := &listed{}, gate.Ref{Kind: kind}
		if s.kinds[kind] = l; kind.Namespaced() {
			scope.Namespace = s.namespace
		}
		lists.Go(func() {
			l.objects, l.err = s.client.List(s.ctx, scope)
			l.Scope = gate.NewScope(l.objects, l.err)
		})
	}
	lists.Wait()
}

func (s *snapshot) Scope(ref gate.Ref) *gate.Scope {
	if s.kinds[ref.Kind] == nil {
		s.load(ref.Kind)
	}
	return s.kinds[ref.Kind].Scope
}

// incomplete is an error if some kind is installed and could not be read.
func (s *snapshot) incomplete() error {
	for _, kind := range slices.Sorted(maps.Keys(s.kinds)) {
		if err := s.kinds[kind].err; err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("the tree is incomplete: %w", err)
		}
	}
	return nil
}

// dependencies returns the synchronizers, then the allowlists that belong to
// none, then what is needed and missing; and what could not be judged.
func dependencies(world *snapshot) (tree []dependency, unknown []string) {
	neededBy := map[gate.Ref][]gate.Ref{}
	for _, kind := range gate.ArgoKinds {
		for _, o := range world.kinds[kind].objects {
			for _, r := range gate.Evaluate(world, o.Ref).Requirements {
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
	for i, s := range world.kinds[gate.Synchronizer].objects {
		tree, at[v1.OwnerID(s.Name)] = append(tree, dependency{Ref: s.Ref, State: stateOf(s), NeededBy: neededBy[s.Ref]}), i
		delete(neededBy, s.Ref)
	}
	for _, a := range world.kinds[gate.Allowlist].objects {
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
