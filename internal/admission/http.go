package admission

import (
	"bytes"
	"context"
	stdjson "encoding/json"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
	admissionv1 "k8s.io/api/admission/v1"
)

// A decoded object takes several hundred bytes however short its text, so a review is bounded in both.
const (
	// maxReviewBytes is room for the old and the new version of the largest object that the API server takes.
	maxReviewBytes, maxReviewObjects = 7 << 20, 100_000
	// A review past either of these is large, and takes turns with the other large ones.
	largeReviewBytes, largeReviewObjects = 256 << 10, 4000
	// readTimeout keeps a slow sender from holding that turn.
	readTimeout = 5 * time.Second
)

var largeReviews = semaphore.NewWeighted(1)

type (
	request  = admissionv1.AdmissionRequest
	response = admissionv1.AdmissionResponse
)

// endpoint answers AdmissionReviews. The one in controller-runtime goes over each body four
// times with encoding/json, which took longer than all the rest of a review.
type endpoint func(context.Context, *request) response

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	turn := turn{ctx: r.Context()}
	defer turn.end()
	review, err := readReview(w, r, &turn)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	answer := e(r.Context(), review.Request)
	answer.UID = review.Request.UID
	review.Request, review.Response = nil, &answer
	w.Header().Set("Content-Type", "application/json")
	// The API server reports an answer that it did not get.
	_ = stdjson.NewEncoder(w).Encode(review)
}

func readReview(w http.ResponseWriter, r *http.Request, turn *turn) (*admissionv1.AdmissionReview, error) {
	if r.ContentLength < 0 || r.ContentLength > maxReviewBytes {
		return nil, fmt.Errorf("a review must state its length, and that may be at most %d MiB", maxReviewBytes>>20)
	}
	if err := turn.takeIf(r.ContentLength > largeReviewBytes); err != nil {
		return nil, err
	}
	body, connection := make([]byte, r.ContentLength), http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(readTimeout))
	if _, err := io.ReadFull(r.Body, body); err != nil {
		return nil, err
	}
	_ = connection.SetReadDeadline(time.Time{})

	objects := bytes.Count(body, []byte("{")) + bytes.Count(body, []byte("null"))
	if objects > maxReviewObjects {
		return nil, fmt.Errorf("the object has more than the limit of %d parts", maxReviewObjects)
	}
	if err := turn.takeIf(objects > largeReviewObjects); err != nil {
		return nil, err
	}
	review := &admissionv1.AdmissionReview{}
	if err := json.Unmarshal(body, review); err != nil || review.Request == nil {
		return nil, errors.New("the body must be an AdmissionReview with a request")
	}
	return review, nil
}

// turn is one request's hold on largeReviews.
type turn struct {
	ctx   context.Context
	taken bool
}

func (t *turn) takeIf(large bool) error {
	if !large || t.taken {
		return nil
	}
	err := largeReviews.Acquire(t.ctx, 1)
	t.taken = err == nil
	return err
}

func (t *turn) end() {
	if t.taken {
		largeReviews.Release(1)
	}
}
