package gcs

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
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
	return wholeReads{transport}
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

type credentialsError struct{ cause error }

func (e *credentialsError) Error() string { return e.cause.Error() }

// defaultCredentials looks for Application Default Credentials on first use and
// again after every failure, so a key that appears or is replaced needs no restart.
type defaultCredentials struct {
	scope string

	mu       sync.Mutex
	source   oauth2.TokenSource
	failure  error
	failedAt time.Time
}

func (c *defaultCredentials) Token() (*oauth2.Token, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Parallel requests share one failure; they do not queue up to repeat it.
	if time.Since(c.failedAt) < 500*time.Millisecond {
		return nil, c.failure
	}
	token, err := c.token()
	if err != nil {
		c.source, c.failure, c.failedAt = nil, &credentialsError{err}, time.Now()
		return nil, c.failure
	}
	return token, nil
}

func (c *defaultCredentials) token() (*oauth2.Token, error) {
	if c.source == nil {
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: answerTimeout})
		found, err := google.FindDefaultCredentials(ctx, c.scope)
		if err != nil {
			return nil, err
		}
		c.source = found.TokenSource
	}
	return c.source.Token()
}

// forget drops a token that the server refused before it was due to expire.
func (c *defaultCredentials) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.source = nil
}

type authorized struct {
	credentials *defaultCredentials
	next        http.RoundTripper
}

func (a authorized) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := (&oauth2.Transport{Source: a.credentials, Base: a.next}).RoundTrip(r)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		a.credentials.forget()
	}
	return response, err
}
