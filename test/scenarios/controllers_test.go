package scenarios

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (s *scenario) startControllers() {
	stop, err := s.stack.StartControllers(s.ctx)
	if errors.Is(err, fs.ErrNotExist) {
		s.Skip("these control-plane binaries have no kube-controller-manager; conda-forge's do")
	}
	require.NoError(s, err)
	s.Cleanup(stop)
}

func TestWorkloadsGetTheirPodsAfterTheSyncWhereItIsGranted(t *testing.T) {
	s := startEnforcing(t)
	s.startControllers()
	granted, tenant, trial := s.namespace("a"), s.namespace(""), s.namespace("", "mode=warn")
	get := func(namespace, kind string, args ...string) []string {
		return strings.Fields(s.kubectl("", append([]string{"get", kind, "-n", namespace}, args...)...))
	}
	podsIn := func(namespace string) []string {
		return get(namespace, "pods", "-o=jsonpath={.items[*].metadata.labels.app}")
	}
	told := func(namespace, reason string) []string {
		return get(namespace, "events", "--field-selector=reason="+reason, "-o=jsonpath={.items[*].involvedObject.kind}")
	}

	kinds := []string{"Deployment", "DaemonSet"}
	for _, namespace := range []string{granted, tenant, trial} {
		for _, kind := range kinds {
			assert.Contains(t, s.warnings(workload("apps/v1", kind), "-n", namespace), "Warning: no allowlist admits the pods of this "+kind)
		}
	}
	s.eventually(func(t *assert.CollectT) {
		assert.Subset(t, told(granted, "PodRefused"), kinds)
		assert.Subset(t, told(trial, "PodWouldBeRefused"), kinds)
		assert.ElementsMatch(t, kinds, podsIn(trial))
	})
	assert.Empty(t, podsIn(granted))
	assert.Contains(t, s.kubectl("", "describe", "daemonset/w", "-n", trial), "no allowlist admits this pod: violates autogke-disallow-privilege")
	assert.Regexp(t, `"msg":"Warned".*"namespace":"`+trial+`".*"owner":"DaemonSet/w"`, s.manager.Log())

	s.provide("a")
	s.eventually(func(t *assert.CollectT) {
		assert.ElementsMatch(t, kinds, podsIn(granted))
		assert.Regexp(t, `"msg":"Refused".*"namespace":"`+tenant+`".*"owner":"DaemonSet/w".*has not been granted it`, s.manager.Log())
	})
	assert.Empty(t, podsIn(tenant))

	// The way out for a controller's pods needs no manager.
	s.manager.Kill()
	s.kubectl("", "label", "namespace", tenant, "allowlistsync.io/mode=off", "--overwrite")
	s.eventually(func(t *assert.CollectT) {
		// A change ends the controller's backoff.
		s.kubectl("", "annotate", "daemonset/w", "-n", tenant, "--overwrite", "tried="+time.Now().Format(time.RFC3339Nano))
		assert.Contains(t, podsIn(tenant), "DaemonSet")
	})
	s.kubectl("", "delete", "daemonsets,deployments,replicasets", "--all", "-A")
}
