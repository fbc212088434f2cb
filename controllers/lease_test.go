package controllers

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

type accepting struct{}

func (accepting) RoundTrip(*http.Request) (*http.Response, error) {
	return httptest.NewRecorder().Result(), nil
}

func mayWrite(l *Lease) bool {
	response, err := l.Fence(accepting{}).RoundTrip(httptest.NewRequest(http.MethodPost, "/apis/auto.gke.io/v1/workloadallowlists", nil))
	return err == nil && response.Body.Close() == nil
}

func TestAReplicaThatHasLostTheLeaseNeverWritesAgain(t *testing.T) {
	cluster, err := harness.StartCluster()
	require.NoError(t, err)
	defer cluster.Stop()
	ctx := t.Context()
	old, err := NewLease(cluster.Config, "default")
	require.NoError(t, err)
	next, err := NewLease(cluster.Config, "default")
	require.NoError(t, err)
	heldBy := func(holder string) resourcelock.LeaderElectionRecord {
		return resourcelock.LeaderElectionRecord{HolderIdentity: holder, LeaseDurationSeconds: 15}
	}
	assert.False(t, mayWrite(old), "before it leads")
	require.NoError(t, old.Create(ctx, heldBy(old.Identity())))
	assert.True(t, mayWrite(old))

	old.renewedAt.Store(new(time.Now().Add(-RenewDeadline)))
	assert.False(t, mayWrite(old), "after a pause")
	require.NoError(t, old.Update(ctx, heldBy(old.Identity())))
	require.NoError(t, old.confirm(ctx, time.Now()), "nobody took over meanwhile")

	_, _, err = next.Get(ctx)
	require.NoError(t, err)
	require.NoError(t, next.Update(ctx, heldBy(next.Identity())))
	require.ErrorIs(t, old.confirm(ctx, time.Now()), errNotLeading)
	assert.False(t, mayWrite(old))

	_, _, err = old.Get(ctx)
	require.NoError(t, err)
	require.ErrorIs(t, old.Update(ctx, heldBy("")), errNotLeading, "releasing would clear the other's lease")
	require.ErrorIs(t, old.Update(ctx, heldBy(old.Identity())), errNotLeading)
	require.NoError(t, next.confirm(ctx, time.Now()))
}
