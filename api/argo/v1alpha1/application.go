package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Application is a set of manifests that Argo CD keeps in a cluster.
//
// +kubebuilder:object:root=true
type Application struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec      ApplicationSpec   `json:"spec"`
	Operation *Operation        `json:"operation,omitempty"`
	Status    ApplicationStatus `json:"status,omitzero"`
}

// ApplicationList is a list of Applications.
//
// +kubebuilder:object:root=true
type ApplicationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Application `json:"items"`
}

// ApplicationSpec says what to deploy and where. Sources, if set, replaces Source.
type ApplicationSpec struct {
	Project              string                      `json:"project"`
	Destination          ApplicationDestination      `json:"destination"`
	Source               *ApplicationSource          `json:"source,omitempty"`
	Sources              []ApplicationSource         `json:"sources,omitzero"`
	SourceHydrator       *SourceHydrator             `json:"sourceHydrator,omitempty"`
	SyncPolicy           *SyncPolicy                 `json:"syncPolicy,omitempty"`
	IgnoreDifferences    []ResourceIgnoreDifferences `json:"ignoreDifferences,omitzero"`
	Info                 []NameValue                 `json:"info,omitzero"`
	RevisionHistoryLimit *int64                      `json:"revisionHistoryLimit,omitempty"`
}

// ApplicationDestination names a cluster, by Server or by Name, and a namespace in it.
type ApplicationDestination struct {
	Server    string `json:"server,omitempty"`
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

// SourceHydrator renders a source and commits the result to another branch.
type SourceHydrator struct {
	DrySource  DrySource  `json:"drySource"`
	SyncSource SyncSource `json:"syncSource"`
	HydrateTo  *HydrateTo `json:"hydrateTo,omitempty"`
}

// DrySource is the source that a hydrator renders.
type DrySource struct {
	RepoURL        string `json:"repoURL"`
	Path           string `json:"path"`
	TargetRevision string `json:"targetRevision"`
	SourceTools    `json:",inline"`
}

// SyncSource is where the rendered manifests are synced from.
type SyncSource struct {
	RepoURL      string `json:"repoURL,omitempty"`
	Path         string `json:"path"`
	TargetBranch string `json:"targetBranch"`
}

// HydrateTo is a staging branch for rendered manifests.
type HydrateTo struct {
	TargetBranch string `json:"targetBranch"`
}

// SyncPolicy says when and how an Application is synced.
type SyncPolicy struct {
	Automated                *SyncPolicyAutomated `json:"automated,omitempty"`
	SyncOptions              []string             `json:"syncOptions,omitzero"`
	Retry                    *RetryStrategy       `json:"retry,omitempty"`
	ManagedNamespaceMetadata *Metadata            `json:"managedNamespaceMetadata,omitempty"`
}

// SyncPolicyAutomated configures automatic syncs.
type SyncPolicyAutomated struct {
	Enabled    *bool `json:"enabled,omitempty"`
	Prune      *bool `json:"prune,omitempty"`
	SelfHeal   *bool `json:"selfHeal,omitempty"`
	AllowEmpty *bool `json:"allowEmpty,omitempty"`
}

// ResourceIgnoreDifferences lists fields that do not count as drift.
type ResourceIgnoreDifferences struct {
	Group                 string   `json:"group,omitempty"`
	Kind                  string   `json:"kind"`
	Name                  string   `json:"name,omitempty"`
	Namespace             string   `json:"namespace,omitempty"`
	JSONPointers          []string `json:"jsonPointers,omitzero"`
	JQPathExpressions     []string `json:"jqPathExpressions,omitzero"`
	ManagedFieldsManagers []string `json:"managedFieldsManagers,omitzero"`
}

// ApplicationStatus is the part of the status that tells what is deployed and what is under way.
type ApplicationStatus struct {
	Resources      []ResourceStatus     `json:"resources,omitzero"`
	OperationState *OperationState      `json:"operationState,omitempty"`
	Sync           SyncStatus           `json:"sync,omitzero"`
	Conditions     []Condition          `json:"conditions,omitzero"`
	SourceHydrator SourceHydratorStatus `json:"sourceHydrator,omitzero"`
}

// SyncStatus is the result of the latest comparison of an Application with its cluster.
type SyncStatus struct {
	Status     string      `json:"status,omitempty"`
	ComparedTo *ComparedTo `json:"comparedTo,omitempty"`
}

// ComparedTo is the spec that a comparison went by.
type ComparedTo struct {
	Destination ApplicationDestination `json:"destination"`
	Source      *ApplicationSource     `json:"source,omitempty"`
	Sources     []ApplicationSource    `json:"sources,omitzero"`
}

// Condition is one of an Application, which has no Status, or of an ApplicationSet.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status,omitempty"`
	Message string `json:"message,omitempty"`
}

// SourceHydratorStatus is the progress of a hydrator.
type SourceHydratorStatus struct {
	CurrentOperation *HydrateOperation `json:"currentOperation,omitempty"`
}

// HydrateOperation is the latest run of a hydrator, and the settings that it went by.
type HydrateOperation struct {
	Phase          string         `json:"phase"`
	SourceHydrator SourceHydrator `json:"sourceHydrator"`
}

// ResourceStatus is one object that an Application manages.
type ResourceStatus struct {
	Group           string `json:"group,omitempty"`
	Version         string `json:"version,omitempty"`
	Kind            string `json:"kind,omitempty"`
	Namespace       string `json:"namespace,omitempty"`
	Name            string `json:"name,omitempty"`
	Status          string `json:"status,omitempty"`
	Hook            *bool  `json:"hook,omitempty"`
	RequiresPruning *bool  `json:"requiresPruning,omitempty"`
}
