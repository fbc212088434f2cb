package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

var (
	// patternLike finds what people write in patterns and hardly ever in a literal.
	patternLike = regexp.MustCompile(`^\^|[^$\\]\$$|\.[*+]|\\[.d]|\][*+]|^\*$`)
	bareDigest  = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// Lint returns warnings on a valid allowlist that is unlikely to do what its author meant.
func Lint(a *v1.WorkloadAllowlist) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	for _, name := range a.Exemptions {
		if !IsExemption(name) {
			warn("exemptions: %s is unknown and exempts nothing here", quote(name))
		}
	}
	if _, err := version.ParseGeneric(a.MinGKEVersion); a.MinGKEVersion != "" && err != nil {
		warn("minGKEVersion: %s is no version, so the allowlist never applies", quote(a.MinGKEVersion))
	}
	for place, s := range allowlist.PatternFields(a) {
		switch {
		case allowlist.IsPattern(s) && matchesAnything(s):
			warn("%s: the pattern %s matches everything", place, quote(s))
		case !allowlist.IsPattern(s) && looksLikePattern(s):
			warn("%s: %s is missing an anchor; only a value from ^ to $ is a pattern", place, quote(s))
		}
	}
	containers := slices.Concat(a.MatchingCriteria.Containers, a.MatchingCriteria.InitContainers)
	for _, c := range containers {
		for _, from := range c.EnvFrom {
			for _, ref := range []*v1.NameReference{from.ConfigMapRef, from.SecretRef} {
				if ref != nil && looksLikePattern(ref.Name) {
					warn("container %s: envFrom: %s is compared as it stands; this field takes no pattern", quote(c.Name), quote(ref.Name))
				}
			}
		}
	}
	for _, listed := range a.ContainerImageDigests {
		if !slices.ContainsFunc(containers, func(c v1.Container) bool { return c.Name == listed.ContainerName }) {
			warn("containerImageDigests: there is no container %s", quote(listed.ContainerName))
		}
		for _, digest := range listed.ImageDigests {
			if !bareDigest.MatchString(digest) {
				warn("containerImageDigests: %s never matches; write 64 hex digits without sha256:", quote(digest))
			}
		}
	}
	return warnings
}

func looksLikePattern(s string) bool {
	return strings.ContainsAny(s, `^$*+\`) && patternLike.MatchString(s)
}

// matchesAnything tries a few strings that no deliberate pattern has in common.
func matchesAnything(pattern string) bool {
	if !strings.ContainsAny(pattern, "*+{") {
		return false
	}
	v := newValue(pattern)
	return !slices.ContainsFunc([]string{"Q", "--zq=9_/~", "evil.example:5000/Jx@1"}, func(s string) bool { return !v.matches(s, memo{}) })
}
