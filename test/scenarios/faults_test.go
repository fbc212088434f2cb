package scenarios

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/test/forms"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func (s *scenario) putMany(n int) images {
	want := images{}
	for i := range n {
		name := fmt.Sprintf("v-%d", i)
		s.put("v/"+name+".yaml", name, "one")
		want[name] = "one"
	}
	return want
}

func TestAFileReplacedBetweenListAndRead(t *testing.T) {
	s := start(t)
	s.put("v/a.yaml", "a", "one")
	replace := sync.OnceFunc(func() { s.put("v/a.yaml", "a", "two") })
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		if r.Kind == harness.Read {
			replace()
		}
		return harness.Fault{}
	})
	s.install("s", "v/*")
	assert.Equal(t, images{"a": "two"}, s.installed())
	assert.Equal(t, 1, s.writes()["update allowlistsynchronizers/status"], "no failure was reported on the way")
}

func TestACutDownloadInstallsNothingAndIsBounded(t *testing.T) {
	s := start(t)
	// The first half of this file is a valid file too.
	s.bucket.Put("a.yaml", harness.Allowlist("a", "one")+"---\n"+harness.Allowlist("b", "one"))
	var reads atomic.Int32
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return harness.Fault{Cut: r.Kind == harness.Read && reads.Add(1) <= 3}
	})
	s.create(harness.Synchronizer("s", "a.yaml"))
	assert.Equal(t, []string{"a", "b"}, entry(s.ready("s"), "a.yaml").Allowlists)
	s.eventually(func(t *assert.CollectT) {
		assert.Contains(t, strings.Join(s.events(s.synchronizer("s")), "\n"), "cut short")
	})
}

func TestADownloadThatEndsEarlyButCleanlyIsNeitherInstalledNorCached(t *testing.T) {
	s := start(t)
	first := harness.Allowlist("a", "one")
	s.bucket.Put("a.yaml", first+"---\n"+harness.Allowlist("b", "one"))
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return map[harness.Kind]harness.Fault{harness.Read: {Rewrite: func(body []byte) []byte { return body[:len(first)] }}}[r.Kind]
	})
	s.create(harness.Synchronizer("s", "a.yaml"))
	assert.Contains(t, entry(s.reports("s", phases{"a.yaml": failed}), "a.yaml").LastError, "cut short")
	assert.Empty(t, s.installed())
	s.bucket.Intercept(nil)
	s.holds(images{"a": "one", "b": "one"})
}

func TestSIGKILLInMidSync(t *testing.T) {
	s := start(t)
	want := s.putMany(120)
	changes := s.watchAllowlists()
	var creates atomic.Int32
	first := s.manager
	s.api.Intercept(func(c harness.Call) harness.APIFault {
		if c.Verb == "create" && creates.Add(1) == 60 {
			first.Kill()
		}
		return harness.APIFault{}
	})
	s.create(harness.Synchronizer("s", "v/*"))
	<-first.Done()
	assert.Less(t, len(s.installed()), len(want))
	assert.False(t, harness.Ready(s.synchronizer("s")))

	s.startManager()
	s.ready("s")
	assert.Equal(t, want, s.installed())
	assert.Len(t, changes(), len(want), "each was created once and never touched again")
}

func TestFailoverRewritesNothing(t *testing.T) {
	s := start(t, "--leader-elect")
	want := s.putMany(20)
	s.install("s", "v/*")
	changes := s.watchAllowlists()

	// One leader hands over on SIGTERM. The next is killed, and its lease has to run out.
	for _, end := range []func(*harness.Manager){
		func(m *harness.Manager) { require.NoError(t, m.Stop()) },
		func(m *harness.Manager) { m.Kill() },
	} {
		leader := s.manager
		standby := s.startManager()
		s.syncNow("s")
		assert.NotContains(t, standby.Log(), `"Syncing"`)
		end(leader)
		assert.True(t, harness.Ready(s.syncNow("s")))
	}
	assert.Empty(t, changes())
	assert.Equal(t, want, s.installed())
	s.stopManager()
}

func TestTheLargestStatusFitsInEtcd(t *testing.T) {
	// Under the race detector, the fake bucket takes a while to route 2,000 such names.
	s := prepare(t, "--sync-timeout=5m")
	s.useReleaseBuild()
	s.startManager()
	// "<" takes six bytes in JSON. Every name and path is as long as it may be.
	long := func(prefix string, i int) string {
		return fmt.Sprintf("%s/%04d%s.yaml", prefix, i, strings.Repeat("<", 1024-len(prefix)-10))
	}
	for i := range allowlist.MaxFiles - 1 {
		s.bucket.Put(long("v", i), forms.Clean+strings.Repeat("<", 200)+": 1\n")
	}
	s.put("v/good.yaml", "good", "one")
	object := harness.Synchronizer("s", "v/*")
	for i := range 255 {
		object.Spec.AllowlistPaths = append(object.Spec.AllowlistPaths, strings.ReplaceAll(long("missing", i), "<", "x"))
	}
	object.Annotations = map[string]string{"large": strings.Repeat("x", 250<<10)}
	s.create(object)

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		object = s.synchronizer("s")
		assert.Equal(t, "1/2255", object.Status.Installed)
	}, 5*time.Minute, time.Second)
	assert.Contains(t, condition(object, v1.ConditionReady).Message, "shortened")
	assert.NotEmpty(t, object.Status.ManagedAllowlistStatus)
	assert.Equal(t, images{"good": "one"}, s.installed())
}

// useReleaseBuild is for loads that the race detector would make ten times as large and slow.
func (s *scenario) useReleaseBuild() {
	binary, err := harness.BuildRelease("manager", s.TempDir())
	require.NoError(s, err)
	s.command = []string{binary}
}

func TestHostileFilesUnderAMemoryCap(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux enforces the limit on a process's data")
	}
	s := prepare(t)
	s.useReleaseBuild()
	s.command = append([]string{"sh", "-c", `ulimit -d 524288 && exec "$0" "$@"`}, s.command...)
	s.env = []string{"GOMAXPROCS=2"}
	s.startManager()

	want, bad := phases{"v/good.yaml": installed}, forms.Bad()
	s.put("v/good.yaml", "good", "one")
	bomb := gzipped(t, "", make([]byte, 200<<20))
	for i := range 25 {
		name := func(kind string) string {
			file := fmt.Sprintf("v/%s-%d.yaml", kind, i)
			want[file] = failed
			return file
		}
		for _, kind := range []string{"too large", "deep nesting", "alias expansion", "nested aliases", "pattern size"} {
			s.bucket.Put(name(kind), bad[kind].File)
		}
		s.bucket.Put(name("most nodes"), "["+strings.Repeat("a,", allowlist.MaxFileBytes/2-1)+"]")
		bomb.Name = name("gzip")
		s.bucket.PutObject(bomb)
	}
	s.create(harness.Synchronizer("s", "v/*"))
	s.reports("s", want)
	s.stopManager()
}

func TestValidFilesPastTheBoundOnMemoryFailAndDisplaceNothing(t *testing.T) {
	s := prepare(t, "--sync-timeout=5m")
	s.useReleaseBuild()
	s.startManager()
	// Long values make these cheap for the API server, for their weight.
	large := func(name string) string {
		return harness.Allowlist(name, "one") + "    args: [" + strings.Repeat("x", 250<<10) + "]\n"
	}
	s.bucket.Put("z.yaml", large("z"))
	s.install("first", "z.yaml")
	for i := range 300 {
		s.bucket.Put(fmt.Sprintf("v/%d.yaml", i), large(fmt.Sprint("a", i)))
	}
	s.create(harness.Synchronizer("s", "v/*"))
	s.eventually(func(t *assert.CollectT) {
		assert.Contains(t, condition(s.synchronizer("s"), v1.ConditionReady).Message, "limit of 64 MiB")
	})
	full := s.synchronizer("s").Status.Installed
	assert.Equal(t, "259/300", full)

	// A restart lets no more in, and an installed file can still change.
	s.stopManager()
	s.startManager()
	assert.Equal(t, full, s.syncNow("s").Status.Installed)
	s.bucket.Put("z.yaml", strings.Replace(large("z"), "one", "two", 1))
	assert.True(t, harness.Ready(s.syncNow("first")))

	s.setPaths("first")
	s.ready("first")
	assert.Equal(t, "260/300", s.syncNow("s").Status.Installed)
}
