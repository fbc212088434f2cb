package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func (s *scenario) suspend(name string) {
	s.Helper()
	s.kubectl("", "annotate", "allowlistsynchronizer/"+name, v1.SuspendAnnotation+"=true")
	s.eventually(func(t *assert.CollectT) {
		assert.Equal(t, metav1.ConditionTrue, condition(s.synchronizer(name), v1.ConditionSuspended).Status)
	})
}

func TestASuspendedSynchronizerTakesNothingNewEvenAfterARestart(t *testing.T) {
	s := start(t, "--poll-interval=100ms")
	s.put("v/a.yaml", "a", "one")
	s.put("v/b.yaml", "b", "one")
	s.put("w/c.yaml", "c", "one")
	s.install("s", "v/*", "w/*")
	s.suspend("s")
	assert.Contains(t, s.plugin(1, "sync", "s"), "s is suspended")
	s.stopManager()
	s.put("v/a.yaml", "a", "two")
	s.bucket.Delete("v/b.yaml")
	s.put("v/new.yaml", "new", "one")
	s.bucket.TakeRequests()
	require.NoError(t, s.startManager().WaitUntilSyncing(s.ctx))

	// Drift is undone, and removing a path uninstalls.
	s.setPaths("s", "v/*")
	s.reports("s", phases{"v/a.yaml": installed, "v/b.yaml": installed})
	s.delete(s.allowlist("a"))
	s.holds(images{"a": "one", "b": "one"})
	assert.Empty(t, s.bucket.TakeRequests())

	s.kubectl("", "annotate", "allowlistsynchronizer/s", v1.SuspendAnnotation+"-")
	s.holds(images{"a": "two", "new": "one"})
	assert.Empty(t, condition(s.reports("s", phases{"v/a.yaml": installed, "v/new.yaml": installed}), v1.ConditionSuspended))
}

func TestASharedFileFollowsTheSynchronizerThatIsNotSuspended(t *testing.T) {
	s := start(t)
	s.put("v/a.yaml", "a", "one")
	s.put("v/b.yaml", "b", "one")
	s.install("paused", "v/*")
	s.install("active", "v/*")
	s.suspend("paused")

	revision := s.put("v/a.yaml", "a", "two")
	s.bucket.Delete("v/b.yaml")
	s.syncNow("active")
	s.holds(images{"a": "two"})
	assert.Equal(t, revision, entry(s.reports("paused", phases{"v/a.yaml": installed}), "v/a.yaml").Revision)
	assert.Equal(t, []string{"active", "paused"}, s.allowlist("a").Owners())
}

func TestASuspendedSynchronizerThatLosesANameIsNotReady(t *testing.T) {
	s := start(t)
	s.putMany(2)
	s.install("s", "v/*")
	s.suspend("s")
	thaw := s.api.Freeze("workloadallowlists")
	s.delete(s.allowlist("v-0"))
	s.create(&v1.WorkloadAllowlist{Name: "v-0"})
	thaw()
	s.reports("s", phases{"v/v-0.yaml": failed, "v/v-1.yaml": installed})
}

func TestSuspendingBeforeTheFirstStatusHidesNoBadFile(t *testing.T) {
	s := start(t)
	s.put("v/a.yaml", "a", "one")
	s.bucket.Put("v/broken.yaml", "{")
	s.bucket.Put("w/withdrawn.yaml", "# Withdrawn.")
	writing, release := make(chan struct{}), make(chan struct{})
	s.api.Intercept(func(c harness.Call) harness.APIFault {
		if c.Verb == "create" && c.Resource == "workloadallowlists" {
			close(writing)
			<-release
		}
		return harness.APIFault{}
	})
	s.create(harness.Synchronizer("s", "v/*", "w/*"))
	<-writing
	s.kubectl("", "annotate", "allowlistsynchronizer/s", v1.SuspendAnnotation+"=true")
	// The watch is in order, so the suspension has been seen once this has.
	s.install("marker")
	close(release)
	s.reports("s", phases{"v/a.yaml": installed, "v/broken.yaml": failed, "w/withdrawn.yaml": installed})
}

func TestSuspendingMakesNothingReady(t *testing.T) {
	s := start(t)
	s.put("v/a.yaml", "a", "one")
	s.bucket.Put("v/broken.yaml", "{")
	s.create(harness.Synchronizer("s", "v/*"))
	s.reports("s", phases{"v/a.yaml": installed, "v/broken.yaml": failed})
	s.suspend("s")
	s.stopManager()
	require.NoError(t, s.startManager().WaitUntilSyncing(s.ctx))

	s.put("w/b.yaml", "b", "one")
	s.setPaths("s", "v/*", "w/*")
	object := s.reports("s", phases{"v/a.yaml": installed, "v/broken.yaml": failed, "w/*": failed})
	assert.Contains(t, entry(object, "v/broken.yaml").LastError, "not valid YAML")
	assert.Contains(t, entry(object, "w/*").LastError, "suspended")
}
