package document

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kubectl "sigs.k8s.io/yaml"
)

func TestAManifestMeansWhatItDoesToKubectl(t *testing.T) {
	for _, text := range []string{
		`a: [yes, No, ON, off, y, "yes", yEs, true, True, ~, null, "", !!str 1]`,
		`a: [0644, 0o644, 0x1F, 1_000, 1e3, 1.0, 0.5, -3, +3, 1:30, 2030-01-01, 1.2.3, 08]`,
		`{80: http, a: 1, a: 2}`,
		"x: &x {a: 1, b: 1}\nz: &z {b: 2, c: 2}\nafter: {a: 0, <<: *x}\nbefore: {<<: [*x, *z], a: 0}",
		"a: |\n  one\n  two\nb: >-\n  one\n  two\nc: !!binary aGk=",
	} {
		want, err := kubectl.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		got, err := Manifests([]byte(text))
		require.NoError(t, err)
		assert.JSONEq(t, string(want), string(got[0]))
	}
}

func TestAnyTextSurvivesBeingWritten(t *testing.T) {
	pieces := []string{
		"a", " ", "\n", "\t", "\r", "\x7f", "\x00", "\u0085", "\u2028", "\ufeff", "é", "😀", "#", ":", "-", "'", `"`, `\`, "*", "&", "|", "---",
		"yes", "n", "null", "~", "1", "0x1", "0o7", "1e3", ".", "_", "<<", "=", "2030-01-01",
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		text := ""
		for range random.IntN(4) {
			text += pieces[random.IntN(len(pieces))]
		}
		want := map[string][]string{text: {text}}
		written, err := YAML(want)
		require.NoError(t, err)
		var got map[string][]string
		documents, err := Manifests(written)
		require.NoError(t, err, "%q", written)
		require.NoError(t, json.Unmarshal(documents[0], &got), "%q", written)
		require.Equal(t, want, got, "%q", written)
	}
}
