package gcs

import (
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// answerTimeout turns a connection that went silent into a retry.
	answerTimeout = 15 * time.Second
	// idleConnections keeps a burst of parallel reads from reconnecting over HTTP/1.
	idleConnections = 160
	// A page that trickles in keeps one of the places for no longer than pagePatience.
	pagesAtOnce, pagePatience = 8, time.Second
)

func newTransport() http.RoundTripper {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns = idleConnections
	transport.MaxIdleConnsPerHost = idleConnections
	transport.IdleConnTimeout = 30 * time.Second
	transport.ResponseHeaderTimeout = answerTimeout
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: answerTimeout}
	return asStored{paced{make(chan struct{}, pagesAtOnce), transport}}
}

// paced lets only a few pages of listings be read at once. Each takes megabytes to
// decode, and hundreds of paths may be listed together. The wait for an answer takes no place.
type paced struct {
	places chan struct{}
	next   http.RoundTripper
}

func (p paced) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := p.next.RoundTrip(r)
	if err != nil || !r.URL.Query().Has("maxResults") {
		return response, err
	}
	select {
	case p.places <- struct{}{}:
	case <-r.Context().Done():
		_ = response.Body.Close()
		return nil, r.Context().Err()
	}
	leave := sync.OnceFunc(func() { <-p.places })
	response.Body = &page{response.Body, time.AfterFunc(pagePatience, leave), leave}
	return response, nil
}

// page gives up its place when it is closed, or overdue.
type page struct {
	io.ReadCloser
	overdue *time.Timer
	leave   func()
}

func (p *page) Close() error {
	p.overdue.Stop()
	p.leave()
	return p.ReadCloser.Close()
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
