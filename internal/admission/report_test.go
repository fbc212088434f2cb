package admission

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	testingclock "k8s.io/utils/clock/testing"
)

func TestEventsAreLimitedForEachWorkloadAndEachNamespace(t *testing.T) {
	clock := testingclock.NewFakeClock(time.Now())
	rc := &recorder{told: utilcache.NewExpiringWithClock(clock)}
	assert.True(t, rc.isDue("a", "workload"))
	assert.False(t, rc.isDue("a", "workload"))
	for i := 1; i < 2*eventsPerNamespace; i++ {
		assert.Equal(t, i < eventsPerNamespace, rc.isDue("a", fmt.Sprint(i)))
	}
	assert.True(t, rc.isDue("b", "workload"), "another namespace has its own share")
	clock.Step(eventPeriod)
	assert.True(t, rc.isDue("a", "workload"))
}

func TestNamespacesCannotGrowAMetricWithoutBound(t *testing.T) {
	for i := range maxSeries + 100 {
		objections.add(fmt.Sprint("namespace-", i), "refused")
	}
	assert.Equal(t, maxSeries+1, testutil.CollectAndCount(objections.vector))
	assert.InDelta(t, 100, testutil.ToFloat64(objections.vector.WithLabelValues(overflow, "refused")), 0)
}

func TestNoWorkIsBegunForACallerThatHasLeft(t *testing.T) {
	var l lanes
	require.NoError(t, l.run(t.Context(), "a", func() error {
		ctx, leave := context.WithCancel(t.Context())
		go leave()
		require.ErrorIs(t, l.run(ctx, "a", func() error { return errors.New("two decisions ran at once") }), context.Canceled)
		return l.run(t.Context(), "another namespace", func() error { return nil })
	}))
	assert.Empty(t, l.open)
}

func TestTheAuditLogNamesWhatAdmittedAPod(t *testing.T) {
	_, answer := respond(finding{allowlist: "agent", injected: []string{"mesh", "identity"}}, nil, true)
	assert.True(t, answer.Allowed)
	assert.Equal(t, map[string]string{"allowlist": "agent", "injected": "mesh,identity"}, answer.AuditAnnotations)
}
