package harness

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// Allowlist returns a small valid file that admits one privileged container.
func Allowlist(name, image string) string {
	return fmt.Sprintf(`apiVersion: auto.gke.io/v1
kind: WorkloadAllowlist
metadata:
  name: %s
exemptions:
- autogke-disallow-privilege
matchingCriteria:
  containers:
  - name: agent
    image: %s
    securityContext:
      privileged: true
`, name, image)
}

// Image returns the image of an allowlist made by Allowlist.
func Image(a *v1.WorkloadAllowlist) string {
	if len(a.MatchingCriteria.Containers) == 0 {
		return ""
	}
	return a.MatchingCriteria.Containers[0].Image
}

// Synchronizer returns a synchronizer of the default bucket.
func Synchronizer(name string, paths ...string) *v1.AllowlistSynchronizer {
	return &v1.AllowlistSynchronizer{Name: name, Spec: v1.AllowlistSynchronizerSpec{AllowlistPaths: paths}}
}

// Ready reports whether a synchronizer is Ready at its current generation.
func Ready(sync *v1.AllowlistSynchronizer) bool {
	ready := meta.FindStatusCondition(sync.Status.Conditions, v1.ConditionReady)
	return ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == sync.Generation
}
