package allowlist

import (
	"encoding/json"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/forms"
)

func TestEveryFormMeansWhatKubectlReadsFromTheCleanFile(t *testing.T) {
	want := &v1.WorkloadAllowlist{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(forms.Clean), want))
	for name, file := range forms.Good() {
		t.Run(name, func(t *testing.T) {
			got, err := Decode([]byte(file))
			require.NoError(t, err)
			assert.Equal(t, []*v1.WorkloadAllowlist{want}, got)
		})
	}
}

func TestBadFilesNameTheirFaultInBoundedMemory(t *testing.T) {
	for name, fault := range forms.Bad() {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			got, err := Decode([]byte(fault.File))
			runtime.ReadMemStats(&after)
			require.ErrorContains(t, err, fault.Error)
			assert.Empty(t, got)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(100<<20))
		})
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

// Whatever is accepted must come back from the API server's JSON with the same
// digest, or the operator would rewrite it for ever.
func FuzzDecode(f *testing.F) {
	for _, file := range forms.Good() {
		f.Add([]byte(file))
	}
	for _, fault := range forms.Bad() {
		if len(fault.File) < 4096 {
			f.Add([]byte(fault.File))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		decoded, err := Decode(data)
		require.Equal(t, err == nil, len(decoded) > 0)
		for _, a := range decoded {
			require.Equal(t, v1.WorkloadAllowlistKind, a.Kind)
			require.Empty(t, a.Owners())
			encoded, err := json.Marshal(a)
			require.NoError(t, err)
			stored := &v1.WorkloadAllowlist{}
			require.NoError(t, json.Unmarshal(encoded, stored))
			require.Equal(t, Digest(a), Digest(stored))
		}
	})
}
