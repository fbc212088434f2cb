package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Operation is a request to act on an Application.
type Operation struct {
	Sync        *SyncOperation      `json:"sync,omitempty"`
	InitiatedBy *OperationInitiator `json:"initiatedBy,omitempty"`
	Info        []NameValue         `json:"info,omitzero"`
	Retry       *RetryStrategy      `json:"retry,omitempty"`
}

// OperationInitiator says who asked for an operation.
type OperationInitiator struct {
	Username  string `json:"username,omitempty"`
	Automated *bool  `json:"automated,omitempty"`
}

// OperationState is the progress of the latest operation.
type OperationState struct {
	Operation  Operation    `json:"operation"`
	Phase      string       `json:"phase"`
	Message    string       `json:"message,omitempty"`
	StartedAt  *metav1.Time `json:"startedAt,omitempty"`
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
	SyncResult *SyncResult  `json:"syncResult,omitempty"`
}

// SyncResult has what a sync has come to so far.
type SyncResult struct {
	Resources []ResourceResult `json:"resources,omitzero"`
}

// ResourceResult is one object in a sync. HookPhase is set for any object, and HookType only for a hook.
type ResourceResult struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Name      string `json:"name,omitempty"`
	Status    string `json:"status,omitempty"`
	HookType  string `json:"hookType,omitempty"`
	HookPhase string `json:"hookPhase,omitempty"`
}

// SyncOperation is one sync. Source or Sources, if set, replace the spec's, as in a rollback.
type SyncOperation struct {
	Revision              string                  `json:"revision,omitempty"`
	Revisions             []string                `json:"revisions,omitzero"`
	Source                *ApplicationSource      `json:"source,omitempty"`
	Sources               []ApplicationSource     `json:"sources,omitzero"`
	Manifests             []string                `json:"manifests,omitzero"`
	Resources             []SyncOperationResource `json:"resources,omitzero"`
	Prune                 *bool                   `json:"prune,omitempty"`
	DryRun                *bool                   `json:"dryRun,omitempty"`
	SyncOptions           []string                `json:"syncOptions,omitzero"`
	SyncStrategy          *SyncStrategy           `json:"syncStrategy,omitempty"`
	AutoHealAttemptsCount *int64                  `json:"autoHealAttemptsCount,omitempty"`
}

// SyncOperationResource limits a sync to one object.
type SyncOperationResource struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// SyncStrategy chooses between a plain apply and a sync with hooks.
type SyncStrategy struct {
	Apply *SyncStrategyOptions `json:"apply,omitempty"`
	Hook  *SyncStrategyOptions `json:"hook,omitempty"`
}

// SyncStrategyOptions configures either strategy.
type SyncStrategyOptions struct {
	Force *bool `json:"force,omitempty"`
}

// RetryStrategy says how a failed sync is repeated.
type RetryStrategy struct {
	Limit   *int64   `json:"limit,omitempty"`
	Backoff *Backoff `json:"backoff,omitempty"`
	Refresh *bool    `json:"refresh,omitempty"`
}

// Backoff is the growing pause between retries.
type Backoff struct {
	Duration    string `json:"duration,omitempty"`
	Factor      *int64 `json:"factor,omitempty"`
	MaxDuration string `json:"maxDuration,omitempty"`
}
