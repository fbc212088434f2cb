package allowlist

import (
	"encoding/json"
	"math/rand"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/forms"
)

// These digests are on allowlists in users' clusters. They must never change.
func TestDigestsAreThoseOfTheFirstRelease(t *testing.T) {
	got := map[string]string{}
	for _, file := range []string{"agents/every-field.yaml", "shared/two.yaml"} {
		data, err := os.ReadFile("../../test/scenarios/testdata/format-v1/bucket/" + file)
		require.NoError(t, err)
		decoded, err := Decode(data)
		require.NoError(t, err)
		for _, a := range decoded {
			got[a.Name] = Digest(a)
		}
	}
	assert.Equal(t, map[string]string{
		"every-field": "ee815052.1708ee1efc495184a8d4914cd8f8a3f42d0a81ece925ce9a8168720dfd81641d.77b7df065f9ea890",
		"first":       "01a3a4b4.112d92c25cc6939f2610ba7f1da543482fcc627bde541dbbc076a2f88bc0245c.2af521b751cfd5ff",
		"second":      "4de79806.9e51c5743c8384ae0c0573f9460a6f1b7875aee0ae292c18e5de11d47e80416c.ca5204a9456c6f60",
	}, got)
}

// A field that the canonical form lacked would be neither installed nor protected by the digest.
func TestTheCanonicalFormHoldsEveryField(t *testing.T) {
	for seed := range int64(300) {
		a := &v1.WorkloadAllowlist{}
		randfill.New().RandSource(rand.NewSource(seed)).NilChance(0.3).NumElements(0, 2).
			Funcs(func(*metav1.ObjectMeta, randfill.Continue) {}).Fill(a)
		a.Name = "a"
		want, err := json.Marshal(Content(a))
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(Define(a).JSON(a.ObjectMeta)), "seed %d", seed)
	}
}

func TestDigestIgnoresOnlyBookkeeping(t *testing.T) {
	decoded, err := Decode([]byte(forms.Clean))
	require.NoError(t, err)
	installed := decoded[0].DeepCopy()
	installed.UID, installed.ResourceVersion = "u", "7"
	installed.Labels[v1.ManagedByLabel("s")] = "true"
	installed.Annotations[v1.SourceAnnotation] = "gs://b/x.yaml"
	assert.Equal(t, Digest(decoded[0]), Digest(installed))

	installed.Annotations["autopilot.gke.io/no-connect"] = "false"
	assert.NotEqual(t, Digest(decoded[0]), Digest(installed))
}
