package harness

import (
	"fmt"
	"hash/crc32"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fsouza/fake-gcs-server/fakestorage"
)

// ProjectNumber is the project that owns every fake bucket.
const ProjectNumber = 123456789012

// shardsPerBucket is how many of fake-gcs-server's buckets make up one of ours.
// It searches a bucket linearly on every call, which for 50,000 objects takes minutes.
const shardsPerBucket = 1024

// Storage is fake-gcs-server behind a wrapper that counts requests, honours
// "fields", adds latency and injects faults.
type Storage struct {
	URL    string
	fake   *fakestorage.Server
	server *httptest.Server
	closed chan struct{}

	// index is what fake-gcs-server says of each object, by bucket and name. It
	// joins the shards into one listing, and its lock makes that atomic.
	objects    sync.RWMutex
	index      map[string]map[string]listingItem
	generation int64

	mu        sync.Mutex
	latency   time.Duration
	intercept func(Request) Fault
	requests  []Request
}

// StartStorage serves DefaultBucket, empty.
func StartStorage() (*Storage, error) {
	fake, err := fakestorage.NewServerWithOptions(fakestorage.Options{NoListener: true})
	if err != nil {
		return nil, err
	}
	s := &Storage{fake: fake, closed: make(chan struct{}), index: map[string]map[string]listingItem{}, generation: time.Now().UnixMicro()}
	s.server = httptest.NewServer(s.handler())
	s.URL = s.server.URL
	s.CreateBucket(DefaultBucket)
	return s, nil
}

// Stop ends the server and any request that it holds.
func (s *Storage) Stop() {
	close(s.closed)
	s.server.CloseClientConnections()
	s.server.Close()
}

// Env points a Cloud Storage client here, and keeps it from looking for credentials elsewhere.
func (s *Storage) Env() []string {
	return []string{
		"STORAGE_EMULATOR_HOST=" + s.URL,
		"GOOGLE_APPLICATION_CREDENTIALS=" + Path("no-such-credentials.json"),
		"GCE_METADATA_HOST=" + s.server.Listener.Addr().String(),
	}
}

// CreateBucket adds an empty bucket.
func (s *Storage) CreateBucket(bucket string) {
	s.objects.Lock()
	defer s.objects.Unlock()
	if s.index[bucket] == nil {
		s.index[bucket] = map[string]listingItem{}
	}
}

func shard(bucket, name string) string {
	return fmt.Sprintf("%s--%d", bucket, crc32.ChecksumIEEE([]byte(name))%shardsPerBucket)
}

// Put stores an object in DefaultBucket and returns its generation.
func (s *Storage) Put(name, content string) int64 {
	return s.PutObject(Object{Bucket: DefaultBucket, Name: name, Content: []byte(content)})
}

// Object is what PutObject stores.
type Object struct {
	Bucket, Name    string
	Content         []byte
	ContentEncoding string
}

// PutObject stores an object, creating its bucket if need be, and returns its generation.
func (s *Storage) PutObject(object Object) int64 {
	s.CreateBucket(object.Bucket)
	s.objects.Lock()
	defer s.objects.Unlock()
	s.generation++
	s.fake.CreateObject(fakestorage.Object{
		ObjectAttrs: fakestorage.ObjectAttrs{
			BucketName: shard(object.Bucket, object.Name), Name: object.Name,
			Generation: s.generation, ContentEncoding: object.ContentEncoding,
		},
		Content: object.Content,
	})
	stored, err := s.fake.GetObjectStreaming(shard(object.Bucket, object.Name), object.Name)
	if err != nil {
		panic(err)
	}
	s.index[object.Bucket][object.Name] = listingItem{object.Bucket, stored.Name, stored.Generation, stored.Size, stored.Crc32c}
	return stored.Generation
}

// Delete removes an object from DefaultBucket, if it is there.
func (s *Storage) Delete(name string) {
	s.objects.Lock()
	defer s.objects.Unlock()
	delete(s.index[DefaultBucket], name)
	_ = s.fake.Backend().DeleteObject(shard(DefaultBucket, name), name)
}

// list returns the objects with a prefix in name order, and whether the bucket exists.
func (s *Storage) list(bucket, prefix string) (objects []listingItem, exists bool) {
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
