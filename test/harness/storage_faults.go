package harness

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"
)

// Kind is a kind of request to a store.
type Kind string

// The kinds of request.
const (
	List       Kind = "list"
	Stat       Kind = "stat"
	Read       Kind = "read"
	BucketInfo Kind = "bucket"
)

// Request is one request to the Storage.
type Request struct {
	Kind   Kind
	Bucket string
	// Name is the object, or a listing's prefix.
	Name string
	// LaterPage is set for every page of a listing but the first.
	LaterPage bool
	// Authorization is that header's value.
	Authorization string
}

// Requests is a record of requests.
type Requests []Request

// Counts says how many there are of each kind.
func (r Requests) Counts() map[Kind]int {
	counts := map[Kind]int{}
	for _, request := range r {
		counts[request.Kind]++
	}
	return counts
}

// Fault is what goes wrong with a request. The zero value is nothing.
type Fault struct {
	// Status is an HTTP status to answer with, in an error's body.
	Status int
	// Hang never answers.
	Hang bool
	// Cut drops the connection halfway through the body.
	Cut bool
	// Rewrite changes the body as a proxy might: the answer ends cleanly, and has no checksum.
	Rewrite func([]byte) []byte
	// PageSize makes a listing's page this short, as a store may.
	PageSize int
}

// SetLatency delays every answer.
func (s *Storage) SetLatency(latency time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latency = latency
}

// Intercept has f choose the fault for each request from now on. nil ends all
// faults. f runs before the request is served, so it may also change objects.
func (s *Storage) Intercept(f func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = f
}

// FailAll injects one fault into every request.
func (s *Storage) FailAll(fault Fault) { s.Intercept(func(Request) Fault { return fault }) }

// TakeRequests returns the requests received since it was last called.
func (s *Storage) TakeRequests() Requests {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func (s *Storage) serve(w http.ResponseWriter, r *http.Request, request Request) {
	s.mu.Lock()
	s.requests = append(s.requests, request)
	latency, intercept := s.latency, s.intercept
	s.mu.Unlock()

	time.Sleep(latency)
	var fault Fault
	if intercept != nil {
		fault = intercept(request)
	}
	switch {
	case fault.Hang:
		select {
		case <-r.Context().Done():
		case <-s.closed:
		}
		panic(http.ErrAbortHandler)
	case fault.Status != 0:
		s.backend.writeError(w, fault.Status, "injected "+http.StatusText(fault.Status))
	case fault.Rewrite != nil:
		whole := httptest.NewRecorder()
		s.backend.answer(whole, r, request, fault)
		w.WriteHeader(whole.Code)
		_, _ = w.Write(fault.Rewrite(whole.Body.Bytes()))
	case fault.Cut:
		whole := httptest.NewRecorder()
		s.backend.answer(whole, r, request, fault)
		w.Header().Set("Content-Length", strconv.Itoa(whole.Body.Len()))
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	default:
		s.backend.answer(w, r, request, fault)
	}
}
