package policy

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// ChangeKind says what happened to an allowlist.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Removed ChangeKind = "removed"
	Changed ChangeKind = "changed"
)

// Change is what a new version of a set of allowlists does to one of them.
type Change struct {
	Allowlist string     `json:"allowlist"`
	Kind      ChangeKind `json:"change"`
	// ComparedWith is the old allowlist that an added one is most like. Its Grants are those beyond that one's.
	ComparedWith string `json:"comparedWith,omitempty"`
	// Grants is what may now be done and could not before, and Withdraws the other way round.
	Grants    []string `json:"grants,omitempty"`
	Withdraws []string `json:"withdraws,omitempty"`
}

// Diff returns the changes, by name. If none grants anything, then whatever pod or connection
// the new allowlists admit, in any namespace and at any time, the old ones admit too.
func Diff(before, after []*Allowlist) (changes []Change) {
	d := differ{old: newEdition(before), new: newEdition(after)}
	for _, name := range slices.Sorted(maps.Keys(d.new.byName)) {
		switch was, is := d.old.byName[name], d.new.byName[name]; {
		case was == nil:
			changes = append(changes, d.added(is))
		case allowlist.Digest(was.WorkloadAllowlist) != allowlist.Digest(is.WorkloadAllowlist):
			changes = append(changes, d.compare(Changed, was, is))
		}
	}
	for name, was := range d.old.byName {
		if d.new.byName[name] == nil {
			changes = append(changes, Change{Allowlist: name, Kind: Removed, Withdraws: []string{"all that it allowed"}, Grants: d.opened(was)})
		}
	}
	changes = slices.DeleteFunc(changes, func(c Change) bool { return len(c.Grants)+len(c.Withdraws) == 0 })
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Allowlist, b.Allowlist) })
	return changes
}

// edition is one version of the set.
type edition struct {
	all    []*Allowlist
	byName map[string]*Allowlist
	// byLikeness files them under each of their likenesses.
	byLikeness map[string][]*Allowlist
	// additions and sidecars are the injected entries without and with an image.
	additions, sidecars []part
	// openers is what can admit a pod without closing it to connections.
	openers []footprint
}

func newEdition(allowlists []*Allowlist) edition {
	e := edition{all: allowlists, byName: map[string]*Allowlist{}, byLikeness: map[string][]*Allowlist{}}
	for _, a := range allowlists {
		e.byName[a.Name] = a
		for _, key := range likenesses(a) {
			e.byLikeness[key] = append(e.byLikeness[key], a)
		}
		if a.extensions.Injected || !a.NoConnect() {
			e.openers = append(e.openers, footprintOf(a))
		}
		for _, p := range partsOf(a) {
			switch {
			case !a.extensions.Injected:
			case p.hasImage():
				e.sidecars = append(e.sidecars, p)
			default:
				e.additions = append(e.additions, p)
			}
		}
	}
	return e
}

// likenesses is what versions of one allowlist tend to share, the most telling first: the first container's repository, and its name.
func likenesses(a *Allowlist) []string {
	if len(a.containers) == 0 {
		return nil
	}
	first := &a.containers[0]
	return []string{"image " + cmp.Or(parseImage(first.Image).repository, strings.TrimRight(first.image.text, ":@")), "name " + first.Name}
}

type differ struct{ old, new edition }

func (d *differ) compare(kind ChangeKind, was, is *Allowlist) Change {
	c := Change{Allowlist: is.Name, Kind: kind, Grants: beyond(is, was, d.new.additions), Withdraws: beyond(was, is, d.old.additions)}
	if kind == Changed && len(c.Withdraws) > 0 {
		c.Grants = append(c.Grants, d.opened(was)...)
	}
	return c
}

// mostPredecessors bounds the search for the one that an added allowlist is most like.
const mostPredecessors = 8

// added always grants something: a namespace may grant the new name, and a pod may name it.
func (d *differ) added(is *Allowlist) Change {
	nothing, _ := Compile(&v1.WorkloadAllowlist{})
	best := Change{Allowlist: is.Name, Kind: Added, Grants: beyond(is, nothing, nil)}
	if is.extensions.Namespaces == nil {
		best.Grants = slices.Insert(best.Grants, 0, "use in any namespace that grants it")
	}
	var candidates []*Allowlist
	for _, key := range likenesses(is) {
		if alike := d.old.byLikeness[key]; candidates == nil {
			candidates = alike[max(0, len(alike)-mostPredecessors):]
		}
	}
	fewest := len(best.Grants)
	for _, was := range slices.Backward(candidates) {
		if c := d.compare(Added, was, is); len(c.Grants)+len(c.Withdraws) < fewest {
			best, fewest = c, len(c.Grants)+len(c.Withdraws)
			best.ComparedWith = was.Name
		}
	}
	if best.ComparedWith == "" {
		return best
	}
	if d.new.byName[best.ComparedWith] != nil {
		// That one still allows it.
		best.Withdraws = nil
	}
	best.Grants = slices.Insert(best.Grants, 0, "what it has in common with "+best.ComparedWith+", under a new name")
	return best
}

// opened says how taking something from an allowlist may open a pod to connections: no-connect
// holds only while its allowlist matches the pod, and another may go on admitting that.
func (d *differ) opened(was *Allowlist) (grants []string) {
	const opens = "perhaps exec and debug containers, in pods that "
	closers := []*Allowlist{was}
	if was.extensions.Injected {
		// Any allowlist may have matched only thanks to it.
		closers = d.old.all
		for _, sidecar := range d.old.sidecars {
			if sidecar.file.NoConnect() && mayUndescribe(was, sidecar) && d.new.mayAdmitUndescribed(sidecar) {
				return []string{opens + "have a container that " + sidecar.file.Name + " no longer describes"}
			}
		}
	}
	for _, closer := range closers {
		if !closer.NoConnect() || len(d.new.openers) == 0 {
			continue
		}
		closed := footprintOf(closer)
		for _, opener := range d.new.openers {
			if opener.name != closer.Name && opener.overlaps(closed) {
				return []string{opens + closer.Name + " no longer closes and " + opener.name + " admits"}
			}
		}
	}
	return nil
}

// mayUndescribe reports whether a sidecar's entry may match less if an injected allowlist does: its own, or one that adds to any container.
func mayUndescribe(injected *Allowlist, sidecar part) bool {
	return injected == sidecar.file || !every(partsOf(injected), func(p part) bool { return p.hasImage() })
}

// mayAdmitUndescribed reports whether a pod could be admitted with such a sidecar left in it. A harmless one needs nothing but that the others are taken out.
func (e *edition) mayAdmitUndescribed(sidecar part) bool {
	own := footprintOf(sidecar.file)
	return len(e.sidecars) > 0 || slices.ContainsFunc(e.all, func(a *Allowlist) bool { return footprintOf(a).overlaps(own) })
}

// footprint has, for each of an allowlist's images, what every name that it matches starts with.
type footprint struct {
	name  string
	stems []string
}

func footprintOf(a *Allowlist) footprint {
	f := footprint{name: a.Name}
	for _, p := range partsOf(a) {
		switch {
		case len(p.digests) > 0:
			f.stems = append(f.stems, "")
		case p.image.pattern != nil:
			f.stems = append(f.stems, literalPrefix(p.Image))
		case p.Image != "":
			f.stems = append(f.stems, cmp.Or(parseImage(p.Image).repository, p.Image))
		}
	}
	return f
}

func literalPrefix(pattern string) string {
	// Without its first anchor it matches no less, and package regexp sees its prefix.
	re, err := regexp.Compile(pattern[1:])
	if err != nil {
		return ""
	}
	prefix, _ := re.LiteralPrefix()
	return prefix
}

// overlaps is false only if no container can match both.
func (f footprint) overlaps(other footprint) bool {
	return slices.ContainsFunc(f.stems, func(a string) bool {
		return slices.ContainsFunc(other.stems, func(b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) })
	})
}
