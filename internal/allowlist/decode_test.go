package allowlist

import (
	"encoding/json"
	"reflect"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/document"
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

func TestAWithdrawnFileIsValidAndDefinesNothing(t *testing.T) {
	for name, file := range forms.Withdrawn() {
		t.Run(name, func(t *testing.T) {
			got, err := Decode([]byte(file))
			require.NoError(t, err)
			assert.Empty(t, got)
		})
	}
}

func TestJSONIsReadAsJSON(t *testing.T) {
	file := func(name, arg string) string {
		return `{"apiVersion": "auto.gke.io/v1", "kind": "WorkloadAllowlist", "metadata": {"name": "` + name + `"},
			"matchingCriteria": {"containers": [{"name": "c", "args": ["` + arg + `"]}]}}`
	}
	for name, c := range map[string]struct{ written, want string }{
		"a surrogate pair":   {`\ud83d\ude80`, "\U0001F680"},
		"a raw next line":    {"a\u0085b", "a\u0085b"},
		"a raw separator":    {"a \u2028 b", "a \u2028 b"},
		"a raw delete":       {"a\x7fb", "a\x7fb"},
		"a raw noncharacter": {"a\uffffb", "a\uffffb"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Decode([]byte(file("first", c.written) + "\n" + file("second", c.written)))
			require.NoError(t, err)
			require.Len(t, got, 2)
			assert.Equal(t, []string{c.want}, got[1].MatchingCriteria.Containers[0].Args)
		})
	}
}

func TestAFieldOfAnyTypeIsReadOrRefused(t *testing.T) {
	var out struct {
		Wide  int64   `json:"wide,omitempty"`
		Ratio float64 `json:"ratio,omitempty"`
	}
	for node, err := range document.Nodes([]byte("{wide: 99999999999, ratio: 0.5}")) {
		require.NoError(t, err)
		b := binder{budget: maxExpandedBytes}
		require.ErrorContains(t, b.bind(node, reflect.ValueOf(&out).Elem()), "ratio: a field of the type float64 cannot be read")
	}
	assert.Equal(t, int64(99999999999), out.Wide)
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
		if err != nil {
			require.Empty(t, decoded)
		}
		for _, a := range decoded {
			require.Equal(t, v1.WorkloadAllowlistKind, a.Kind)
			require.Empty(t, a.Owners())
			stored := &v1.WorkloadAllowlist{}
			require.NoError(t, json.Unmarshal(Define(a).JSON(a.ObjectMeta), stored))
			require.Equal(t, Digest(a), Digest(stored))
		}
	})
}
