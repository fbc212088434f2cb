package plan

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// FieldManager is the name under which the API server records the operator's writes.
const FieldManager = "allowlistsync"

// Installed is an allowlist as the API server holds it. It never changes.
type Installed struct {
	*v1.WorkloadAllowlist
	// Marked is set if it names its source, and is no renamed copy of one that does.
	Marked bool
	// File, Revision, SHA256 and Owners are what its marks say.
	File     allowlist.Source
	Revision string
	SHA256   string
	Owners   []string
	// Expires is zero unless it has an expiry.
	Expires time.Time
	// intact is set if it grants what its digest says.
	intact bool
	copied bool
}

// Inspect summarises an object, which it keeps and does not change.
func Inspect(a *v1.WorkloadAllowlist) *Installed {
	in := &Installed{
		WorkloadAllowlist: a,
		Revision:          a.Annotations[v1.SourceGenerationAnnotation],
		SHA256:            a.Annotations[v1.SourceSHA256Annotation],
		Owners:            a.Owners(),
		intact:            allowlist.Intact(a),
		copied:            allowlist.Copied(a),
	}
	extensions, _ := allowlist.ReadExtensions(a.Annotations)
	in.Expires = extensions.Expires
	file, named := allowlist.SplitURL(a.Annotations[v1.SourceAnnotation])
	in.File, in.Marked = file, named && !in.copied
	return in
}

// Adopt returns the claim of a marked allowlist that this run did not install.
// With trusted set, an intact one also serves as the good copy to restore.
func Adopt(in *Installed, trusted bool) *Claim {
	claim := &Claim{File: in.File, Revision: in.Revision, SHA256: in.SHA256, Owners: in.Owners}
	if !trusted || !in.intact {
		return claim
	}
	content := allowlist.Content(in.WorkloadAllowlist)
	if allowlist.Digest(content) != in.Annotations[v1.DigestAnnotation] {
		maps.DeleteFunc(content.Labels, func(key, _ string) bool { return !in.mayKeep(key) })
		// The digest vouches for what changes the grant, whoever wrote it last.
		maps.DeleteFunc(content.Annotations, func(key, _ string) bool { return !allowlist.ChangesGrant(key) && !in.mayKeep(key) })
	}
	claim.Definition = allowlist.Define(content)
	// What admission added cannot be told from the file's own metadata, and must not change the digest.
	claim.Definition.Digest = in.Annotations[v1.DigestAnnotation]
	return claim
}

// from reports whether the cluster holds some version from the file, and that version counts.
func (in *Installed) from(file allowlist.Source) bool {
	return in != nil && in.intact && in.File == file && len(in.Owners) > 0 && in.DeletionTimestamp == nil
}

// holds reports whether the cluster holds the version that is claimed.
func (in *Installed) holds(claim *Claim) bool {
	if !in.from(claim.File) || in.Revision != claim.Revision {
		return false
	}
	return claim.Definition == nil || in.Annotations[v1.DigestAnnotation] == claim.Definition.Digest
}

// matches reports whether the allowlist needs no write. The claim has a Definition.
func (in *Installed) matches(claim *Claim) bool {
	if !in.holds(claim) || !slices.Equal(in.Owners, claim.Owners) {
		return false
	}
	if len(in.Finalizers) > 0 && in.setByOthers("finalizers") {
		return false
	}
	if len(in.OwnerReferences) > 0 && in.setByOthers("ownerReferences") {
		return false
	}
	want := claim.metadata()
	return in.extends(in.Labels, want.Labels) && in.extends(in.Annotations, want.Annotations)
}

// extends reports whether stored is what was sent, plus what admission may add.
func (in *Installed) extends(stored, sent map[string]string) bool {
	kept := 0
	for key, value := range stored {
		sentValue, wasSent := sent[key]
		switch {
		case wasSent && value == sentValue:
			kept++
		case !in.mayKeep(key):
			return false
		}
	}
	return kept == len(sent)
}

// mayKeep reports whether an extra label or annotation can stay. Many clusters
// label every object as it is admitted, and writing it again would not undo that.
func (in *Installed) mayKeep(key string) bool {
	meansSomething := strings.Contains(key, "gke.io/") || strings.HasPrefix(key, v1.KeyPrefix)
	return !meansSomething && !in.setByOthers(key)
}

// setByOthers reports whether another client set a field or key of that name.
// The API server credits what admission adds to nobody.
func (in *Installed) setByOthers(name string) bool {
	return slices.ContainsFunc(in.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != FieldManager && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+name+`"`))
	})
}
