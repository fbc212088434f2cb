package policy

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
)

// Cluster is what a verdict depends on besides the allowlists, the pod and its namespace.
type Cluster struct {
	// Version is what minGKEVersion is compared with. If it is nil, that is not compared.
	Version *version.Version
	Mirrors []Mirror
}

// Set is the allowlists of a cluster, indexed so that a decision looks at few of them. It never changes.
type Set struct {
	cluster Cluster
	// allowlists and injected are sorted by name. The indexes hold places in allowlists.
	allowlists, injected []*Allowlist
	// byImage files each allowlist under a few bytes that every image of one of its entries must contain.
	byImage map[string][]int
	// anyImage has those with an entry for which there are no such bytes.
	anyImage []int
	// byPartName files each under the names of its containers and volumes.
	byPartName map[string][]int
}

// keyLength is how many bytes a key of byImage has.
const keyLength = 8

// NewSet takes over the slice.
func NewSet(allowlists []*Allowlist, cluster Cluster) *Set {
	slices.SortFunc(allowlists, func(a, b *Allowlist) int { return cmp.Compare(a.Name, b.Name) })
	s := &Set{cluster: cluster, byImage: map[string][]int{}, byPartName: map[string][]int{}}
	for _, a := range allowlists {
		if a.extensions.Injected {
			s.injected = append(s.injected, a)
			continue
		}
		place := len(s.allowlists)
		s.allowlists = append(s.allowlists, a)
		for i := range a.containers {
			s.indexEntry(place, &a.containers[i])
		}
		for _, listed := range a.ContainerImageDigests {
			for _, digest := range listed.ImageDigests {
				s.indexImage(place, digest)
			}
		}
		for _, v := range a.MatchingCriteria.Volumes {
			s.byPartName[v.Name] = appendOnce(s.byPartName[v.Name], place)
		}
	}
	return s
}

func appendOnce(list []int, place int) []int {
	if len(list) > 0 && list[len(list)-1] == place {
		return list
	}
	return append(list, place)
}

func (s *Set) indexEntry(place int, e *entry) {
	s.byPartName[e.Name] = appendOnce(s.byPartName[e.Name], place)
	if e.Image != "" {
		s.indexImage(place, e.image.text)
	}
}

// indexImage picks the part of the text that the fewest others are filed under.
func (s *Set) indexImage(place int, text string) {
	if len(text) < keyLength {
		s.anyImage = appendOnce(s.anyImage, place)
		return
	}
	// Images differ most at their end.
	best := text[len(text)-keyLength:]
	for from := len(text) - keyLength - 1; from >= 0 && len(s.byImage[best]) > 0; from-- {
		if key := text[from : from+keyLength]; len(s.byImage[key]) < len(s.byImage[best]) {
			best = key
		}
	}
	s.byImage[best] = appendOnce(s.byImage[best], place)
}

// mayKnowImages returns every allowlist that allows the image of one of the pod's containers, and perhaps some others.
func (s *Set) mayKnowImages(p *Pod, w *work) []*Allowlist {
	found := slices.Clone(s.anyImage)
	seen := map[string]bool{}
	for i := range p.containers {
		for _, name := range p.containers[i].image.names {
			for from := 0; from+keyLength <= len(name) && w.spend(2); from++ {
				if key := name[from : from+keyLength]; s.byImage[key] != nil && !seen[key] {
					found, seen[key] = append(found, s.byImage[key]...), true
				}
			}
		}
	}
	slices.Sort(found)
	allowlists := make([]*Allowlist, 0, len(found))
	for _, place := range slices.Compact(found) {
		allowlists = append(allowlists, s.allowlists[place])
	}
	return allowlists
}

// lookalikes yields all allowlists, some of them twice. Those that share the pod's rarest names come first.
func (s *Set) lookalikes(p *Pod) iter.Seq[*Allowlist] {
	names := make([]string, 0, len(p.containers)+len(p.volumes))
	for i := range p.containers {
		names = append(names, p.containers[i].Name)
	}
	for _, v := range p.volumes {
		names = append(names, v.Name)
	}
	var lists [][]int
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		lists = append(lists, s.byPartName[name])
	}
	slices.SortStableFunc(lists, func(a, b []int) int { return cmp.Compare(len(a), len(b)) })
	return func(yield func(*Allowlist) bool) {
		for _, list := range lists {
			for _, place := range list {
				if !yield(s.allowlists[place]) {
					return
				}
			}
		}
		slices.Values(s.allowlists)(yield)
	}
}

// Outgrown returns the allowlist that a refused pod is nearest to, if that seems to be for another version of it.
func (s *Set) Outgrown(p *Pod, refusal Verdict) *Allowlist {
	if a := s.find(refusal.Nearest); a != nil && a.Resembles(p) {
		return a
	}
	return nil
}

// find returns nil if there is no such allowlist, or if it is an injected one.
func (s *Set) find(name string) *Allowlist {
	if i, found := slices.BinarySearchFunc(s.allowlists, name, func(a *Allowlist, name string) int { return cmp.Compare(a.Name, name) }); found {
		return s.allowlists[i]
	}
	return nil
}
