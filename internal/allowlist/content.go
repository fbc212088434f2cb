package allowlist

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// By these labels and annotations some tool, this one included, would take an
// object for its own, and perhaps prune it. A file that was saved from a
// cluster or rendered from a chart still carries them.
var (
	claimKeys = []string{
		"kubectl.kubernetes.io/last-applied-configuration",
		"applyset.kubernetes.io/part-of",
		"config.k8s.io/owning-inventory",
		"app.kubernetes.io/instance",
		"argocd.argoproj.io/instance",
		"argocd.argoproj.io/installation-id",
		"argocd.argoproj.io/tracking-id",
	}
	claimPrefixes = []string{
		v1.ManagedByLabelPrefix,
		"meta.helm.sh/",
		"helm.toolkit.fluxcd.io/",
		"kustomize.toolkit.fluxcd.io/",
		"kapp.k14s.io/",
	}
)

func isClaim(key string) bool {
	return isMark(key) || slices.Contains(claimKeys, key) ||
		slices.ContainsFunc(claimPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// isMark reports whether an annotation is one that the operator puts on what it installs.
func isMark(key string) bool {
	return key == v1.SourceAnnotation || key == v1.SourceGenerationAnnotation || key == v1.SourceSHA256Annotation || key == v1.DigestAnnotation
}

func dropClaims(a *v1.WorkloadAllowlist) {
	a.Labels, a.Annotations = without(a.Labels, isClaim), without(a.Annotations, isClaim)
}

// without copies m, less the keys that drop reports. It is nil if none is left.
func without(m map[string]string, drop func(key string) bool) map[string]string {
	m = maps.Clone(m)
	maps.DeleteFunc(m, func(key, _ string) bool { return drop(key) })
	if len(m) == 0 {
		return nil
	}
	return m
}

// Content returns the part of an installed allowlist that came from its file.
// The result shares slices with a.
func Content(a *v1.WorkloadAllowlist) *v1.WorkloadAllowlist {
	content := *a
	content.TypeMeta = metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.WorkloadAllowlistKind}
	content.ObjectMeta = metav1.ObjectMeta{
		Name: a.Name,
		Labels: without(a.Labels, func(key string) bool {
			return strings.HasPrefix(key, v1.ManagedByLabelPrefix)
		}),
		Annotations: without(a.Annotations, isMark),
	}
	return &content
}
