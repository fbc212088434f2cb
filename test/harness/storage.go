package harness

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

// Stores are the kinds that StartStorage has a server for.
var Stores = []store.Kind{store.GCS, store.S3}

// Storage is a store's server behind a wrapper that counts requests, adds latency and injects faults.
type Storage struct {
	URL     string
	Kind    store.Kind
	backend backend
	server  *httptest.Server
	closed  chan struct{}

	mu        sync.Mutex
	latency   time.Duration
	intercept func(Request) Fault
	requests  []Request
}

// backend is fake-gcs-server or MinIO. It panics if it cannot be written to.
type backend interface {
	createBucket(bucket string)
	put(Object) (revision string)
	remove(bucket, name string)
	// routes passes on each request with what it asks for.
	routes(serve func(http.ResponseWriter, *http.Request, Request)) http.Handler
	answer(http.ResponseWriter, *http.Request, Request, Fault)
	writeError(w http.ResponseWriter, status int, message string)
	stop()
}

// StartStorage serves DefaultBucket, empty.
func StartStorage(kind store.Kind) (_ *Storage, err error) {
	s := &Storage{Kind: kind, closed: make(chan struct{})}
	if kind == store.S3 {
		s.backend, err = startMinIO()
	} else {
		s.backend, err = startFakeGCS()
	}
	if err != nil {
		return nil, err
	}
	s.server = httptest.NewServer(s.backend.routes(s.serve))
	s.URL = s.server.URL
	s.backend.createBucket(DefaultBucket)
	return s, nil
}

// Stop ends the server and any request that it holds.
func (s *Storage) Stop() {
	close(s.closed)
	s.server.CloseClientConnections()
	s.server.Close()
	s.backend.stop()
}

// Bucket is the URL of DefaultBucket.
func (s *Storage) Bucket() store.Bucket { return s.Kind.Bucket(DefaultBucket) }

// Env points the clients of both stores here, and keeps them from looking for credentials elsewhere.
func (s *Storage) Env() []string {
	return []string{
		"STORAGE_EMULATOR_HOST=" + s.URL,
		"GOOGLE_APPLICATION_CREDENTIALS=" + Path("no-such-credentials.json"),
		"GCE_METADATA_HOST=" + s.server.Listener.Addr().String(),
		"AWS_ENDPOINT_URL=" + s.URL,
		"AWS_ACCESS_KEY_ID=" + AccessKey,
		"AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"AWS_SESSION_TOKEN=",
		"AWS_PROFILE=",
		"AWS_REGION=" + Region,
		"AWS_CONFIG_FILE=" + Path("no-such-config"),
		"AWS_SHARED_CREDENTIALS_FILE=" + Path("no-such-credentials"),
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// Put stores an object in DefaultBucket and returns its revision.
func (s *Storage) Put(name, content string) string {
	return s.PutObject(Object{Bucket: DefaultBucket, Name: name, Content: []byte(content)})
}

// Object is what PutObject stores.
type Object struct {
	Bucket, Name    string
	Content         []byte
	ContentEncoding string
}

// PutObject stores an object, creating its bucket if need be, and returns its revision.
func (s *Storage) PutObject(object Object) string {
	s.backend.createBucket(object.Bucket)
	return s.backend.put(object)
}

// Delete removes an object from DefaultBucket, if it is there.
func (s *Storage) Delete(name string) { s.backend.remove(DefaultBucket, name) }
