package plan

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Verb is a request to the API server.
type Verb string

// The verbs of a Step.
const (
	None   Verb = ""
	Create Verb = "create"
	Update Verb = "update"
	Delete Verb = "delete"
	// Unblock drops the finalizers that would keep a deleted allowlist.
	Unblock Verb = "unblock"
)

// Step is the next request for one name. Except for Create, it is conditional on Installed.
type Step struct {
	Verb      Verb
	Claim     *Claim
	Installed *Installed
}

// Next returns the request that brings the cluster closer to a name's claim.
func Next(n *Name) Step {
	return Step{Verb: verb(n.Claim, n.Installed), Claim: n.Claim, Installed: n.Installed}
}

func verb(claim *Claim, in *Installed) Verb {
	switch {
	case claim == nil:
		return None
	case claim.Withdrawn():
		return removalVerb(claim.Withdrawal, in)
	case claim.Definition == nil:
		return None
	case in == nil:
		return Create
	case !in.matches(claim):
		return Update
	}
	return None
}

func removalVerb(withdrawal *Withdrawal, in *Installed) Verb {
	switch {
	case in == nil || !withdrawal.Due:
		return None
	case in.DeletionTimestamp != nil && len(in.Finalizers) > 0:
		return Unblock
	}
	return Delete
}

// Body returns the object to send for Create, Update or Unblock. It replaces the
// whole allowlist, since a patch or an apply would keep what somebody else added.
func (s Step) Body() []byte {
	if s.Verb == Unblock {
		return allowlist.Define(s.Installed.WorkloadAllowlist).JSON(s.Installed.ObjectMeta)
	}
	meta := s.Claim.metadata()
	if s.Installed != nil {
		meta.UID, meta.ResourceVersion = s.Installed.UID, s.Installed.ResourceVersion
	}
	return s.Claim.Definition.JSON(meta)
}

// metadata returns the file's labels and annotations with the operator's marks.
func (c *Claim) metadata() metav1.ObjectMeta {
	labels := make(map[string]string, len(c.Definition.Labels)+len(c.Owners))
	maps.Copy(labels, c.Definition.Labels)
	for _, owner := range c.Owners {
		labels[v1.ManagedByLabelPrefix+owner] = "true"
	}
	annotations := map[string]string{
		v1.SourceAnnotation:           c.File.String(),
		v1.SourceGenerationAnnotation: c.Revision,
		v1.DigestAnnotation:           c.Definition.Digest,
	}
	if c.SHA256 != "" {
		annotations[v1.SourceSHA256Annotation] = c.SHA256
	}
	maps.Copy(annotations, c.Definition.Annotations)
	return metav1.ObjectMeta{Labels: labels, Annotations: annotations}
}
