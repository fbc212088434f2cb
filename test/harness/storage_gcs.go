package harness

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fsouza/fake-gcs-server/fakestorage"
	api "google.golang.org/api/storage/v1"
)

// ProjectNumber is the project that owns every fake bucket.
const ProjectNumber = 123456789012

// shardsPerBucket is how many of fake-gcs-server's buckets make up one of ours.
// It searches a bucket linearly on every call, which for 50,000 objects takes minutes.
const shardsPerBucket = 1024

// fakeGCS is fake-gcs-server, with listings that honour "fields".
type fakeGCS struct {
	fake *fakestorage.Server

	// index is what fake-gcs-server says of each object, by bucket and name. It
	// joins the shards into one listing, and its lock makes that atomic.
	objects    sync.RWMutex
	index      map[string]map[string]listingItem
	generation int64
}

func startFakeGCS() (*fakeGCS, error) {
	fake, err := fakestorage.NewServerWithOptions(fakestorage.Options{NoListener: true})
	return &fakeGCS{fake: fake, index: map[string]map[string]listingItem{}, generation: time.Now().UnixMicro()}, err
}

func (*fakeGCS) stop() {}

func (s *fakeGCS) createBucket(bucket string) {
	s.objects.Lock()
	defer s.objects.Unlock()
	if s.index[bucket] == nil {
		s.index[bucket] = map[string]listingItem{}
	}
}

func shard(bucket, name string) string {
	return fmt.Sprintf("%s--%d", bucket, crc32.ChecksumIEEE([]byte(name))%shardsPerBucket)
}

func (s *fakeGCS) put(object Object) string {
	s.objects.Lock()
	defer s.objects.Unlock()
	s.generation++
	s.fake.CreateObject(fakestorage.Object{
		BucketName: shard(object.Bucket, object.Name), Name: object.Name,
		Generation: s.generation, ContentEncoding: object.ContentEncoding,
		Content: object.Content,
	})
	stored, err := s.fake.GetObjectStreaming(shard(object.Bucket, object.Name), object.Name)
	if err != nil {
		panic(err)
	}
	s.index[object.Bucket][object.Name] = listingItem{object.Bucket, stored.Name, stored.Generation, stored.Size, stored.Crc32c}
	return strconv.FormatInt(stored.Generation, 10)
}

func (s *fakeGCS) remove(bucket, name string) {
	s.objects.Lock()
	defer s.objects.Unlock()
	delete(s.index[bucket], name)
	_ = s.fake.Backend().DeleteObject(shard(bucket, name), name)
}

// list returns the objects with a prefix in name order, and whether the bucket exists.
func (s *fakeGCS) list(bucket, prefix string) (objects []listingItem, exists bool) {
	s.objects.RLock()
	defer s.objects.RUnlock()
	for name, object := range s.index[bucket] {
		if strings.HasPrefix(name, prefix) {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, func(a, b listingItem) int { return strings.Compare(a.Name, b.Name) })
	return objects, s.index[bucket] != nil
}

func (*fakeGCS) routes(serve func(http.ResponseWriter, *http.Request, Request)) http.Handler {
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
			serve(w, r, request)
		})
	}
	route("/storage/v1/b/{bucket}", BucketInfo)
	route("/storage/v1/b/{bucket}/o", List)
	route("/storage/v1/b/{bucket}/o/{name...}", Stat)
	route("/{bucket}/{name...}", Read)
	return mux
}

func (*fakeGCS) writeError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, `{"error":{"code":%d,"message":%q}}`, status, message)
}

func (s *fakeGCS) answer(w http.ResponseWriter, r *http.Request, request Request, fault Fault) {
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
		s.writeError(w, http.StatusNotFound, "The specified bucket does not exist.")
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
