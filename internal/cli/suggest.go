package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/inventory"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// suggestion is one namespace in the output of audit --suggest.
type suggestion struct {
	Namespace string   `json:"namespace"`
	Grants    []string `json:"grants"`
	// Replaces is today's grants.
	Replaces []string `json:"replaces,omitempty"`
	Commands []string `json:"commands,omitempty"`
	// NeedFiles is the workloads that no grant would have admitted.
	NeedFiles []needsFile `json:"needFiles,omitempty"`
}

type needsFile struct {
	inventory.ID
	// Remedies is how to change a file that would admit it but for its own scope. Otherwise Generate prints a new one.
	Remedies []string `json:"remedies,omitempty"`
	Generate string   `json:"generate"`
	// Widen is the file of another version of the workload, if there is one.
	Widen string `json:"widen,omitempty"`
}

// advisor works out the narrowest grants.
type advisor struct {
	live       *liveCluster
	needsGrant sets.Set[string]
	namespaces map[string]*advice
}

type advice struct {
	grants sets.Set[string]
	// keepLevel is set if an allowlist admits some pod only at the level autopilot.
	keepLevel bool
	needFiles map[inventory.ID]needsFile
}

func newAdvisor(live *liveCluster) *advisor {
	a := &advisor{live: live, needsGrant: sets.New[string](), namespaces: map[string]*advice{}}
	for _, list := range live.rules.allowlists {
		if list.NeedsGrant() {
			a.needsGrant.Insert(list.Name)
		}
	}
	// A namespace with no workload needs no grant.
	for name := range live.rules.namespaces {
		a.adviceFor(name)
	}
	return a
}

func (a *advisor) adviceFor(namespace string) *advice {
	if a.namespaces[namespace] == nil {
		a.namespaces[namespace] = &advice{grants: sets.New[string](), needFiles: map[inventory.ID]needsFile{}}
	}
	return a.namespaces[namespace]
}

func (a *advisor) add(o *inventory.Object, j judgement) {
	advice := a.adviceFor(o.Namespace)
	advice.keepLevel = advice.keepLevel || j.onlyAtAutopilot
	for _, name := range j.wants() {
		if a.needsGrant.Has(name) {
			advice.grants.Insert(name)
		}
	}
	if _, listed := advice.needFiles[o.Root]; listed || j.verdict.Admitted || len(j.needs) > 0 {
		return
	}
	// The API server has checked these names, and not those of owners.
	generate := fmt.Sprintf("kubectl get -n %s %s/%s -o yaml | kubectl allowlist generate -f -", o.Namespace, strings.ToLower(o.Kind), o.Name)
	if o.RefKind != "" {
		generate = strings.Replace(generate, " -o ", " "+strings.ToLower(o.RefKind)+"/"+o.RefName+" -o ", 1)
	}
	if j.namespace.Level != policy.Baseline {
		generate += " --level=" + string(j.namespace.Level)
	}
	needs := needsFile{ID: o.Root, Remedies: j.verdict.OutOfScope, Generate: generate}
	if j.outgrown != nil {
		needs.Widen = j.outgrown.Annotations[v1.SourceAnnotation]
	}
	advice.needFiles[o.Root] = needs
}

func (a *advisor) suggestions() []suggestion {
	all := []suggestion{}
	for _, name := range slices.Sorted(maps.Keys(a.namespaces)) {
		advice := a.namespaces[name]
		s := suggestion{Namespace: name, Grants: sets.List(advice.grants), Replaces: a.live.namespace(name).Grants}
		if !a.live.rules.google && !advice.grants.Equal(sets.New(s.Replaces...)) {
			s.Commands = append(s.Commands, policy.GrantCommand(name, s.Grants))
		}
		if advice.keepLevel {
			s.Commands = append(s.Commands, fmt.Sprintf("kubectl label namespace %s %s=%s", name, v1.LevelLabel, policy.Autopilot))
		}
		s.NeedFiles = slices.SortedFunc(maps.Values(advice.needFiles), func(a, b needsFile) int { return a.Compare(b.ID) })
		if len(s.Commands)+len(s.NeedFiles) > 0 {
			all = append(all, s)
		}
	}
	return all
}

// printSuggestions prints a shell script, in which all but the commands on namespaces is a comment.
func printSuggestions(p *printer, all []suggestion) {
	for _, s := range all {
		if len(s.Replaces) > 0 && len(s.Commands) > 0 {
			p.line("# %s now grants %s.", s.Namespace, strings.Join(s.Replaces, ","))
		}
		for _, command := range s.Commands {
			p.line("%s", command)
		}
		for _, w := range s.NeedFiles {
			p.line("# %s needs a new file:", w.ID)
			p.line("#   %s", w.Generate)
			if w.Widen != "" {
				p.line("#   Or widen %s: add --merge and your copy of that file.", w.Widen)
			}
			for _, remedy := range w.Remedies {
				p.line("#   Or mend one: %s", remedy)
			}
		}
	}
	if len(all) == 0 {
		p.line("# The grants are as narrow as they can be, and admit every workload.")
	}
}
