package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func TestOnlyAllowedSourcesAreRead(t *testing.T) {
	s := start(t, "--allowed-sources=gs://allowlists/v/*,gs://partner/*")
	s.put("v/a.yaml", "a", "one")
	s.put("private/b.yaml", "b", "one")
	for _, bucket := range []string{"partner", "mine"} {
		s.bucket.PutObject(harness.Object{Bucket: bucket, Name: "x.yaml", Content: []byte(harness.Allowlist(bucket, "one"))})
		object := harness.Synchronizer(bucket, "*")
		object.Spec.BucketName = bucket
		s.create(object)
	}
	s.create(harness.Synchronizer("s", "v/*", "private/b.yaml", "*"))

	s.ready("partner")
	s.reports("s", phases{"v/a.yaml": installed, "private/b.yaml": failed, "*": failed})
	stalled := condition(s.reports("mine", phases{"*": failed}), v1.ConditionStalled)
	assert.Equal(t, metav1.ConditionTrue, stalled.Status)
	assert.Contains(t, stalled.Message, "--allowed-sources")
	assert.Equal(t, images{"a": "one", "partner": "one"}, s.installed())
	for _, request := range s.bucket.TakeRequests() {
		assert.True(t, request.Bucket == "partner" || strings.HasPrefix(request.Name, "v/"), "%+v", request)
	}

	// Back to the default: the partner's bucket is withdrawn, and all of ours is allowed.
	s.stopManager()
	s.flags = s.flags[:1]
	s.startManager()
	s.reports("partner", phases{"*": failed})
	s.holds(images{"a": "one", "b": "one"})
	assert.Empty(t, condition(s.ready("s"), v1.ConditionStalled))
}

func TestNothingIsReadFromAnotherProjectsBucket(t *testing.T) {
	s := start(t)
	s.put("a.yaml", "a", "one")
	object := harness.Synchronizer("s", "a.yaml")
	object.Spec.ProjectNumber = 42
	s.create(object)
	assert.Contains(t, entry(s.reports("s", phases{"a.yaml": failed}), "a.yaml").LastError, "not to spec.projectNumber 42")
	for _, request := range s.bucket.TakeRequests() {
		assert.Equal(t, harness.BucketInfo, request.Kind)
	}

	s.install("neighbour", "a.yaml")
	assert.Equal(t, []string{"neighbour"}, s.allowlist("a").Owners())
	edit(s, object, func(o *v1.AllowlistSynchronizer) { o.Spec.ProjectNumber = harness.ProjectNumber })
	s.ready("s")
}

func TestAChangedBucketKeepsTheFilesUntilItHasBeenListed(t *testing.T) {
	s := start(t, "--removal-deadline=0s")
	s.put("v/a.yaml", "a", "old")
	s.put("v/b.yaml", "b", "old")
	s.install("s", "v/*")
	changes := s.watchAllowlists()

	s.stopManager()
	s.startManager("--bucket=next")
	object := s.reports("s", phases{"v/a.yaml": stale, "v/b.yaml": stale})
	assert.Contains(t, entry(object, "v/a.yaml").LastError, "cannot list gs://next/v/: bucket not found")

	s.bucket.PutObject(harness.Object{Bucket: "next", Name: "v/a.yaml", Content: []byte(harness.Allowlist("a", "new"))})
	s.holds(images{"a": "new"})
	assert.ElementsMatch(t, []string{"MODIFIED a", "DELETED b"}, changes())
}
