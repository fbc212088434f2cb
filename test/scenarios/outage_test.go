package scenarios

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/allowlistsync/allowlistsync/internal/admission"
	"github.com/allowlistsync/allowlistsync/internal/inforce"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/test/harness"
	"github.com/allowlistsync/allowlistsync/test/pods"
)

const webhookDown = `failed calling webhook "enforce.allowlistsync.io"`

func TestWithTheManagerKilledOrdinaryPodsStartAndNoOthers(t *testing.T) {
	s := startEnforcing(t)
	s.provide("a")
	gated := harness.Pod(s.namespace("a"), "gated", "one")
	gated.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/queue"}}
	s.create(gated)
	s.manager.Kill()

	samples, err := pods.Samples(0)
	require.NoError(t, err)
	for _, level := range policy.Levels {
		namespace, started, stopped := s.namespace("*", "level="+string(level)), 0, 0
		confined := ordinaryPod(namespace, "p")
		confined.Spec.Containers[0] = pods.Confined("app")
		require.NoError(t, s.try(confined), level)
		for name, sample := range samples {
			pod := sample.DeepCopy()
			pod.Namespace = namespace
			switch err := s.try(pod); {
			case err == nil:
				started++
				require.Empty(t, policy.NewDefaultedPod(pod).Violations(level), "%s at %s", name, level)
			case !apierrors.IsInvalid(err):
				stopped++
				require.ErrorContains(t, err, webhookDown, name)
			}
		}
		assert.Greater(t, min(started, stopped), 10, level)
	}
	require.NoError(t, s.try(ordinaryPod(enforced, "p")))
	require.ErrorContains(t, s.try(harness.Pod(enforced, "p", "one")), webhookDown)
	s.patch(gated, `spec: {schedulingGates: null, nodeSelector: {pool: a}}`)

	config := rest.CopyConfig(s.stack.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "on-call", Groups: []string{"system:masters", admission.BreakGlassGroup}}
	onCall, err := client.New(config, client.Options{})
	require.NoError(t, err)
	require.NoError(t, onCall.Create(s.ctx, harness.Pod(enforced, "p", "rescue"), client.DryRunAll))
}

// enforceByStandby starts a second replica with a proxy of its own, and sends the API server to its webhook.
func (s *scenario) enforceByStandby() *harness.Proxy {
	require.NoError(s, s.manager.WaitUntilSyncing(s.ctx))
	leadersAPI := s.api
	standbysAPI, err := harness.StartProxy(s.stack.ManagerConfig)
	require.NoError(s, err)
	s.Cleanup(standbysAPI.Stop)
	s.api = standbysAPI
	standby := s.startManager()
	s.api = leadersAPI
	require.NoError(s, s.stack.Unenforce(s.ctx))
	require.NoError(s, s.stack.Enforce(s.ctx, standby.Webhook))
	return standbysAPI
}

// outlastTheView waits out the time for which a replica may go by what it knew.
func outlastTheView() { time.Sleep(inforce.MaxAge) }

func TestAReplicaWhoseWatchHasStoppedStillJudgesRightly(t *testing.T) {
	s := startEnforcing(t, "--leader-elect")
	s.put("first.yaml", "first", "first")
	s.install("first", "first.yaml")
	t.Cleanup(s.enforceByStandby().Freeze("workloadallowlists"))

	for _, name := range []string{"a", "b"} {
		s.refuses(harness.Pod(enforced, "p", name), fmt.Sprintf("pod %q", name))
		s.put(name+".yaml", name, name)
		s.install(name, name+".yaml")
		require.NoError(t, s.try(harness.Pod(enforced, "p", name)), "it is admitted the moment that it is Ready")
	}

	s.setPaths("first")
	s.put("a.yaml", "a", "changed")
	s.syncNow("a")
	s.holds(images{"a": "changed", "b": "b"})
	outlastTheView()
	s.refuses(harness.Pod(enforced, "p", "first"), `pod "first"`)
	s.refuses(harness.Pod(enforced, "p", "a"), `pod "a"`)
	require.NoError(t, s.try(harness.Pod(enforced, "p", "changed")))
}

func TestAReplicaThatCannotConfirmItsViewAdmitsNothingByIt(t *testing.T) {
	s := startEnforcing(t)
	s.provide("a")
	for resource, want := range map[string]string{"workloadallowlists": "making sure that the allowlists are current", "namespaces": "reading the namespace"} {
		require.NoError(t, s.try(harness.Pod(enforced, "p", "one")))
		s.api.Intercept(func(call harness.Call) harness.APIFault {
			return map[string]harness.APIFault{resource: {Status: http.StatusServiceUnavailable}}[call.Resource]
		})
		outlastTheView()
		require.ErrorContains(t, s.try(harness.Pod(enforced, "p", "one")), want)
		require.NoError(t, s.try(ordinaryPod(enforced, "p")))
		s.api.Intercept(nil)
	}
}

func TestKeepingTheViewCurrentDoesNotListTheAllowlists(t *testing.T) {
	s := startEnforcing(t)
	s.provide("a")
	s.refuses(harness.Pod(enforced, "p", "two"), `pod "two"`)
	var calls []harness.Call
	count := func(verb string) (n int) {
		calls = append(calls, s.api.TakeCalls()...)
		for _, call := range calls {
			if call == (harness.Call{Verb: verb, Group: "auto.gke.io", Resource: "workloadallowlists"}) {
				n++
			}
		}
		return n
	}
	s.api.TakeCalls()

	// Other writes move the API server's version on, with no event. A short watch then shows that nothing was missed.
	s.eventually(func(t *assert.CollectT) {
		s.namespace("")
		require.NoError(t, s.try(harness.Pod(enforced, "p", "one")))
		assert.Positive(t, count("watch"))
	})
	outlastTheView()
	require.NoError(t, s.try(harness.Pod(enforced, "p", "one")))
	assert.Zero(t, count("list"))

	// Only a refusal that would have to wait for such a watch lists them.
	calls = nil
	for range 50 {
		s.refuses(harness.Pod(enforced, "p", "two"), `pod "two"`)
	}
	assert.LessOrEqual(t, count("list"), count("watch")+1)
}

func TestAReplicaThatDoesNotLeadRecordsEventsToo(t *testing.T) {
	s := startEnforcing(t, "--leader-elect")
	s.enforceByStandby()
	owner := s.parse(workload("apps/v1", "StatefulSet"))
	owner.SetNamespace(s.namespace(""))
	s.create(owner)
	pod := harness.Pod(owner.GetNamespace(), "p", "one")
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	for range 5 {
		assertRefused(t, s.stack.Client.Create(s.ctx, pod), "violates autogke-disallow-privilege")
	}
	s.eventually(func(t *assert.CollectT) { assert.NotEmpty(t, s.events(owner)) })
	events := s.events(owner)
	assert.Len(t, events, 1)
	assert.Contains(t, events[0], "PodRefused: no allowlist admits this pod: violates autogke-disallow-privilege")
}
