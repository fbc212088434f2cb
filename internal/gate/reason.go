package gate

// Reason says why a requirement is met or not.
type Reason string

// The reasons.
const (
	Met           Reason = "Met"
	NothingNeeded Reason = "NothingNeeded"

	// NotMet stands for every closed reason in an answer without details.
	NotMet Reason = "NotMet"

	NotFound Reason = "NotFound"
	NotReady Reason = "NotReady"
	// Pending: the synchronizer has no status for its current generation.
	Pending Reason = "Pending"
	Stalled Reason = "Stalled"
	// OutOfSync: the synchronizer is Ready, but not at the spec that Argo CD has yet to apply.
	OutOfSync Reason = "OutOfSync"
	// NotInForce: the allowlist exists, but does not count for enforcement.
	NotInForce Reason = "NotInForce"
	// NotAdmitted: the webhook would refuse the workload's pods.
	NotAdmitted Reason = "NotAdmitted"
	// NoAnswer: Argo CD has not said, or cannot say, what the object holds.
	NoAnswer Reason = "NoAnswer"

	InvalidName  Reason = "InvalidName"
	Templated    Reason = "Templated"
	OtherCluster Reason = "OtherCluster"
	Undecodable  Reason = "Undecodable"
	// TooManyNeeds: the object names more than maxNeeds.
	TooManyNeeds Reason = "TooManyNeeds"
	// UnsupportedRef: a workloadRef names some other kind.
	UnsupportedRef Reason = "UnsupportedRef"

	NotInstalled Reason = "NotInstalled"
	Forbidden    Reason = "Forbidden"
	Unavailable  Reason = "Unavailable"
	NotSynced    Reason = "NotSynced"
)

var explanations = map[Reason]string{
	NotFound:       "does not exist",
	NotReady:       "is not Ready",
	Pending:        "has not synced its current generation yet",
	Stalled:        "is stalled",
	OutOfSync:      "has a change that Argo CD has yet to apply",
	NotInForce:     "exists, but admits nothing",
	NotAdmitted:    "has pods that would be refused",
	NoAnswer:       "has no answer from Argo CD",
	InvalidName:    "is not a valid name",
	Templated:      "depends on a template or variable that nothing has filled in",
	OtherCluster:   "is needed in another cluster",
	Undecodable:    "cannot be decoded",
	TooManyNeeds:   "has more needs than the gate follows",
	UnsupportedRef: "is not a Deployment, ReplicaSet or PodTemplate",
	NotInstalled:   "is of a kind whose CRD is not installed",
	Forbidden:      "is of a kind that may not be read",
	Unavailable:    "cannot be read from the API server",
	NotSynced:      "has not been loaded yet",
}
