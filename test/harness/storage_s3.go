package harness

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// The S3 server takes only this key and region, and this account owns its buckets.
const (
	AccessKey = "local-access"
	SecretKey = "local-secret"
	Region    = "eu-north-1"
	Account   = "123456789012"
)

// minIO is a MinIO process, which checks signatures as S3 does.
type minIO struct {
	process *Process
	dir     string
	url     *url.URL
	client  *s3.Client
	proxy   *httputil.ReverseProxy
	buckets sync.Map
}

func startMinIO() (*minIO, error) {
	tools, err := Tool("minio")
	if err != nil {
		return nil, err
	}
	m := &minIO{url: &url.URL{Scheme: "http", Host: FreeAddress()}}
	if m.dir, err = os.MkdirTemp("", "allowlistsync-s3-"); err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(tools, "minio"), "server", filepath.Join(m.dir, "data"), "--quiet", "--address", m.url.Host, "--console-address", FreeAddress())
	// Without MINIO_UPDATE=off it would call its maker.
	cmd.Env = []string{
		"HOME=" + m.dir, "PATH=" + os.Getenv("PATH"), "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_SITE_REGION=" + Region,
		"MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey, "MINIO_API_ODIRECT=off", "MINIO_DRIVE_SYNC=off",
	}
	if m.process, err = Start(m.dir, cmd); err != nil {
		return nil, err
	}
	if err := m.process.WaitFor(context.Background(), m.url.String()+"/minio/health/cluster"); err != nil {
		m.stop()
		return nil, err
	}
	m.client = s3.New(s3.Options{
		BaseEndpoint: new(m.url.String()), UsePathStyle: true, Region: Region,
		Credentials: credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, ""),
	})
	m.proxy = httputil.NewSingleHostReverseProxy(m.url)
	m.proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	m.proxy.ErrorLog = log.New(io.Discard, "", 0)
	return m, nil
}

func (m *minIO) stop() {
	m.process.Kill()
	_ = os.RemoveAll(m.dir)
}

func written[T any](output T, err error) T {
	if err != nil {
		panic(err)
	}
	return output
}

func (m *minIO) createBucket(bucket string) {
	if _, exists := m.buckets.LoadOrStore(bucket, true); !exists {
		written(m.client.CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: &bucket}))
	}
}

func (m *minIO) put(object Object) string {
	input := &s3.PutObjectInput{Bucket: &object.Bucket, Key: &object.Name, Body: bytes.NewReader(object.Content)}
	if object.ContentEncoding != "" {
		input.ContentEncoding = &object.ContentEncoding
	}
	return strings.Trim(*written(m.client.PutObject(context.Background(), input)).ETag, `"`)
}

func (m *minIO) remove(bucket, name string) {
	written(m.client.DeleteObject(context.Background(), &s3.DeleteObjectInput{Bucket: &bucket, Key: &name}))
}

func (*minIO) routes(serve func(http.ResponseWriter, *http.Request, Request)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		bucket, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		request := Request{Kind: Read, Bucket: bucket, Name: name, Authorization: r.Header.Get("Authorization")}
		switch query := r.URL.Query(); {
		case query.Has("list-type"):
			request.Kind, request.Name, request.LaterPage = List, query.Get("prefix"), query.Get("continuation-token") != ""
		case name == "":
			request.Kind = BucketInfo
		case r.Method == http.MethodHead:
			request.Kind = Stat
		}
		serve(w, r, request)
	})
}

func (*minIO) writeError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>Injected</Code><Message>%s</Message></Error>", message)
}

func (m *minIO) answer(w http.ResponseWriter, r *http.Request, request Request, fault Fault) {
	// MinIO has no accounts, so this stands in for what S3 documents.
	if owner := r.Header.Get("X-Amz-Expected-Bucket-Owner"); owner != "" && owner != Account {
		m.writeError(w, http.StatusForbidden, "Access Denied")
		return
	}
	if request.Kind == List && fault.PageSize > 0 {
		r = withPageSize(r, fault.PageSize)
	}
	m.proxy.ServeHTTP(w, r)
}

// withPageSize has to sign the request anew.
func withPageSize(r *http.Request, size int) *http.Request {
	r = r.Clone(r.Context())
	query := r.URL.Query()
	asked, _ := strconv.Atoi(query.Get("max-keys"))
	query.Set("max-keys", strconv.Itoa(min(asked, size)))
	r.URL.RawQuery = query.Encode()
	key := aws.Credentials{AccessKeyID: AccessKey, SecretAccessKey: SecretKey}
	_ = v4.NewSigner().SignHTTP(r.Context(), key, r, r.Header.Get("X-Amz-Content-Sha256"), "s3", Region, time.Now())
	return r
}
