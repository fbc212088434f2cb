package gate

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// MaxWait is the longest that a request is held, whatever it asks for.
	MaxWait = 5 * time.Minute
	// MaxHeld is how many requests one replica holds. More are answered at once.
	MaxHeld = 1000
)

// Handler serves the gates over HTTP. Every answer is JSON, because Argo
// Rollouts takes any other 2xx answer for success.
type Handler struct {
	cache   *Cache
	details bool
	held    chan struct{}
	count   func(kind, result string)
}

// NewHandler returns a Handler that tells count of each answer: open, closed or unavailable.
// Without details, an answer holds no name and does not tell a closed gate from one that does not exist.
func NewHandler(cache *Cache, details bool, count func(kind, result string)) *Handler {
	return &Handler{cache: cache, details: details, held: make(chan struct{}, MaxHeld), count: count}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ref, found := parsePath(r.URL.Path)
	wait, err := time.ParseDuration(r.URL.Query().Get("wait"))
	isDuration := err == nil && wait >= 0
	switch {
	case !found:
		refuse(w, http.StatusNotFound, "ask for /v1/gates/{synchronizers|allowlists}/NAME or /v1/gates/{applications|applicationsets|rollouts}/NAMESPACE/NAME")
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		refuse(w, http.StatusMethodNotAllowed, "use GET")
	case r.URL.Query().Has("wait") && !isDuration:
		refuse(w, http.StatusBadRequest, "wait must be a duration such as 30s")
	default:
		h.answer(w, r, ref, min(wait, MaxWait))
	}
}

func parsePath(path string) (ref Ref, ok bool) {
	rest, prefixed := strings.CutPrefix(path, "/v1/gates/")
	parts := strings.SplitN(rest, "/", 4)
	ref.Kind, ok = ParseKind(parts[0])
	names := parts[1:]
	if !prefixed || !ok || slices.ContainsFunc(names, func(name string) bool { return !isName(name) }) {
		return ref, false
	}
	if ref.Kind.Namespaced() && len(names) > 0 {
		ref.Namespace, names = names[0], names[1:]
	}
	if len(names) != 1 {
		return ref, false
	}
	ref.Name = names[0]
	return ref, true
}

func isName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

func (h *Handler) answer(w http.ResponseWriter, r *http.Request, ref Ref, wait time.Duration) {
	// The first question about a workloadRef or a namespace is what starts the watch on its kind.
	answer := h.await(r.Context(), ref, time.Second, func(a Answer) bool { return !a.Has(NotSynced) })
	if !answer.Open && wait > 0 {
		select {
		case h.held <- struct{}{}:
			answer = h.await(r.Context(), ref, wait, func(a Answer) bool { return a.Open })
			<-h.held
		default:
			// An error status would count towards aborting a Rollout.
			w.Header().Set("Retry-After", "1")
		}
	}
	status, result := http.StatusOK, "closed"
	if answer.Open {
		result = "open"
	} else if answer.Has(NotSynced) {
		status, result, answer.Reason = http.StatusServiceUnavailable, "unavailable", NotSynced
	}
	h.count(ref.Kind.Word(), result)
	switch {
	case h.details:
		send(w, status, answer)
	case answer.Open:
		send(w, status, briefAnswer{true, Met})
	default:
		send(w, status, briefAnswer{false, NotMet})
	}
}

type briefAnswer struct {
	Open   bool   `json:"open"`
	Reason Reason `json:"reason"`
}

// await returns the first answer that done accepts, or the last within the time. An open one has been confirmed.
func (h *Handler) await(ctx context.Context, ref Ref, patience time.Duration, done func(Answer) bool) (answer Answer) {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	h.cache.reevaluate(ctx, waiting.Done(), []Ref{ref}, func(results []result) bool {
		if results[0].Open {
			results[0].Answer = h.cache.confirm(ctx, ref, results[0])
		}
		answer = results[0].Answer
		return done(answer)
	})
	return answer
}

func refuse(w http.ResponseWriter, status int, message string) {
	reason := Reason(strings.ReplaceAll(http.StatusText(status), " ", ""))
	send(w, status, Answer{Reason: reason, Message: message, Requirements: []Requirement{}})
}

func send[T Answer | briefAnswer](w http.ResponseWriter, status int, answer T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	// If the client has gone there is nobody to tell.
	_ = json.NewEncoder(w).Encode(answer)
}
