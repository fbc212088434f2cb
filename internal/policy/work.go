package policy

import (
	"slices"
	"strings"
	"unique"
)

const (
	// maxSteps bounds the matching for one pod. A step is about what a pattern takes for one byte, at most 10 ns.
	// Steps are counted, not timed, so that a pod gets the same verdict from every replica and from the plugin.
	maxSteps = 50_000_000
	// compileSteps is the cost of compiling one step of a pattern. Each use pays it, since the cache may have moved on.
	compileSteps = 30
	// bytesPerStep is how much text can be searched or hashed in a step.
	bytesPerStep = 4
)

// work counts the steps of one decision. What it cannot afford is no match, so it can only refuse more.
type work struct {
	left int
	// fellShort is set once anything was left undone.
	fellShort bool
	// results spares repeats: the many versions of one vendor's allowlist mostly have the same patterns.
	results map[patternUse]bool
}

type patternUse struct {
	source unique.Handle[string]
	input  string
}

func newWork() *work { return &work{left: maxSteps, results: map[patternUse]bool{}} }

// renewed has all its steps again, and knows the same results.
func (w *work) renewed() *work { return &work{left: maxSteps, results: w.results} }

// spend reports whether there were that many steps left. If not, none are left afterwards.
func (w *work) spend(steps int) bool {
	w.left -= steps
	w.fellShort = w.fellShort || w.exhausted()
	return !w.exhausted()
}

func (w *work) exhausted() bool { return w.left < 0 }

// match is the answer to whether a value matches.
type match int

const (
	no match = iota
	unknown
	yes
)

func matchIf(matched bool) match {
	if matched {
		return yes
	}
	return no
}

func (w *work) match(v *value, s string) match {
	if v.pattern == nil {
		return matchIf(s == v.text)
	}
	if !w.spend(1 + len(s)/bytesPerStep) {
		return unknown
	}
	if !strings.Contains(s, v.text) {
		return no
	}
	use := patternUse{v.pattern.source, s}
	matched, known := w.results[use]
	if !known {
		steps := (v.pattern.size+patternOverhead)*compileSteps + v.pattern.width*len(s)
		if steps > w.left {
			// A cheaper pattern may still match.
			w.fellShort = true
			return unknown
		}
		w.left -= steps
		matched = v.pattern.matches(s)
		w.results[use] = matched
	}
	return matchIf(matched)
}

// proves is provesIncluded, for a price that lets one comparison afford about a hundred.
func (w *work) proves(inner string, outer []string) bool {
	if !w.spend(len(outer)) {
		return false
	}
	if slices.Contains(outer, inner) {
		return true
	}
	return w.spend(inclusionSteps/4) && provesIncluded(inner, outer)
}

func (w *work) matchAny(vs *values, s string) match {
	_, found := slices.BinarySearch(vs.literals, s)
	best := matchIf(found)
	for i := 0; i < len(vs.patterns) && best != yes; i++ {
		best = max(best, w.match(&vs.patterns[i], s))
	}
	return best
}
