package scenarios

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const (
	installed = v1.PhaseInstalled
	failed    = v1.PhaseFailed
	stale     = v1.PhaseStale
)

func TestInstallUpdateRemove(t *testing.T) {
	s := start(t)
	generation := s.put("v/a.yaml", "a", "one")
	s.bucket.Put("v/README.md", "not an allowlist")
	s.bucket.Put("v/folder/", "")
	object := s.install("s", "v/*", "v/a.yaml", "v/*")

	require.Len(t, object.Status.ManagedAllowlistStatus, 1)
	file := entry(object, "v/a.yaml")
	assert.Equal(t, generation, file.Generation)
	assert.Equal(t, []string{"a"}, file.Allowlists)
	assert.NotNil(t, file.LastSuccessfulSync)
	assert.Equal(t, "1/1", object.Status.Installed)
	assert.Equal(t, v1.ReasonSyncSuccessful, object.Status.Conditions[0].Reason)
	assert.Equal(t, 1, s.bucket.TakeRequests().Counts()[harness.Read])
	a := s.allowlist("a")
	assert.Equal(t, map[string]string{"auto.gke.io/managed-by-synchronizer-s": "true"}, a.Labels)
	assert.Equal(t, "gs://allowlists/v/a.yaml", a.Annotations[v1.SourceAnnotation])
	assert.Equal(t, strconv.FormatInt(generation, 10), a.Annotations[v1.SourceGenerationAnnotation])
	assert.Empty(t, a.OwnerReferences)
	assert.Empty(t, object.Finalizers)
	assert.Regexp(t, `NAME +READY +INSTALLED +REASON +LAST SYNC +AGE\ns +True +1/1 +SyncSuccessful`, s.kubectl("", "get", "allowlistsynchronizers"))
	assert.Contains(t, s.kubectl("", "get", "workloadallowlists"), "gs://allowlists/v/a.yaml")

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

func TestRule1OneBadFileHoldsBackNoOther(t *testing.T) {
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

func TestRule2ErrorsRemoveNothing(t *testing.T) {
	s := start(t, "--sync-timeout=1500ms", "--orphan-grace=0s")
	s.put("v/a.yaml", "a", "one")
	s.put("v/b.yaml", "b", "one")
	s.put("exact.yaml", "exact", "one")
	s.install("s", "v/*", "exact.yaml")
	changes := s.watchAllowlists()

	for want, fault := range map[string]harness.Fault{
		"access denied":    {Status: http.StatusForbidden},
		"bucket not found": {Status: http.StatusNotFound},
		"HTTP 429":         {Status: http.StatusTooManyRequests},
		"HTTP 503":         {Status: http.StatusServiceUnavailable},
		"--sync-timeout":   {Hang: true},
		"unreachable":      {Cut: true},
	} {
		s.bucket.FailAll(fault)
		object := s.syncNow("s")
		assert.Equal(t, phases{"v/a.yaml": stale, "v/b.yaml": stale, "exact.yaml": stale}, phasesOf(object), want)
		assert.Contains(t, entry(object, "exact.yaml").LastError, want)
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

func TestRule2EvidenceRemoves(t *testing.T) {
	s := start(t)
	s.bucket.Put("v/two.yaml", harness.Allowlist("kept", "one")+"---\n"+harness.Allowlist("undefined", "one"))
	s.put("v/deleted.yaml", "deleted", "one")
	s.put("exact.yaml", "exact", "one")
	s.put("w/a.yaml", "deselected", "one")
	s.put("x/a.yaml", "deselected-in-a-hang", "one")
	s.install("s", "v/*", "exact.yaml", "w/*", "x/*")

	s.put("v/two.yaml", "kept", "one")
	s.bucket.Delete("v/deleted.yaml")
	s.bucket.Delete("exact.yaml")
	assert.Equal(t, failed, entry(s.syncNow("s"), "exact.yaml").Phase)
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

func TestRule3AMovedNameIsUpdatedInPlace(t *testing.T) {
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

func TestRule3InstallComesBeforeRemoval(t *testing.T) {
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

func TestRule4SharedAllowlistsStayUntilTheLastLetsGo(t *testing.T) {
	s := start(t)
	long := strings.Repeat("long-", 20) + "name"
	s.put("v/a.yaml", "a", "one")
	s.install("first", "v/*")
	s.install(long, "v/a.yaml")
	assert.Equal(t, map[string]string{v1.ManagedByLabel("first"): "true", v1.ManagedByLabel(long): "true"}, s.allowlist("a").Labels)

	generation := s.put("v/a.yaml", "a", "two")
	s.syncNow("first")
	s.eventually(func(t *assert.CollectT) {
		assert.Equal(t, generation, entry(s.synchronizer(long), "v/a.yaml").Generation)
	})
	assert.Equal(t, 2, s.bucket.TakeRequests().Counts()[harness.Read], "one download per generation")

	s.setPaths("first")
	s.ready("first")
	assert.Equal(t, map[string]string{v1.ManagedByLabel(long): "true"}, s.allowlist("a").Labels)
	s.setPaths(long)
	s.holds(images{})
}

func TestRule5Conflicts(t *testing.T) {
	s := start(t)
	s.put("v/c.yaml", "a", "c")
	s.put("v/b.yaml", "a", "b")
	s.create(harness.Synchronizer("s", "v/*"))
	object := s.reports("s", phases{"v/b.yaml": installed, "v/c.yaml": failed})
	assert.Contains(t, entry(object, "v/c.yaml").LastError, "gs://allowlists/v/b.yaml")

	// An earlier path does not displace the installed file, and installs none of its other documents.
	s.bucket.Put("u/a.yaml", harness.Allowlist("a", "u")+"---\n"+harness.Allowlist("extra", "u"))
	s.create(harness.Synchronizer("rival", "u/*"))
	s.reports("rival", phases{"u/a.yaml": failed})
	assert.Equal(t, images{"a": "b"}, s.installed())

	changes := s.watchAllowlists()
	s.setPaths("s")
	s.reports("rival", phases{"u/a.yaml": installed})
	assert.ElementsMatch(t, []string{"MODIFIED a", "ADDED extra"}, changes())
}

func TestRule5AForeignAllowlistIsLeftAlone(t *testing.T) {
	s := start(t)
	foreign := &v1.WorkloadAllowlist{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	s.create(foreign)
	s.put("a.yaml", "a", "one")
	s.create(harness.Synchronizer("s", "a.yaml"))
	assert.Contains(t, entry(s.reports("s", phases{"a.yaml": failed}), "a.yaml").LastError, "did not install")
	s.setPaths("s")
	s.ready("s")
	assert.Equal(t, foreign.ResourceVersion, s.allowlist("a").ResourceVersion)

	s.setPaths("s", "a.yaml")
	s.reports("s", phases{"a.yaml": failed})
	s.delete(foreign)
	s.reports("s", phases{"a.yaml": installed})
}

func TestRule5ARenamedCopyIsLeftAlone(t *testing.T) {
	s := start(t)
	s.provide("a")
	copied := s.allowlist("a")
	copied.Name, copied.ResourceVersion = "copy", ""
	s.create(copied)
	s.syncNow("a")
	s.setPaths("a")
	s.ready("a")
	assert.Equal(t, images{"copy": "one"}, s.installed())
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

func TestRule10ReadyFallsWhileOtherWritesHang(t *testing.T) {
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

func TestRule6OrphansAreReleasedAcrossARestart(t *testing.T) {
	s := start(t)
	long := strings.Repeat("x", 60)
	s.put("a.yaml", "a", "one")
	s.put("b.yaml", "b", "one")
	s.install("stays", "b.yaml")
	s.delete(s.install(long, "a.yaml", "b.yaml"))
	s.syncNow("stays")
	s.stopManager()
	assert.Len(t, s.installed(), 2, "the grace period has not passed")

	s.startManager("--orphan-grace=200ms")
	s.holds(images{"b": "one"})
	s.eventually(func(t *assert.CollectT) { assert.Equal(t, []string{"stays"}, s.allowlist("b").Owners()) })
}

func TestRule6AbsenceIsConfirmedWithTheAPIServer(t *testing.T) {
	s := start(t, "--orphan-grace=1500ms")
	s.put("a.yaml", "a", "one")
	object := s.install("s", "a.yaml")
	changes := s.watchAllowlists()

	// The manager sees the deletion. Its cache then stops, and misses the return.
	var lists atomic.Int32
	s.api.Intercept(func(c harness.Call) harness.APIFault {
		if c.Verb == "list" && c.Resource == "allowlistsynchronizers" && lists.Add(1) == 1 {
			return harness.APIFault{Status: http.StatusInternalServerError}
		}
		if c.Verb == "list" && lists.Load() == 2 {
			s.Cleanup(s.api.Freeze("allowlistsynchronizers"))
			assert.NoError(t, stack.Client.Create(s.ctx, harness.Synchronizer("s", "a.yaml")))
		}
		return harness.APIFault{}
	})
	s.delete(object)
	s.eventually(func(t *assert.CollectT) { assert.GreaterOrEqual(t, lists.Load(), int32(3)) })
	assert.Empty(t, changes())
}

func TestRule7DriftIsUndoneWithoutTheBucket(t *testing.T) {
	s := start(t)
	s.put("a.yaml", "a", "one")
	s.install("s", "a.yaml")
	want := s.allowlist("a")
	s.bucket.TakeRequests()
	restored := func(t *assert.CollectT) {
		got := &v1.WorkloadAllowlist{}
		require.NoError(t, stack.Client.Get(s.ctx, client.ObjectKey{Name: "a"}, got))
		got.UID, got.ResourceVersion, got.Generation = want.UID, want.ResourceVersion, want.Generation
		got.CreationTimestamp, got.ManagedFields = want.CreationTimestamp, want.ManagedFields
		assert.Equal(t, want, got)
	}

	for _, tamper := range []func(*v1.WorkloadAllowlist){
		func(a *v1.WorkloadAllowlist) { a.Exemptions = append(a.Exemptions, "autogke-no-host-port") },
		func(a *v1.WorkloadAllowlist) { a.MatchingCriteria.HostPID = true },
		func(a *v1.WorkloadAllowlist) { a.Labels, a.Annotations = nil, nil },
		func(a *v1.WorkloadAllowlist) { a.Labels[v1.ManagedByLabel("s")] = "false" },
		func(a *v1.WorkloadAllowlist) { a.Labels[v1.ManagedByLabel("nobody")] = "true" },
		func(a *v1.WorkloadAllowlist) { a.Annotations["autopilot.gke.io/no-connect"] = "false" },
		func(a *v1.WorkloadAllowlist) { a.Annotations[v1.SourceAnnotation] = "gs://elsewhere/a.yaml" },
		func(a *v1.WorkloadAllowlist) { a.Finalizers = []string{"example.com/keep"} },
	} {
		edit(s, want.DeepCopy(), tamper)
		s.eventually(restored)
	}
	s.delete(want.DeepCopy())
	s.eventually(restored)
	assert.Empty(t, s.bucket.TakeRequests())

	// After a restart in an outage, the last good content comes from the cluster.
	s.stopManager()
	s.bucket.FailAll(harness.Fault{Status: http.StatusServiceUnavailable})
	s.startManager()
	s.reports("s", phases{"a.yaml": stale})
	s.delete(want.DeepCopy())
	s.eventually(restored)
}

func TestRule7AnEditMadeWhileDownIsNeverTakenForGood(t *testing.T) {
	s := start(t)
	s.put("a.yaml", "a", "one")
	s.install("s", "a.yaml")
	s.stopManager()
	edit(s, s.allowlist("a"), func(a *v1.WorkloadAllowlist) { a.MatchingCriteria.Containers[0].Image = "evil" })

	s.bucket.FailAll(harness.Fault{Status: http.StatusServiceUnavailable})
	s.startManager()
	assert.Contains(t, entry(s.reports("s", phases{"a.yaml": failed}), "a.yaml").LastError, "edited in the cluster")
	s.bucket.Intercept(nil)
	s.holds(images{"a": "one"})
}

func TestRule8PayOnlyForChange(t *testing.T) {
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
			"Installed: Installed 31 allowlists: exact, a0, a1, a10, a11, and 26 more", "Updated: Updated 1 allowlist: a7",
		}, s.events(object))
	})

	changes := s.watchAllowlists()
	s.stopManager()
	s.startManager()
	s.syncNow("s")
	assert.Empty(t, changes())
}

func TestRule9OnlyAllowedSources(t *testing.T) {
	s := start(t, "--allowed-sources=gs://allowlists/v/*,gs://partner/*")
	s.put("v/a.yaml", "a", "one")
	s.put("private/b.yaml", "b", "one")
	for _, bucket := range []string{"partner", "mine"} {
		s.bucket.PutObject(harness.Object{Bucket: bucket, Name: "x.yaml", Content: []byte(harness.Allowlist(bucket, "one"))})
		object := harness.Synchronizer(bucket, "*")
		object.Spec.BucketName = bucket
		s.create(object)
	}
	s.create(harness.Synchronizer("s", "v/*", "private/b.yaml", "*"))

	s.ready("partner")
	s.reports("s", phases{"v/a.yaml": installed, "private/b.yaml": failed, "*": failed})
	stalled := condition(s.reports("mine", phases{"*": failed}), v1.ConditionStalled)
	assert.Equal(t, metav1.ConditionTrue, stalled.Status)
	assert.Contains(t, stalled.Message, "--allowed-sources")
	assert.Equal(t, images{"a": "one", "partner": "one"}, s.installed())
	for _, request := range s.bucket.TakeRequests() {
		assert.True(t, request.Bucket == "partner" || strings.HasPrefix(request.Name, "v/"), "%+v", request)
	}

	// Back to the default: the partner's bucket is withdrawn, and all of ours is allowed.
	s.stopManager()
	s.flags = s.flags[:1]
	s.startManager()
	s.reports("partner", phases{"*": failed})
	s.holds(images{"a": "one", "b": "one"})
	assert.Empty(t, condition(s.ready("s"), v1.ConditionStalled))
}

func TestRule10ReadyFollowsTheAPIServer(t *testing.T) {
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
	generation := entry(s.ready("s"), "a.yaml").Generation
	s.put("a.yaml", "a", "two")
	file := entry(s.syncNow("s"), "a.yaml")
	assert.Equal(t, stale, file.Phase)
	assert.Equal(t, generation, file.Generation)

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

func TestProjectNumber(t *testing.T) {
	s := start(t)
	s.put("a.yaml", "a", "one")
	object := harness.Synchronizer("s", "a.yaml")
	object.Spec.ProjectNumber = 42
	s.create(object)
	assert.Contains(t, entry(s.reports("s", phases{"a.yaml": failed}), "a.yaml").LastError, "not to spec.projectNumber 42")
	for _, request := range s.bucket.TakeRequests() {
		assert.Equal(t, harness.BucketInfo, request.Kind)
	}

	s.install("neighbour", "a.yaml")
	assert.Equal(t, []string{"neighbour"}, s.allowlist("a").Owners())
	edit(s, object, func(o *v1.AllowlistSynchronizer) { o.Spec.ProjectNumber = harness.ProjectNumber })
	s.ready("s")
}
