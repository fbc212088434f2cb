package kubejson

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestQuantities(t *testing.T) {
	decode := func(quantity string) (spec corev1.PodSpec, err error) {
		err = Unmarshal([]byte(`{"overhead": {"cpu": `+quantity+`}, "volumes": [{"emptyDir": {"sizeLimit": `+quantity+`}}]}`), &spec)
		return spec, err
	}
	for written, want := range map[string]string{`"500m"`: "500m", `"1Ei"`: "1Ei", `0.5`: "500m", `"129e6"`: "129e6"} {
		spec, err := decode(written)
		require.NoError(t, err, written)
		assert.Equal(t, want, spec.Overhead.Cpu().String())
		assert.Equal(t, want, spec.Volumes[0].EmptyDir.SizeLimit.String())
	}
	for _, written := range []string{`"1e-999999999"`, `1E-99999999`, `"12345678901234567890e+999999999"`, `"` + strings.Repeat("9", 1<<20) + `"`} {
		_, err := decode(written)
		assert.ErrorContains(t, err, "too many digits")
	}
}
