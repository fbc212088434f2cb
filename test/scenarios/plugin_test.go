package scenarios

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

// plugin runs it through the real kubectl, checks its exit code, and returns all its output.
func (s *scenario) plugin(exitCode int, args ...string) string {
	s.Helper()
	cmd := s.stack.Command(filepath.Join(s.stack.Assets, "kubectl"), append([]string{"allowlist"}, args...)...)
	out, _ := cmd.CombinedOutput()
	assert.Equal(s, exitCode, cmd.ProcessState.ExitCode(), "%v:\n%s", args, out)
	return string(out)
}

func TestPluginStatusAndSync(t *testing.T) {
	s := start(t)
	s.provide("a-good")
	s.put("v/a.yaml", "a", "one")
	s.install("z-bad", "v/*")
	s.bucket.Put("v/z\x1b[2J.yaml", "")

	out := s.plugin(1, "sync", "z-bad")
	assert.Contains(t, out, "z-bad: NotReady, 1/2 installed")
	assert.Regexp(t, `^z-bad: NotReady, 1/2 installed, last sync \w+ ago
  Failed     v/z\\x1b\[2J.yaml
             the file is empty; to withdraw its allowlists, delete it or leave a comment in it
  Installed  v/a.yaml

a-good: Ready, 1/1 installed, last sync \w+ ago
  Installed  a-good.yaml
$`, s.plugin(0, "status"))

	var statuses []struct {
		Name  string
		Ready bool
	}
	require.NoError(t, json.Unmarshal([]byte(s.plugin(0, "status", "a-good", "-o", "json")), &statuses))
	assert.Equal(t, "[{a-good true}]", fmt.Sprint(statuses))
	assert.Contains(t, s.plugin(0, "status", "-o", "yaml"), "phase: Failed")
	assert.Contains(t, s.plugin(2, "status", "nope"), `"nope" not found`)
	assert.Contains(t, s.plugin(2, "status", "-o", "xml"), "json or yaml")
	assert.Contains(t, s.plugin(0, "__complete", "sync", ""), "a-good\nz-bad\n")
	assert.Contains(t, s.plugin(0, "__complete", "wait", "allowlist/"), "allowlist/a-good\n")

	s.bucket.Delete("v/z\x1b[2J.yaml")
	assert.Contains(t, s.plugin(0, "sync", "z-bad"), "z-bad: Ready, 1/1 installed")
	s.stopManager()
	assert.Contains(t, s.plugin(1, "sync", "z-bad", "--timeout=500ms"), "timed out")
}

func TestPluginWait(t *testing.T) {
	s := start(t)
	waiter, err := harness.Start(s.stack.Dir, s.stack.Command(s.stack.PluginBinary, "wait", "s", "allowlist/later", "rollout/r", "--timeout=1m"))
	require.NoError(t, err)
	defer waiter.Kill()
	says := func(want string) {
		s.eventually(func(t *assert.CollectT) { assert.Contains(t, waiter.Log(), want) })
	}
	says("waiting: synchronizer/s does not exist")
	s.installArgo()
	s.argo("Rollout", "r", requires("other"), "spec: {}")
	says("waiting: synchronizer/other does not exist")
	s.create(harness.Synchronizer("s", "later.yaml"))
	says("waiting: synchronizer/s is not Ready: 0 of 1 file installed; later.yaml: file not found")
	assert.Contains(t, s.plugin(1, "wait", "s", "--timeout=300ms"), "timed out after 300ms: synchronizer/s is not Ready")

	s.provide("other")
	s.put("later.yaml", "later", "one")
	<-waiter.Done()
	require.NoError(t, waiter.Stop())
	assert.True(t, strings.HasSuffix(waiter.Log(), "synchronizer/s: ready\nallowlist/later: ready\nrollout/default/r: ready\n"), waiter.Log())
	assert.Contains(t, s.plugin(0, "wait", "s", "--timeout=0", "-o", "json"), `"open": true`)

	stalled := harness.Synchronizer("stalled", "*")
	stalled.Spec.BucketName = "elsewhere"
	s.create(stalled)
	assert.Contains(t, s.plugin(1, "wait", "stalled"), "--allowed-sources")
	assert.Contains(t, s.plugin(2, "wait", "s", "--as=nobody"), `User "nobody" cannot list`)
	assert.Contains(t, s.plugin(2, "wait", "s", "--timeout=0", "--server=https://"+harness.FreeAddress()), "connection refused")
	assert.Contains(t, s.plugin(2, "wait", "pod/x"), "the kind must be")
}

func TestPluginDeps(t *testing.T) {
	s := start(t)
	s.provide("one")
	s.put("b.yaml", "b", "one")
	s.install("two", "one.yaml", "b.yaml")
	assert.Contains(t, s.plugin(0, "deps"), "allowlist/b", "without Argo")

	s.installArgo()
	s.argo("Application", "app", requires("two,missing"), `spec: {`+local+`}`)
	s.argo("Rollout", "r", "", `spec: {template: {metadata: {labels: `+matching("b")+`}}}`)
	two := `synchronizer/two (Ready)
├── allowlist/b  gs://allowlists/b.yaml
│   └── rollout/default/r
├── allowlist/one  gs://allowlists/one.yaml  (also kept by one)
└── application/default/app
`
	assert.Equal(t, `synchronizer/one (Ready)
└── allowlist/one  gs://allowlists/one.yaml  (also kept by two)
`+two+`synchronizer/missing (NotFound)
└── application/default/app
`, s.plugin(0, "deps", "-n", "default"))
	assert.Equal(t, two, s.plugin(0, "deps", "two", "-n", "default"))
	assert.NotContains(t, s.plugin(0, "deps", "-n", "kube-system"), "rollout")

	s.api.Intercept(func(c harness.Call) harness.APIFault {
		return map[string]harness.APIFault{"rollouts": {Status: http.StatusForbidden}}[c.Resource]
	})
	kubeconfig, err := s.stack.WriteKubeconfig(s.api.Config)
	require.NoError(t, err)
	assert.Contains(t, s.plugin(2, "deps", "--kubeconfig", kubeconfig), "the tree is incomplete")
}

// installGoogleCRDs installs our CRDs less the fields that Google's do not have.
func (s *scenario) installGoogleCRDs() {
	for _, plural := range []string{"allowlistsynchronizers", "workloadallowlists"} {
		crd := s.parse(harness.ReadFile(s, harness.Path("config", "crd", "auto.gke.io_"+plural+".yaml")))
		version := crd.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)
		for _, field := range []string{
			"default", "properties.observedGeneration", "properties.installed", "properties.lastHandledSyncRequest",
			"properties.pendingRemovals", "properties.progressDeadline",
			"properties.managedAllowlistStatus.items.properties.allowlists",
		} {
			unstructured.RemoveNestedField(version, strings.Split("schema.openAPIV3Schema.properties.status."+field, ".")...)
		}
		s.create(crd)
		s.kubectl("", "wait", "--for=condition=Established", "crd/"+crd.GetName())
	}
}

func TestObserveOnlyBesideGooglesController(t *testing.T) {
	s := prepareEmpty(t, "--observe-only", "--bucket=")
	assert.Contains(t, s.refusal("--observe-only"), "the CRD for AllowlistSynchronizer (auto.gke.io/v1) is not installed")
	assert.Contains(t, s.plugin(2, "status"), "does not have the CRD")
	s.installGoogleCRDs()
	assert.Contains(t, s.refusal("--bucket=b"), "the CRDs are Google's, so Google's controller syncs this cluster; run with --observe-only")
	require.NoError(t, s.stack.InstallArgoStandIns())
	s.startManager()

	s.put("a.yaml", "a", "one")
	s.create(harness.Synchronizer("s", "a.yaml"))
	rollout := s.argo("Rollout", "r", requires("s"), `spec: {template: {metadata: {labels: `+matching("a")+`}}}`)
	s.gateIs("rollouts/default/r", gate.Pending)
	s.eventually(func(t *assert.CollectT) { assert.NotEmpty(t, s.events(rollout)) })

	// The test plays Google's controller.
	s.kubectl(harness.Allowlist("a", "one"), "apply", "-f", "-")
	report := func(at string) {
		s.kubectl("", "patch", "allowlistsynchronizer/s", "--subresource=status", "--type=merge", "-p", `{"status": {"lastSyncAttempt": "`+at+`",
			"conditions": [{"type": "Ready", "status": "True", "reason": "SyncSuccessful", "message": "", "observedGeneration": 1, "lastTransitionTime": "`+at+`"}],
			"managedAllowlistStatus": [{"filePath": "a.yaml", "generation": 1, "phase": "Installed"}]}}`)
	}
	report("2026-01-01T00:00:00Z")
	s.gateIs("rollouts/default/r", gate.Met)
	s.plugin(0, "wait", "s", "rollout/r")
	assert.Contains(t, s.plugin(0, "status"), "s: Ready, 1/1 installed")
	assert.Contains(t, s.plugin(0, "deps"), "allowlist/a\n└── rollout/default/r\n")

	sync, err := harness.Start(s.stack.Dir, s.stack.Command(s.stack.PluginBinary, "sync", "s"))
	require.NoError(t, err)
	defer sync.Kill()
	s.eventually(func(t *assert.CollectT) { assert.Contains(t, sync.Log(), "Waiting for its next poll") })
	report("2026-01-01T00:10:00Z")
	<-sync.Done()
	require.NoError(t, sync.Stop())

	s.setPaths("s", "b.yaml")
	s.gateIs("rollouts/default/r", gate.Pending)
	assert.Empty(t, s.writes())
	assert.Empty(t, s.bucket.TakeRequests())
}
