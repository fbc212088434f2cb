package gate

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	argo "github.com/allowlistsync/allowlistsync/api/argo/v1alpha1"
	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// FromApplicationSet summarises an ApplicationSet. Its Templated needs count
// only until it has generated an Application.
func FromApplicationSet(s *argo.ApplicationSet) *Object {
	o := newObject(ApplicationSet, s)
	if o.Detail = whyNotGenerated(s); o.Detail != "" {
		o.Unmet = NoAnswer
	}
	for _, r := range s.Status.Resources {
		o.Generated = append(o.Generated, text.Clip(r.Name, detailLength))
	}
	for _, own := range annotationNeeds(s.Annotations) {
		// Nothing ever fills in the set's own annotation.
		if own.Unjudged == Templated {
			own.Unjudged = InvalidName
		}
		o.Needs = append(o.Needs, own)
	}
	o.Needs = append(o.Needs, templateNeeds(&s.Spec)...)
	return o.bounded()
}

func whyNotGenerated(s *argo.ApplicationSet) string {
	why := "it has not generated its Applications"
	for _, condition := range s.Status.Conditions {
		switch {
		case condition.Status != "True":
		case condition.Type == "ErrorOccurred":
			return text.Clip("ErrorOccurred: "+condition.Message, detailLength)
		case condition.Type == "ResourcesUpToDate":
			why = ""
		}
	}
	if metav1.HasAnnotation(s.ObjectMeta, "argocd.argoproj.io/application-set-refresh") {
		return refreshPending
	}
	return why
}

func templateNeeds(spec *argo.ApplicationSetSpec) []Need {
	needs := append(annotationNeeds(spec.Template.Metadata.Annotations), specNeeds(&spec.Template.Spec)...)
	if strings.Contains(spec.TemplatePatch, v1.RequiresAnnotation) {
		needs = append(needs, need(Synchronizer, "{{templatePatch}}"))
	}
	if strings.Contains(spec.TemplatePatch, v1.MatchingAllowlistLabel) {
		needs = append(needs, need(Allowlist, "{{templatePatch}}"))
	}
	destination := spec.Template.Spec.Destination
	if written := destination.Server + destination.Name; written != "" && !isTemplated(written) {
		return at(destinationOf(destination), needs)
	}
	// Only the generated Applications show where these are needed, and they may not have caught up with the template yet.
	return at(wherever, needs)
}

// wherever is the Destination of a set's need that each of its Applications has in its own cluster.
const wherever = "{{destination}}"
