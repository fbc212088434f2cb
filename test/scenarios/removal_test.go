package scenarios

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func TestErrorsRemoveNothing(t *testing.T) {
	s := start(t, "--sync-timeout=1500ms", "--removal-deadline=0s")
	s.put("v/a.yaml", "a", "one")
	s.put("v/b.yaml", "b", "one")
	s.put("exact.yaml", "exact", "one")
	s.install("s", "v/*", "exact.yaml")
	changes := s.watchAllowlists()

	for want, fault := range map[string]harness.Fault{
		"access denied":                        {Status: http.StatusForbidden},
		"bucket not found":                     {Status: http.StatusNotFound},
		"HTTP 429":                             {Status: http.StatusTooManyRequests},
		"HTTP 503":                             {Status: http.StatusServiceUnavailable},
		"--sync-timeout":                       {Hang: true},
		"unreachable":                          {Cut: true},
		"unusable answer: it is not a listing": {Status: http.StatusNoContent},
		"cannot list":                          {Status: http.StatusOK},
		"unusable answer: it is not ":          {Rewrite: func([]byte) []byte { return []byte("<html>Sign in</html>") }},
	} {
		s.bucket.FailAll(fault)
		object := s.syncNow("s")
		assert.Equal(t, phases{"v/a.yaml": stale, "v/b.yaml": stale, "exact.yaml": stale}, phasesOf(object), want)
		assert.Contains(t, entry(object, "v/a.yaml").LastError, "cannot list "+s.url("v/: "))
		assert.Contains(t, entry(object, "v/a.yaml").LastError, want)
		assert.Equal(t, "3/3", object.Status.Installed)
		assert.False(t, harness.Ready(object))
	}

	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		switch {
		case r.Kind == harness.Stat:
			return harness.Fault{Status: http.StatusNotFound}
		case r.LaterPage:
			return harness.Fault{Status: http.StatusServiceUnavailable}
		}
		return harness.Fault{PageSize: 1}
	})
	assert.Equal(t, phases{"v/a.yaml": stale, "v/b.yaml": stale, "exact.yaml": installed}, phasesOf(s.syncNow("s")), "a failed page and a bare 404")

	s.bucket.Intercept(nil)
	assert.True(t, harness.Ready(s.syncNow("s")))
	assert.Empty(t, changes())
}

func TestEachKindOfEvidenceRemoves(t *testing.T) {
	s := start(t, "--removal-deadline=300ms")
	s.bucket.Put("v/two.yaml", harness.Allowlist("kept", "one")+"---\n"+harness.Allowlist("undefined", "one"))
	s.put("v/deleted.yaml", "deleted", "one")
	s.put("v/commented.yaml", "commented", "one")
	s.put("exact.yaml", "exact", "one")
	s.put("w/a.yaml", "deselected", "one")
	s.put("x/a.yaml", "deselected-in-a-hang", "one")
	s.install("s", "v/*", "exact.yaml", "w/*", "x/*")

	s.put("v/two.yaml", "kept", "one")
	s.bucket.Delete("v/deleted.yaml")
	s.bucket.Put("v/commented.yaml", "# Withdrawn.\n")
	s.bucket.Delete("exact.yaml")
	object := s.syncNow("s")
	assert.Equal(t, failed, entry(object, "exact.yaml").Phase)
	assert.Equal(t, installed, entry(object, "v/commented.yaml").Phase)
	assert.Equal(t, images{"kept": "one", "deselected": "one", "deselected-in-a-hang": "one"}, s.installed())

	s.bucket.FailAll(harness.Fault{Status: http.StatusServiceUnavailable})
	s.setPaths("s", "v/*", "x/*")
	s.reports("s", phases{"v/two.yaml": stale, "x/a.yaml": stale})
	assert.NotContains(t, s.installed(), "deselected")

	s.bucket.FailAll(harness.Fault{Hang: true})
	s.setPaths("s", "v/*")
	s.reports("s", phases{"v/two.yaml": stale})
	assert.Equal(t, images{"kept": "one"}, s.installed())
}

func TestAMovedNameIsUpdatedInPlace(t *testing.T) {
	s := start(t)
	s.put("v/old.yaml", "a", "one")
	s.put("w/other.yaml", "other", "one")
	s.install("s", "v/*")
	s.install("neighbour", "w/*")
	uid, changes := s.allowlist("a").UID, s.watchAllowlists()

	// The new file cannot be downloaded at first.
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return map[harness.Kind]harness.Fault{harness.Read: {Status: http.StatusServiceUnavailable}}[r.Kind]
	})
	s.put("v/new.yaml", "a", "two")
	s.bucket.Delete("v/old.yaml")
	s.syncNow("s")
	s.bucket.Intercept(nil)
	s.holds(images{"a": "two", "other": "one"})

	// Then it moves to a directory whose synchronizer has no reason to look.
	s.put("w/a.yaml", "a", "three")
	s.bucket.Delete("v/new.yaml")
	s.syncNow("s")
	s.reports("neighbour", phases{"w/a.yaml": installed, "w/other.yaml": installed})

	assert.Equal(t, uid, s.allowlist("a").UID)
	assert.Equal(t, []string{"neighbour"}, s.allowlist("a").Owners())
	assert.Equal(t, []string{"MODIFIED a", "MODIFIED a"}, changes())
}

func TestInstallComesBeforeRemoval(t *testing.T) {
	s := start(t)
	s.put("v1/a.yaml", "agent-v1", "one")
	s.put("v2/a.yaml", "agent-v2", "two")
	s.install("s", "v1/*")
	changes := s.watchAllowlists()

	var refusals atomic.Int32
	s.api.Intercept(func(c harness.Call) harness.APIFault {
		if c.Verb == "create" && c.Resource == "workloadallowlists" && refusals.Add(1) < 4 {
			return harness.APIFault{Status: http.StatusInternalServerError}
		}
		return harness.APIFault{}
	})
	s.setPaths("s", "v2/*")
	s.holds(images{"agent-v2": "two"})
	assert.Equal(t, []string{"ADDED agent-v2", "DELETED agent-v1"}, changes())
}

func TestAFinalizerDoesNotKeepARevokedAllowlist(t *testing.T) {
	s := start(t)
	s.provide("a")
	s.stopManager()
	edit(s, s.allowlist("a"), func(a *v1.WorkloadAllowlist) { a.Finalizers = []string{"example.com/keep"} })
	s.setPaths("a")
	s.startManager()
	s.ready("a")
	assert.Empty(t, s.installed())
}

// pending waits until a synchronizer shows just one pending removal.
func (s *scenario) pending(name string) (removal v1.PendingRemoval) {
	s.Helper()
	s.eventually(func(t *assert.CollectT) {
		removals := s.synchronizer(name).Status.PendingRemovals
		require.Len(t, removals, 1)
		removal = removals[0]
	})
	return removal
}

func TestAPathSwappedForOneThatIsNotThereYetWaitsForIt(t *testing.T) {
	s := start(t, "--removal-deadline=1h")
	s.put("v1/a.yaml", "agent-v1", "one")
	object := s.install("s", "v1/*")
	changes := s.watchAllowlists()

	s.setPaths("s", "v2/*")
	removal := s.pending("s")
	assert.Equal(t, "agent-v1", removal.Name)
	assert.Contains(t, removal.Reason, s.url("v1/a.yaml is no longer selected"))
	assert.Contains(t, removal.Reason, "has no file at v2/*")
	assert.WithinDuration(t, time.Now().Add(time.Hour), removal.Deadline.Time, patience)
	assert.Contains(t, s.plugin(0, "status"), "Removing   agent-v1, by ")
	assert.NotContains(t, strings.Join(s.events(object), "\n"), "Removed")

	s.put("v2/a.yaml", "agent-v2", "two")
	assert.Empty(t, s.ready("s").Status.PendingRemovals)
	assert.Equal(t, []string{"ADDED agent-v2", "DELETED agent-v1"}, changes())
	s.eventually(func(t *assert.CollectT) {
		assert.Contains(t, s.events(object), "Removed: Removed 1 allowlist: agent-v1")
	})
}

func TestLettingGoOfASharedAllowlistIsNoRemoval(t *testing.T) {
	s := start(t)
	s.put("a.yaml", "a", "one")
	object := s.install("first", "a.yaml")
	s.install("second", "a.yaml")
	s.put("b.yaml", "b", "one")
	s.setPaths("first", "b.yaml")
	s.eventually(func(t *assert.CollectT) {
		assert.Equal(t, []string{"Installed: Installed 1 allowlist: a", "Installed: Installed 1 allowlist: b"}, s.events(object))
	})
}

func TestARestartInAnOutageDoesNotLoseARevocation(t *testing.T) {
	s := start(t, "--removal-deadline=1h")
	s.provide("a")
	s.bucket.Delete("a.yaml")
	s.syncNow("a")
	assert.Contains(t, s.pending("a").Reason, "is no longer in the bucket")

	s.manager.Kill()
	s.bucket.FailAll(harness.Fault{Status: http.StatusServiceUnavailable})
	s.startManager("--removal-deadline=500ms")
	s.holds(images{})
}

func TestASynchronizerThatCannotListKeepsNobodyElsesAllowlist(t *testing.T) {
	s := start(t, "--removal-deadline=500ms")
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return map[string]harness.Fault{"": {Status: http.StatusForbidden}}[r.Name]
	})
	s.provide("a")
	s.create(harness.Synchronizer("other", "*"))
	s.reports("other", phases{"*": failed})
	assert.Equal(t, []string{"a"}, s.allowlist("a").Owners())
	s.setPaths("a")
	s.holds(images{})
}

func TestAFailingProjectCheckKeepsNobodyElsesAllowlist(t *testing.T) {
	s := start(t, "--removal-deadline=500ms")
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return map[harness.Kind]harness.Fault{harness.BucketInfo: {Status: http.StatusForbidden}}[r.Kind]
	})
	s.provide("a")
	other := harness.Synchronizer("other", "*")
	other.Spec.ProjectNumber = harness.ProjectNumber
	s.create(other)
	lastError := entry(s.reports("other", phases{"*": failed}), "*").LastError
	assert.Contains(t, lastError, "needs storage.buckets.get")
	assert.NotContains(t, lastError, "objectViewer")

	s.setPaths("a")
	s.holds(images{})
}

func TestARemovalCostsTheOtherSynchronizersOneListingInAll(t *testing.T) {
	s := start(t, "--removal-deadline=1h")
	for i := range 10 {
		name := fmt.Sprint("team-", i)
		s.put(name+"/a.yaml", name+"-a", "one")
		s.put(name+"/b.yaml", name+"-b", "one")
		s.install(name, name+"/*")
	}
	s.bucket.TakeRequests()
	s.writes()
	s.bucket.Delete("team-0/a.yaml")
	s.syncNow("team-0")
	s.eventually(func(t *assert.CollectT) { assert.NotContains(t, s.installed(), "team-0-a") })
	assert.Equal(t, map[harness.Kind]int{harness.List: 2}, s.bucket.TakeRequests().Counts())
	assert.Equal(t, map[string]int{"delete workloadallowlists": 1, "update allowlistsynchronizers/status": 1}, s.writes())

	// That listing also finds a name that has only moved.
	changes := s.watchAllowlists()
	s.put("team-7/moved.yaml", "team-1-a", "two")
	s.bucket.Delete("team-1/a.yaml")
	s.syncNow("team-1")
	s.reports("team-7", phases{"team-7/a.yaml": installed, "team-7/b.yaml": installed, "team-7/moved.yaml": installed})
	assert.Equal(t, []string{"MODIFIED team-1-a"}, changes())
}

func TestARevocationGoesThroughWhileTheWatchIsStuck(t *testing.T) {
	s := start(t)
	s.provide("other")
	thaw := s.api.Freeze("workloadallowlists")
	s.provide("a")
	s.bucket.Put("a.yaml", "# Withdrawn.\n")
	s.syncNow("a")
	assert.Equal(t, images{"other": "one"}, s.installed())

	// The old events then bring nothing back.
	changes := s.watchAllowlists()
	thaw()
	s.delete(s.allowlist("other"))
	s.holds(images{"other": "one"})
	assert.Equal(t, []string{"DELETED other", "ADDED other"}, changes())
}
