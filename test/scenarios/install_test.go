package scenarios

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func TestInstallUpdateRemove(t *testing.T) {
	s := start(t)
	revision := s.put("v/a.yaml", "a", "one")
	s.bucket.Put("v/README.md", "not an allowlist")
	s.bucket.Put("v/folder/", "")
	object := s.install("s", "v/*", "v/a.yaml", "v/*")

	require.Len(t, object.Status.ManagedAllowlistStatus, 1)
	file := entry(object, "v/a.yaml")
	assert.Equal(t, revision, file.Revision)
	if s.bucket.Kind == store.GCS {
		assert.Equal(t, revision, strconv.FormatInt(file.Generation, 10))
	} else {
		assert.Zero(t, file.Generation)
	}
	assert.Equal(t, []string{"a"}, file.Allowlists)
	assert.NotNil(t, file.LastSuccessfulSync)
	assert.Equal(t, "1/1", object.Status.Installed)
	assert.Equal(t, v1.ReasonSyncSuccessful, object.Status.Conditions[0].Reason)
	assert.Equal(t, 1, s.bucket.TakeRequests().Counts()[harness.Read])
	a := s.allowlist("a")
	assert.Equal(t, map[string]string{"auto.gke.io/managed-by-synchronizer-s": "true"}, a.Labels)
	assert.Equal(t, s.url("v/a.yaml"), a.Annotations[v1.SourceAnnotation])
	assert.Equal(t, revision, a.Annotations[v1.SourceGenerationAnnotation])
	assert.Empty(t, a.OwnerReferences)
	assert.Empty(t, object.Finalizers)
	assert.Regexp(t, `NAME +READY +INSTALLED +REASON +LAST SYNC +AGE\ns +True +1/1 +SyncSuccessful`, s.kubectl("", "get", "allowlistsynchronizers"))
	assert.Contains(t, s.kubectl("", "get", "workloadallowlists"), s.url("v/a.yaml"))

	s.put("v/a.yaml", "a", "two")
	s.syncNow("s")
	assert.Equal(t, images{"a": "two"}, s.installed())
	s.bucket.Put("v/a.yaml", "{")
	s.syncNow("s")
	s.syncNow("s")
	s.put("v/a.yaml", "a", "three")
	s.syncNow("s")
	s.setPaths("s")
	s.reports("s", phases{})
	assert.Empty(t, s.installed())

	s.eventually(func(t *assert.CollectT) {
		var reasons []string
		for _, event := range s.events(object) {
			reasons = append(reasons, strings.Split(event, ":")[0])
		}
		assert.ElementsMatch(t, []string{"Installed", "Updated", "Failed", "Updated", "Recovered", "Removed"}, reasons)
	})
}

func TestOneBadFileHoldsBackNoOther(t *testing.T) {
	s := start(t)
	s.put("v/good.yaml", "good", "one")
	s.put("v/denied.yaml", "denied", "one")
	s.put("v/hangs.yaml", "hangs", "one")
	s.bucket.Put("v/broken.yaml", "{")
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return map[string]harness.Fault{"v/denied.yaml": {Status: http.StatusForbidden}, "v/hangs.yaml": {Hang: true}, "hangs/": {Hang: true}}[r.Name]
	})
	s.create(harness.Synchronizer("s", "v/*", "empty/*", "hangs/*"))

	object := s.reports("s", phases{
		"v/good.yaml": installed, "v/broken.yaml": failed, "v/denied.yaml": failed, "v/hangs.yaml": failed, "empty/*": failed, "hangs/*": failed,
	})
	assert.Equal(t, images{"good": "one"}, s.installed())
	assert.Contains(t, entry(object, "v/denied.yaml").LastError, "access denied: HTTP 403")
	assert.Contains(t, entry(object, "v/denied.yaml").LastError, "injected Forbidden")
	assert.Equal(t, v1.ReasonSyncError, condition(object, v1.ConditionReady).Reason)
	assert.Contains(t, condition(object, v1.ConditionReady).Message, "v/broken.yaml: ")
	assert.Len(t, object.Status.Conditions, 1, "nothing here is Stalled")
}

func TestSharedAllowlistsStayUntilTheLastLetsGo(t *testing.T) {
	s := start(t)
	long := strings.Repeat("long-", 20) + "name"
	s.put("v/a.yaml", "a", "one")
	s.install("first", "v/*")
	s.install(long, "v/a.yaml")
	assert.Equal(t, map[string]string{v1.ManagedByLabel("first"): "true", v1.ManagedByLabel(long): "true"}, s.allowlist("a").Labels)

	revision := s.put("v/a.yaml", "a", "two")
	s.syncNow("first")
	s.eventually(func(t *assert.CollectT) {
		assert.Equal(t, revision, entry(s.synchronizer(long), "v/a.yaml").Revision)
	})
	assert.Equal(t, 2, s.bucket.TakeRequests().Counts()[harness.Read], "one download per generation")

	s.setPaths("first")
	s.ready("first")
	assert.Equal(t, map[string]string{v1.ManagedByLabel(long): "true"}, s.allowlist("a").Labels)
	s.setPaths(long)
	s.holds(images{})
}

func TestReadyFallsWhileOtherWritesHang(t *testing.T) {
	s := start(t)
	s.putMany(2)
	s.install("s", "v/*")
	released := make(chan struct{})
	defer close(released)
	s.api.Intercept(func(c harness.Call) harness.APIFault {
		if c.Name == "v-0" {
			<-released
		}
		return map[string]harness.APIFault{"v-1": {Status: http.StatusInternalServerError}}[c.Name]
	})
	s.putMany(2)
	s.kubectl("", "annotate", "allowlistsynchronizer/s", v1.SyncRequestAnnotation+"=now")
	object := s.reports("s", phases{"v/v-0.yaml": stale, "v/v-1.yaml": stale})
	assert.Contains(t, entry(object, "v/v-0.yaml").LastError, "not been written yet")
	assert.Empty(t, object.Status.LastHandledSyncRequest)
}

func TestReadyFollowsTheAPIServer(t *testing.T) {
	s := start(t)
	refuse := func(verb string) {
		s.api.Intercept(func(c harness.Call) harness.APIFault {
			if c.Verb == verb && c.Resource == "workloadallowlists" {
				return harness.APIFault{Status: http.StatusInternalServerError}
			}
			return harness.APIFault{}
		})
	}
	s.put("a.yaml", "a", "one")
	refuse("create")
	s.create(harness.Synchronizer("s", "a.yaml"))
	assert.Contains(t, entry(s.reports("s", phases{"a.yaml": failed}), "a.yaml").LastError, "cannot write a")

	refuse("update")
	revision := entry(s.ready("s"), "a.yaml").Revision
	s.put("a.yaml", "a", "two")
	file := entry(s.syncNow("s"), "a.yaml")
	assert.Equal(t, stale, file.Phase)
	assert.Equal(t, revision, file.Revision)

	refuse("create")
	s.ready("s")
	s.delete(s.allowlist("a"))
	s.reports("s", phases{"a.yaml": failed})

	refuse("delete")
	s.ready("s")
	s.setPaths("s")
	s.eventually(func(t *assert.CollectT) {
		assert.Contains(t, condition(s.synchronizer("s"), v1.ConditionReady).Message, "cannot remove a")
	})
	s.api.Intercept(nil)
	s.ready("s")
	assert.Empty(t, s.installed())
}

func TestASyncPaysOnlyForWhatChanged(t *testing.T) {
	s := start(t)
	for i := range 30 {
		s.put(fmt.Sprintf("v/%d.yaml", i), fmt.Sprintf("a%d", i), "one")
	}
	s.put("exact.yaml", "exact", "one")
	object := s.install("s", "v/*", "exact.yaml")
	const status = "update allowlistsynchronizers/status"
	assert.Equal(t, map[harness.Kind]int{harness.List: 1, harness.Stat: 1, harness.Read: 31}, s.bucket.TakeRequests().Counts())
	assert.Equal(t, map[string]int{"create workloadallowlists": 31, status: 1}, s.writes())

	s.syncNow("s")
	assert.Equal(t, map[harness.Kind]int{harness.List: 1, harness.Stat: 1}, s.bucket.TakeRequests().Counts())
	assert.Equal(t, map[string]int{status: 1}, s.writes())

	s.put("v/7.yaml", "a7", "two")
	s.syncNow("s")
	assert.Equal(t, map[harness.Kind]int{harness.List: 1, harness.Stat: 1, harness.Read: 1}, s.bucket.TakeRequests().Counts())
	assert.Equal(t, map[string]int{"update workloadallowlists": 1, status: 1}, s.writes())
	s.eventually(func(t *assert.CollectT) {
		assert.Equal(t, []string{
			"Installed: Installed 31 allowlists: a0, a1, a10, a11, a12, and 26 more", "Updated: Updated 1 allowlist: a7",
		}, s.events(object))
	})

	changes := s.watchAllowlists()
	s.stopManager()
	s.startManager()
	s.syncNow("s")
	assert.Empty(t, changes())
}

func TestASpecThatNeverGetsReadyStallsAndIsStillRetried(t *testing.T) {
	s := start(t)
	s.create(harness.Synchronizer("s", "typo.yaml"))
	object := s.reports("s", phases{"typo.yaml": failed})
	assert.WithinDuration(t, time.Now().Add(10*time.Minute), object.Status.ProgressDeadline.Time, patience)
	assert.Empty(t, condition(object, v1.ConditionStalled))

	// The deadline is kept in the status, so moving it there is as good as waiting.
	s.kubectl("", "patch", "allowlistsynchronizer/s", "--subresource=status", "--type=merge", "-p", `{"status": {"progressDeadline": "2020-01-01T00:00:00Z"}}`)
	s.eventually(func(t *assert.CollectT) {
		assert.Equal(t, v1.ReasonProgressDeadlineExceeded, condition(s.synchronizer("s"), v1.ConditionStalled).Reason)
	})
	assert.Contains(t, s.plugin(1, "wait", "s", "--timeout=1s"), "timed out")

	s.put("typo.yaml", "a", "one")
	object = s.ready("s")
	assert.Empty(t, condition(object, v1.ConditionStalled))
	assert.Nil(t, object.Status.ProgressDeadline)
}
