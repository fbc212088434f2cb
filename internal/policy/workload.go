package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/internal/kubejson"
)

// Workload is an object that is a pod or makes pods.
type Workload struct {
	// Template is the pod that results. It is nil for a Rollout with a workloadRef.
	Template *corev1.PodTemplateSpec
	// RefKind and RefName are a Rollout's workloadRef.
	RefKind, RefName string
}

type controllerSpec struct {
	Template             *corev1.PodTemplateSpec        `json:"template"`
	VolumeClaimTemplates []metav1.PartialObjectMetadata `json:"volumeClaimTemplates"`
	WorkloadRef          *corev1.ObjectReference        `json:"workloadRef"`
	JobTemplate          struct {
		Spec struct {
			Template *corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	} `json:"jobTemplate"`
}

var controllerKinds = []schema.GroupKind{
	{Kind: "PodTemplate"}, {Kind: "ReplicationController"},
	{Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "ReplicaSet"}, {Group: "apps", Kind: "StatefulSet"}, {Group: "apps", Kind: "DaemonSet"},
	{Group: "batch", Kind: "Job"}, {Group: "batch", Kind: "CronJob"},
	{Group: "argoproj.io", Kind: "Rollout"},
}

var wellFormedKind = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)

// misspelt keeps a workload with a slip in its kind or apiVersion from being skipped as some other object.
func misspelt(kind schema.GroupKind) error {
	builtIn := !strings.Contains(kind.Group, ".")
	lookalike := strings.EqualFold(kind.Kind, "Pod") || slices.ContainsFunc(controllerKinds, func(known schema.GroupKind) bool {
		return strings.EqualFold(known.Kind, kind.Kind)
	})
	missesABuiltIn := builtIn && lookalike
	if missesABuiltIn || !wellFormedKind.MatchString(kind.Kind) {
		return fmt.Errorf("there is no kind %q in the API group %q; check kind and apiVersion", kind.Kind, kind.Group)
	}
	return nil
}

// ReadWorkload finds the pod in an object's JSON. It returns nil for a kind that makes none.
func ReadWorkload(kind schema.GroupKind, data []byte) (*Workload, error) {
	if kind == (schema.GroupKind{Kind: "Pod"}) {
		template := &corev1.PodTemplateSpec{}
		return &Workload{Template: template}, kubejson.Unmarshal(data, template)
	}
	if !slices.Contains(controllerKinds, kind) {
		return nil, misspelt(kind)
	}
	var object struct {
		Template *corev1.PodTemplateSpec `json:"template"`
		Spec     controllerSpec          `json:"spec"`
	}
	if err := kubejson.Unmarshal(data, &object); err != nil {
		return nil, err
	}
	spec := &object.Spec
	w := &Workload{Template: spec.Template}
	switch {
	case kind.Kind == "PodTemplate":
		w.Template = object.Template
	case kind.Kind == "CronJob":
		w.Template = spec.JobTemplate.Spec.Template
	case kind.Kind == "Rollout" && spec.WorkloadRef != nil:
		return &Workload{RefKind: spec.WorkloadRef.Kind, RefName: spec.WorkloadRef.Name}, nil
	}
	if w.Template == nil {
		w.Template = &corev1.PodTemplateSpec{}
	}
	addClaims(&w.Template.Spec, spec.VolumeClaimTemplates)
	return w, nil
}

// addClaims gives a StatefulSet's pods a volume for each claim, in place of any of that name.
func addClaims(spec *corev1.PodSpec, claims []metav1.PartialObjectMetadata) {
	names := sets.New[string]()
	for i := range claims {
		names.Insert(claims[i].Name)
	}
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return names.Has(v.Name) })
	for _, name := range sets.List(names) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{
			Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}},
		})
	}
}
