package v1

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

func TestManagedByLabel(t *testing.T) {
	assert.Equal(t, "auto.gke.io/managed-by-synchronizer-"+strings.Repeat("a", 39), ManagedByLabel(strings.Repeat("a", 39)))
	seen := map[string]bool{}
	for length := 1; length <= 253; length++ {
		label := ManagedByLabel(strings.Repeat("a", length))
		assert.Empty(t, content.IsLabelKey(label))
		assert.False(t, seen[label], label)
		seen[label] = true
	}
}
