package scenarios

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/signed"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

// publisher has a key that the scenario's manager trusts.
type publisher struct {
	*scenario
	*harness.Signer
	keyFile string
}

// requireSignatures takes effect with the next manager.
func (s *scenario) requireSignatures() *publisher {
	p := &publisher{s, harness.NewSigner(), filepath.Join(s.TempDir(), "keys.pem")}
	p.trust(p.PEM)
	s.flags = append(s.flags, "--trusted-keys="+p.keyFile)
	return p
}

func startSigned(t *testing.T, flags ...string) (*scenario, *publisher) {
	s := prepare(t, flags...)
	p := s.requireSignatures()
	s.startManager()
	return s, p
}

func (p *publisher) trust(keys ...string) {
	require.NoError(p, os.WriteFile(p.keyFile+".new", []byte(strings.Join(keys, "")), 0o600))
	require.NoError(p, os.Rename(p.keyFile+".new", p.keyFile))
}

// textsOf gives each allowlist a file v/NAME.yaml.
func textsOf(release images) map[string]string {
	texts := map[string]string{}
	for name, image := range release {
		texts["v/"+name+".yaml"] = harness.Allowlist(name, image)
	}
	return texts
}

func (p *publisher) putFiles(release images) {
	for file, text := range textsOf(release) {
		p.bucket.Put(file, text)
	}
}

func (p *publisher) putIndex(release images) (bundle string) {
	bundle = p.Index(p.bucket.Bucket(), time.Now(), textsOf(release))
	p.bucket.Put(signed.ObjectName, bundle)
	return bundle
}

func (p *publisher) publish(release images) (bundle string) {
	p.putFiles(release)
	return p.putIndex(release)
}

func (s *scenario) exports(sample string) {
	s.Helper()
	s.eventually(func(t *assert.CollectT) {
		page, _ := harness.Get(s.ctx, s.manager.Metrics+"/metrics")
		assert.True(t, strings.Contains(page, sample+"\n"), sample)
	})
}

func TestAFileMustBeListedByTheIndex(t *testing.T) {
	s, p := startSigned(t)
	p.publish(images{"a": "one", "b": "one"})
	object := s.install("s", "v/*")
	require.NotNil(t, object.Status.Index)
	assert.EqualValues(t, 2, object.Status.Index.Files)
	assert.Contains(t, s.plugin(0, "status"), "signed by the key "+object.Status.Index.SignedBy[:16])
	changes := s.watchAllowlists()

	s.put("v/a.yaml", "a", "edited")
	s.put("v/added.yaml", "added", "one")
	s.put("v/copied.yaml", "b", "one")
	object = s.syncNow("s")
	assert.Equal(t, phases{"v/a.yaml": stale, "v/b.yaml": installed, "v/added.yaml": failed, "v/copied.yaml": failed}, phasesOf(object))
	assert.Regexp(t, `not signed: its SHA-256 is \w{12}, but the index of \S+ lists \w{12}`, entry(object, "v/a.yaml").LastError)
	assert.Contains(t, entry(object, "v/copied.yaml").LastError, "does not list this path")
	assert.Empty(t, changes())

	// Leaving the index revokes, whatever is in the bucket.
	p.publish(images{"a": "one"})
	s.syncNow("s")
	assert.Equal(t, images{"a": "one"}, s.installed())
}

func TestASignedFileThatIsWithheldIsNotReady(t *testing.T) {
	s, p := startSigned(t)
	p.publish(images{"a": "one", "b": "one"})
	s.install("s", "v/*")
	s.bucket.Delete("v/b.yaml")
	assert.Contains(t, entry(s.syncNow("s"), "v/b.yaml").LastError, "the index lists this file, but the bucket lacked it")
	s.holds(images{"a": "one"})
	s.create(harness.Synchronizer("later", "v/*"))
	s.reports("later", phases{"v/a.yaml": installed, "v/b.yaml": failed})

	p.putFiles(images{"b": "one"})
	s.ready("s")
	s.ready("later")
}

func TestTheSameIndexUploadedAgainDoesNotHideAWithheldFile(t *testing.T) {
	s, p := startSigned(t, "--sync-timeout=1h", "--removal-deadline=0s")
	bundle := p.publish(images{"a": "one", "b": "one"})
	s.install("s", "v/*")
	s.bucket.Delete("v/b.yaml")
	first := s.syncNow("s").Status.Index.Revision

	s.bucket.Intercept(func(r harness.Request) harness.Fault { return harness.Fault{Hang: r.Kind == harness.List} })
	s.bucket.Put(signed.ObjectName, bundle+" ")
	s.kubectl("", "annotate", "--overwrite", "allowlistsynchronizer/s", v1.SyncRequestAnnotation+"=hangs")
	var object *v1.AllowlistSynchronizer
	s.eventually(func(t *assert.CollectT) {
		object = s.synchronizer("s")
		assert.NotEqual(t, first, object.Status.Index.Revision)
	})
	assert.False(t, harness.Ready(object))
	assert.Contains(t, entry(object, "v/b.yaml").LastError, "when it was last listed")
}

func TestABadIndexRemovesNothingAndIsNotReady(t *testing.T) {
	s, p := startSigned(t, "--removal-deadline=0s")
	older := p.Index(s.bucket.Bucket(), time.Now(), nil)
	good := p.publish(images{"a": "one"})
	s.install("s", "v/*")
	changes, refused := s.watchAllowlists(), fmt.Sprintf("allowlistsync_index_refused{bucket=%q}", s.bucket.Bucket())

	for want, bundle := range map[string]string{
		"not a Sigstore bundle": "{",
		"not by a trusted key":  harness.NewSigner().Index(s.bucket.Bucket(), time.Now(), nil),
		"for another bucket":    p.Index("s3://"+harness.DefaultBucket, time.Now(), nil),
		"in the future":         p.Index(s.bucket.Bucket(), time.Now().Add(time.Hour), nil),
		"older than the newest": older,
		"it is no index":        p.Sign([]byte(`{"predicateType": "https://slsa.dev/provenance/v1"}`)),
		"the limit of 8 MiB":    good + strings.Repeat(" ", signed.MaxBytes),
	} {
		s.bucket.Put(signed.ObjectName, bundle)
		object := s.syncNow("s")
		assert.Equal(t, phases{"v/a.yaml": stale}, phasesOf(object), want)
		assert.Contains(t, condition(object, v1.ConditionReady).Message, want)
	}
	s.exports(refused + " 1")

	// A restart forgets neither what is installed nor how new the index was.
	s.bucket.Put(signed.ObjectName, older)
	s.stopManager()
	s.startManager()
	assert.Contains(t, entry(s.syncNow("s"), "v/a.yaml").LastError, "older than the newest")
	s.bucket.Delete(signed.ObjectName)
	assert.Contains(t, entry(s.syncNow("s"), "v/a.yaml").LastError, "it is missing")

	s.bucket.Put(signed.ObjectName, good)
	assert.True(t, harness.Ready(s.syncNow("s")))
	s.exports(refused + " 0")
	assert.Empty(t, changes())
}

func TestFilesAndIndexMayComeInEitherOrder(t *testing.T) {
	s, p := startSigned(t)
	p.publish(images{"a": "one", "b": "one"})
	s.install("s", "v/*")
	changes := s.watchAllowlists()
	awaits := func(reason string) {
		removals := s.syncNow("s").Status.PendingRemovals
		require.Len(t, removals, 1)
		assert.Contains(t, removals[0].Reason, reason)
	}

	p.putIndex(images{"a": "two", "b": "one"})
	awaits("the index lists a file that has yet to arrive")
	p.putFiles(images{"a": "two"})
	s.holds(images{"a": "two", "b": "one"})

	p.putFiles(images{"c": "one"})
	s.syncNow("s")
	s.bucket.Delete("v/b.yaml")
	awaits("a file whose index has yet to arrive")
	p.putIndex(images{"a": "two", "c": "one"})
	s.holds(images{"a": "two", "c": "one"})
	assert.Equal(t, []string{"MODIFIED a", "ADDED c", "DELETED b"}, changes())
}

func TestAWriterCannotHoldOnToWhatHasLeftTheIndex(t *testing.T) {
	s, p := startSigned(t, "--poll-interval=100ms", "--removal-deadline=300ms")
	p.publish(images{"broken": "one", "withheld": "one", "paused": "one", "kept": "one"})
	s.install("s", "v/broken.yaml", "v/withheld.yaml", "v/kept.yaml")
	s.install("paused", "v/paused.yaml")
	s.suspend("paused")

	s.bucket.Put("v/broken.yaml", "{")
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return map[string]harness.Fault{"v/withheld.yaml": {Status: http.StatusServiceUnavailable}}[r.Name]
	})
	p.putIndex(images{"broken": "two", "withheld": "two", "paused": "two", "kept": "one"})
	s.holds(images{"kept": "one"})
	s.reports("paused", phases{"v/paused.yaml": failed})
}

func TestARevocationByTheIndexOutlastsARestartWithoutIt(t *testing.T) {
	s, p := startSigned(t)
	p.publish(images{"a": "one"})
	s.install("s", "v/*")
	p.putIndex(images{"a": "two"})
	require.Len(t, s.syncNow("s").Status.PendingRemovals, 1)
	s.exports(`allowlistsync_synchronizer_pending_removals{synchronizer="s"} 1`)
	s.exports(fmt.Sprintf(`allowlistsync_synchronizer_removal_deadline_timestamp_seconds{synchronizer="s"} %g`, float64(s.synchronizer("s").Status.PendingRemovals[0].Deadline.Unix())))
	s.manager.Kill()
	s.bucket.Delete(signed.ObjectName)
	s.startManager("--removal-deadline=100ms")
	s.holds(images{})
}

func TestKeysRotateWithoutARestart(t *testing.T) {
	s, p := startSigned(t, "--removal-deadline=100ms")
	release := images{"a": "one"}
	p.publish(release)
	s.install("s", "v/*")
	changes, first := s.watchAllowlists(), p.Signer

	p.Signer = harness.NewSigner()
	p.trust(first.PEM, p.PEM)
	p.putIndex(release)
	assert.True(t, harness.Ready(s.syncNow("s")))
	p.trust(p.PEM)
	assert.True(t, harness.Ready(s.syncNow("s")))

	// A file that was cut short is an accident.
	p.trust(first.PEM, p.PEM[:60])
	assert.Contains(t, entry(s.reports("s", phases{"v/a.yaml": stale}), "v/a.yaml").LastError, "cannot read --trusted-keys")
	assert.Empty(t, changes())

	p.trust(first.PEM)
	s.holds(images{})
	p.trust(p.PEM)
	s.holds(release)

	// Nor does it help to hide the index while no manager runs.
	s.stopManager()
	s.bucket.Delete(signed.ObjectName)
	p.trust(first.PEM)
	s.startManager()
	s.holds(images{})
}

func TestTurningSigningOnLeavesNoGap(t *testing.T) {
	s := start(t)
	for _, name := range []string{"a", "paused", "unlisted"} {
		s.put("v/"+name+".yaml", name, "one")
	}
	s.install("s", "v/a.yaml", "v/unlisted.yaml")
	s.install("paused", "v/paused.yaml")
	s.suspend("paused")
	s.stopManager()
	// As an older release left them.
	s.kubectl("", "annotate", "workloadallowlists", "--all", v1.SourceSHA256Annotation+"-")
	changes := s.watchAllowlists()
	s.startManager()
	s.syncNow("s")
	assert.Empty(t, changes(), "an upgrade alone rewrites nothing")
	s.stopManager()

	changes = s.watchAllowlists()
	s.requireSignatures().putIndex(images{"a": "one", "paused": "one"})
	s.startManager()
	s.holds(images{"a": "one", "paused": "one"})
	s.eventually(func(t *assert.CollectT) {
		assert.NotEmpty(t, s.allowlist("paused").Annotations[v1.SourceSHA256Annotation])
	})
	assert.ElementsMatch(t, []string{"MODIFIED a", "MODIFIED paused", "DELETED unlisted"}, changes())
	s.reports("paused", phases{"v/paused.yaml": installed})
}

func TestAnOutageIsNoEvidenceAgainstAnAllowlistOfAnOlderRelease(t *testing.T) {
	s := start(t, "--removal-deadline=0s")
	for _, name := range []string{"a", "paused", "replaced"} {
		s.put("v/"+name+".yaml", name, "one")
	}
	s.install("s", "v/a.yaml")
	s.install("paused", "v/paused.yaml", "v/replaced.yaml")
	s.suspend("paused")
	s.stopManager()
	s.kubectl("", "annotate", "workloadallowlists", "--all", v1.SourceSHA256Annotation+"-")
	changes := s.watchAllowlists()
	s.requireSignatures().publish(images{"a": "one", "paused": "one", "replaced": "two"})
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return map[bool]harness.Fault{true: {Status: http.StatusServiceUnavailable}}[r.Name != signed.ObjectName]
	})
	s.startManager()
	assert.Equal(t, phases{"v/a.yaml": stale}, phasesOf(s.syncNow("s")))
	assert.Len(t, s.installed(), 3)

	s.bucket.Intercept(nil)
	s.holds(images{"a": "one", "paused": "one"})
	assert.NotContains(t, changes(), "DELETED a")
	assert.NotContains(t, changes(), "DELETED paused")
}

func TestAnOutageOfTheIndexDoesNotEndTheWaitForAFile(t *testing.T) {
	s, p := startSigned(t)
	p.publish(images{"a": "one"})
	s.install("s", "v/*")
	changes := s.watchAllowlists()
	p.putIndex(images{"a": "two"})
	require.Len(t, s.syncNow("s").Status.PendingRemovals, 1)
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return map[string]harness.Fault{signed.ObjectName: {Status: http.StatusForbidden}}[r.Name]
	})
	s.syncNow("s")
	s.exports(fmt.Sprintf("allowlistsync_index_refused{bucket=%q} 1", s.bucket.Bucket()))
	p.putFiles(images{"a": "two"})
	require.Len(t, s.syncNow("s").Status.PendingRemovals, 1)
	s.bucket.Intercept(nil)
	s.holds(images{"a": "two"})
	assert.Equal(t, []string{"MODIFIED a"}, changes())
}

func TestAScanThatMissesAFileLooksForANewIndex(t *testing.T) {
	s := prepare(t, "--subscription="+harness.Subscription)
	pubsub := harness.StartPubSub(harness.FreeAddress())
	defer pubsub.Close()
	require.NoError(t, pubsub.CreateSubscription(s.ctx))
	p := s.requireSignatures()
	s.env = pubsub.Env()
	p.publish(images{"a": "one", "b": "one"})
	s.startManager()
	s.install("s", "v/*")
	changes := s.watchAllowlists()

	p.putIndex(images{"a": "one", "c": "one"})
	s.bucket.Delete("v/b.yaml")
	pubsub.Notify("OBJECT_DELETE", harness.DefaultBucket, "v/b.yaml")
	s.reports("s", phases{"v/a.yaml": installed, "v/c.yaml": failed})
	p.putFiles(images{"c": "one"})
	s.holds(images{"a": "one", "c": "one"})
	assert.Equal(t, []string{"ADDED c", "DELETED b"}, changes())
}

func TestASlowScanDoesNotHideARevocation(t *testing.T) {
	s, p := startSigned(t, "--sync-timeout=1h", "--removal-deadline=1h")
	p.publish(images{"a": "one"})
	s.install("s", "v/*")
	for i := range 1000 {
		s.bucket.Put(fmt.Sprintf("v/%d.txt", i), "")
	}
	s.bucket.SetLatency(200 * time.Millisecond)
	s.bucket.FailAll(harness.Fault{PageSize: 1})
	p.putIndex(images{"a": "two"})
	s.kubectl("", "annotate", "allowlistsynchronizer/s", v1.SyncRequestAnnotation+"=now")
	assert.Len(t, s.reports("s", phases{"v/a.yaml": failed}).Status.PendingRemovals, 1)
}

func TestADeletedRecordIsWrittenAgain(t *testing.T) {
	s, p := startSigned(t)
	older := p.Index(s.bucket.Bucket(), time.Now(), nil)
	p.publish(images{"a": "one"})
	s.install("s", "v/*")
	s.kubectl("", "delete", "configmap/allowlistsync-indexes", "-n", harness.Namespace)
	s.syncNow("s")
	s.stopManager()
	s.bucket.Put(signed.ObjectName, older)
	s.startManager()
	assert.Contains(t, entry(s.syncNow("s"), "v/a.yaml").LastError, "older than the newest")
}

func TestAnIdlePollChecksTheIndexOnceForTheBucket(t *testing.T) {
	const synchronizers, polls = 5, 10
	s, p := startSigned(t, "--poll-interval=200ms")
	p.publish(images{"a": "one"})
	for i := range synchronizers {
		s.install(fmt.Sprint("s", i), "v/*")
	}
	for _, index := range []string{"valid", "missing"} {
		s.bucket.TakeRequests()
		var requests harness.Requests
		s.eventually(func(t *assert.CollectT) {
			requests = append(requests, s.bucket.TakeRequests()...)
			assert.GreaterOrEqual(t, requests.Counts()[harness.List], synchronizers*polls)
		})
		assert.Less(t, requests.Counts()[harness.Stat], requests.Counts()[harness.List]/2, index)
		assert.Zero(t, requests.Counts()[harness.Read], index)
		s.bucket.Delete(signed.ObjectName)
	}
}

func TestAnIndexThatCannotBeRecordedStillRevokes(t *testing.T) {
	s, p := startSigned(t)
	p.publish(images{"a": "one", "b": "one"})
	s.install("s", "v/*")
	s.api.Intercept(func(c harness.Call) harness.APIFault {
		return map[string]harness.APIFault{"configmaps": {Status: http.StatusInternalServerError}}[c.Resource]
	})
	assert.True(t, harness.Ready(s.syncNow("s")), "the index in force is recorded already")
	s.bucket.Delete("v/b.yaml")
	p.putIndex(images{"a": "one"})
	assert.Contains(t, condition(s.syncNow("s"), v1.ConditionReady).Message, "cannot record the index's time")
	s.holds(images{"a": "one"})
	s.api.Intercept(nil)
	s.ready("s")
}
