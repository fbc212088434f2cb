package allowlist

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// claimPrefixes start the keys by which some tool, this one included, would
// take an object for its own. A file saved from a cluster still carries them.
var claimPrefixes = []string{
	v1.ManagedByLabelPrefix,
	v1.KeyPrefix,
	"kubectl.kubernetes.io/last-applied-configuration",
	"argocd.argoproj.io/tracking-id",
	"meta.helm.sh/",
}

func dropForeignClaims(a *v1.WorkloadAllowlist) {
	claims := func(key, _ string) bool {
		for _, prefix := range claimPrefixes {
			if strings.HasPrefix(key, prefix) {
				return true
			}
		}
		return false
	}
	a.Labels, a.Annotations = without(a.Labels, claims), without(a.Annotations, claims)
}

// without copies m, less the entries that drop reports. It is nil if none is left.
func without(m map[string]string, drop func(key, value string) bool) map[string]string {
	m = maps.Clone(m)
	maps.DeleteFunc(m, drop)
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
		Labels: without(a.Labels, func(key, _ string) bool {
			return strings.HasPrefix(key, v1.ManagedByLabelPrefix)
		}),
		Annotations: without(a.Annotations, func(key, _ string) bool {
			return key == v1.SourceAnnotation || key == v1.SourceGenerationAnnotation || key == v1.DigestAnnotation
		}),
	}
	return &content
}

// Digest is equal for two allowlists exactly when their Content is. Its three
// parts cover the name, what the allowlist grants, and the other metadata.
func Digest(a *v1.WorkloadAllowlist) string {
	return nameDigest(a) + "." + grantDigest(a) + "." + hash(Content(a).ObjectMeta)[:16]
}

func nameDigest(a *v1.WorkloadAllowlist) string { return hash(a.Name)[:8] }

// stamp returns the first two parts of the digest that a was given, if it has one.
func stamp(a *v1.WorkloadAllowlist) (name, grant string) {
	if parts := strings.Split(a.Annotations[v1.DigestAnnotation], "."); len(parts) == 3 {
		return parts[0], parts[1]
	}
	return "", ""
}

// Copied reports whether somebody made a by renaming an installed allowlist, marks and all.
func Copied(a *v1.WorkloadAllowlist) bool {
	name, _ := stamp(a)
	return name != "" && name != nameDigest(a)
}

func grantDigest(a *v1.WorkloadAllowlist) string {
	grant := *a
	grant.TypeMeta = metav1.TypeMeta{}
	grant.ObjectMeta = metav1.ObjectMeta{Name: a.Name, Annotations: map[string]string{v1.NoConnectAnnotation: a.Annotations[v1.NoConnectAnnotation]}}
	return hash(&grant)
}

func hash[T any](value T) string {
	h := sha256.New()
	// The types hold nothing that JSON cannot encode, and a hash takes every write.
	_ = json.NewEncoder(h).Encode(value)
	return hex.EncodeToString(h.Sum(nil))
}

// Installed reports whether a bears the operator's marks and still grants what
// it did when it got them. It stops mistakes; only admission control stops a forger.
func Installed(a *v1.WorkloadAllowlist) bool {
	_, grant := stamp(a)
	return a.DeletionTimestamp == nil && a.Annotations[v1.SourceAnnotation] != "" && len(a.Owners()) > 0 && grant == grantDigest(a)
}
