package policy

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/document"
)

var (
	// patternLike finds what people write in patterns and hardly ever in a literal.
	patternLike = regexp.MustCompile(`^\^|[^$\\]\$$|\.[*+]|\\[.d]|\][*+]`)
	bareDigest  = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// loaderVariables make a program load code of their value's choosing.
var loaderVariables = []string{
	"LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH", "GCONV_PATH", "PATH", "BASH_ENV", "ENV",
	"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "NODE_OPTIONS", "NODE_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP",
	"PERL5OPT", "PERL5LIB", "RUBYOPT", "RUBYLIB", "PHP_INI_SCAN_DIR", "DOTNET_STARTUP_HOOKS", "CORECLR_PROFILER_PATH",
}

// costlyWidth is where a pattern can no longer be afforded for an argument of 16 KiB.
const costlyWidth = maxSteps / (16 << 10)

// Rule is a kind of warning.
type Rule string

// The rules.
const (
	NoEffect       Rule = "no-effect"
	NotAPattern    Rule = "not-a-pattern"
	WidePattern    Rule = "wide-pattern"
	CostlyPattern  Rule = "costly-pattern"
	LoaderVariable Rule = "loader-variable"
	Expired        Rule = "expired"
)

// Warning is on something that is unlikely to do what its author meant.
type Warning struct {
	Rule    Rule
	Path    document.Path
	Message string
}

// linter collects the warnings on one allowlist.
type linter struct {
	*Allowlist
	warnings []Warning
}

func (l *linter) warn(rule Rule, at document.Path, format string, args ...any) {
	l.warnings = append(l.warnings, Warning{rule, at, fmt.Sprintf(format, args...)})
}

var (
	top             document.Path
	criteriaPath    = top.To("matchingCriteria")
	annotationsPath = top.To("metadata", "annotations")
)

// Lint returns the warnings on an allowlist.
func Lint(a *Allowlist, now time.Time) []Warning {
	l := linter{Allowlist: a}
	l.checkMetadata(now)
	l.checkPatterns()
	l.checkEntries(initContainers, a.initContainers)
	l.checkEntries(mainContainers, a.containers)
	l.checkVolumes()
	l.checkDigests()
	return l.warnings
}

func (l *linter) checkMetadata(now time.Time) {
	for i, name := range l.Exemptions {
		if at := top.Item("exemptions", i); slices.Contains(allowlist.ExtensionExemptions, name) {
			l.warn(NoEffect, at, "exemptions: %s exempts nothing here; it goes in the annotation %s", quote(name), v1.ExemptionsAnnotation)
		} else if !slices.Contains(gkeExemptions, name) && !slices.Contains(NotEvaluated, name) {
			l.warn(NoEffect, at, "exemptions: %s is unknown and exempts nothing here", quote(name))
		}
	}
	if !l.fitsVersion(nil) {
		l.warn(NoEffect, top.To("minGKEVersion"), "minGKEVersion: %s is no version, so the allowlist never applies", quote(l.MinGKEVersion))
	}
	if l.expired(now) {
		l.warn(Expired, annotationsPath.To(v1.ExpiresAnnotation), "%s: it has expired, and admits nothing", v1.ExpiresAnnotation)
	}
	for _, key := range slices.Sorted(maps.Keys(l.Annotations)) {
		meant := v1.KeyPrefix + path.Base(key)
		if key != meant && slices.Contains(allowlist.ExtensionKeys, meant) && strings.Contains(strings.ToLower(key), "list") {
			l.warn(NoEffect, annotationsPath.To(key), "metadata.annotations: %s has no effect; did you mean %s?", quote(key), meant)
		}
	}
}

func (l *linter) checkPatterns() {
	for place, s := range allowlist.PatternFields(l.WorkloadAllowlist) {
		switch {
		case allowlist.IsPattern(s):
			l.checkPattern(place, s)
		case looksLikePattern(s):
			l.warn(NotAPattern, place.Path(), "%s: %s is missing an anchor; only a value from ^ to $ is a pattern", place, quote(s))
		case s == "*" || looksLikeGlob(place.Field(), s):
			l.warn(NotAPattern, place.Path(), "%s: %s is compared as it stands, not as a glob; as a pattern it is %s", place, quote(s), quote(asPattern(s)))
		}
	}
}

func (l *linter) checkPattern(place allowlist.Place, s string) {
	// Only a repeat can make a pattern wide or costly.
	if !strings.ContainsAny(s, "*+{") {
		return
	}
	// checkImage says more of a wide image.
	if v := newValue(s); place.Field() != "image" && matchesAnything(&v) {
		l.warn(WidePattern, place.Path(), "%s: the pattern %s matches everything", place, quote(s))
	} else if v.pattern.width > costlyWidth {
		l.warn(CostlyPattern, place.Path(), "%s: the pattern %s is so costly that a pod is refused if it has more than %d bytes to match; use * or + in place of large repeat counts",
			place, quote(s), maxSteps/v.pattern.width)
	}
}

func looksLikePattern(s string) bool {
	return strings.ContainsAny(s, `^$*+\`) && patternLike.MatchString(s)
}

// matchesAnything tries a few strings that no deliberate pattern has in common.
func matchesAnything(v *value) bool {
	w := newWork()
	return every([]string{"Q", "--zq=9_/~", "evil.example:5000/Jx@1"}, func(s string) bool { return w.match(v, s) == yes })
}

func (l *linter) checkEntries(list string, entries []entry) {
	for i := range entries {
		at, e := criteriaPath.Item(list, i), &entries[i]
		l.checkImage(at, e)
		l.checkEnvironment(at, e)
		if l.extensions.Injected && !e.hasImage() {
			l.checkAddition(at, e)
		}
	}
}

func (l *linter) checkEnvironment(at document.Path, e *entry) {
	for i, env := range e.Env {
		if allowlist.IsPattern(env.Value) {
			l.warn(NotAPattern, at.Item("env", i), "container %s: env %s: the value is compared as it stands; this field takes no pattern", quote(e.Name), quote(env.Name))
		}
		if env.Value != "" && allowlist.IsPattern(env.Name) && len(e.EnvFrom) > 0 {
			l.warn(NoEffect, at.Item("env", i), "container %s: env %s: the value is not demanded of variables that come from envFrom", quote(e.Name), quote(env.Name))
		}
	}
	for i, from := range e.EnvFrom {
		for _, ref := range []*v1.NameReference{from.ConfigMapRef, from.SecretRef} {
			if ref == nil {
				continue
			}
			if looksLikePattern(ref.Name) || strings.Contains(ref.Name, "*") {
				l.warn(NotAPattern, at.Item("envFrom", i), "container %s: envFrom: %s is compared as it stands; this field takes no pattern", quote(e.Name), quote(ref.Name))
			}
		}
	}
}

// checkAddition looks at an entry whose variables and mounts any container may have.
func (l *linter) checkAddition(at document.Path, e *entry) {
	w := newWork()
	free := slices.DeleteFunc(slices.Clone(loaderVariables), func(name string) bool { return e.ruleFor(&corev1.EnvVar{Name: name}, w) != envAllowed })
	if len(free) > 0 {
		l.warn(LoaderVariable, at.To("env"), "container %s: env: with no value, %s can load any code into every container that an allowlist admits", quote(e.Name), strings.Join(free, ", "))
	}
	others := *e.Container
	others.Name, others.Env, others.VolumeMounts = "", nil, nil
	if !reflect.ValueOf(others).IsZero() {
		l.warn(NoEffect, at, "container %s: of an injected entry with no image, only env and volumeMounts count", quote(e.Name))
	}
	for i, m := range e.VolumeMounts {
		if !slices.Contains(l.MatchingCriteria.Volumes, v1.Volume{Name: m.Name}) {
			l.warn(NoEffect, at.Item("volumeMounts", i),
				"container %s: volumeMounts: %s is never taken out; list it in volumes by name alone, as a token projection or emptyDir", quote(e.Name), quote(m.Name))
		}
	}
}

func (l *linter) checkVolumes() {
	for i, v := range l.MatchingCriteria.Volumes {
		if v.ConfigMap != nil && v.ConfigMap.Name != "" {
			l.warn(NoEffect, criteriaPath.Item("volumes", i), "volume %s: configMap.name is not compared, so any ConfigMap matches", quote(v.Name))
		}
		if v.GCEPersistentDisk != nil && v.GCEPersistentDisk.PDName != "" {
			l.warn(NoEffect, criteriaPath.Item("volumes", i), "volume %s: gcePersistentDisk.pdName is not compared, so any disk matches", quote(v.Name))
		}
	}
}

func (l *linter) checkDigests() {
	parts := partsOf(l.Allowlist)
	for i, listed := range l.ContainerImageDigests {
		at := top.Item("containerImageDigests", i)
		if !slices.ContainsFunc(parts, func(p part) bool { return p.Name == listed.ContainerName }) {
			l.warn(NoEffect, at, "containerImageDigests: there is no container %s", quote(listed.ContainerName))
		}
		for j, digest := range listed.ImageDigests {
			if !bareDigest.MatchString(digest) {
				l.warn(NoEffect, at.Item("imageDigests", j), "containerImageDigests: %s never matches; write 64 hex digits without sha256:", quote(digest))
			}
		}
	}
}
