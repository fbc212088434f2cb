package scenarios

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

// formatV1 has a bucket, and the objects that the first release made of it.
const formatV1 = "testdata/format-v1"

func readList[T any](s *scenario, file string) (list T) {
	require.NoError(s, json.Unmarshal([]byte(harness.ReadFile(s, formatV1+"/"+file)), &list))
	return list
}

func TestObjectsOfTheFirstReleaseSurviveAnUpgradeInAnOutage(t *testing.T) {
	s := prepare(t, "--removal-deadline=0s", "--orphan-grace=0s")
	for _, a := range readList[v1.WorkloadAllowlistList](s, "allowlists.json").Items {
		s.create(&a)
	}
	synchronizers := readList[v1.AllowlistSynchronizerList](s, "synchronizers.json").Items
	for _, stored := range synchronizers {
		object := stored.DeepCopy()
		s.create(object)
		object.Status = stored.Status
		require.NoError(t, s.stack.Client.Status().Update(s.ctx, object))
	}
	changes := s.watchAllowlists()

	s.bucket.FailAll(harness.Fault{Status: http.StatusServiceUnavailable})
	s.enforce()
	object := s.reports("agents", phases{"agents/every-field.yaml": stale, "shared/two.yaml": stale})
	assert.Equal(t, entry(&synchronizers[1], "shared/two.yaml").Generation, entry(object, "shared/two.yaml").Generation)
	s.reports(synchronizers[0].Name, phases{"shared/two.yaml": stale})
	for _, image := range []string{"every-field", "first", "second"} {
		require.NoError(t, s.stack.Client.Create(s.ctx, harness.Pod("probe", "p", image), client.DryRunAll), image)
	}
	assert.Empty(t, changes())

	// They are still good copies, and are what the same files give today.
	before := s.allowlist("every-field")
	s.delete(before)
	s.holds(images{"every-field": "every-field", "first": "first", "second": "second"})
	assert.Equal(t, allowlist.Content(before), allowlist.Content(s.allowlist("every-field")))
	_, err := (&harness.Mirror{Storage: s.bucket, Dir: formatV1 + "/bucket"}).Update()
	require.NoError(t, err)
	s.bucket.Intercept(nil)
	s.ready("agents")
	assert.Equal(t, before.Annotations[v1.DigestAnnotation], s.allowlist("every-field").Annotations[v1.DigestAnnotation])
}
