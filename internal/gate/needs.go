package gate

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	argo "github.com/allowlistsync/allowlistsync/api/argo/v1alpha1"
	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/inforce"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

func newObject(kind Kind, m metav1.Object) *Object {
	return &Object{Kind: kind, Namespace: m.GetNamespace(), Name: m.GetName(), UID: m.GetUID()}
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

// FromAllowlist summarises an allowlist, which it keeps and does not change.
func FromAllowlist(a *v1.WorkloadAllowlist) *Object {
	o := newObject(Allowlist, a)
	o.Owners, o.Source = a.Owners(), a.Annotations[v1.SourceAnnotation]
	o.allowlist, o.compiled = a, sync.OnceValue(func() *policy.Allowlist { return inforce.Compile(a) })
	if a.DeletionTimestamp != nil {
		o.Unmet = NotFound
	}
	return o
}

func fromNamespace(m *metav1.PartialObjectMetadata) *Object {
	o := newObject(namespaceKind, m)
	o.namespace = new(policy.ReadNamespace(m))
	return o
}

func need(kind Kind, name string) Need {
	// The copy lets go of the annotation that the name was cut from.
	n := Need{Kind: kind, Name: strings.Clone(text.Clip(name, validation.DNS1123SubdomainMaxLength))}
	switch {
	case isTemplated(name):
		n.Unjudged = Templated
	case !isName(name):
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

// workloadKinds is what a workloadRef may name, with its API version.
var workloadKinds = map[Kind]string{Deployment: "apps/v1", ReplicaSet: "apps/v1", PodTemplate: "v1"}

// FromRollout summarises a Rollout.
func FromRollout(r *argo.Rollout) *Object {
	o := newObject(Rollout, r)
	o.Needs = annotationNeeds(r.Annotations)
	ref := r.Spec.WorkloadRef
	if ref == nil {
		o.addPods(r.Spec.Template)
		return o.bounded()
	}
	n := need(Kind(text.Clip(ref.Kind, 64)), ref.Name)
	n.Namespace = r.Namespace
	if apiVersion, known := workloadKinds[n.Kind]; !known || apiVersion != ref.APIVersion {
		n.Unjudged = UnsupportedRef
	}
	if n.Unjudged == "" {
		o.Workload = &n.Ref
	} else {
		o.Needs = append(o.Needs, n)
	}
	return o.bounded()
}

// workload is the part of a Deployment, ReplicaSet or PodTemplate that is read.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`
	Template          *corev1.PodTemplateSpec `json:"template"`
	Spec              struct {
		Template *corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

func fromWorkload(kind Kind) func(*workload) *Object {
	return func(w *workload) *Object {
		o := newObject(kind, w)
		o.addPods(cmp.Or(w.Template, w.Spec.Template))
		return o
	}
}

// FromManifest summarises a workload that need not be in the cluster. It needs the synchronizers that it requires, and that its pods are admitted.
func FromManifest(ref Ref, requires string, template *corev1.PodTemplateSpec) *Object {
	return &Object{Ref: ref, Needs: annotationNeeds(map[string]string{v1.RequiresAnnotation: requires}), pods: summarisePods(template), manifest: true}
}

func (o *Object) addPods(template *corev1.PodTemplateSpec) {
	if template != nil {
		o.Needs, o.pods = append(o.Needs, labelNeeds(template.Labels)...), summarisePods(template)
	}
}

// A need takes fifty times the bytes that naming it does, so their number has limits. A tenant
// can make Rollouts, while one Application may hold all of a cluster's synchronizers.
var maxNeeds = map[Kind]int{Rollout: 100, Application: 1000, ApplicationSet: 1000}

// bounded closes the gate of an object that is past its limit.
func (o *Object) bounded() *Object {
	if limit := maxNeeds[o.Kind]; len(o.Needs) > limit {
		o.Unmet, o.Detail = TooManyNeeds, fmt.Sprint("the limit is ", limit)
		o.Needs, o.sync.own = nil, nil
	}
	return o
}

// reference is what an Event needs to be about the object.
func (o *Object) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: resources[o.Kind].version.String(), Kind: string(o.Kind), Namespace: o.Namespace, Name: o.Name, UID: o.UID}
}
