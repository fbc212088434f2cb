package gcs

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

// minCredentialsAge is the least time between two searches for credentials.
const minCredentialsAge = 500 * time.Millisecond

type credentialsError struct{ cause error }

func (e *credentialsError) Error() string { return e.cause.Error() }

// defaultCredentials looks for Application Default Credentials on first use and
// again after every failure, so a key that appears or is replaced needs no restart.
type defaultCredentials struct {
	scope string

	mu       sync.Mutex
	source   oauth2.TokenSource
	loadedAt time.Time
	failure  error
	failedAt time.Time
}

func (c *defaultCredentials) Token() (*oauth2.Token, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Parallel requests share one failure; they do not queue up to repeat it.
	if time.Since(c.failedAt) < minCredentialsAge {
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
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: store.AnswerTimeout})
		found, err := google.FindDefaultCredentials(ctx, c.scope)
		if err != nil {
			return nil, err
		}
		c.source, c.loadedAt = found.TokenSource, time.Now()
	}
	return c.source.Token()
}

// forget drops a token that the server refused before it was due to expire. One
// that was just loaded stays, or each of many refused requests would fetch another.
func (c *defaultCredentials) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.loadedAt) >= minCredentialsAge {
		c.source = nil
	}
}

type authorized struct {
	credentials *defaultCredentials
	next        http.RoundTripper
}

func (a authorized) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := (&oauth2.Transport{Source: a.credentials, Base: a.next}).RoundTrip(r)
	if err != nil {
		return nil, err
	}
	// A key that was swapped for one of another account shows as 403.
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		a.credentials.forget()
	}
	return response, nil
}
