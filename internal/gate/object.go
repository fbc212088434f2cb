// Package gate answers one question: what does this object need, and is it there?
// Open means that every need is known and met. What cannot be judged is closed.
//
//   - resources.go decodes each Kubernetes object, and needs.go and application*.go reduce it to an Object.
//   - evaluate.go answers from a world of those, and pods.go adds the webhook's verdict.
//   - cache.go is a world that client.go and follow.go keep current, a scope (scope.go) for each watch.
//   - watchers.go wakes those whose answer a change may have altered.
//   - confirm.go checks an open answer against the API server.
//   - http.go, events.go and the kubectl plugin give the answers.
package gate

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// Kind is a kind of object that the gate reads.
type Kind string

// The kinds that have a gate, and those that a Rollout's workloadRef may name.
const (
	Synchronizer   Kind = v1.AllowlistSynchronizerKind
	Allowlist      Kind = v1.WorkloadAllowlistKind
	Application    Kind = "Application"
	ApplicationSet Kind = "ApplicationSet"
	Rollout        Kind = "Rollout"

	Deployment  Kind = "Deployment"
	ReplicaSet  Kind = "ReplicaSet"
	PodTemplate Kind = "PodTemplate"
)

// The kinds that are read only to judge others.
const (
	namespaceKind Kind = "Namespace"
	// clusterKind has one object, which no API server stores: the clusterFacts.
	clusterKind Kind = "Cluster"
	// crdKind tells when an Argo kind arrives.
	crdKind Kind = "CustomResourceDefinition"
)

// ArgoKinds are the kinds that may need something.
var ArgoKinds = []Kind{Application, ApplicationSet, Rollout}

// Word is the kind as a user types it.
func (k Kind) Word() string {
	switch k {
	case Synchronizer:
		return "synchronizer"
	case Allowlist:
		return "allowlist"
	}
	return strings.ToLower(string(k))
}

// Namespaced reports whether objects of the kind have a namespace.
func (k Kind) Namespaced() bool {
	return !slices.Contains([]Kind{Synchronizer, Allowlist, namespaceKind, clusterKind, crdKind}, k)
}

// ParseKind takes the Word or the name of a kind that has a gate, singular or plural.
func ParseKind(word string) (Kind, bool) {
	word = strings.TrimSuffix(strings.ToLower(word), "s")
	for _, kind := range append([]Kind{Synchronizer, Allowlist}, ArgoKinds...) {
		if word == kind.Word() || word == strings.ToLower(string(kind)) {
			return kind, true
		}
	}
	return "", false
}

// Ref names an object. As a scope, an empty name or namespace means any.
type Ref struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Cluster is empty for the cluster at hand.
	Cluster string `json:"cluster,omitempty"`
}

func (r Ref) String() string {
	text := r.Kind.Word()
	for _, part := range []string{r.Namespace, r.Name} {
		if part != "" {
			text += "/" + part
		}
	}
	if r.Cluster != "" {
		text += " in " + r.Cluster
	}
	return text
}

// Need is something that an object needs.
type Need struct {
	Ref
	// Unjudged is set if the need cannot be looked up.
	Unjudged Reason
	// OutOfSync is set if Argo CD has yet to apply the spec that is needed.
	OutOfSync bool
	// Destination is Argo CD's name or URL for the cluster that must have it. It is empty for the object's own.
	Destination string
}

// Object is all that is kept of a Kubernetes object. It never changes.
type Object struct {
	Ref
	UID types.UID
	// Unmet is why the object itself fails a gate, if it does. With NoAnswer, its Needs are those known so far.
	Unmet Reason
	// Detail may quote the bucket's errors, so it is only for users who may read the object.
	Detail string
	Needs  []Need

	// Workload is a Rollout's workloadRef.
	Workload *Ref
	// pods is nil unless they need an allowlist at some level.
	pods *pods
	// manifest is set if it comes from a file, and not from the cluster.
	manifest bool

	// Set is the ApplicationSet that owns an Application, and Generated the Applications that a set says it has.
	Set       types.UID
	Generated []string
	// destination is an Application's, as in Need.
	destination string
	sync        syncState

	// Owners and Source are an allowlist's. compiled returns nil for one that does not count.
	Owners    []string
	Source    string
	allowlist *v1.WorkloadAllowlist
	compiled  func() *policy.Allowlist

	namespace *policy.Namespace
	cluster   *clusterFacts
}

// clusterFacts is what the rules for allowlists depend on.
type clusterFacts struct {
	// google is set if Google's controller syncs and enforces.
	google  bool
	version *version.Version
}
