// Package text makes outside text safe to show in messages, Events and terminals.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printable escapes control characters, including line breaks and terminal
// escapes, so that s stays one inert line.
func Printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, hidden) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if hidden(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func hidden(r rune) bool { return !unicode.IsPrint(r) }

// Clip returns Printable(s), cut to at most limit bytes.
func Clip(s string, limit int) string {
	const ellipsis = "..."
	// Escaping never shortens, so what lies further on cannot show.
	s = Printable(s[:min(len(s), limit+utf8.UTFMax)])
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len(ellipsis)], "") + ellipsis
}

// First joins the first n items and counts the rest.
func First(items []string, n int, separator string) string {
	if len(items) <= n {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:n], separator), separator, len(items)-n)
}

// Count is "1 file" or "3 files".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// OneLine joins the lines of an explanation, in which one that ends in a colon introduces the next.
func OneLine(lines []string) string {
	var joined strings.Builder
	for i, line := range lines {
		if i > 0 && !strings.HasSuffix(lines[i-1], ":") {
			joined.WriteString(";")
		}
		joined.WriteString(" " + strings.TrimSpace(line))
	}
	return strings.TrimSpace(joined.String())
}
