package scenarios

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func TestDriftIsUndoneWithoutTheBucket(t *testing.T) {
	s := start(t)
	s.put("a.yaml", "a", "one")
	s.install("s", "a.yaml")
	want := s.allowlist("a")
	s.bucket.TakeRequests()
	restored := func(t *assert.CollectT) {
		got := &v1.WorkloadAllowlist{}
		require.NoError(t, s.stack.Client.Get(s.ctx, client.ObjectKey{Name: "a"}, got))
		got.UID, got.ResourceVersion, got.Generation = want.UID, want.ResourceVersion, want.Generation
		got.CreationTimestamp, got.ManagedFields = want.CreationTimestamp, want.ManagedFields
		assert.Equal(t, want, got)
	}

	for _, tamper := range []func(*v1.WorkloadAllowlist){
		func(a *v1.WorkloadAllowlist) { a.Exemptions = append(a.Exemptions, "autogke-no-host-port") },
		func(a *v1.WorkloadAllowlist) { a.MatchingCriteria.HostPID = true },
		func(a *v1.WorkloadAllowlist) { a.Labels, a.Annotations = nil, nil },
		func(a *v1.WorkloadAllowlist) { a.Labels["app.kubernetes.io/instance"] = "other" },
		func(a *v1.WorkloadAllowlist) { a.Labels[v1.ManagedByLabel("s")] = "false" },
		func(a *v1.WorkloadAllowlist) { a.Labels[v1.ManagedByLabel("nobody")] = "true" },
		func(a *v1.WorkloadAllowlist) { a.Annotations["autopilot.gke.io/no-connect"] = "false" },
		func(a *v1.WorkloadAllowlist) { a.Annotations[v1.SourceAnnotation] = "gs://elsewhere/a.yaml" },
		func(a *v1.WorkloadAllowlist) { a.Finalizers = []string{"example.com/keep"} },
	} {
		edit(s, want.DeepCopy(), tamper)
		s.eventually(restored)
	}
	s.delete(want.DeepCopy())
	s.eventually(restored)
	assert.Empty(t, s.bucket.TakeRequests())

	// After a restart in an outage, the last good content comes from the cluster.
	s.stopManager()
	s.bucket.FailAll(harness.Fault{Status: http.StatusServiceUnavailable})
	s.startManager()
	s.reports("s", phases{"a.yaml": stale})
	s.delete(want.DeepCopy())
	s.eventually(restored)
}

func TestAnEditMadeWhileDownIsNeverTakenForGood(t *testing.T) {
	s := start(t)
	s.put("a.yaml", "a", "one")
	s.install("s", "a.yaml")
	s.stopManager()
	edit(s, s.allowlist("a"), func(a *v1.WorkloadAllowlist) { a.MatchingCriteria.Containers[0].Image = "evil" })

	s.bucket.FailAll(harness.Fault{Status: http.StatusServiceUnavailable})
	s.startManager()
	assert.Contains(t, entry(s.reports("s", phases{"a.yaml": failed}), "a.yaml").LastError, "edited in the cluster")
	s.bucket.Intercept(nil)
	s.holds(images{"a": "one"})
}

// labelOnAdmission has the cluster add a label to every allowlist, as many policy engines do.
func (s *scenario) labelOnAdmission() {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, r admission.Request) admission.Response {
		var object unstructured.Unstructured
		assert.NoError(s, object.UnmarshalJSON(r.Object.Raw))
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{"cost-center": "7"}))
		labelled, _ := object.MarshalJSON()
		return admission.PatchResponseFromRaw(r.Object.Raw, labelled)
	})})
	s.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	s.kubectl(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: labeller},
webhooks: [{name: labeller.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore, clientConfig: {url: %q, caBundle: %q},
rules: [{operations: [CREATE, UPDATE], apiGroups: [auto.gke.io], apiVersions: [v1], resources: [workloadallowlists]}]}]}`,
		server.URL, base64.StdEncoding.EncodeToString(authority)), "apply", "-f", "-")
	s.Cleanup(func() { s.kubectl("", "delete", "mutatingwebhookconfiguration/labeller") })
	s.eventually(func(t *assert.CollectT) {
		probe := &v1.WorkloadAllowlist{Name: "probe"}
		assert.NoError(t, s.stack.Client.Create(s.ctx, probe, client.DryRunAll))
		assert.Contains(t, probe.Labels, "cost-center")
	})
}

func TestLabelsThatAdmissionAddsAreNoDriftEvenAfterARestart(t *testing.T) {
	s := start(t)
	s.labelOnAdmission()
	s.provide("a")
	assert.Equal(t, "7", s.allowlist("a").Labels["cost-center"])
	s.stopManager()
	s.writes()

	s.bucket.FailAll(harness.Fault{Status: http.StatusServiceUnavailable})
	s.startManager()
	s.reports("a", phases{"a.yaml": stale})
	s.bucket.Intercept(nil)
	s.ready("a")
	assert.Zero(t, s.writes()["update workloadallowlists"])

	edit(s, s.allowlist("a"), func(a *v1.WorkloadAllowlist) { a.Labels["by-hand"] = "true" })
	s.eventually(func(t *assert.CollectT) {
		assert.Equal(t, map[string]string{v1.ManagedByLabel("a"): "true", "cost-center": "7"}, s.allowlist("a").Labels)
		assert.Contains(t, s.events(s.synchronizer("a")), "Restored: Restored 1 allowlist: a")
	})
}
