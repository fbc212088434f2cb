package v1alpha1

// AnalysisRunStrategy is how many finished analysis runs are kept.
type AnalysisRunStrategy struct {
	SuccessfulRunHistoryLimit   *int32 `json:"successfulRunHistoryLimit,omitempty"`
	UnsuccessfulRunHistoryLimit *int32 `json:"unsuccessfulRunHistoryLimit,omitempty"`
}

// RolloutAnalysis runs analysis templates.
type RolloutAnalysis struct {
	Templates            []AnalysisTemplateRef  `json:"templates,omitzero"`
	Args                 []AnalysisRunArgument  `json:"args,omitzero"`
	DryRun               []DryRun               `json:"dryRun,omitzero"`
	MeasurementRetention []MeasurementRetention `json:"measurementRetention,omitzero"`
	AnalysisRunMetadata  *Metadata              `json:"analysisRunMetadata,omitempty"`
}

// RolloutAnalysisBackground runs beside a canary's steps.
type RolloutAnalysisBackground struct {
	RolloutAnalysis `json:",inline"`
	StartingStep    *int32 `json:"startingStep,omitempty"`
}

// AnalysisTemplateRef names an AnalysisTemplate or a ClusterAnalysisTemplate.
type AnalysisTemplateRef struct {
	TemplateName string `json:"templateName,omitempty"`
	ClusterScope *bool  `json:"clusterScope,omitempty"`
}

// AnalysisRunArgument is an argument to a template.
type AnalysisRunArgument struct {
	Name      string             `json:"name"`
	Value     string             `json:"value,omitempty"`
	ValueFrom *ArgumentValueFrom `json:"valueFrom,omitempty"`
}

// ArgumentValueFrom takes an argument from the Rollout.
type ArgumentValueFrom struct {
	PodTemplateHashValue string    `json:"podTemplateHashValue,omitempty"`
	FieldRef             *FieldRef `json:"fieldRef,omitempty"`
}

// FieldRef names a field of the Rollout.
type FieldRef struct {
	FieldPath string `json:"fieldPath"`
}

// DryRun names a metric whose result is ignored.
type DryRun struct {
	MetricName string `json:"metricName"`
}

// MeasurementRetention is how many of a metric's measurements are kept.
type MeasurementRetention struct {
	MetricName string `json:"metricName"`
	Limit      int32  `json:"limit"`
}
