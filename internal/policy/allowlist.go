package policy

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unique"

	"k8s.io/apimachinery/pkg/util/version"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Allowlist is a WorkloadAllowlist made ready for matching. It never changes.
type Allowlist struct {
	*v1.WorkloadAllowlist
	// minVersion is nil if there is none, or if it cannot be read.
	minVersion                 *version.Version
	appArmor                   v1.AppArmorProfile
	containers, initContainers []entry
}

// entry is a container that an allowlist allows.
type entry struct {
	*v1.Container
	image        value
	digests      []string
	args, env    values
	privileged   bool
	capabilities v1.Capabilities
	appArmor     v1.AppArmorProfile
}

// Compile keeps a and does not change it.
func Compile(a *v1.WorkloadAllowlist) *Allowlist {
	out := &Allowlist{WorkloadAllowlist: a}
	out.minVersion, _ = version.ParseGeneric(a.MinGKEVersion)
	if s := a.MatchingCriteria.SecurityContext; s != nil && s.AppArmorProfile != nil {
		out.appArmor = *s.AppArmorProfile
	}
	out.containers, out.initContainers = out.entries(a.MatchingCriteria.Containers), out.entries(a.MatchingCriteria.InitContainers)
	return out
}

func (a *Allowlist) entries(containers []v1.Container) []entry {
	entries := make([]entry, len(containers))
	for i := range containers {
		c, e := &containers[i], &entries[i]
		*e = entry{Container: c, image: newValue(c.Image), appArmor: a.appArmor}
		for _, listed := range a.ContainerImageDigests {
			if listed.ContainerName == c.Name {
				e.digests = append(e.digests, listed.ImageDigests...)
			}
		}
		for _, arg := range c.Args {
			e.args.add(arg)
		}
		for _, env := range c.Env {
			e.env.add(env.Name)
		}
		slices.Sort(e.args.literals)
		slices.Sort(e.env.literals)
		if s := c.SecurityContext; s != nil {
			e.privileged, e.capabilities = s.Privileged, *cmp.Or(s.Capabilities, &v1.Capabilities{})
			e.appArmor = *cmp.Or(s.AppArmorProfile, &a.appArmor)
		}
	}
	return entries
}

// NoConnect reports whether the pods that a admits refuse exec, attach and port-forward.
func (a *Allowlist) NoConnect() bool { return a.Annotations[v1.NoConnectAnnotation] != "false" }

// value is a literal or a pattern.
type value struct {
	// text is the literal or, for a pattern, something that every match contains.
	text string
	// pattern is compiled on first use: the test for text spares most of them.
	pattern func() *regexp.Regexp
	source  unique.Handle[string]
}

// memo holds the results of patterns during one decision. The many versions of
// one vendor's allowlist mostly have the same patterns.
type memo map[memoKey]bool

type memoKey struct {
	source unique.Handle[string]
	input  string
}

func newValue(s string) value {
	if !allowlist.IsPattern(s) {
		return value{text: s}
	}
	v := value{source: unique.Make(s), pattern: sync.OnceValue(func() *regexp.Regexp {
		compiled, err := regexp.Compile(s)
		if err != nil {
			return nil
		}
		// With a bare |, the first match found need not be the whole string.
		compiled.Longest()
		return compiled
	})}
	if parsed, err := syntax.Parse(s, syntax.Perl); err == nil && parsed.Op == syntax.OpConcat {
		for _, part := range parsed.Sub {
			if literal := string(part.Rune); part.Op == syntax.OpLiteral && part.Flags&syntax.FoldCase == 0 && len(literal) > len(v.text) {
				v.text = literal
			}
		}
	}
	return v
}

func (v *value) matches(s string, m memo) bool {
	if v.pattern == nil {
		return s == v.text
	}
	if !strings.Contains(s, v.text) {
		return false
	}
	key := memoKey{v.source, s}
	matched, known := m[key]
	if !known && v.pattern() != nil {
		found := v.pattern().FindStringIndex(s)
		matched = found != nil && found[0] == 0 && found[1] == len(s)
		m[key] = matched
	}
	return matched
}

// values is a list in which any one may match.
type values struct {
	literals []string
	patterns []value
}

func (vs *values) add(s string) {
	if v := newValue(s); v.pattern == nil {
		vs.literals = append(vs.literals, s)
	} else {
		vs.patterns = append(vs.patterns, v)
	}
}

func (vs *values) has(s string, m memo) bool {
	_, found := slices.BinarySearch(vs.literals, s)
	return found || slices.ContainsFunc(vs.patterns, func(v value) bool { return v.matches(s, m) })
}

func (e *entry) allowsImage(c *container, m memo) bool {
	return e.Image != "" && (e.image.matches(c.repository, m) || c.repository != c.Image && e.image.matches(c.Image, m)) ||
		c.digest != "" && slices.Contains(e.digests, c.digest)
}
