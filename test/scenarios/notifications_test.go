package scenarios

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

func startNotified(t *testing.T, flags ...string) (*scenario, *harness.PubSub) {
	s := prepare(t, append(flags, "--subscription="+harness.Subscription)...)
	pubsub := harness.StartPubSub(harness.FreeAddress())
	t.Cleanup(func() { _ = pubsub.Close() })
	s.env = pubsub.Env()
	s.startManager()
	return s, pubsub
}

func TestANotificationSyncsOnlyWhoSelectsTheObject(t *testing.T) {
	s, pubsub := startNotified(t)
	// The subscription appears only after the manager has failed to find it.
	s.eventually(func(t *assert.CollectT) { assert.Contains(t, s.manager.Log(), "Cannot receive notifications") })
	require.NoError(t, pubsub.CreateSubscription(s.ctx))
	s.put("v/a.yaml", "a", "one")
	s.put("w/b.yaml", "b", "one")
	s.install("v", "v/*")
	s.install("w", "w/*")
	s.bucket.TakeRequests()

	pubsub.Notify("OBJECT_FINALIZE", "another-bucket", "w/b.yaml")
	pubsub.Notify("OBJECT_FINALIZE", harness.DefaultBucket, "w/README.md")
	pubsub.Notify("", "", "")
	s.put("v/a.yaml", "a", "two")
	// An overwrite sends a delete too, in any order and any number of times.
	for _, event := range []string{"OBJECT_DELETE", "OBJECT_FINALIZE", "OBJECT_DELETE"} {
		pubsub.Notify(event, harness.DefaultBucket, "v/a.yaml")
	}
	s.holds(images{"a": "two", "b": "one"})
	s.eventually(func(t *assert.CollectT) { assert.Zero(t, pubsub.Unacknowledged()) })
	for _, request := range s.bucket.TakeRequests() {
		assert.Contains(t, request.Name, "v/")
	}
	s.stopManager()
}

func TestAHangingDownloadDelaysNoNotifiedRevocation(t *testing.T) {
	s, pubsub := startNotified(t, "--sync-timeout=1h", "--removal-deadline=0s")
	require.NoError(t, pubsub.CreateSubscription(s.ctx))
	s.put("v/a.yaml", "a", "one")
	s.put("v/hangs.yaml", "hangs", "one")
	s.bucket.Intercept(func(r harness.Request) harness.Fault { return harness.Fault{Hang: r.Name == "v/hangs.yaml"} })
	s.create(harness.Synchronizer("s", "v/*"))
	s.holds(images{"a": "one"})
	s.bucket.Delete("v/a.yaml")
	pubsub.Notify("OBJECT_DELETE", harness.DefaultBucket, "v/a.yaml")
	s.holds(images{})
}

func TestABurstOfNotificationsCollapses(t *testing.T) {
	s, pubsub := startNotified(t)
	require.NoError(t, pubsub.CreateSubscription(s.ctx))
	s.put("v/first.yaml", "first", "one")
	s.install("s", "v/*")
	s.bucket.TakeRequests()

	want := images{"first": "one"}
	for i := range 200 {
		name := fmt.Sprintf("a%d", i)
		s.put("v/"+name+".yaml", name, "one")
		pubsub.Notify("OBJECT_FINALIZE", harness.DefaultBucket, "v/"+name+".yaml")
		want[name] = "one"
	}
	s.holds(want)
	counts := s.bucket.TakeRequests().Counts()
	assert.Equal(t, 200, counts[harness.Read])
	assert.Less(t, counts[harness.List], 30)
}

func TestAPubSubOutageIsReportedAndPollingCarriesOn(t *testing.T) {
	s, pubsub := startNotified(t, "--poll-interval=200ms")
	require.NoError(t, pubsub.Close())
	s.eventually(func(t *assert.CollectT) {
		assert.Regexp(t, "Cannot receive notifications.*Unavailable", s.manager.Log())
		assert.NotContains(t, s.metrics(), "allowlistsync_notification_errors_total 0")
	})
	s.put("v/a.yaml", "a", "one")
	s.install("s", "v/*")
	s.put("v/a.yaml", "a", "two")
	s.holds(images{"a": "two"})
	s.stopManager()
}
