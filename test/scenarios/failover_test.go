package scenarios

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

// revoke has whichever manager leads withdraw one allowlist and narrow another.
func (s *scenario) revoke() {
	s.bucket.Delete("v/revoked.yaml")
	s.put("v/narrowed.yaml", "narrowed", "narrow")
	s.syncNow("s")
	s.holds(images{"narrowed": "narrow"})
}

func (s *scenario) installForRevocation() {
	s.put("v/revoked.yaml", "revoked", "wide")
	s.put("v/narrowed.yaml", "narrowed", "wide")
	s.install("s", "v/*")
}

func TestALeaderThatWasPausedPastItsLeaseWritesNothing(t *testing.T) {
	s := start(t, "--leader-elect")
	s.installForRevocation()
	paused := s.manager
	s.startManager()
	resume := paused.Pause()
	s.revoke()

	changes := s.watchAllowlists()
	// The bucket must not be what sets it right.
	s.bucket.FailAll(harness.Fault{Hang: true})
	resume()
	select {
	case <-paused.Done():
	case <-time.After(patience):
		t.Error("the old leader is still running")
	}
	assert.Empty(t, changes())
	s.stopManager()
}

func TestAStandbyWhoseWatchLagsCatchesUpBeforeItWrites(t *testing.T) {
	s := start(t, "--leader-elect")
	s.installForRevocation()
	leader, leaderAPI := s.manager, s.api
	defer leaderAPI.Stop()
	var err error
	s.api, err = harness.StartProxy(s.stack.ManagerConfig)
	require.NoError(t, err)
	standby := s.startManager()
	thaw := s.api.Freeze("workloadallowlists")
	s.revoke()

	changes := s.watchAllowlists()
	s.bucket.FailAll(harness.Fault{Status: http.StatusServiceUnavailable})
	require.NoError(t, leader.Stop())
	s.eventually(func(t *assert.CollectT) { assert.Contains(t, standby.Log(), "Waiting for the watch to catch up") })
	thaw()
	s.reports("s", phases{"v/narrowed.yaml": stale})
	assert.Empty(t, changes())
	s.stopManager()
}
