package allowlist

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

// MaxPatternSize bounds the compiled size of a file's patterns, because a
// counted repeat such as x{1000} is a thousand times larger than its text.
const MaxPatternSize = MaxFileBytes

var errPatternSize = fmt.Errorf("the file's patterns compile to more than the limit of %d steps; use smaller repeat counts and fewer Unicode classes", MaxPatternSize)

// IsPattern reports whether a value is an RE2 pattern rather than a literal.
func IsPattern(value string) bool {
	return strings.HasPrefix(value, "^") && strings.HasSuffix(value, "$")
}

// ParsePattern also returns an estimate of the steps that a pattern compiles to, which the
// time and memory for that follow. It fails if they are more than room.
func ParsePattern(text string, room int) (parsed *syntax.Regexp, size int, err error) {
	if size = parsingSize(text); size > room {
		return nil, 0, errPatternSize
	}
	if parsed, err = syntax.Parse(text, syntax.Perl); err != nil {
		return nil, 0, fmt.Errorf("the pattern does not compile: %w", err)
	}
	if size = max(size, compiledSize(parsed)); size > room {
		return nil, 0, errPatternSize
	}
	return parsed, size, nil
}

// The parser copies a table for each Unicode class, and goes through every character of
// a range that ignores case. Both may then merge into next to nothing.
const unicodeClassSize, foldedRangeSize = 600, 10000

var (
	ignoresCase = regexp.MustCompile(`\(\?[a-zU]*i`)
	wideRange   = regexp.MustCompile(`-(\\x\{|[^\x00-\x{7ff}])`)
)

// parsingSize goes by the text alone, so that it is known before the work is done.
func parsingSize(text string) int {
	size := unicodeClassSize * (strings.Count(text, `\p`) + strings.Count(text, `\P`))
	if strings.Contains(text, "(?") && ignoresCase.MatchString(text) {
		size += foldedRangeSize * len(wideRange.FindAllStringIndex(text, -1))
	}
	return size
}

func compiledSize(pattern *syntax.Regexp) int {
	size := max(1, len(pattern.Rune)/2)
	for _, sub := range pattern.Sub {
		size += compiledSize(sub)
	}
	if pattern.Op == syntax.OpRepeat {
		size *= max(1, pattern.Min, pattern.Max)
	}
	return size
}
