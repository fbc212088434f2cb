package gcs

import (
	"net/http"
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
	return asStored{transport}
}

// asStored asks for downloads as they are stored. Otherwise a gzip-encoded object
// is unpacked on its way, and its size and checksum no longer apply.
type asStored struct{ next http.RoundTripper }

func (a asStored) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Query().Get("alt") == "media" {
		r = r.Clone(r.Context())
		r.Header.Set("Accept-Encoding", "gzip")
	}
	return a.next.RoundTrip(r)
}
