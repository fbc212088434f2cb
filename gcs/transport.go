package gcs

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"
)

const (
	// answerTimeout turns a connection that went silent into a retry.
	answerTimeout = 15 * time.Second
	// idleConnections keeps a burst of parallel reads from reconnecting over HTTP/1.
	idleConnections = 160
)

func newTransport() http.RoundTripper {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns = idleConnections
	transport.MaxIdleConnsPerHost = idleConnections
	transport.IdleConnTimeout = 30 * time.Second
	transport.ResponseHeaderTimeout = answerTimeout
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: answerTimeout}
	return transport
}

var errBodyBroken = errors.New("the download was cut short, or its gzip encoding is corrupt")

// wholeReads stops the storage library from resuming a broken download, which
// it would do in a tight loop until the deadline. Read starts over instead.
type wholeReads struct{ next http.RoundTripper }

func (w wholeReads) RoundTrip(r *http.Request) (*http.Response, error) {
	if opened, ok := r.Context().Value(openedKey{}).(*bool); ok && *opened {
		return nil, errBodyBroken
	}
	return w.next.RoundTrip(r)
}

// openedKey holds a *bool that Read sets once it has the response headers.
type openedKey struct{}

type observed struct {
	observe func(kind, result string)
	next    http.RoundTripper
}

func (o observed) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := o.next.RoundTrip(r)
	if !errors.Is(err, context.Canceled) {
		o.observe(requestKind(r), requestResult(response, err))
	}
	return response, err
}

func requestKind(r *http.Request) string {
	_, below, _ := strings.Cut(r.URL.EscapedPath(), "/storage/v1/b/")
	switch depth := strings.Count(below, "/"); {
	case depth == 0:
		return "bucket"
	case depth == 1:
		return "list"
	case r.Context().Value(openedKey{}) != nil:
		return "read"
	}
	return "stat"
}

func requestResult(response *http.Response, err error) string {
	if errors.As(err, new(*credentialsError)) {
		return "denied"
	}
	if err != nil {
		return "error"
	}
	switch response.StatusCode {
	case http.StatusOK:
		return "ok"
	case http.StatusNotFound:
		return "not_found"
	case http.StatusUnauthorized, http.StatusForbidden:
		return "denied"
	case http.StatusTooManyRequests:
		return "throttled"
	}
	return "error"
}
