package gcs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"google.golang.org/api/googleapi"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

const credentialsAdvice = "give the manager Workload Identity or a valid key, or run it with --anonymous for a public bucket"

func badAnswer(why string) error { return fmt.Errorf("%w: %s", store.ErrBadAnswer, why) }

// explain returns an error that says what failed, why, and what to do about it.
func (r request) explain(ctx context.Context, err error) error {
	return fmt.Errorf("cannot %s gs://%s/%.200s: %w", r.verb, r.bucket, r.name, r.cause(ctx, err))
}

func (r request) cause(ctx context.Context, err error) error {
	if credentials, ok := errors.AsType[*credentialsError](err); ok {
		return fmt.Errorf("%w: %w (%s)", store.ErrCredentials, credentials, credentialsAdvice)
	}
	if answer, ok := errors.AsType[*googleapi.Error](err); ok {
		return r.refusal(answer)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		// The URL is long and tells the reader nothing new.
		err = failed.Err
	}
	switch {
	case errors.Is(err, store.ErrBadAnswer):
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", store.ErrUnreachable, context.Cause(ctx))
	case errors.As(err, new(*json.SyntaxError)), errors.As(err, new(*json.UnmarshalTypeError)):
		return badAnswer("it is not Cloud Storage's JSON")
	}
	return fmt.Errorf("%w: %w", store.ErrUnreachable, err)
}

func (r request) refusal(answer *googleapi.Error) error {
	kind, advice := store.ErrRefused, ""
	switch code := answer.Code; {
	case code == http.StatusUnauthorized:
		kind, advice = store.ErrCredentials, credentialsAdvice
	case code == http.StatusForbidden:
		kind, advice = store.ErrDenied, "the manager needs "+r.role+" on the bucket"
	case code == http.StatusNotFound:
		kind = r.notFound
	case code == http.StatusPreconditionFailed:
		advice = "a federated identity can only read a bucket with uniform bucket-level access"
	case code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code >= http.StatusInternalServerError:
		kind = store.ErrUnreachable
	}
	message := answer.Message
	if message == "" {
		message = answer.Body
	}
	if advice != "" {
		advice = " (" + advice + ")"
	}
	return fmt.Errorf("%w: HTTP %d: %.400s%s", kind, answer.Code, message, advice)
}
