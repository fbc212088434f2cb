package allowlist

import (
	"bytes"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// What a decoded allowlist takes in memory beyond its text, roughly halved so
// that the weight of an ordinary file stays within twice its size.
const (
	allowlistWeight = 1536
	containerWeight = 256
	itemWeight      = 16
	pairWeight      = 64
)

// Definition is an allowlist's Content in the form that the operator keeps and
// sends. It never changes.
type Definition struct {
	Name                string
	Labels, Annotations map[string]string
	Digest              string
	// Weight is what the allowlist counts towards MaxInstalledBytes. Memory use
	// follows it whatever the allowlist's shape, which is not true of its size.
	Weight int
	// fields is the rest, in canonical form.
	fields []byte
}

// Define returns the Definition of a's Content.
func Define(a *v1.WorkloadAllowlist) *Definition {
	a = Content(a)
	c := newCanonical()
	c.grant(a)
	return &Definition{
		Name:        a.Name,
		Labels:      a.Labels,
		Annotations: a.Annotations,
		Digest:      nameDigest(a.Name) + "." + grantDigest(a, c.bytes) + "." + metadataDigest(a.Name, a.Labels, a.Annotations),
		Weight: allowlistWeight + len(c.bytes) + c.containers*containerWeight + c.items*itemWeight +
			pairsWeight(a.Labels) + pairsWeight(a.Annotations),
		fields: bytes.Clone(c.bytes),
	}
}

func pairsWeight(pairs map[string]string) (weight int) {
	for key, value := range pairs {
		weight += pairWeight + len(key) + len(value)
	}
	return weight
}

// JSON returns the allowlist as an object for the API server, with the labels,
// annotations, UID and resourceVersion of meta in place of its own.
func (d *Definition) JSON(meta metav1.ObjectMeta) []byte {
	c := canonical{bytes: make([]byte, 0, len(d.fields)+1024)}
	c.write("{")
	c.text("apiVersion", v1.GroupVersion.String())
	c.text("kind", v1.WorkloadAllowlistKind)
	c.literal("metadata", "{")
	c.metadata(d.Name, meta.Labels, meta.Annotations)
	c.text("uid", string(meta.UID))
	c.text("resourceVersion", meta.ResourceVersion)
	c.write("},")
	c.bytes = append(c.bytes, d.fields...)
	c.write("}")
	return c.bytes
}
