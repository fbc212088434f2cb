package gate

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	argo "github.com/allowlistsync/allowlistsync/api/argo/v1alpha1"
	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

func newObject(kind Kind, m metav1.Object) *Object {
	return &Object{Ref: Ref{kind, m.GetNamespace(), m.GetName()}, UID: m.GetUID()}
}

// FromSynchronizer summarises a synchronizer, ours or Google's.
func FromSynchronizer(s *v1.AllowlistSynchronizer) *Object {
	o := newObject(Synchronizer, s)
	ready := s.CurrentReady()
	switch {
	case s.DeletionTimestamp != nil:
		o.Unmet = NotFound
	case ready == nil:
		o.Unmet = Pending
	case isHopeless(s):
		o.Unmet, o.Detail = Stalled, ready.Message
	case ready.Status != metav1.ConditionTrue:
		o.Unmet, o.Detail = NotReady, ready.Message
	}
	return o
}

// isHopeless reports whether no retry can make a synchronizer Ready. One that has only missed its progress deadline is worth waiting for.
func isHopeless(s *v1.AllowlistSynchronizer) bool {
	stalled := meta.FindStatusCondition(s.Status.Conditions, v1.ConditionStalled)
	return stalled != nil && stalled.Status == metav1.ConditionTrue && stalled.Reason != v1.ReasonProgressDeadlineExceeded
}

// FromAllowlist summarises an allowlist, of which it reads only the metadata.
func FromAllowlist(m *metav1.PartialObjectMetadata) *Object {
	o := newObject(Allowlist, m)
	o.Owners, o.Source = (&v1.WorkloadAllowlist{ObjectMeta: m.ObjectMeta}).Owners(), m.Annotations[v1.SourceAnnotation]
	return o
}

func need(kind Kind, name string) Need {
	n := Need{Ref: Ref{Kind: kind, Name: text.Clip(name, validation.DNS1123SubdomainMaxLength)}}
	switch {
	case isTemplated(name):
		n.Unjudged = Templated
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		n.Unjudged = InvalidName
	}
	return n
}

// isTemplated sees an ApplicationSet's parameters and Argo CD's build variables.
func isTemplated(value string) bool {
	return strings.Contains(value, "{{") || strings.Contains(value, "$")
}

var templateAction = regexp.MustCompile(`(?s)\{\{.*\}\}`)

func annotationNeeds(annotations map[string]string) (needs []Need) {
	// A template may hold commas of its own.
	list := templateAction.ReplaceAllStringFunc(annotations[v1.RequiresAnnotation], func(action string) string {
		return strings.ReplaceAll(action, ",", ";")
	})
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); name != "" {
			needs = append(needs, need(Synchronizer, name))
		}
	}
	return needs
}

func labelNeeds(labels map[string]string) []Need {
	if name := labels[v1.MatchingAllowlistLabel]; name != "" {
		return []Need{need(Allowlist, name)}
	}
	return nil
}

func kustomizeNeeds(k *argo.ApplicationSourceKustomize) []Need {
	if k == nil {
		return nil
	}
	needs := annotationNeeds(k.CommonAnnotations)
	if !ptr.Deref(k.LabelWithoutSelector, false) || ptr.Deref(k.LabelIncludeTemplates, false) {
		needs = append(needs, labelNeeds(k.CommonLabels)...)
	}
	return needs
}

// sourceNeeds follows Argo CD in letting several sources replace the single one.
func sourceNeeds(source *argo.ApplicationSource, sources []argo.ApplicationSource) (needs []Need) {
	if len(sources) == 0 && source != nil {
		return kustomizeNeeds(source.Kustomize)
	}
	for _, source := range sources {
		needs = append(needs, kustomizeNeeds(source.Kustomize)...)
	}
	return needs
}

func specNeeds(spec *argo.ApplicationSpec) []Need {
	needs := sourceNeeds(spec.Source, spec.Sources)
	if spec.SourceHydrator != nil {
		needs = append(needs, kustomizeNeeds(spec.SourceHydrator.DrySource.Kustomize)...)
	}
	return needs
}

var thisCluster = regexp.MustCompile(`^https://kubernetes\.default\.svc(\.cluster\.local)?(:443)?/?$`)

func isLocal(d argo.ApplicationDestination) bool {
	return thisCluster.MatchString(d.Server) || d.Server == "" && d.Name == "in-cluster"
}

func unjudged(needs []Need, reason Reason) []Need {
	needs = slices.Clone(needs)
	for i := range needs {
		needs[i].Unjudged = reason
	}
	return needs
}

// FromApplication summarises an Application.
func FromApplication(a *argo.Application) *Object {
	o := newObject(Application, a)
	for _, owner := range a.OwnerReferences {
		if owner.Kind == string(ApplicationSet) {
			o.Set = owner.UID
		}
	}
	o.Needs = annotationNeeds(a.Annotations)
	for _, r := range a.Status.Resources {
		// One that is waiting to be pruned must not block the sync that prunes it.
		// Argo CD says the same of every hook, though, and a hook is still needed.
		leaving := ptr.Deref(r.RequiresPruning, false) && !ptr.Deref(r.Hook, false)
		if r.Group == v1.GroupVersion.Group && r.Kind == v1.AllowlistSynchronizerKind && !leaving {
			o.Needs = append(o.Needs, need(Synchronizer, r.Name))
		}
	}
	sync := syncUnderWay(a)
	o.Syncing = sync != nil && !ptr.Deref(sync.DryRun, false)
	if sync != nil && (sync.Source != nil || len(sync.Sources) > 0) {
		o.Needs = append(o.Needs, sourceNeeds(sync.Source, sync.Sources)...)
	} else {
		o.Needs = append(o.Needs, specNeeds(&a.Spec)...)
	}
	if !isLocal(a.Spec.Destination) {
		o.Needs = unjudged(o.Needs, OtherCluster)
	}
	return o
}

func syncUnderWay(a *argo.Application) *argo.SyncOperation {
	if a.Operation != nil {
		return a.Operation.Sync
	}
	if state := a.Status.OperationState; state != nil && (state.Phase == "Running" || state.Phase == "Terminating") {
		return state.Operation.Sync
	}
	return nil
}

// FromApplicationSet summarises an ApplicationSet. Its Templated needs count
// only until it has generated an Application.
func FromApplicationSet(s *argo.ApplicationSet) *Object {
	template := &s.Spec.Template
	needs := append(annotationNeeds(template.Metadata.Annotations), specNeeds(&template.Spec)...)
	if strings.Contains(s.Spec.TemplatePatch, v1.RequiresAnnotation) {
		needs = append(needs, need(Synchronizer, "{{templatePatch}}"))
	}
	if strings.Contains(s.Spec.TemplatePatch, v1.MatchingAllowlistLabel) {
		needs = append(needs, need(Allowlist, "{{templatePatch}}"))
	}
	switch destination := template.Spec.Destination; {
	case isLocal(destination):
	case isTemplated(destination.Server+destination.Name) || destination.Server+destination.Name == "":
		// Wherever they go, the generated Applications may not have caught up with the template yet.
		needs = append(needs, unjudged(needs, Templated)...)
	default:
		needs = unjudged(needs, OtherCluster)
	}
	o := newObject(ApplicationSet, s)
	for _, own := range annotationNeeds(s.Annotations) {
		// Nothing ever fills in the set's own annotation.
		if own.Unjudged == Templated {
			own.Unjudged = InvalidName
		}
		o.Needs = append(o.Needs, own)
	}
	o.Needs = append(o.Needs, needs...)
	return o
}

// FromRollout summarises a Rollout.
func FromRollout(r *argo.Rollout) *Object {
	o := newObject(Rollout, r)
	o.Needs = annotationNeeds(r.Annotations)
	switch ref := r.Spec.WorkloadRef; {
	case ref != nil:
		n := need(Kind(text.Clip(ref.Kind, 64)), ref.Name)
		n.Namespace = r.Namespace
		if known, ok := resources[n.Kind]; !ok || known.version.String() != ref.APIVersion || !slices.Contains([]Kind{Deployment, ReplicaSet, PodTemplate}, n.Kind) {
			n.Unjudged = UnsupportedRef
		}
		if n.Unjudged == "" {
			o.Workload = &n.Ref
		} else {
			o.Needs = append(o.Needs, n)
		}
	case r.Spec.Template != nil:
		o.Needs = append(o.Needs, labelNeeds(r.Spec.Template.Labels)...)
	}
	return o
}

// workload is the part of a Deployment, ReplicaSet or PodTemplate that is read.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`
	Template          podMetadata `json:"template"`
	Spec              struct {
		Template podMetadata `json:"template"`
	} `json:"spec"`
}

type podMetadata struct {
	Metadata argo.Metadata `json:"metadata"`
}

func fromWorkload(kind Kind) func(*workload) *Object {
	return func(w *workload) *Object {
		o := newObject(kind, w)
		o.Needs = append(labelNeeds(w.Template.Metadata.Labels), labelNeeds(w.Spec.Template.Metadata.Labels)...)
		return o
	}
}

// reference is what an Event needs to be about the object.
func (o *Object) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: resources[o.Kind].version.String(), Kind: string(o.Kind), Namespace: o.Namespace, Name: o.Name, UID: o.UID}
}
