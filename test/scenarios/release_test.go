package scenarios

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

// comesToAdmit tries a pod again and again, as its controller would.
func (s *scenario) comesToAdmit(image string) {
	s.Helper()
	s.eventually(func(t *assert.CollectT) { assert.NoError(t, s.try(harness.Pod(enforced, "p", image))) })
}

func TestARefusalFindsAFileThatWasJustUploaded(t *testing.T) {
	s := startEnforcing(t)
	s.provide("exact")
	s.put("v/v1.yaml", "v1", "v1")
	s.install("s", "v/*")

	s.put("v/v2.yaml", "v2", "v2")
	s.bucket.TakeRequests()
	s.comesToAdmit("v2")
	for _, request := range s.bucket.TakeRequests() {
		assert.True(t, strings.HasPrefix(request.Name, "v/"), "only the wildcard is looked at, not %+v", request)
	}
}

func TestOneWarningOnADryRunIsEnoughEvenIfTheFirstListingFails(t *testing.T) {
	s := startEnforcing(t)
	s.put("v/v1.yaml", "v1", "v1")
	s.install("s", "v/*")
	s.put("v/v3.yaml", "v3", "v3")
	var failedOnce atomic.Bool
	s.bucket.Intercept(func(harness.Request) harness.Fault {
		if failedOnce.Swap(true) {
			return harness.Fault{}
		}
		return harness.Fault{Status: http.StatusForbidden}
	})
	assert.Contains(t, s.warnings(strings.Replace(workload("apps/v1", "DaemonSet"), "image: one", "image: v3", 1), "-n", enforced, "--dry-run=server"), "Warning")
	s.holds(images{"v1": "v1", "v3": "v3"})
}

func TestAStandbyThatRefusesAPodAsksTheLeader(t *testing.T) {
	s := start(t, "--leader-elect")
	leader := s.manager
	s.put("v/v1.yaml", "v1", "v1")
	s.install("s", "v/*")
	s.enforce()
	for _, version := range []string{"v2", "v3"} {
		s.put("v/"+version+".yaml", version, version)
		s.comesToAdmit(version)
	}
	require.NoError(t, s.stack.Unenforce(context.Background()))
	s.stopManager()
	require.NoError(t, leader.Stop())
}

func TestANamespaceMayRefuseWorkloads(t *testing.T) {
	s := startEnforcing(t)
	s.provide("a")
	strict, trial := s.namespace("*", "workloads=refuse"), s.namespace("*", "workloads=refuse", "mode=warn")
	running := workload("apps/v1", "Deployment")
	bumped := strings.Replace(running, "image: one", "image: two", 1)
	s.eventually(func(t *assert.CollectT) { assert.NoError(t, s.try(harness.Pod(strict, "p", "one"))) })
	s.kubectl(running, "apply", "-n", strict, "-f", "-")
	defer s.kubectl("", "delete", "deployment/w", "-n", strict)

	_, err := s.stack.Kubectl(bumped, "apply", "-n", strict, "-f", "-")
	require.ErrorContains(t, err, "denied the request: no allowlist admits the pods of this Deployment")
	require.ErrorContains(t, err, `pod "two", allowlist "one"`)
	assert.Contains(t, s.warnings(bumped, "-n", trial, "--dry-run=server"), "Warning: no allowlist admits the pods")

	// What leaves the template alone passes, without the allowlist and without the manager.
	s.setPaths("a")
	s.comesToRefuse(harness.Pod(strict, "p", "one"), "violates autogke-disallow-privilege")
	s.stopManager()
	s.kubectl("", "scale", "deployment/w", "-n", strict, "--replicas=0")
	s.kubectl("", "patch", "deployment/w", "-n", strict, "-p", `{"metadata": {"labels": {"a": "b"}}, "spec": {"replicas": 2}}`)
	s.kubectl("", "create", "deployment", "ordinary", "--image=app", "-n", strict, "--dry-run=server")
	_, err = s.stack.Kubectl(bumped, "apply", "-n", strict, "-f", "-")
	require.ErrorContains(t, err, "failed calling webhook")
}
