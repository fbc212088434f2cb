package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/allowlistsync/allowlistsync/internal/text"
)

// Set is the allowlists of a cluster. It never changes.
type Set struct {
	// allowlists is sorted by name.
	allowlists []*Allowlist
	cluster    *version.Version
}

// NewSet takes over the slice. With no cluster version, minGKEVersion is not compared.
func NewSet(allowlists []*Allowlist, cluster *version.Version) *Set {
	slices.SortFunc(allowlists, func(a, b *Allowlist) int { return cmp.Compare(a.Name, b.Name) })
	return &Set{allowlists, cluster}
}

// Verdict is the decision on one pod.
type Verdict struct {
	Admitted bool `json:"admitted"`
	// Allowlist is the one that admitted the pod, if it needed one.
	Allowlist  string      `json:"allowlist,omitempty"`
	Violations []Violation `json:"violations,omitempty"`
	// Nearest is, for a refusal, the allowlist that the pod names or else comes closest to.
	Nearest     string       `json:"nearest,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
	// Missing is an allowlist that a refused pod names and that does not exist.
	Missing string `json:"missing,omitempty"`
}

func (s *Set) find(name string) *Allowlist {
	if i, found := slices.BinarySearchFunc(s.allowlists, name, func(a *Allowlist, name string) int { return cmp.Compare(a.Name, name) }); found {
		return s.allowlists[i]
	}
	return nil
}

// search is one pod's way through a Set.
type search struct {
	*Set
	pod  *Pod
	memo memo
}

func (s search) cost(a *Allowlist, byName bool, limit int) int {
	c := comparison{pod: s.pod, allowlist: a, byName: byName, memo: s.memo, limit: limit}
	c.run(s.cluster)
	return c.cost
}

// Decide admits a pod that violates nothing, or that one allowlist both matches
// as a whole and exempts from all that it violates. Otherwise it says why not.
func (s *Set) Decide(p *Pod) Verdict { return search{s, p, memo{}}.decide() }

func (s search) decide() Verdict {
	p := s.pod
	verdict := Verdict{Admitted: len(p.Violations) == 0, Violations: p.Violations}
	if verdict.Admitted || p.Unfixable() {
		return verdict
	}
	named := s.find(p.label)
	if named != nil && s.cost(named, true, 1) == 0 {
		verdict.Admitted, verdict.Allowlist = true, named.Name
		return verdict
	}
	var sameImage []*Allowlist
	for _, a := range s.allowlists {
		if a == named || !s.knowsImage(a) {
			continue
		}
		if s.cost(a, false, 1) == 0 {
			verdict.Admitted, verdict.Allowlist = true, a.Name
			return verdict
		}
		sameImage = append(sameImage, a)
	}

	nearest := named
	if named == nil {
		verdict.Missing, nearest = p.label, s.nearest(sameImage)
	}
	if nearest != nil {
		c := comparison{pod: p, allowlist: nearest, byName: nearest == named, memo: s.memo, limit: math.MaxInt / 2, explain: true}
		c.run(s.cluster)
		verdict.Nearest, verdict.Differences = nearest.Name, c.differences
	}
	return verdict
}

// Unfixable reports whether the pod violates something that no allowlist can exempt.
func (p *Pod) Unfixable() bool {
	return slices.ContainsFunc(p.Violations, func(v Violation) bool { return v.Absolute })
}

// knowsImage is a quick test that rules out nearly all allowlists: none can
// match a pod without allowing one of its images.
func (s search) knowsImage(a *Allowlist) bool {
	p := s.pod
	for i := range p.containers {
		for j := range a.containers {
			if a.containers[j].allowsImage(&p.containers[i], s.memo) {
				return true
			}
		}
	}
	return len(p.containers) == 0
}

// maxStrangers bounds the search for the nearest among allowlists that know none of the pod's images.
const maxStrangers = 32

// nearest returns the allowlist with the fewest differences, among those that know one of the images if any does.
func (s search) nearest(candidates []*Allowlist) (nearest *Allowlist) {
	if len(candidates) == 0 {
		candidates = s.mostAlike(s.pod)
	}
	least := math.MaxInt / 2
	for _, a := range candidates {
		if cost := s.cost(a, false, least); cost < least {
			nearest, least = a, cost
		}
		// Every candidate is known to differ in something.
		if least == 1 {
			break
		}
	}
	return nearest
}

// mostAlike picks allowlists by the names of their containers and volumes.
func (s *Set) mostAlike(p *Pod) (alike []*Allowlist) {
	most := 0
	for _, a := range s.allowlists {
		shared := 0
		for i := range p.containers {
			for j := range a.containers {
				shared += 2 * one(a.containers[j].Name == p.containers[i].Name)
			}
		}
		for i := range p.volumes {
			for j := range a.MatchingCriteria.Volumes {
				shared += one(a.MatchingCriteria.Volumes[j].Name == p.volumes[i].Name)
			}
		}
		if shared > most {
			most, alike = shared, alike[:0]
		}
		if shared == most && len(alike) < maxStrangers {
			alike = append(alike, a)
		}
	}
	return alike
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

// MayConnect returns nothing if exec, attach and port-forward are open for the
// pod, and otherwise the reason. It goes by nothing that the pod's owner can edit freely.
func (s *Set) MayConnect(p *Pod) (refusal string) {
	if len(p.Violations) == 0 {
		return ""
	}
	search := search{s, p, memo{}}
	for _, a := range s.allowlists {
		// Names are left out here, or setting the label could hide a match.
		if a.NoConnect() && search.knowsImage(a) && search.cost(a, false, 1) == 0 {
			return "the allowlist " + a.Name + " admits this pod with no-connect"
		}
	}
	if !search.decide().Admitted {
		return "this pod needs an allowlist, and none that allows connections admits it"
	}
	return ""
}

// maxLines keeps a refusal readable, and its Event within the size limit of an object.
const maxLines = 60

// Explain returns the reasons for a refusal, a line each.
func (v Verdict) Explain() (lines []string) {
	for _, violation := range v.Violations {
		line := "violates " + violation.Constraint + ": " + text.Clip(violation.Detail, 2*maxShown)
		if violation.Absolute {
			line += " (no allowlist can exempt this)"
		}
		lines = append(lines, line)
	}
	if v.Missing != "" {
		lines = append(lines, "the pod names the allowlist "+quote(v.Missing)+", which is not installed")
	}
	switch {
	case v.Nearest != "":
		lines = append(lines, fmt.Sprintf("the nearest allowlist, %s, differs in %s:", v.Nearest, text.Count(len(v.Differences), "field")))
	case !(&Pod{Violations: v.Violations}).Unfixable():
		lines = append(lines, "there is no allowlist to compare it with")
	}
	for _, d := range v.Differences[:min(len(v.Differences), maxLines)] {
		lines = append(lines, text.Printable(fmt.Sprintf("  %s: pod %s, allowlist %s", d.Field, d.Pod, d.Allowlist)))
	}
	if len(v.Differences) > maxLines {
		lines = append(lines, fmt.Sprintf("  and %d more", len(v.Differences)-maxLines))
	}
	return lines
}
