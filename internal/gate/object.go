// Package gate answers one question: what does this object need, and is it
// there? Evaluate is pure. Cache feeds it from the API server, and the HTTP
// gate, the Events and the kubectl plugin all call it.
package gate

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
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
func (k Kind) Namespaced() bool { return k != Synchronizer && k != Allowlist }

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
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind.Word() + "/" + r.Name
	}
	return r.Kind.Word() + "/" + r.Namespace + "/" + r.Name
}

// Reason says why a requirement is met or not. These words are all that the
// unauthenticated gate reveals besides names.
type Reason string

// The reasons.
const (
	Met           Reason = "Met"
	NothingNeeded Reason = "NothingNeeded"

	NotFound Reason = "NotFound"
	NotReady Reason = "NotReady"
	// Pending: the synchronizer has no status for its current generation.
	Pending Reason = "Pending"
	Stalled Reason = "Stalled"

	InvalidName  Reason = "InvalidName"
	Templated    Reason = "Templated"
	OtherCluster Reason = "OtherCluster"
	Undecodable  Reason = "Undecodable"
	// UnsupportedRef: a workloadRef names some other kind.
	UnsupportedRef Reason = "UnsupportedRef"

	NotInstalled Reason = "NotInstalled"
	Forbidden    Reason = "Forbidden"
	Unavailable  Reason = "Unavailable"
	NotSynced    Reason = "NotSynced"
)

var explanations = map[Reason]string{
	NotFound:       "does not exist",
	NotReady:       "is not Ready",
	Pending:        "has not synced its current generation yet",
	Stalled:        "is stalled",
	InvalidName:    "is not a valid name",
	Templated:      "depends on a template or variable that nothing has filled in",
	OtherCluster:   "is needed in another cluster",
	Undecodable:    "cannot be decoded",
	UnsupportedRef: "is not a Deployment, ReplicaSet or PodTemplate",
	NotInstalled:   "is of a kind whose CRD is not installed",
	Forbidden:      "is of a kind that may not be listed and watched",
	Unavailable:    "cannot be read from the API server",
	NotSynced:      "has not been loaded yet",
}

// Need is something that an object needs.
type Need struct {
	Ref
	// Unjudged is set if the need cannot be looked up.
	Unjudged Reason
}

// Object is all that is kept of a Kubernetes object.
type Object struct {
	Ref
	UID types.UID
	// Unmet is why the object itself fails a gate, if it does.
	Unmet Reason
	// Detail may quote the bucket's errors, so it is only for users who may read the object.
	Detail string
	Needs  []Need

	// Workload is a Rollout's workloadRef.
	Workload *Ref
	// Set is the ApplicationSet that owns an Application.
	Set types.UID
	// Syncing is set while a real sync of an Application is under way.
	Syncing bool
	// Owners and Source are an allowlist's.
	Owners []string
	Source string
}
