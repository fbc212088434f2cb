package gcs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/api/googleapi"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

const credentialsAdvice = "give the manager Workload Identity or a valid key, or run it with --anonymous for a public bucket"

// do makes a request. Its error says what failed, why, and what to do about it.
func (c *Client) do(ctx context.Context, operation store.Operation, bucket, name string, attempt func() error) error {
	request := store.Request{Operation: operation, Bucket: store.GCS.Bucket(bucket), Name: name}
	return request.Do(ctx, c.observe, func() error { return explain(operation, attempt()) })
}

func explain(operation store.Operation, err error) error {
	if credentials, ok := errors.AsType[*credentialsError](err); ok {
		return fmt.Errorf("%w: %w (%s)", store.ErrCredentials, credentials, credentialsAdvice)
	}
	if answer, ok := errors.AsType[*googleapi.Error](err); ok {
		refusal := operation.Refusal(answer.Code, cmp.Or(answer.Message, answer.Body))
		refusal.Advice = advice(operation, answer.Code)
		return refusal
	}
	if errors.As(err, new(*json.SyntaxError)) || errors.As(err, new(*json.UnmarshalTypeError)) {
		return store.BadAnswer("it is not Cloud Storage's JSON")
	}
	return err
}

func advice(operation store.Operation, status int) string {
	switch {
	case status == http.StatusUnauthorized:
		return credentialsAdvice
	case status == http.StatusForbidden && operation == store.Describe:
		return "the manager needs storage.buckets.get (roles/storage.bucketViewer) on the bucket"
	case status == http.StatusForbidden:
		return "the manager needs roles/storage.objectViewer on the bucket"
	case status == http.StatusPreconditionFailed:
		return "a federated identity can only read a bucket with uniform bucket-level access"
	}
	return ""
}
