package scenarios

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const (
	local       = `destination: {server: "https://kubernetes.default.svc"}`
	stepRunning = `operationState: {phase: Running, syncResult: {resources: [{kind: Job, name: j, hookPhase: Running}]}}`
)

func (s *scenario) installArgo() {
	require.NoError(s, s.stack.InstallArgoStandIns())
	s.Cleanup(func() { require.NoError(s, s.stack.RemoveArgo()) })
}

// manifest creates an object, in the namespace default unless it names one.
func (s *scenario) manifest(format string, args ...any) *unstructured.Unstructured {
	s.Helper()
	object := s.parse(fmt.Sprintf(format, args...))
	s.create(object)
	return object
}

func (s *scenario) parse(text string) *unstructured.Unstructured {
	s.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(s, yaml.Unmarshal([]byte(text), object))
	if object.GetNamespace() == "" {
		object.SetNamespace("default")
	}
	return object
}

// reconciled returns an Argo object with the status that shows that Argo CD has looked at its spec.
func (s *scenario) reconciled(kind, name, metadata, rest string) *unstructured.Unstructured {
	s.Helper()
	object := s.parse(fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: %s, metadata: {name: %s, %s}, %s}`, kind, name, metadata, rest))
	switch kind {
	case "Application":
		require.NoError(s, unstructured.SetNestedField(object.Object, object.Object["spec"], "status", "sync", "comparedTo"))
	case "ApplicationSet":
		require.NoError(s, unstructured.SetNestedSlice(object.Object, []any{map[string]any{"type": "ResourcesUpToDate", "status": "True"}}, "status", "conditions"))
	}
	return object
}

func (s *scenario) argo(kind, name, metadata, rest string) *unstructured.Unstructured {
	s.Helper()
	object := s.reconciled(kind, name, metadata, rest)
	s.create(object)
	return object
}

func (s *scenario) patch(object client.Object, patch string) {
	s.Helper()
	data, err := yaml.YAMLToJSON([]byte(patch))
	require.NoError(s, err)
	require.NoError(s, s.stack.Client.Patch(s.ctx, object, client.RawPatch(types.MergePatchType, data)))
}

func requires(names string) string {
	return fmt.Sprintf(`annotations: {allowlistsync.io/requires: %q}`, names)
}

func matching(name string) string {
	return fmt.Sprintf(`{cloud.google.com/matching-allowlist: %q}`, name)
}

func (s *scenario) ask(method, path string) (status int, answer gate.Answer, body string) {
	request, err := http.NewRequestWithContext(s.ctx, method, s.manager.Gate+path, nil)
	require.NoError(s, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(s, err)
	assert.Equal(s, "application/json", response.Header.Get("Content-Type"))
	require.NoError(s, json.Unmarshal(data, &answer))
	return response.StatusCode, answer, string(data)
}

// gateIs waits until a gate gives the reason.
func (s *scenario) gateIs(path string, want gate.Reason) (answer gate.Answer) {
	s.Helper()
	s.eventually(func(t *assert.CollectT) {
		var status int
		status, answer, _ = s.ask(http.MethodGet, "/v1/gates/"+path)
		assert.Equal(t, http.StatusOK, status)
		assert.Equal(t, want, answer.Reason, "%s: %s", path, answer.Message)
	})
	assert.Equal(s, want == gate.Met || want == gate.NothingNeeded, answer.Open)
	return answer
}

// provide makes a synchronizer and an allowlist of one name.
func (s *scenario) provide(name string) {
	s.put(name+".yaml", name, "one")
	s.install(name, name+".yaml")
}

// closedThenOpen checks that a gate waits for exactly one thing.
func (s *scenario) closedThenOpen(path string, kind gate.Kind, name string) {
	s.Helper()
	s.eventually(func(t *assert.CollectT) {
		_, answer, _ := s.ask(http.MethodGet, "/v1/gates/"+path)
		assert.False(t, answer.Open)
		assert.Equal(t, []gate.Requirement{{Ref: gate.Ref{Kind: kind, Name: name}, Reason: gate.NotFound}}, answer.Requirements, path)
	})
	s.provide(name)
	s.gateIs(path, gate.Met)
}

func TestEachKindOfNeed(t *testing.T) {
	s := prepare(t)
	s.installArgo()
	s.startManager()

	for _, kind := range gate.ArgoKinds {
		s.argo(string(kind), "annotated", requires(kind.Word()), `spec: {`+local+`}`)
		s.closedThenOpen(kind.Word()+"s/default/annotated", gate.Synchronizer, kind.Word())
	}

	s.argo("Rollout", "labelled", "", `spec: {template: {metadata: {labels: `+matching("in-template")+`}}}`)
	s.closedThenOpen("rollouts/default/labelled", gate.Allowlist, "in-template")

	for kind, body := range map[string]string{
		"apps/v1 Deployment": "spec: {selector: {matchLabels: %[1]s}, %[2]s}",
		"apps/v1 ReplicaSet": "spec: {selector: {matchLabels: %[1]s}, %[2]s}",
		"v1 PodTemplate":     "%[2]s",
	} {
		version, kind, _ := strings.Cut(kind, " ")
		name := strings.ToLower(kind)
		s.argo("Rollout", name, "", fmt.Sprintf(`spec: {workloadRef: {apiVersion: %s, kind: %s, name: w}}`, version, kind))
		s.eventually(func(t *assert.CollectT) {
			assert.Equal(t, name+"/default/w does not exist", s.gateIs("rollouts/default/"+name, gate.NotFound).Message)
		})
		template := `template: {metadata: {labels: ` + matching(name) + `}, spec: {containers: [{name: c, image: i}]}}`
		defer s.delete(s.manifest(`{apiVersion: %s, kind: %s, metadata: {name: w}, %s}`, version, kind, fmt.Sprintf(body, matching(name), template)))
		s.closedThenOpen("rollouts/default/"+name, gate.Allowlist, name)
	}

	s.argo("Application", "resources", "", `spec: {`+local+`}, status: {resources: [{group: auto.gke.io, kind: AllowlistSynchronizer, name: managed}, {kind: Pod, name: p}]}`)
	s.closedThenOpen("applications/default/resources", gate.Synchronizer, "managed")

	s.argo("Application", "annotations", "", `spec: {`+local+`, sources: [{path: x}, {kustomize: {commonAnnotations: {allowlistsync.io/requires: common}}}]}`)
	s.closedThenOpen("applications/default/annotations", gate.Synchronizer, "common")

	application := s.argo("Application", "labels", "", `spec: {`+local+`, source: {kustomize: {commonLabels: `+matching("current")+`}}}`)
	s.closedThenOpen("applications/default/labels", gate.Allowlist, "current")
	s.patch(application, `{operation: {sync: {source: {kustomize: {commonLabels: `+matching("older")+`}}}}, status: {`+stepRunning+`}}`)
	s.closedThenOpen("applications/default/labels", gate.Allowlist, "older")

	s.argo("ApplicationSet", "literal", "", `spec: {template: {metadata: {`+requires("template")+`}, spec: {`+local+`}}}`)
	s.closedThenOpen("applicationsets/default/literal", gate.Synchronizer, "template")

	set := s.argo("ApplicationSet", "templated", "", `spec: {template: {metadata: {`+requires("agent-{{.env}}")+`}, spec: {destination: {server: "{{.url}}"}}}}`)
	s.gateIs("applicationsets/default/templated", gate.Templated)
	owner := fmt.Sprintf(`ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: templated, uid: %s}], `, set.GetUID())
	s.argo("Application", "generated", owner+requires("agent-prod"), `spec: {`+local+`}`)
	s.closedThenOpen("applicationsets/default/templated", gate.Synchronizer, "agent-prod")

	s.argo("Application", "remote", requires("common"), `spec: {destination: {name: elsewhere}}`)
	s.gateIs("applications/default/remote", gate.OtherCluster)
	s.argo("Application", "plain", "", `spec: {destination: {name: elsewhere}}`)
	s.gateIs("applications/default/plain", gate.NothingNeeded)
	s.gateIs("applications/default/unknown", gate.NotFound)
	s.argo("Rollout", "odd-ref", "", `spec: {workloadRef: {apiVersion: v1, kind: Secret, name: w}}`)
	s.gateIs("rollouts/default/odd-ref", gate.UnsupportedRef)

	// One that cannot be decoded affects only itself, in a watch and in a list.
	s.argo("Rollout", "broken", "", `spec: {replicas: many}`)
	s.argo("Rollout", "broken-quantity", "", `spec: {template: {spec: {containers: [{resources: {limits: {cpu: "1e-999999999"}}}]}}}`)
	for range 2 {
		s.gateIs("rollouts/default/broken", gate.Undecodable)
		s.gateIs("rollouts/default/broken-quantity", gate.Undecodable)
		s.gateIs("rollouts/default/labelled", gate.Met)
		s.stopManager()
		s.startManager()
	}

	verbs := map[string]bool{}
	for _, call := range s.api.TakeCalls() {
		if call.Group == "argoproj.io" {
			verbs[call.Verb] = true
		}
	}
	assert.Equal(t, map[string]bool{"get": true, "list": true, "watch": true}, verbs, "nothing else reaches argoproj.io")
}

func TestArgoMayComeAndGo(t *testing.T) {
	s := prepare(t)
	s.api.Intercept(func(c harness.Call) harness.APIFault {
		return map[string]harness.APIFault{"applicationsets": {Status: http.StatusForbidden}}[c.Resource]
	})
	s.startManager()
	s.gateIs("rollouts/default/r", gate.NotInstalled)

	for range 2 {
		s.installArgo()
		s.argo("Rollout", "r", "", "spec: {}")
		s.gateIs("rollouts/default/r", gate.NothingNeeded)
		s.gateIs("applicationsets/default/a", gate.Forbidden)
		require.NoError(t, s.stack.RemoveArgo())
		s.gateIs("rollouts/default/r", gate.NotInstalled)
	}
	assert.Contains(t, s.manager.Log(), "Cannot list")
	s.provide("still-syncs")
}

func TestGateEvents(t *testing.T) {
	s := prepare(t)
	s.installArgo()
	s.startManager()
	application := s.argo("Application", "a", requires("s"), `spec: {`+local+`}`)
	want := []string{"AllowlistGateClosed: The allowlist gate is closed: synchronizer/s does not exist"}
	recorded := func() {
		s.eventually(func(t *assert.CollectT) { assert.Equal(t, want, s.events(application)) })
	}
	recorded()

	// A second object's Event shows that the dry run has been looked at.
	s.patch(application, `operation: {sync: {dryRun: true}}`)
	witness := s.argo("Application", "witness", requires("s"), `spec: {`+local+`}`)
	s.eventually(func(t *assert.CollectT) { assert.NotEmpty(t, s.events(witness)) })
	recorded()

	s.patch(application, `{operation: {sync: {dryRun: false}}, status: {`+stepRunning+`}}`)
	want = append(want, "SyncAgainstClosedGate: A sync started while the allowlist gate is closed: synchronizer/s does not exist")
	recorded()
	s.provide("s")
	want = append(want, "AllowlistGateOpened: The allowlist gate is open: 1 requirement met")
	recorded()
}

func TestEventsTellOnlyWhatIsKnown(t *testing.T) {
	s := prepare(t)
	s.installArgo()
	s.startManager()
	const own = `resources: [{group: auto.gke.io, kind: AllowlistSynchronizer, name: own, status: OutOfSync}]`
	application := s.argo("Application", "a", "", `spec: {`+local+`, source: {kustomize: {commonLabels: `+matching("own")+`}}}, status: {`+own+`}`)
	witnesses := 0
	// A later object's Event shows that a change has been looked at.
	isOnlyToldClosed := func() {
		t.Helper()
		witnesses++
		witness := s.argo("Application", fmt.Sprint("witness", witnesses), requires("s"), `spec: {`+local+`}`)
		s.eventually(func(t *assert.CollectT) { assert.NotEmpty(t, s.events(witness)) })
		s.eventually(func(t *assert.CollectT) {
			assert.Equal(t, []string{"AllowlistGateClosed: The allowlist gate is closed: synchronizer/own does not exist; allowlist/own does not exist"}, s.events(application))
		})
	}
	isOnlyToldClosed()

	// A first install brings what it needs.
	s.patch(application, `{operation: {sync: {}}, status: {`+stepRunning+`}}`)
	isOnlyToldClosed()

	s.patch(application, `{operation: null, spec: {source: null}, status: {operationState: null, resources: null, conditions: [{type: ComparisonError}]}}`)
	s.gateIs("applications/default/a", gate.NoAnswer)
	isOnlyToldClosed()
}

func TestAnonymousCallersLearnNoNames(t *testing.T) {
	s := prepare(t, "--gate-details=false")
	s.installArgo()
	s.startManager()
	s.provide("ready")
	s.argo("Application", "open", requires("ready"), `spec: {`+local+`}`)
	s.argo("Application", "needs-nothing", "", `spec: {`+local+`}`)
	s.argo("Application", "closed", requires("secret"), `spec: {`+local+`}`)
	const open, closed = `{"open": true, "reason": "Met"}`, `{"open": false, "reason": "NotMet"}`
	for name, want := range map[string]string{"open": open, "needs-nothing": open, "closed": closed, "absent": closed} {
		s.eventually(func(t *assert.CollectT) {
			status, _, body := s.ask(http.MethodGet, "/v1/gates/applications/default/"+name)
			assert.Equal(t, http.StatusOK, status)
			assert.JSONEq(t, want, body)
		})
	}
}

func TestAnOpenAnswerIsNeverOlderThanItsRequest(t *testing.T) {
	s := prepare(t)
	s.installArgo()
	s.startManager()
	s.provide("s")
	application := s.argo("Application", "a", requires("s"), `spec: {`+local+`}`)
	says := func(want gate.Reason) {
		t.Helper()
		_, answer, _ := s.ask(http.MethodGet, "/v1/gates/applications/default/a")
		assert.Equal(t, want, answer.Reason)
	}
	s.gateIs("applications/default/a", gate.Met)
	defer s.api.Freeze("applications")()
	defer s.api.Freeze("allowlistsynchronizers")()

	s.patch(application, `metadata: {`+requires("s,more")+`}`)
	says(gate.NotFound)
	s.patch(application, `metadata: {`+requires("s")+`}`)
	says(gate.Met)

	s.api.Intercept(func(c harness.Call) harness.APIFault {
		return map[string]harness.APIFault{"get": {Status: http.StatusInternalServerError}}[c.Verb]
	})
	says(gate.Unavailable)
	s.api.Intercept(nil)
	s.setPaths("s", "s.yaml", "more.yaml")
	says(gate.Pending)
}

func TestTheHTTPGateOnAStandby(t *testing.T) {
	s := start(t, "--leader-elect")
	leader := s.manager
	s.bucket.Put("s.yaml", "secret-field: 1\nkind: WorkloadAllowlist")
	s.create(harness.Synchronizer("s", "s.yaml"))
	s.reports("s", phases{"s.yaml": failed})
	s.startManager()

	s.gateIs("synchronizers/s", gate.NotReady)
	_, _, body := s.ask(http.MethodGet, "/v1/gates/synchronizers/s?wait=50ms")
	assert.JSONEq(t, `{"open": false, "reason": "NotReady", "message": "synchronizer/s is not Ready",
		"requirements": [{"kind": "AllowlistSynchronizer", "name": "s", "met": false, "reason": "NotReady"}]}`, body, "no bucket error shows")

	s.put("s.yaml", "a", "one")
	_, answer, _ := s.ask(http.MethodGet, "/v1/gates/synchronizers/s?wait=30s")
	assert.True(t, answer.Open)
	s.gateIs("allowlists/a", gate.Met)

	for request, want := range map[string]int{
		"GET /": 404, "GET /v1/gates/pods/x": 404, "GET /v1/gates/rollouts/x": 404, "GET /v1/gates//allowlists/../a": 404,
		"GET /v1/gates/allowlists/a/": 404, "GET /v1/gates/allowlists/a?wait=30": 400, "POST /v1/gates/allowlists/a": 405,
	} {
		method, path, _ := strings.Cut(request, " ")
		status, answer, _ := s.ask(method, path)
		assert.Equal(t, want, status, request)
		assert.False(t, answer.Open)
	}

	s.stopManager()
	require.NoError(t, leader.Stop())
}

func TestAGateNeverTakesThePreviousGenerationForReady(t *testing.T) {
	s := start(t)
	s.provide("s")
	s.api.Intercept(func(c harness.Call) harness.APIFault {
		return map[string]harness.APIFault{"status": {Status: http.StatusInternalServerError}}[c.Subresource]
	})
	s.setPaths("s", "s.yaml", "more.yaml")
	s.gateIs("synchronizers/s", gate.Pending)
	assert.Contains(t, s.plugin(1, "wait", "s", "--timeout=0"), "has not synced its current generation")
}
