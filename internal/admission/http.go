package admission

import (
	"context"
	stdjson "encoding/json"
	"net/http"

	"github.com/go-json-experiment/json"
	admissionv1 "k8s.io/api/admission/v1"
)

// maxReviewBytes is room for the old and the new version of the largest object that the API server takes.
const maxReviewBytes = 7 << 20

type (
	request  = admissionv1.AdmissionRequest
	response = admissionv1.AdmissionResponse
)

// endpoint answers AdmissionReviews. The one in controller-runtime goes over each body four
// times with encoding/json, which took longer than all the rest of a review.
type endpoint func(context.Context, *request) response

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxReviewBytes), &review); err != nil || review.Request == nil {
		http.Error(w, "the body must be an AdmissionReview with a request, of at most 7 MiB", http.StatusBadRequest)
		return
	}
	answer := e(r.Context(), review.Request)
	answer.UID = review.Request.UID
	review.Request, review.Response = nil, &answer
	w.Header().Set("Content-Type", "application/json")
	// The API server reports an answer that it did not get.
	_ = stdjson.NewEncoder(w).Encode(&review)
}
