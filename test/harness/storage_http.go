package harness

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"time"

	api "google.golang.org/api/storage/v1"
)

// Kind is a kind of request to Cloud Storage.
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
	// PageSize makes a listing's page this short, as Cloud Storage may.
	PageSize int
}

func (s *Storage) handler() http.Handler {
	mux := http.NewServeMux()
	route := func(pattern string, kind Kind) {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			query := r.URL.Query()
			request := Request{
				Kind: kind, Bucket: r.PathValue("bucket"), Name: r.PathValue("name") + query.Get("prefix"),
				LaterPage: query.Get("pageToken") != "", Authorization: r.Header.Get("Authorization"),
			}
			if query.Get("alt") == "media" {
				request.Kind = Read
			}
			s.serve(w, r, request)
		})
	}
	route("/storage/v1/b/{bucket}", BucketInfo)
	route("/storage/v1/b/{bucket}/o", List)
	route("/storage/v1/b/{bucket}/o/{name...}", Stat)
	route("/{bucket}/{name...}", Read)
	return mux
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
		writeError(w, fault.Status, "injected "+http.StatusText(fault.Status))
	case fault.Rewrite != nil:
		whole := httptest.NewRecorder()
		s.answer(whole, r, request, fault)
		w.WriteHeader(whole.Code)
		_, _ = w.Write(fault.Rewrite(whole.Body.Bytes()))
	case fault.Cut:
		whole := httptest.NewRecorder()
		s.answer(whole, r, request, fault)
		w.Header().Set("Content-Length", strconv.Itoa(whole.Body.Len()))
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	default:
		s.answer(w, r, request, fault)
	}
}

func writeError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, `{"error":{"code":%d,"message":%q}}`, status, message)
}

func (s *Storage) answer(w http.ResponseWriter, r *http.Request, request Request, fault Fault) {
	if request.Kind == Stat || request.Kind == Read {
		forward := r.Clone(r.Context())
		prefix := "/storage/v1/b/" + shard(request.Bucket, request.Name) + "/o/"
		forward.URL.Path, forward.URL.RawPath = prefix+request.Name, prefix+url.PathEscape(request.Name)
		if request.Kind == Read && !r.URL.Query().Has("alt") {
			forward.URL.RawQuery += "&alt=media"
		}
		s.fake.HTTPHandler().ServeHTTP(w, forward)
		return
	}
	objects, exists := s.list(request.Bucket, request.Name)
	w.Header().Set("Content-Type", "application/json")
	switch {
	case !exists:
		writeError(w, http.StatusNotFound, "The specified bucket does not exist.")
	case request.Kind == BucketInfo:
		_ = json.NewEncoder(w).Encode(&api.Bucket{Name: request.Bucket, ProjectNumber: ProjectNumber})
	default:
		_ = json.NewEncoder(w).Encode(page(objects, r.URL.Query(), fault))
	}
}

// listing leaves out what was not asked for, so that a field the client forgot
// to select is as empty here as it would be in production.
type listing struct {
	Kind          string        `json:"kind,omitempty"`
	NextPageToken string        `json:"nextPageToken,omitempty"`
	Items         []listingItem `json:"items,omitempty"`
}

type listingItem struct {
	Bucket     string `json:"bucket,omitempty"`
	Name       string `json:"name,omitempty"`
	Generation int64  `json:"generation,string,omitempty"`
	Size       int64  `json:"size,string,omitempty"`
	CRC32C     string `json:"crc32c,omitempty"`
}

var fieldName = regexp.MustCompile(`\w+`)

func page(objects []listingItem, query url.Values, fault Fault) listing {
	fields := fieldName.FindAllString(query.Get("fields"), -1)
	size, _ := strconv.Atoi(query.Get("maxResults"))
	if size == 0 || size > 1000 {
		size = 1000
	}
	if fault.PageSize > 0 {
		size = min(size, fault.PageSize)
	}
	out := listing{Kind: selected(fields, "kind", "storage#objects")}
	for i := range objects {
		object := &objects[i]
		if object.Name < query.Get("pageToken") {
			continue
		}
		if len(out.Items) == size {
			out.NextPageToken = selected(fields, "nextPageToken", object.Name)
			break
		}
		out.Items = append(out.Items, listingItem{
			Bucket:     selected(fields, "bucket", object.Bucket),
			Name:       selected(fields, "name", object.Name),
			Generation: selected(fields, "generation", object.Generation),
			Size:       selected(fields, "size", object.Size),
			CRC32C:     selected(fields, "crc32c", object.CRC32C),
		})
	}
	return out
}

func selected[T any](fields []string, name string, value T) (out T) {
	if len(fields) == 0 || slices.Contains(fields, name) {
		return value
	}
	return out
}
