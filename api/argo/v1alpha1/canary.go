package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// CanaryStrategy moves to the new pods step by step.
type CanaryStrategy struct {
	StrategyOptions          `json:",inline"`
	Steps                    []CanaryStep               `json:"steps,omitzero"`
	Analysis                 *RolloutAnalysisBackground `json:"analysis,omitempty"`
	CanaryService            string                     `json:"canaryService,omitempty"`
	StableService            string                     `json:"stableService,omitempty"`
	PingPong                 *PingPong                  `json:"pingPong,omitempty"`
	TrafficRouting           *TrafficRouting            `json:"trafficRouting,omitempty"`
	MaxSurge                 *intstr.IntOrString        `json:"maxSurge,omitempty"`
	DynamicStableScale       *bool                      `json:"dynamicStableScale,omitempty"`
	MinPodsPerReplicaSet     *int32                     `json:"minPodsPerReplicaSet,omitempty"`
	ReplicaProgressThreshold *ReplicaProgressThreshold  `json:"replicaProgressThreshold,omitempty"`
	CanaryMetadata           *Metadata                  `json:"canaryMetadata,omitempty"`
	StableMetadata           *Metadata                  `json:"stableMetadata,omitempty"`
}

// PingPong names two Services that take turns as the stable one.
type PingPong struct {
	PingService string `json:"pingService"`
	PongService string `json:"pongService"`
}

// ReplicaProgressThreshold is how many pods must be available before the next step.
type ReplicaProgressThreshold struct {
	Type  string `json:"type"`
	Value int32  `json:"value"`
}

// TrafficRouting configures a traffic router. Each router's settings stay raw JSON.
type TrafficRouting struct {
	ManagedRoutes    []NameReference       `json:"managedRoutes,omitzero"`
	MaxTrafficWeight *int32                `json:"maxTrafficWeight,omitempty"`
	ALB              *runtime.RawExtension `json:"alb,omitempty"`
	Ambassador       *runtime.RawExtension `json:"ambassador,omitempty"`
	Apisix           *runtime.RawExtension `json:"apisix,omitempty"`
	AppMesh          *runtime.RawExtension `json:"appMesh,omitempty"`
	Istio            *runtime.RawExtension `json:"istio,omitempty"`
	Nginx            *runtime.RawExtension `json:"nginx,omitempty"`
	SMI              *runtime.RawExtension `json:"smi,omitempty"`
	Traefik          *runtime.RawExtension `json:"traefik,omitempty"`
	Plugins          *runtime.RawExtension `json:"plugins,omitempty"`
}

// CanaryStep has one of its fields set.
type CanaryStep struct {
	SetWeight      *int32                 `json:"setWeight,omitempty"`
	Pause          *RolloutPause          `json:"pause,omitempty"`
	Analysis       *RolloutAnalysis       `json:"analysis,omitempty"`
	Experiment     *RolloutExperimentStep `json:"experiment,omitempty"`
	SetCanaryScale *SetCanaryScale        `json:"setCanaryScale,omitempty"`
	SetHeaderRoute *SetHeaderRoute        `json:"setHeaderRoute,omitempty"`
	SetMirrorRoute *SetMirrorRoute        `json:"setMirrorRoute,omitempty"`
	Plugin         *PluginStep            `json:"plugin,omitempty"`
}

// RolloutPause waits for a time or, without one, for a promotion.
type RolloutPause struct {
	Duration *intstr.IntOrString `json:"duration,omitempty"`
}

// SetCanaryScale scales the canary apart from its share of traffic.
type SetCanaryScale struct {
	Weight             *int32 `json:"weight,omitempty"`
	Replicas           *int32 `json:"replicas,omitempty"`
	MatchTrafficWeight *bool  `json:"matchTrafficWeight,omitempty"`
}

// SetHeaderRoute sends requests with certain headers to the canary.
type SetHeaderRoute struct {
	Name  string        `json:"name,omitempty"`
	Match []HeaderMatch `json:"match,omitzero"`
}

// HeaderMatch matches one header.
type HeaderMatch struct {
	HeaderName  string      `json:"headerName"`
	HeaderValue StringMatch `json:"headerValue"`
}

// SetMirrorRoute copies requests to the canary.
type SetMirrorRoute struct {
	Name       string       `json:"name"`
	Match      []RouteMatch `json:"match,omitzero"`
	Percentage *int32       `json:"percentage,omitempty"`
}

// RouteMatch matches a request.
type RouteMatch struct {
	Method  *StringMatch           `json:"method,omitempty"`
	Path    *StringMatch           `json:"path,omitempty"`
	Headers map[string]StringMatch `json:"headers,omitzero"`
}

// StringMatch has one of its fields set.
type StringMatch struct {
	Exact  string `json:"exact,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	Regex  string `json:"regex,omitempty"`
}

// PluginStep runs a step plugin.
type PluginStep struct {
	Name   string                `json:"name"`
	Config *runtime.RawExtension `json:"config,omitempty"`
}

// RolloutExperimentStep runs other versions for a while and analyses them.
type RolloutExperimentStep struct {
	Templates             []RolloutExperimentTemplate `json:"templates"`
	Analyses              []RolloutExperimentAnalysis `json:"analyses,omitzero"`
	Duration              string                      `json:"duration,omitempty"`
	DryRun                []DryRun                    `json:"dryRun,omitzero"`
	AnalysisRunMetadata   *Metadata                   `json:"analysisRunMetadata,omitempty"`
	ScaleDownDelaySeconds *int32                      `json:"scaleDownDelaySeconds,omitempty"`
}

// RolloutExperimentTemplate is one set of pods in an experiment.
type RolloutExperimentTemplate struct {
	Name     string                `json:"name"`
	SpecRef  string                `json:"specRef"`
	Replicas *int32                `json:"replicas,omitempty"`
	Weight   *int32                `json:"weight,omitempty"`
	Metadata *Metadata             `json:"metadata,omitempty"`
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	Service  *NameReference        `json:"service,omitempty"`
}

// RolloutExperimentAnalysis is one analysis in an experiment.
type RolloutExperimentAnalysis struct {
	Name                  string `json:"name"`
	AnalysisTemplateRef   `json:",inline"`
	Args                  []AnalysisRunArgument `json:"args,omitzero"`
	RequiredForCompletion *bool                 `json:"requiredForCompletion,omitempty"`
}
