package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func TestAnAllowlistThatAdmitsNothingIsNotMet(t *testing.T) {
	s := start(t)
	s.bucket.Put("v/expired.yaml", annotated("expired", "one", "allowlistsync.io/expires: 2020-01-01"))
	s.bucket.Put("v/too-new.yaml", harness.Allowlist("too-new", "one")+"minGKEVersion: 1.99.0\n")
	s.put("v/edited.yaml", "edited", "one")
	s.install("s", "v/*")
	s.gateIs("allowlists/edited", gate.Met)
	s.kubectl(harness.Allowlist("by-hand", "one"), "apply", "-f", "-")
	s.api.Intercept(func(c harness.Call) harness.APIFault {
		if c.IsWrite() && c.Resource == "workloadallowlists" {
			return harness.APIFault{Status: 500}
		}
		return harness.APIFault{}
	})
	s.patch(s.allowlist("edited"), `matchingCriteria: {hostPID: true}`)

	for name, why := range map[string]string{"expired": "2020-01-01", "too-new": "1.99.0", "edited": "changed since", "by-hand": "did not install it"} {
		s.gateIs("allowlists/"+name, gate.NotInForce)
		assert.Contains(t, s.plugin(1, "wait", "allowlist/"+name, "--timeout=0"), why)
	}
}

func TestARolloutNeedsItsPodsToBeAdmitted(t *testing.T) {
	s := startEnforcing(t)
	s.installArgo()
	team := s.namespace("")
	for _, namespace := range []string{team, warned, "default"} {
		s.kubectl(workload("argoproj.io/v1alpha1", "Rollout"), "apply", "-n", namespace, "-f", "-")
	}
	s.kubectl(workload("apps/v1", "Deployment"), "apply", "-n", team, "-f", "-")
	defer s.kubectl("", "delete", "deployment/w", "-n", team)
	referring := s.argo("Rollout", "referring", "namespace: "+team, `spec: {workloadRef: {apiVersion: apps/v1, kind: Deployment, name: w}}`)
	both := func(want gate.Reason, exitCode int, says string) {
		t.Helper()
		for _, name := range []string{"w", "referring"} {
			s.gateIs("rollouts/"+team+"/"+name, want)
			assert.Contains(t, s.plugin(exitCode, "wait", "-n", team, "rollout/"+name, "--timeout=0"), says)
		}
	}

	s.gateIs("rollouts/default/w", gate.NothingNeeded)
	s.gateIs("rollouts/"+warned+"/w", gate.NothingNeeded)
	both(gate.NotAdmitted, 1, "violates autogke-disallow-privilege")
	s.eventually(func(t *assert.CollectT) {
		assert.Regexp(t, "AllowlistGateClosed: .* has pods that would be refused", s.events(referring))
	})
	s.provide("a")
	both(gate.NotAdmitted, 1, "has not been granted it")

	s.kubectl("", "annotate", "namespace", team, "allowlistsync.io/allowlists=a", "--overwrite")
	both(gate.Met, 0, "ready")
	s.eventually(func(t *assert.CollectT) { assert.NoError(t, s.try(harness.Pod(team, "p", "one"))) })

	// The watch still shows the grant.
	defer s.api.Freeze("namespaces")()
	s.kubectl("", "annotate", "namespace", team, "allowlistsync.io/allowlists-")
	_, answer, _ := s.ask("GET", "/v1/gates/rollouts/"+team+"/w")
	assert.Equal(t, gate.NotAdmitted, answer.Reason)
}

func TestWaitForTheVerdictOnManifests(t *testing.T) {
	s := startEnforcing(t)
	file := filepath.Join(t.TempDir(), "workloads.yaml")
	one := workload("apps/v1", "DaemonSet")
	require.NoError(t, os.WriteFile(file, []byte(one+"\n---\n"+strings.Replace(one, "image: one", "image: two", 1)), 0o600))
	s.plugin(0, "wait", "-f", file, "-n", "default")
	assert.Contains(t, s.plugin(2, "wait", "-f", "config/samples/synchronizer.yaml"), "the input holds none")
	requiring := filepath.Join(t.TempDir(), "requiring.yaml")
	require.NoError(t, os.WriteFile(requiring, []byte(strings.Replace(one, "name: w", "name: w, "+requires("absent"), 1)), 0o600))
	assert.Contains(t, s.plugin(1, "wait", "-f", requiring, "--timeout=0"), "synchronizer/absent does not exist")

	waiter, err := harness.Start(s.stack.Dir, s.stack.Command(s.stack.PluginBinary, "wait", "-f", file, "-n", enforced))
	require.NoError(t, err)
	defer waiter.Kill()
	s.eventually(func(t *assert.CollectT) {
		assert.Contains(t, waiter.Log(), "daemonset/enforced/w has pods that would be refused")
	})
	s.provide("a")
	assert.Contains(t, s.plugin(1, "wait", "-f", file, "-n", enforced, "--timeout=0"), `pod "two", allowlist "one"`)

	s.put("b.yaml", "b", "two")
	s.install("b", "b.yaml")
	<-waiter.Done()
	require.NoError(t, waiter.Stop(), waiter.Log())
}
