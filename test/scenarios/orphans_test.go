package scenarios

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

func TestOrphansAreReleasedAcrossARestart(t *testing.T) {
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

func TestASynchronizersAbsenceIsConfirmedWithTheAPIServer(t *testing.T) {
	s := start(t, "--orphan-grace=1500ms")
	s.put("a.yaml", "a", "one")
	object := s.install("s", "a.yaml")
	changes := s.watchAllowlists()

	// The manager sees the deletion. Its cache then stops, and misses the return.
	var lists atomic.Int32
	s.api.Intercept(func(c harness.Call) harness.APIFault {
		if c.Verb != "list" || c.Resource != "allowlistsynchronizers" {
			return harness.APIFault{}
		}
		switch lists.Add(1) {
		case 1:
			return harness.APIFault{Status: http.StatusInternalServerError}
		case 2:
			s.Cleanup(s.api.Freeze("allowlistsynchronizers"))
			assert.NoError(t, s.stack.Client.Create(s.ctx, harness.Synchronizer("s", "a.yaml")))
		}
		return harness.APIFault{}
	})
	s.delete(object)
	s.eventually(func(t *assert.CollectT) { assert.GreaterOrEqual(t, lists.Load(), int32(3)) })
	assert.Empty(t, changes())
}

func TestDeletingTheSynchronizerCRDUninstallsEverything(t *testing.T) {
	s := startEnforcing(t, "--orphan-grace=200ms")
	s.provide("a")
	defer func() { require.NoError(t, s.stack.InstallCRDs(harness.Path("config", "crd"))) }()
	s.kubectl("", "delete", "crd", "allowlistsynchronizers.auto.gke.io")
	s.holds(images{})
	s.eventually(func(t *assert.CollectT) {
		assert.ErrorContains(t, s.try(harness.Pod(enforced, "p", "one")), "no allowlist admits this pod")
	})
}
