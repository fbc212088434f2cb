package store

import (
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// AnswerTimeout turns a connection that went silent into a retry.
	AnswerTimeout = 15 * time.Second
	// idleConnections keeps a burst of parallel reads from reconnecting over HTTP/1.
	idleConnections = 160
	// A page that trickles in keeps one of the places for no longer than pagePatience.
	pagesAtOnce, pagePatience = 8, time.Second
)

// Transport tunes one for reading a store. pageParameter is in the query of each request for a page of a listing.
func Transport(transport *http.Transport, pageParameter string) http.RoundTripper {
	transport.MaxIdleConns = idleConnections
	transport.MaxIdleConnsPerHost = idleConnections
	transport.IdleConnTimeout = 30 * time.Second
	transport.ResponseHeaderTimeout = AnswerTimeout
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: AnswerTimeout}
	return paced{pageParameter, make(chan struct{}, pagesAtOnce), transport}
}

// paced lets only a few pages of listings be read at once. Each takes megabytes to
// decode, and hundreds of paths may be listed together. The wait for an answer takes no place.
type paced struct {
	pageParameter string
	places        chan struct{}
	next          http.RoundTripper
}

func (p paced) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := p.next.RoundTrip(r)
	if err != nil || !r.URL.Query().Has(p.pageParameter) {
		return response, err
	}
	select {
	case p.places <- struct{}{}:
	case <-r.Context().Done():
		_ = response.Body.Close()
		return nil, r.Context().Err()
	}
	leave := sync.OnceFunc(func() { <-p.places })
	response.Body = &pacedBody{response.Body, time.AfterFunc(pagePatience, leave), leave}
	return response, nil
}

// pacedBody gives up its place when it is closed, or overdue.
type pacedBody struct {
	io.ReadCloser
	overdue *time.Timer
	leave   func()
}

func (p *pacedBody) Close() error {
	p.overdue.Stop()
	p.leave()
	return p.ReadCloser.Close()
}
