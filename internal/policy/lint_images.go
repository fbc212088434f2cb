package policy

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/allowlistsync/allowlistsync/internal/document"
)

// In a shape, these stand for a wildcard: one character of any kind, a run within a path segment, and a run that may hold a slash.
const anyChar, anyWord, anyPath = "\x01", "\x02", "\x03"

// mostShapes bounds the alternatives that are looked at.
const mostShapes = 32

// shapes returns strings that a pattern matches, with its wildcards left standing.
func shapes(re *syntax.Regexp) []string {
	switch re.Op {
	case syntax.OpLiteral:
		return []string{string(re.Rune)}
	case syntax.OpCharClass:
		return []string{string(re.Rune[:min(1, len(re.Rune))])}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return []string{anyChar}
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat, syntax.OpQuest:
		return repeatShapes(re)
	}
	var found []string
	if re.Op != syntax.OpAlternate {
		found = []string{""}
	}
	for _, sub := range re.Sub {
		if re.Op == syntax.OpAlternate {
			found = append(found, shapes(sub)...)
		} else {
			found = joined(found, shapes(sub))
		}
	}
	return found[:min(len(found), mostShapes)]
}

func joined(heads, tails []string) (all []string) {
	for _, tail := range tails {
		for _, head := range heads {
			if len(all) < mostShapes && len(head) < maxReferenceLength {
				all = append(all, head+tail)
			}
		}
	}
	return all
}

func repeatShapes(re *syntax.Regexp) []string {
	sub, optional := re.Sub[0], re.Op == syntax.OpStar || re.Op == syntax.OpQuest
	switch {
	case re.Op == syntax.OpQuest:
	case admits(sub, '/'):
		return []string{anyPath}
	case admits(sub, 'z'):
		return []string{anyWord}
	}
	if optional {
		return append(shapes(sub), "")
	}
	return shapes(sub)
}

// admits reports whether re is a wildcard for one character, of which r is one.
func admits(re *syntax.Regexp, r rune) bool {
	for i := 0; re.Op == syntax.OpCharClass && i < len(re.Rune); i += 2 {
		if re.Rune[i] <= r && r <= re.Rune[i+1] {
			return true
		}
	}
	return re.Op == syntax.OpAnyChar || re.Op == syntax.OpAnyCharNotNL
}

var (
	// tagOrDigest is the end of a shape. A colon that a slash follows starts a port.
	tagOrDigest = regexp.MustCompile(`(:[^/]*|@.*)$`)
	// subdomains is the start of a host that lies within a fixed domain.
	subdomains = regexp.MustCompile(`^[^/\x03]*\.([^./\x02]+\.[^./\x02]+/)`)
)

// imageShapes treats a literal as a pattern with no wildcard.
func imageShapes(e *entry) []string {
	if e.image.pattern == nil {
		return []string{e.Image}
	}
	parsed, err := syntax.Parse(e.Image, syntax.Perl)
	if err != nil {
		return nil
	}
	return shapes(parsed)
}

func hasOpenRepository(shape string) bool {
	repository := subdomains.ReplaceAllString(tagOrDigest.ReplaceAllString(shape, ""), "$1")
	return strings.ContainsAny(repository, anyWord+anyPath)
}

func hasOpenHost(shape string) bool {
	host, _, found := strings.Cut(shape, "/")
	return found && strings.Contains(host, anyChar)
}

func hasOpenTag(shape string) bool {
	suffix := tagOrDigest.FindString(shape)
	anyTag := strings.ContainsAny(suffix, anyWord+anyPath) && !strings.Contains(suffix, "@")
	return suffix == "" || anyTag
}

func (l *linter) checkImage(at document.Path, e *entry) {
	isPlain := e.image.pattern == nil && len(e.digests) == 0
	if e.Image == "" || isPlain {
		return
	}
	at = at.To("image")
	switch shapes := imageShapes(e); {
	case slices.ContainsFunc(shapes, hasOpenRepository):
		l.warn(WidePattern, at, "%s: the pattern %s leaves the repository open, so whoever can publish an image under it gets this grant; "+
			"name the repository, and leave open only what follows the colon", at, quote(e.Image))
	case slices.ContainsFunc(shapes, hasOpenHost):
		l.warn(WidePattern, at, `%s: in the pattern %s a dot stands for any character, so it matches other registries too; write \. for a dot`, at, quote(e.Image))
	case len(e.digests) > 0 && slices.ContainsFunc(shapes, hasOpenTag):
		l.warn(NoEffect, at, "%s: %s allows any tag, so the digests in containerImageDigests pin nothing; leave out the image to allow only those", at, quote(e.Image))
	}
}

// asPattern returns the pattern that a glob was meant to be.
func asPattern(glob string) string {
	return "^" + strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(glob)) + "$"
}

// looksLikeGlob lets an argument have a * of its own, unless that stands for a flag's value.
func looksLikeGlob(field, text string) bool {
	if field == "args" {
		return strings.HasPrefix(text, "-") && strings.HasSuffix(text, "=*")
	}
	return strings.ContainsAny(text, "*?")
}
