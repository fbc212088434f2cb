package allowlist

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// Digest is equal for two allowlists exactly when their Content is. Its three
// parts cover the name, what the allowlist grants, and the other metadata.
func Digest(a *v1.WorkloadAllowlist) string { return Define(a).Digest }

func nameDigest(name string) string {
	var c canonical
	c.quote(name)
	return hash(c.bytes)[:8]
}

// grantDigest covers a's fields, given in canonical form, and the metadata that changes what it grants.
func grantDigest(a *v1.WorkloadAllowlist, fields []byte) string {
	// No-connect is written even if it is absent, and an extension only if it is present.
	annotations := map[string]string{v1.NoConnectAnnotation: a.Annotations[v1.NoConnectAnnotation]}
	for _, key := range ExtensionKeys {
		if value, present := a.Annotations[key]; present {
			annotations[key] = value
		}
	}
	var c canonical
	c.write(`{"metadata":{`)
	c.metadata(a.Name, nil, annotations)
	c.write("},")
	return hash(c.bytes, fields, []byte("}"))
}

func metadataDigest(name string, labels, annotations map[string]string) string {
	var c canonical
	c.write("{")
	c.metadata(name, labels, annotations)
	c.write("}")
	return hash(c.bytes)[:16]
}

// hash is the SHA-256 of the parts and a line break.
func hash(parts ...[]byte) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write(part)
	}
	h.Write([]byte("\n"))
	return hex.EncodeToString(h.Sum(nil))
}

// stamp returns the first two parts of the digest that a was given, if it has one.
func stamp(a *v1.WorkloadAllowlist) (name, grant string) {
	if parts := strings.Split(a.Annotations[v1.DigestAnnotation], "."); len(parts) == 3 {
		return parts[0], parts[1]
	}
	return "", ""
}

// Copied reports whether somebody made a by renaming an installed allowlist, marks and all.
func Copied(a *v1.WorkloadAllowlist) bool {
	name, _ := stamp(a)
	return name != "" && name != nameDigest(a.Name)
}

// Intact reports whether a still grants what it did when it was given its digest.
func Intact(a *v1.WorkloadAllowlist) bool {
	c := newCanonical()
	c.grant(a)
	_, grant := stamp(a)
	return grant == grantDigest(a, c.bytes)
}

// newCanonical has room for a typical allowlist.
func newCanonical() *canonical { return &canonical{bytes: make([]byte, 0, 2048)} }

// Installed reports whether a bears the operator's marks and is Intact. It
// stops mistakes; only admission control stops a forger.
func Installed(a *v1.WorkloadAllowlist) bool {
	return a.DeletionTimestamp == nil && a.Annotations[v1.SourceAnnotation] != "" && len(a.Owners()) > 0 && Intact(a)
}
