package s3

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

const (
	// defaultRegion is where a first request goes if none is configured. S3 then names the bucket's own.
	defaultRegion = "us-east-1"
	// minCredentialsAge is the least time between two searches for credentials.
	minCredentialsAge = 500 * time.Millisecond
	// renewBefore keeps temporary credentials from expiring under a request. It leaves room for a renewal
	// that fails, since the SDK then waits over a minute before the next.
	renewBefore = 5 * time.Minute
)

func loadConfig(ctx context.Context) (aws.Config, error) {
	return config.LoadDefaultConfig(ctx,
		config.WithDefaultRegion(defaultRegion),
		config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(store.AnswerTimeout)),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewBefore }))
}

type credentialsError struct{ cause error }

func (e *credentialsError) Error() string { return e.cause.Error() }

// defaultCredentials is AWS's default chain, which it builds on first use and again
// after a failure. So a credentials file that appears or is replaced needs no restart.
type defaultCredentials struct {
	mu       sync.Mutex
	chain    aws.CredentialsProvider
	loadedAt time.Time
}

func (c *defaultCredentials) Retrieve(ctx context.Context) (credentials aws.Credentials, err error) {
	chain, err := c.load(ctx)
	if err == nil {
		// Parallel requests share one retrieval.
		credentials, err = chain.Retrieve(ctx)
	}
	if err != nil {
		c.forget()
		return credentials, &credentialsError{err}
	}
	return credentials, nil
}

func (c *defaultCredentials) load(ctx context.Context) (aws.CredentialsProvider, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.chain == nil {
		config, err := loadConfig(ctx)
		if err != nil {
			return nil, err
		}
		c.chain, c.loadedAt = config.Credentials, time.Now()
	}
	return c.chain, nil
}

// forget drops credentials that have failed. Those that were just loaded stay, or
// each of many refused requests would fetch others.
func (c *defaultCredentials) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.loadedAt) >= minCredentialsAge {
		c.chain = nil
	}
}

// signer is the SDK's without its cache, which goes by the key's ID alone. On
// servers other than Amazon's, the secret can change while the ID stays.
type signer struct{}

func (signer) SignHTTP(ctx context.Context, credentials aws.Credentials, r *http.Request, payloadHash, service, region string, at time.Time, options ...func(*v4.SignerOptions)) error {
	forS3 := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	return forS3.SignHTTP(ctx, credentials, r, payloadHash, service, region, at, options...)
}
