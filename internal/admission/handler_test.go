package admission

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func TestAnAdmittedPodIsAuditedAndNoneIsAdmittedBeforeLoading(t *testing.T) {
	decoded, err := allowlist.Decode([]byte(harness.Allowlist("a", "one")))
	require.NoError(t, err)
	a := decoded[0]
	a.Annotations = map[string]string{v1.SourceAnnotation: "gs://b/a.yaml", v1.DigestAnnotation: allowlist.Digest(a)}
	a.Labels = map[string]string{v1.ManagedByLabel("s"): "true", "added-by": "a-mutating-webhook"}
	loaded := false
	h := &Handler{Store: NewStore(nil), Enforce: true, OwnNamespace: "own", Loaded: func() bool { return loaded }, Count: func(string, string) {}}
	h.Store.Put(a)

	var request admission.Request
	request.Operation, request.Namespace, request.Kind.Kind = admissionv1.Create, "n", "Pod"
	request.Object.Raw, err = json.Marshal(harness.Pod("n", "p", "one"))
	require.NoError(t, err)
	assert.False(t, h.Handle(t.Context(), request).Allowed)

	loaded = true
	response := h.Handle(t.Context(), request)
	assert.True(t, response.Allowed)
	assert.Equal(t, map[string]string{"allowlist": "a"}, response.AuditAnnotations)
}
