package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

const credentialsAdvice = "give the manager an IAM role or a valid key, or run it with --anonymous for a public bucket"

// do makes a request in the bucket's region. Its error says what failed, why, and what to do about it.
func (c *Client) do(ctx context.Context, operation store.Operation, bucket, name string, attempt func(inRegion func(*api.Options)) error) error {
	request := store.Request{Operation: operation, Bucket: store.S3.Bucket(bucket), Name: name}
	return request.Do(ctx, c.options.Observe, func() error {
		var tried string
		inRegion := func(o *api.Options) {
			if region, known := c.regions.Load(bucket); known {
				o.Region = region.(string)
			}
			tried = o.Region
		}
		err := attempt(inRegion)
		if region := regionNamedBy(err); region != "" && region != tried {
			c.regions.Store(bucket, region)
			err = attempt(inRegion)
		}
		return c.explain(request, err)
	})
}

// answerIn returns the response that an error tells of, or nil if none came.
func answerIn(err error) *smithyhttp.Response {
	failed, ok := errors.AsType[*awshttp.ResponseError](err)
	if !ok || failed.Response == nil || failed.HTTPStatusCode() == 0 {
		return nil
	}
	return failed.Response
}

// regionNamedBy reads the answer to a request in the wrong region: a redirect, or a 400 for its signature.
func regionNamedBy(err error) string {
	if answer := answerIn(err); answer != nil {
		return answer.Header.Get("X-Amz-Bucket-Region")
	}
	return ""
}

func (c *Client) explain(request store.Request, err error) error {
	if credentials, ok := errors.AsType[*credentialsError](err); ok {
		return fmt.Errorf("%w: %w (%s)", store.ErrCredentials, credentials, credentialsAdvice)
	}
	answer := answerIn(err)
	switch {
	case answer == nil, errors.Is(err, io.ErrUnexpectedEOF), errors.As(err, new(net.Error)):
		// No answer came, or only part of one.
		return err
	case answer.StatusCode < http.StatusMultipleChoices:
		return store.BadAnswer("it is not S3's XML")
	}
	code, message := "", http.StatusText(answer.StatusCode)
	if described, ok := errors.AsType[smithy.APIError](err); ok {
		code, message = described.ErrorCode(), cmp.Or(described.ErrorMessage(), message)
	}
	refusal := request.Refusal(answer.StatusCode, message)
	c.interpret(refusal, code, request)
	notWelcome := errors.Is(refusal, store.ErrCredentials) || errors.Is(refusal, store.ErrDenied)
	if notWelcome && c.credentials != nil {
		c.credentials.forget()
	}
	return refusal
}

// interpret adds what S3's error code says beyond the status.
func (c *Client) interpret(r *store.Refusal, code string, request store.Request) {
	switch code {
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "TokenRefreshRequired":
		r.Kind, r.Advice = store.ErrCredentials, credentialsAdvice
		return
	case "RequestTimeTooSkewed":
		r.Kind, r.Advice = store.ErrCredentials, "set the node's clock"
		return
	case "InvalidObjectState":
		r.Kind, r.Advice = store.ErrRefused, "restore the object from its archive"
		return
	case "SlowDown", "SlowDownRead":
		r.Kind, r.Throttled = store.ErrUnreachable, true
	case "RequestTimeout":
		r.Kind = store.ErrUnreachable
	}
	switch {
	case r.Status == http.StatusPreconditionFailed && request.Operation == store.Read:
		// The object has been replaced since it was listed.
		r.Kind = store.ErrNotFound
	case r.Status == http.StatusUnauthorized:
		r.Advice = credentialsAdvice
	case r.Status == http.StatusForbidden:
		r.Advice = "the manager needs s3:ListBucket and s3:GetObject"
		if owner := c.owner(request.Bucket.Name()); owner != nil {
			r.Advice += ", and the bucket must belong to the account " + *owner
		}
	case r.Status < http.StatusBadRequest || code == "AuthorizationHeaderMalformed":
		r.Advice = "set AWS_REGION to the bucket's region, and check --storage-endpoint"
	}
}

// isUnexplained reports whether the error of a HEAD, which has no body, needs a listing
// to tell its cause. A 403 is also what a missing object gives unless the caller may
// list the whole bucket, and a 400 may be an expired token or the wrong region.
func isUnexplained(err error) bool {
	return errors.Is(err, store.ErrDenied) || errors.Is(err, store.ErrRefused)
}
