package policy

import (
	"context"
	"regexp"
	"regexp/syntax"
	"slices"
	"sync"
	"unique"

	"golang.org/x/sync/semaphore"
	"k8s.io/utils/lru"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// value is a literal or a pattern.
type value struct {
	// text is the literal or, for a pattern, something that every match contains.
	text    string
	pattern *pattern
}

// pattern is compiled only when it is used, since that takes a hundred times the memory of its text.
type pattern struct {
	source unique.Handle[string]
	// size is the steps that it compiles to, and width the most of them that one byte of input can take.
	size, width int
}

func newValue(s string) value {
	if !allowlist.IsPattern(s) {
		return value{text: s}
	}
	parsed, size, err := allowlist.ParsePattern(s, allowlist.MaxPatternSize)
	if err != nil {
		// No file with it installs today. One that is there already matches nothing by it.
		return value{pattern: &pattern{source: unique.Make(s), size: maxSteps}}
	}
	v := value{pattern: &pattern{unique.Make(s), size, width(parsed)}}
	for i := 0; parsed.Op == syntax.OpConcat && i < len(parsed.Sub); i++ {
		if part := parsed.Sub[i]; isPlainText(part) && len(string(part.Rune)) > len(v.text) {
			v.text = string(part.Rune)
		}
	}
	return v
}

func isPlainText(re *syntax.Regexp) bool {
	return re.Op == syntax.OpLiteral && re.Flags&syntax.FoldCase == 0
}

func width(re *syntax.Regexp) int {
	if re.Op == syntax.OpLiteral {
		return literalWidth(re)
	}
	total := 1
	for _, sub := range re.Sub {
		total += width(sub)
	}
	if re.Op == syntax.OpRepeat {
		total *= max(1, re.Min, re.Max)
	}
	return total
}

// literalWidth keeps a long script cheap: partial matches of it can overlap only where its start recurs in it.
func literalWidth(re *syntax.Regexp) int {
	const start = 3
	if !isPlainText(re) || len(re.Rune) <= start {
		return len(re.Rune)
	}
	overlaps := start
	for i := 1; i+start <= len(re.Rune); i++ {
		if slices.Equal(re.Rune[i:i+start], re.Rune[:start]) {
			overlaps++
		}
	}
	return overlaps
}

// matches reports whether the pattern matches all of s.
func (p *pattern) matches(s string) bool {
	if p.size > largePattern {
		_ = largeInUse.Acquire(context.Background(), int64(p.size))
		defer largeInUse.Release(int64(p.size))
	}
	re := compiled.get(p)
	if re == nil {
		return false
	}
	found := re.FindStringIndex(s)
	return found != nil && found[0] == 0 && found[1] == len(s)
}

const (
	// cachedSteps bounds the compiled patterns that are kept, to under 24 MiB.
	cachedSteps = 1 << 17
	// patternOverhead is what even the smallest takes, in steps.
	patternOverhead = 32
	// largePattern is the size above which patterns take turns, so that those in use are bounded too.
	largePattern = 1 << 12
)

var (
	compiled   = newPatternCache()
	largeInUse = semaphore.NewWeighted(allowlist.MaxPatternSize)
)

// patternCache holds the patterns that were used last. It changes how long a decision takes, never what it is.
type patternCache struct {
	mu     sync.Mutex
	recent *lru.Cache
	steps  int
}

type compiledPattern struct {
	re    *regexp.Regexp
	steps int
}

func newPatternCache() *patternCache {
	c := &patternCache{}
	c.recent = lru.NewWithEvictionFunc(0, func(_ lru.Key, evicted any) { c.steps -= evicted.(compiledPattern).steps })
	return c
}

// get returns nil for a pattern that does not compile.
func (c *patternCache) get(p *pattern) *regexp.Regexp {
	if held, found := c.recent.Get(p.source); found {
		return held.(compiledPattern).re
	}
	// The empty group keeps package regexp from its one-pass form, whose tables can grow with the square of the size.
	re, err := regexp.Compile("()" + p.source.Value())
	if err != nil {
		return nil
	}
	// With a bare |, the first match found need not be the whole string.
	re.Longest()
	if steps := p.size + patternOverhead; steps <= cachedSteps {
		c.put(p.source, compiledPattern{re, steps})
	}
	return re
}

func (c *patternCache) put(source unique.Handle[string], held compiledPattern) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent.Remove(source)
	c.recent.Add(source, held)
	for c.steps += held.steps; c.steps > cachedSteps; {
		c.recent.RemoveOldest()
	}
}

// values is a list in which any one may match.
type values struct {
	// literals is sorted.
	literals []string
	patterns []value
}

func newValues(texts []string) (vs values) {
	for _, s := range texts {
		if v := newValue(s); v.pattern == nil {
			vs.literals = append(vs.literals, s)
		} else {
			vs.patterns = append(vs.patterns, v)
		}
	}
	slices.Sort(vs.literals)
	return vs
}
