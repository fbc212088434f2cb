package v1

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// KeyPrefix starts every label and annotation that this project defines.
const KeyPrefix = "allowlistsync.io/"

// Labels and annotations on an installed WorkloadAllowlist.
const (
	// ManagedByLabelPrefix starts the label that each synchronizer puts on the
	// allowlists it wants. See ManagedByLabel.
	ManagedByLabelPrefix = "auto.gke.io/managed-by-synchronizer-"
	// SourceAnnotation holds the file's URL.
	SourceAnnotation = KeyPrefix + "source"
	// SourceGenerationAnnotation holds the file's revision: its generation in Cloud Storage, or its ETag in S3.
	SourceGenerationAnnotation = KeyPrefix + "source-generation"
	// SourceSHA256Annotation holds the file's SHA-256, by which a signed index lists it.
	SourceSHA256Annotation = KeyPrefix + "source-sha256"
	// DigestAnnotation holds a digest of the content as installed. It lets a
	// restarted operator recognise a last good version while the bucket cannot
	// supply one.
	DigestAnnotation = KeyPrefix + "digest"
)

// Annotations in an allowlist's file, for what GKE's format cannot say.
const (
	// NamespacesAnnotation lists the namespaces in which the allowlist applies.
	// Without it, the allowlist applies only where GrantsAnnotation names it.
	NamespacesAnnotation = KeyPrefix + "namespaces"
	// ServiceAccountsAnnotation lists the service accounts to whose pods it applies.
	ServiceAccountsAnnotation = KeyPrefix + "service-accounts"
	// ExpiresAnnotation holds the time or date from which it admits nothing.
	ExpiresAnnotation = KeyPrefix + "expires"
	// ExemptionsAnnotation lists exemptions that GKE does not have.
	ExemptionsAnnotation = KeyPrefix + "exemptions"
	// InjectedAnnotation is "true" if it describes what a mutating webhook adds to pods.
	InjectedAnnotation = KeyPrefix + "injected"
)

// Labels and annotations on a namespace.
const (
	// ModeLabel is enforce, warn or off.
	ModeLabel = KeyPrefix + "mode"
	// LevelLabel says which pods need an allowlist: baseline, restricted or autopilot.
	LevelLabel = KeyPrefix + "level"
	// GrantsAnnotation lists the allowlists that are granted to the namespace.
	GrantsAnnotation = KeyPrefix + "allowlists"
)

// SyncRequestAnnotation makes a synchronizer sync at once whenever its value changes.
const SyncRequestAnnotation = KeyPrefix + "sync-requested-at"

// SuspendAnnotation stops a synchronizer from taking anything new from its bucket while its value is "true".
const SuspendAnnotation = KeyPrefix + "suspend"

// RequiresAnnotation lists, with commas, the synchronizers that an Argo object needs.
const RequiresAnnotation = KeyPrefix + "requires"

// MatchingAllowlistLabel is the label by which a pod names its allowlist.
const MatchingAllowlistLabel = "cloud.google.com/matching-allowlist"

// NoConnectAnnotation must be "false" on an allowlist for the pods that it admits
// to allow exec, attach and port-forward.
const NoConnectAnnotation = "autopilot.gke.io/no-connect"

// maxOwnerLength is what the prefix leaves of the 63 characters in a label's name.
const maxOwnerLength = 63 - len("managed-by-synchronizer-")

// OwnerID is how a synchronizer's name appears in its label: the name itself
// or, if that is too long, its start and a hash. The two are joined by "_",
// which no name can hold, so a short name never equals a shortened one.
func OwnerID(synchronizer string) string {
	if len(synchronizer) <= maxOwnerLength {
		return synchronizer
	}
	sum := sha256.Sum256([]byte(synchronizer))
	suffix := "_" + hex.EncodeToString(sum[:8])
	return synchronizer[:maxOwnerLength-len(suffix)] + suffix
}

// ManagedByLabel is the key of the label that marks a synchronizer's allowlists.
func ManagedByLabel(synchronizer string) string {
	return ManagedByLabelPrefix + OwnerID(synchronizer)
}

// Owners returns the sorted OwnerIDs of the synchronizers that want the allowlist.
func (a *WorkloadAllowlist) Owners() []string {
	var owners []string
	for key := range a.Labels {
		if owner, ok := strings.CutPrefix(key, ManagedByLabelPrefix); ok {
			owners = append(owners, owner)
		}
	}
	slices.Sort(owners)
	return owners
}
