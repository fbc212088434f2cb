package scenarios

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func (s *scenario) raw(name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.AllowlistSynchronizerKind))
	require.NoError(s, s.stack.Client.Get(s.ctx, client.ObjectKey{Name: name}, object))
	return object
}

func (s *scenario) kstatus() kstatus.Status {
	result, err := kstatus.Compute(s.raw("s"))
	require.NoError(s, err)
	return result.Status
}

func TestAWaiterFindsAFileDeepBelowTheWildcard(t *testing.T) {
	s := start(t)
	const file = "Vendor/operator/1.0/manager/manager-1.0.yaml"
	s.put(file, "manager", "one")
	s.create(harness.Synchronizer("s", "Vendor/operator/*"))
	s.kubectl("", "wait", "--for=condition=Ready", "allowlistsynchronizer/s")
	assert.Equal(t, "Installed", s.kubectl("", "get", "allowlistsynchronizer/s", "-o",
		`jsonpath={.status.managedAllowlistStatus[?(@.filePath=="`+file+`")].phase}`))
}

func TestNoWaiterAcceptsAnOldOrMissingStatus(t *testing.T) {
	s := prepare(t)
	s.put("a.yaml", "a", "one")
	s.put("b.yaml", "b", "one")
	notReady := func() {
		assert.Equal(t, kstatus.InProgressStatus, s.kstatus())
		_, err := s.stack.Kubectl("", "wait", "--for=condition=Ready", "allowlistsynchronizer/s", "--timeout=300ms")
		require.ErrorContains(t, err, "timed out")
	}
	s.create(harness.Synchronizer("s", "a.yaml"))
	notReady()

	s.startManager()
	s.ready("s")
	assert.Equal(t, kstatus.CurrentStatus, s.kstatus())

	s.bucket.FailAll(harness.Fault{Hang: true})
	s.setPaths("s", "a.yaml", "b.yaml")
	notReady()
	s.reports("s", phases{"a.yaml": stale, "b.yaml": failed})
	notReady()

	s.bucket.Intercept(nil)
	s.syncNow("s")
	assert.Equal(t, kstatus.CurrentStatus, s.kstatus())
	edit(s, s.synchronizer("s"), func(o *v1.AllowlistSynchronizer) { o.Spec.BucketName = "not-allowed" })
	s.eventually(func(t *assert.CollectT) { assert.Equal(t, kstatus.FailedStatus, s.kstatus()) })
}

func TestNoSpecIsReady(t *testing.T) {
	s := start(t)
	s.kubectl("{apiVersion: auto.gke.io/v1, kind: AllowlistSynchronizer, metadata: {name: s, namespace: ignored}}", "apply", "-f", "-")
	assert.Equal(t, "0/0", s.ready("s").Status.Installed)
	assert.Empty(t, s.bucket.TakeRequests())
}

func TestAHelmHookIsRecreatedWithoutAGap(t *testing.T) {
	s := start(t)
	s.put("common.yaml", "common", "one")
	s.put("v1/agent.yaml", "agent", "one")
	s.put("v1/old.yaml", "old", "one")
	s.put("v2/agent.yaml", "agent", "two")
	object := s.install("hook", "common.yaml", "v1/*")
	changes := s.watchAllowlists()

	s.delete(object)
	s.delete(s.install("hook", "common.yaml", "v1/*"))
	// The newer version's directory cannot be listed at first.
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return map[string]harness.Fault{"v2/": {Status: http.StatusServiceUnavailable}}[r.Name]
	})
	s.create(harness.Synchronizer("hook", "common.yaml", "v2/*"))
	s.reports("hook", phases{"common.yaml": installed, "v2/*": failed})
	s.bucket.Intercept(nil)

	s.holds(images{"common": "one", "agent": "two"})
	assert.Equal(t, []string{"MODIFIED agent", "DELETED old"}, changes())
}

func TestAMissingFileInstallsWhenItAppears(t *testing.T) {
	s := start(t)
	s.put("later.yaml.bak", "backup", "one")
	s.create(harness.Synchronizer("s", "later.yaml"))
	assert.Contains(t, entry(s.reports("s", phases{"later.yaml": failed}), "later.yaml").LastError, "not found")
	s.put("later.yaml", "later", "one")
	s.reports("s", phases{"later.yaml": installed})
}

func TestPollingFindsAChange(t *testing.T) {
	s := start(t, "--poll-interval=200ms")
	s.put("v/a.yaml", "a", "one")
	first := s.install("s", "v/*").Status.LastSyncAttempt
	s.put("v/a.yaml", "a", "two")
	s.holds(images{"a": "two"})
	s.eventually(func(t *assert.CollectT) { assert.True(t, first.Before(s.synchronizer("s").Status.LastSyncAttempt)) })
}

func TestUnrelatedObjectsCostNothing(t *testing.T) {
	s := start(t)
	cost := func(name string) map[harness.Kind]int {
		s.put(name+"/a.yaml", name, "one")
		s.put(name+".yaml", name+"-exact", "one")
		s.install(name, name+"/*", name+".yaml")
		return s.bucket.TakeRequests().Counts()
	}
	without := cost("before")
	large := strings.Repeat("x", 4<<20)
	for i := range 50000 {
		content := "small"
		if i%10000 == 0 {
			content = large
		}
		s.bucket.Put(fmt.Sprintf("after-all/%d.yaml", i), content)
	}
	s.bucket.Put("after/backup.tar", large)
	assert.Equal(t, without, cost("after"))
}

func TestBucketMetadataIsNotNeeded(t *testing.T) {
	s := start(t)
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return map[harness.Kind]harness.Fault{harness.BucketInfo: {Status: http.StatusForbidden}}[r.Kind]
	})
	s.put("v/a.yaml", "a", "one")
	s.put("b.yaml", "b", "one")
	s.install("s", "v/*", "b.yaml")
	assert.Zero(t, s.bucket.TakeRequests().Counts()[harness.BucketInfo])
}
