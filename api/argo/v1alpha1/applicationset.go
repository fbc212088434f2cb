package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ApplicationSet generates Applications from a template.
//
// +kubebuilder:object:root=true
type ApplicationSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ApplicationSetSpec   `json:"spec"`
	Status ApplicationSetStatus `json:"status,omitzero"`
}

// ApplicationSetStatus is the part of the status that tells whether the set has generated, and what.
type ApplicationSetStatus struct {
	Conditions []Condition      `json:"conditions,omitzero"`
	Resources  []ResourceStatus `json:"resources,omitzero"`
}

// ApplicationSetList is a list of ApplicationSets.
//
// +kubebuilder:object:root=true
type ApplicationSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ApplicationSet `json:"items"`
}

// ApplicationSetSpec is a template and the generators that fill it in.
type ApplicationSetSpec struct {
	Generators                   []ApplicationSetGenerator         `json:"generators"`
	Template                     ApplicationSetTemplate            `json:"template"`
	TemplatePatch                string                            `json:"templatePatch,omitempty"`
	GoTemplate                   *bool                             `json:"goTemplate,omitempty"`
	GoTemplateOptions            []string                          `json:"goTemplateOptions,omitzero"`
	SyncPolicy                   *ApplicationSetSyncPolicy         `json:"syncPolicy,omitempty"`
	Strategy                     *ApplicationSetStrategy           `json:"strategy,omitempty"`
	PreservedFields              *ApplicationPreservedFields       `json:"preservedFields,omitempty"`
	IgnoreApplicationDifferences []ApplicationSetIgnoreDifferences `json:"ignoreApplicationDifferences,omitzero"`
	ApplyNestedSelectors         *bool                             `json:"applyNestedSelectors,omitempty"`
}

// ApplicationSetTemplate is an Application whose strings may hold {{parameters}}.
type ApplicationSetTemplate struct {
	Metadata ApplicationSetTemplateMeta `json:"metadata"`
	Spec     ApplicationSpec            `json:"spec"`
}

// ApplicationSetTemplateMeta is the metadata of a generated Application.
type ApplicationSetTemplateMeta struct {
	Name       string `json:"name,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Metadata   `json:",inline"`
	Finalizers []string `json:"finalizers,omitzero"`
}

// ApplicationSetGenerator is one source of parameters. Generators are never
// run here, so their settings stay raw JSON.
type ApplicationSetGenerator struct {
	List                    *runtime.RawExtension `json:"list,omitempty"`
	Clusters                *runtime.RawExtension `json:"clusters,omitempty"`
	Git                     *runtime.RawExtension `json:"git,omitempty"`
	SCMProvider             *runtime.RawExtension `json:"scmProvider,omitempty"`
	PullRequest             *runtime.RawExtension `json:"pullRequest,omitempty"`
	ClusterDecisionResource *runtime.RawExtension `json:"clusterDecisionResource,omitempty"`
	Plugin                  *runtime.RawExtension `json:"plugin,omitempty"`
	Matrix                  *runtime.RawExtension `json:"matrix,omitempty"`
	Merge                   *runtime.RawExtension `json:"merge,omitempty"`
	Selector                *metav1.LabelSelector `json:"selector,omitempty"`
}

// ApplicationSetSyncPolicy limits what may be done to generated Applications.
type ApplicationSetSyncPolicy struct {
	ApplicationsSync            string `json:"applicationsSync,omitempty"`
	PreserveResourcesOnDeletion *bool  `json:"preserveResourcesOnDeletion,omitempty"`
}

// ApplicationSetStrategy orders the updates of generated Applications.
type ApplicationSetStrategy struct {
	Type          string                     `json:"type,omitempty"`
	RollingSync   *ApplicationSetRollingSync `json:"rollingSync,omitempty"`
	DeletionOrder string                     `json:"deletionOrder,omitempty"`
}

// ApplicationSetRollingSync updates Applications group by group.
type ApplicationSetRollingSync struct {
	Steps []ApplicationSetRolloutStep `json:"steps,omitzero"`
}

// ApplicationSetRolloutStep is one group.
type ApplicationSetRolloutStep struct {
	MatchExpressions []metav1.LabelSelectorRequirement `json:"matchExpressions,omitzero"`
	MaxUpdate        *intstr.IntOrString               `json:"maxUpdate,omitempty"`
}

// ApplicationPreservedFields lists keys that regeneration leaves alone.
type ApplicationPreservedFields struct {
	Labels      []string `json:"labels,omitzero"`
	Annotations []string `json:"annotations,omitzero"`
}

// ApplicationSetIgnoreDifferences lists fields of generated Applications that regeneration leaves alone.
type ApplicationSetIgnoreDifferences struct {
	Name              string   `json:"name,omitempty"`
	JSONPointers      []string `json:"jsonPointers,omitzero"`
	JQPathExpressions []string `json:"jqPathExpressions,omitzero"`
}
