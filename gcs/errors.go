package gcs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"
)

// The kinds of failure. Every error from a Client wraps one of them and keeps the provider's text.
var (
	// ErrNotFound is a 404 for an object. Cloud Storage also answers so when
	// the bucket is missing or the generation has just been replaced.
	ErrNotFound    = errors.New("object not found")
	ErrNoBucket    = errors.New("bucket not found")
	ErrDenied      = errors.New("access denied")
	ErrCredentials = errors.New("no usable Google credentials")
	ErrUnreachable = errors.New("bucket unreachable")
	ErrTooLarge    = errors.New("object too large")
)

// classify wraps err in its kind. notFound is what a 404 means for the call.
func classify(err, notFound error) error {
	var (
		api         *googleapi.Error
		credentials *credentialsError
		request     *url.Error
	)
	switch {
	case err == nil:
		return nil
	case errors.As(err, &credentials):
		return fmt.Errorf("%w: %w", ErrCredentials, credentials.cause)
	case errors.As(err, &api):
		return classifyAnswer(api, notFound)
	case errors.Is(err, storage.ErrObjectNotExist), errors.Is(err, storage.ErrBucketNotExist):
		return fmt.Errorf("%w: %w", notFound, err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: no answer in time: %w", ErrUnreachable, context.DeadlineExceeded)
	case errors.As(err, &request):
		// The URL is long and tells the reader nothing new.
		return fmt.Errorf("%w: %w", ErrUnreachable, request.Err)
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

func classifyAnswer(api *googleapi.Error, notFound error) error {
	kind := ErrUnreachable
	switch api.Code {
	case http.StatusNotFound:
		kind = notFound
	case http.StatusUnauthorized:
		kind = ErrCredentials
	case http.StatusForbidden:
		kind = ErrDenied
	}
	message := api.Message
	if message == "" {
		message = api.Body
	}
	return fmt.Errorf("%w: HTTP %d: %.400s", kind, api.Code, message)
}
