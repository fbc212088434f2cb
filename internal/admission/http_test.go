package admission

import (
	"context"
	"encoding/json/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/randfill"
)

// A field that was lost in decoding would not be judged.
func TestAPodIsDecodedAsKubernetesDoes(t *testing.T) {
	for seed := range int64(100) {
		var original, ours, theirs corev1.Pod
		randfill.NewWithSeed(seed).NilChance(0.3).NumElements(0, 2).Funcs(
			func(q *resource.Quantity, _ randfill.Continue) { *q = resource.MustParse("1Gi") },
			func(port *intstr.IntOrString, c randfill.Continue) { *port = intstr.FromInt32(c.Int31()) },
			func(*metav1.FieldsV1, randfill.Continue) {},
		).Fill(&original)
		data, err := utiljson.Marshal(&original)
		require.NoError(t, err)
		require.NoError(t, utiljson.Unmarshal(data, &theirs))
		require.NoError(t, json.Unmarshal(data, &ours))
		require.Equal(t, theirs, ours, "seed %d", seed)
	}
}

func TestOnlyAReviewIsAnswered(t *testing.T) {
	allow := endpoint(func(context.Context, *request) response { return response{Allowed: true} })
	post := func(body string) *httptest.ResponseRecorder {
		recorder := httptest.NewRecorder()
		allow.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/enforce", strings.NewReader(body)))
		return recorder
	}
	const header = `"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"`
	assert.JSONEq(t, `{`+header+`, "response": {"uid": "u", "allowed": true}}`, post(`{`+header+`, "request": {"uid": "u"}}`).Body.String())
	for name, c := range map[string]struct{ body, cause string }{
		"empty":          {"", "must be an AdmissionReview"},
		"no request":     {"{}", "must be an AdmissionReview"},
		"too large":      {`{"request": {"name": "` + strings.Repeat("x", maxReviewBytes) + `"}}`, "at most 7 MiB"},
		"too many parts": {`{"request": {"object": {"spec": {"containers": [{}` + strings.Repeat(",{},null", maxReviewObjects/2) + `]}}}}`, "limit of 100000 parts"},
	} {
		t.Run(name, func(t *testing.T) {
			answer := post(c.body)
			assert.Equal(t, http.StatusBadRequest, answer.Code)
			assert.Contains(t, answer.Body.String(), c.cause)
			require.True(t, largeReviews.TryAcquire(1), "its turn has ended")
			largeReviews.Release(1)
		})
	}
}
