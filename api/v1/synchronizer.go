package v1

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition types and reasons of an AllowlistSynchronizer.
const (
	// ConditionReady is True when every path matched a file and every file is Installed.
	ConditionReady = "Ready"
	// ConditionStalled is present only for a fault that needs a person.
	ConditionStalled = "Stalled"
	// ConditionSuspended is present only while SuspendAnnotation is in force.
	ConditionSuspended = "Suspended"

	ReasonSyncSuccessful   = "SyncSuccessful"
	ReasonSyncError        = "SyncError"
	ReasonSourceNotAllowed = "SourceNotAllowed"
	ReasonSuspended        = "Suspended"
	// ReasonProgressDeadlineExceeded stalls a spec that has taken too long to
	// become Ready. Unlike ReasonSourceNotAllowed, a retry may yet mend it.
	ReasonProgressDeadlineExceeded = "ProgressDeadlineExceeded"
)

// Phase is the state of one file.
type Phase string

// The phases of a file.
const (
	PhaseInstalled Phase = "Installed"
	PhaseFailed    Phase = "Failed"
	PhaseStale     Phase = "Stale"
)

// AllowlistSynchronizer installs the WorkloadAllowlist files at some paths of a
// bucket, keeps them current, and reports on each file.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Installed",type=string,JSONPath=`.status.installed`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Last Sync",type=date,JSONPath=`.status.lastSyncAttempt`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type AllowlistSynchronizer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Which files to install. Without it nothing is installed.
	// +optional
	Spec AllowlistSynchronizerSpec `json:"spec,omitzero"`

	// The result of the latest sync.
	// +kubebuilder:default={}
	// +optional
	Status AllowlistSynchronizerStatus `json:"status,omitzero"`
}

// CurrentReady returns the Ready condition if it describes the current spec, or
// else nil. One that names no generation counts only if there has been just one.
func (s *AllowlistSynchronizer) CurrentReady() *metav1.Condition {
	if ready := meta.FindStatusCondition(s.Status.Conditions, ConditionReady); ready != nil && max(ready.ObservedGeneration, 1) == s.Generation {
		return ready
	}
	return nil
}

// Ready reports whether the synchronizer is Ready at its current generation.
func (s *AllowlistSynchronizer) Ready() bool {
	ready := s.CurrentReady()
	return ready != nil && ready.Status == metav1.ConditionTrue
}

// Suspended reports whether the synchronizer is to take nothing new from its bucket.
func (s *AllowlistSynchronizer) Suspended() bool {
	return strings.EqualFold(s.Annotations[SuspendAnnotation], "true")
}

// AllowlistSynchronizerSpec selects files in a bucket.
type AllowlistSynchronizerSpec struct {
	// The files to install. Each entry is an object name such as
	// "vendor/agent/v1.yaml", or "dir/*" for every .yaml, .yml and .json file at
	// any depth below dir. "*" is the whole bucket. Case matters. Removing an
	// entry uninstalls its allowlists. At most 256 entries.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=1024
	// +kubebuilder:validation:items:XValidation:rule="!self.startsWith('gs://')",message="leave out gs:// and the bucket, as in dir/file.yaml; the bucket goes in spec.bucketName"
	// +kubebuilder:validation:items:XValidation:rule="!self.startsWith('s3://')",message="leave out s3:// and the bucket, as in dir/file.yaml; the bucket goes in spec.bucketName"
	// +kubebuilder:validation:items:XValidation:rule="!self.startsWith('/')",message="leave out the leading /, as in dir/file.yaml"
	// +kubebuilder:validation:items:XValidation:rule="!self.endsWith('/')",message="a path cannot end in /; write dir/* for everything below dir"
	// +kubebuilder:validation:items:XValidation:rule="!('/' + self + '/').contains('/../')",message="a path cannot hold a .. segment; write it from the top of the bucket"
	// +kubebuilder:validation:items:XValidation:rule="self == self.trim()",message="remove the spaces at the ends of the path"
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^([^*]*|([^*]*/)?[*])$')",message="* must be the whole last segment, as in dir/*"
	// +listType=atomic
	// +optional
	AllowlistPaths []string `json:"allowlistPaths,omitempty"`

	// The bucket to read, without gs:// or s3://. The default is the manager's --bucket.
	// The manager's --allowed-sources must cover it, and say which store it is in.
	// +kubebuilder:validation:MaxLength=222
	// +kubebuilder:validation:XValidation:rule="self.matches('^([a-z0-9][a-z0-9._-]*)?$')",message="write the bare bucket name in lower case, without gs://, s3:// or a path"
	// +optional
	BucketName string `json:"bucketName,omitempty"`

	// If set, the number of the Google Cloud project that must own the bucket.
	// Nothing is read from a bucket of another project. The check needs the
	// permission storage.buckets.get. For a bucket in S3 it is an error.
	// +kubebuilder:validation:Minimum=0
	// +optional
	ProjectNumber int64 `json:"projectNumber,omitempty"`
}

// AllowlistSynchronizerStatus reports on a synchronizer and each of its files.
type AllowlistSynchronizerStatus struct {
	// The metadata.generation that this status describes; -1 before the first sync.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Ready comes first. It is True only when every path matched a file and every
	// file is Installed. Stalled is added for a source that is not allowed or a
	// missed progress deadline, and Suspended while the synchronizer is suspended.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// How many of the files are in the cluster, Installed or Stale, as in "3/4".
	// +optional
	Installed string `json:"installed,omitempty"`

	// When the bucket was last checked, successfully or not.
	// +optional
	LastSyncAttempt *metav1.Time `json:"lastSyncAttempt,omitempty"`

	// The last value of the annotation allowlistsync.io/sync-requested-at that was acted on.
	// +optional
	LastHandledSyncRequest string `json:"lastHandledSyncRequest,omitempty"`

	// When the synchronizer counts as Stalled, unless it is Ready by then. Absent
	// once the current spec has been Ready.
	// +optional
	ProgressDeadline *metav1.Time `json:"progressDeadline,omitempty"`

	// The signed index that is in force for the bucket. Absent unless the manager has
	// --trusted-keys, and has accepted one since it started.
	// +optional
	Index *SignedIndex `json:"index,omitempty"`

	// The allowlists that have been withdrawn and are still in force, sorted by name.
	// +listType=atomic
	// +optional
	PendingRemovals []PendingRemoval `json:"pendingRemovals,omitempty"`

	// One entry per file, sorted by filePath.
	// +listType=atomic
	// +optional
	ManagedAllowlistStatus []ManagedAllowlistStatus `json:"managedAllowlistStatus,omitempty"`
}

// SignedIndex names one version of a bucket's allowlists.sigstore.
type SignedIndex struct {
	// When its statement was made.
	IssuedAt metav1.Time `json:"issuedAt"`

	// The key that signed it: the SHA-256 of the public key in DER form, in hex.
	SignedBy string `json:"signedBy"`

	// The revision of its object in the bucket.
	Revision string `json:"revision"`

	// How many files it lists.
	Files int64 `json:"files"`
}

// PendingRemoval is an allowlist whose deletion waits for a possible successor, or has failed.
type PendingRemoval struct {
	// The name of the WorkloadAllowlist.
	Name string `json:"name"`

	// Why it was withdrawn, and why it is still there.
	Reason string `json:"reason"`

	// When it is deleted at the latest.
	Deadline metav1.Time `json:"deadline"`

	// Set if the bucket or its index withdrew it: the revision of its file that is
	// installed. A restarted manager goes by it.
	// +optional
	Revision string `json:"revision,omitempty"`
}

// ManagedAllowlistStatus reports on one file.
type ManagedAllowlistStatus struct {
	// The object's name in the bucket, or the path itself if it gave no file.
	FilePath string `json:"filePath"`

	// Installed: in the cluster and current. Stale: the last good version is in the
	// cluster, but the newer one is bad or not signed, or the bucket could not be checked.
	// Failed: not in the cluster, only partly there, or about to be removed.
	Phase Phase `json:"phase"`

	// The revision of the content that is installed: an opaque string, which changes with the content.
	// +optional
	Revision string `json:"revision,omitempty"`

	// The same as a number, for a file in Cloud Storage.
	// +optional
	Generation int64 `json:"generation,omitempty"`

	// The names of the WorkloadAllowlists that this file installed.
	// +listType=atomic
	// +optional
	Allowlists []string `json:"allowlists,omitempty"`

	// When the first of those allowlists stops admitting pods, by its annotation
	// allowlistsync.io/expires. It stays installed after that.
	// +optional
	Expires *metav1.Time `json:"expires,omitempty"`

	// Why the file is not Installed.
	// +optional
	LastError string `json:"lastError,omitempty"`

	// When the file was last found to be installed and current.
	// +optional
	LastSuccessfulSync *metav1.Time `json:"lastSuccessfulSync,omitempty"`
}

// AllowlistSynchronizerList is a list of AllowlistSynchronizers.
//
// +kubebuilder:object:root=true
type AllowlistSynchronizerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AllowlistSynchronizer `json:"items"`
}
