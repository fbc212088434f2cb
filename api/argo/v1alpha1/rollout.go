package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Rollout is a Deployment with a blue-green or canary strategy.
//
// +kubebuilder:object:root=true
type Rollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   RolloutSpec   `json:"spec"`
	Status RolloutStatus `json:"status,omitzero"`
}

// RolloutList is a list of Rollouts.
//
// +kubebuilder:object:root=true
type RolloutList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Rollout `json:"items"`
}

// RolloutSpec has either a Template or a WorkloadRef.
type RolloutSpec struct {
	Replicas                *int32                  `json:"replicas,omitempty"`
	Selector                *metav1.LabelSelector   `json:"selector,omitempty"`
	Template                *corev1.PodTemplateSpec `json:"template,omitempty"`
	WorkloadRef             *WorkloadRef            `json:"workloadRef,omitempty"`
	Strategy                *RolloutStrategy        `json:"strategy,omitempty"`
	Analysis                *AnalysisRunStrategy    `json:"analysis,omitempty"`
	MinReadySeconds         *int32                  `json:"minReadySeconds,omitempty"`
	Paused                  *bool                   `json:"paused,omitempty"`
	ProgressDeadlineAbort   *bool                   `json:"progressDeadlineAbort,omitempty"`
	ProgressDeadlineSeconds *int32                  `json:"progressDeadlineSeconds,omitempty"`
	RestartAt               *metav1.Time            `json:"restartAt,omitempty"`
	RevisionHistoryLimit    *int32                  `json:"revisionHistoryLimit,omitempty"`
	RollbackWindow          *RollbackWindow         `json:"rollbackWindow,omitempty"`
}

// WorkloadRef names the Deployment, ReplicaSet or PodTemplate that holds the pod template.
type WorkloadRef struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Name       string `json:"name,omitempty"`
	ScaleDown  string `json:"scaleDown,omitempty"`
}

// RollbackWindow is how many revisions back a rollback may skip the steps.
type RollbackWindow struct {
	Revisions *int32 `json:"revisions,omitempty"`
}

// RolloutStrategy has one of its fields set.
type RolloutStrategy struct {
	BlueGreen *BlueGreenStrategy `json:"blueGreen,omitempty"`
	Canary    *CanaryStrategy    `json:"canary,omitempty"`
}

// StrategyOptions is what both strategies have.
type StrategyOptions struct {
	AntiAffinity                *AntiAffinity       `json:"antiAffinity,omitempty"`
	MaxUnavailable              *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	ScaleDownDelaySeconds       *int32              `json:"scaleDownDelaySeconds,omitempty"`
	ScaleDownDelayRevisionLimit *int32              `json:"scaleDownDelayRevisionLimit,omitempty"`
	AbortScaleDownDelaySeconds  *int32              `json:"abortScaleDownDelaySeconds,omitempty"`
}

// BlueGreenStrategy switches a Service from the old pods to the new ones.
type BlueGreenStrategy struct {
	StrategyOptions       `json:",inline"`
	ActiveService         string           `json:"activeService"`
	PreviewService        string           `json:"previewService,omitempty"`
	PreviewReplicaCount   *int32           `json:"previewReplicaCount,omitempty"`
	AutoPromotionEnabled  *bool            `json:"autoPromotionEnabled,omitempty"`
	AutoPromotionSeconds  *int32           `json:"autoPromotionSeconds,omitempty"`
	PrePromotionAnalysis  *RolloutAnalysis `json:"prePromotionAnalysis,omitempty"`
	PostPromotionAnalysis *RolloutAnalysis `json:"postPromotionAnalysis,omitempty"`
	ActiveMetadata        *Metadata        `json:"activeMetadata,omitempty"`
	PreviewMetadata       *Metadata        `json:"previewMetadata,omitempty"`
}

// AntiAffinity keeps new pods off the nodes of old ones.
type AntiAffinity struct {
	PreferredDuringSchedulingIgnoredDuringExecution *PreferredAntiAffinity `json:"preferredDuringSchedulingIgnoredDuringExecution,omitempty"`
	RequiredDuringSchedulingIgnoredDuringExecution  *RequiredAntiAffinity  `json:"requiredDuringSchedulingIgnoredDuringExecution,omitempty"`
}

// PreferredAntiAffinity is a preference with a weight.
type PreferredAntiAffinity struct {
	Weight int32 `json:"weight"`
}

// RolloutStatus is the part of the status that tells how far a Rollout has come.
type RolloutStatus struct {
	Phase              string `json:"phase,omitempty"`
	Message            string `json:"message,omitempty"`
	ObservedGeneration string `json:"observedGeneration,omitempty"`
	CurrentPodHash     string `json:"currentPodHash,omitempty"`
	CurrentStepIndex   *int32 `json:"currentStepIndex,omitempty"`
	StableRS           string `json:"stableRS,omitempty"`
	Abort              *bool  `json:"abort,omitempty"`
}

// RequiredAntiAffinity is a demand. It has no settings.
type RequiredAntiAffinity struct{}
