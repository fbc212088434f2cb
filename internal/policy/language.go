package policy

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// inclusionSteps bounds the proof that one pattern lies within others, whose cost can be exponential.
const inclusionSteps = 2_000_000

// provesIncluded reports whether every string that matches all of inner is sure to match all of one of outer.
// It runs both on every string at once, and looks for one that only inner accepts.
func provesIncluded(inner string, outer []string) bool {
	left := inclusionSteps
	a, b := newAutomaton(inner, &left), newAutomaton("(?:"+strings.Join(outer, ")|(?:")+")", &left)
	if len(outer) == 0 || a == nil || b == nil {
		return false
	}
	runes := slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.boundaries(), b.boundaries()))))

	type pair struct {
		a, b    []uint32
		context syntax.EmptyOp
	}
	queue, seen := []pair{{a.start(), b.start(), syntax.EmptyBeginText}}, map[string]bool{}
	for ; len(queue) > 0 && left > 0; queue = queue[1:] {
		p := queue[0]
		if a.accepts(p.a, p.context) && !b.accepts(p.b, p.context) {
			return false
		}
		fromA, fromB := a.follow(p.a, p.context), b.follow(p.b, p.context)
		for i := 0; i < len(runes) && left > 0; i++ {
			next := pair{a: a.step(fromA, runes[i])}
			if len(next.a) == 0 {
				continue
			}
			next.b = b.step(fromB, runes[i])
			if key := fmt.Sprint(next.a, next.b); !seen[key] {
				seen[key], queue = true, append(queue, next)
			}
		}
	}
	return left > 0
}

// automaton is a compiled pattern. A state is a sorted list of its instructions.
type automaton struct {
	*syntax.Prog
	// left is the steps that remain.
	left *int
}

// newAutomaton returns nil for a pattern that looks around at anything but the ends of the text.
func newAutomaton(pattern string, left *int) *automaton {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil
	}
	prog, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil
	}
	for _, inst := range prog.Inst {
		if inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0 { //nolint:gosec // It holds an EmptyOp.
			return nil
		}
	}
	return &automaton{prog, left}
}

func (m *automaton) start() []uint32 { return []uint32{uint32(m.Start)} } //nolint:gosec // An index.

// boundaries has the first of each run of characters that no instruction tells apart.
func (m *automaton) boundaries() []rune {
	runes := []rune{0}
	for _, inst := range m.Inst {
		for _, r := range inst.Rune {
			runes = append(runes, r, r+1)
			for other := unicode.SimpleFold(r); len(inst.Rune) == 1 && other != r; other = unicode.SimpleFold(other) {
				runes = append(runes, other, other+1)
			}
		}
	}
	return slices.DeleteFunc(runes, func(r rune) bool { return r > unicode.MaxRune })
}

// follow returns the instructions that a state reaches without reading, and that read or accept.
func (m *automaton) follow(state []uint32, context syntax.EmptyOp) (reached []*syntax.Inst) {
	seen := map[uint32]bool{}
	for stack := slices.Clone(state); len(stack) > 0; *m.left -= 4 {
		at := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; seen[at] {
			continue
		}
		seen[at] = true
		switch inst := &m.Inst[at]; inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			stack = append(stack, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			stack = append(stack, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 { //nolint:gosec // It holds an EmptyOp.
				stack = append(stack, inst.Out)
			}
		default:
			reached = append(reached, inst)
		}
	}
	return reached
}

func (m *automaton) accepts(state []uint32, context syntax.EmptyOp) bool {
	return slices.ContainsFunc(m.follow(state, context|syntax.EmptyEndText), func(inst *syntax.Inst) bool { return inst.Op == syntax.InstMatch })
}

func (m *automaton) step(from []*syntax.Inst, r rune) (next []uint32) {
	*m.left -= 1 + len(from)
	for _, inst := range from {
		if inst.MatchRune(r) {
			next = append(next, inst.Out)
		}
	}
	slices.Sort(next)
	return slices.Compact(next)
}
