package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/googleapis/gax-go/v2"
)

// MaxAttempts is how often a request is tried before its caller is told of the failure.
const MaxAttempts = 3

// Operation is a kind of request.
type Operation struct {
	// label names it in metrics, and verb in errors.
	label, verb string
	// notFound is what a 404 means.
	notFound error
}

// The operations.
var (
	List     = Operation{"list", "list", ErrNoBucket}
	Stat     = Operation{"stat", "look up", ErrNotFound}
	Read     = Operation{"read", "download", ErrNotFound}
	Describe = Operation{"bucket", "read the metadata of", ErrNoBucket}
)

// Observer is told of each attempt at a request. operation is list, stat, read or
// bucket; result is ok, not_found, denied, throttled or error.
type Observer func(operation, result string)

// Request is one call to a store.
type Request struct {
	Operation
	Bucket Bucket
	// Name is an object's, or a listing's prefix.
	Name string
}

// Do makes the request, and repeats it after a failure that may pass at once. An
// error of attempt that wraps none of this package's counts as no answer. observe may be nil.
func (r Request) Do(ctx context.Context, observe Observer, attempt func() error) error {
	backoff := gax.Backoff{Initial: 50 * time.Millisecond, Max: time.Second}
	for attempts := 1; ; attempts++ {
		err := classify(ctx, attempt())
		if observe != nil && !errors.Is(ctx.Err(), context.Canceled) {
			observe(r.label, result(err))
		}
		if err == nil {
			return nil
		}
		mayPass := errors.Is(err, ErrUnreachable) || errors.Is(err, ErrBadAnswer)
		if !mayPass || attempts == MaxAttempts || gax.Sleep(ctx, backoff.Pause()) != nil {
			return fmt.Errorf("cannot %s %s/%.200s: %w", r.verb, r.Bucket, r.Name, err)
		}
	}
}

func classify(ctx context.Context, err error) error {
	if err == nil || IsOutage(err) || errors.As(err, new(*Refusal)) {
		return err
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		// The URL is long and tells the reader nothing new.
		err = failed.Err
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

func result(err error) string {
	refusal, answered := errors.AsType[*Refusal](err)
	switch {
	case err == nil:
		return "ok"
	case answered && refusal.Throttled:
		return "throttled"
	case errors.Is(err, ErrNotFound), errors.Is(err, ErrNoBucket):
		return "not_found"
	case errors.Is(err, ErrDenied), errors.Is(err, ErrCredentials):
		return "denied"
	}
	return "error"
}

// Refusal is an answer with an HTTP status that is no success.
type Refusal struct {
	// Kind is one of this package's errors.
	Kind      error
	Status    int
	Throttled bool
	// Message is the server's, and Advice says what to do about it.
	Message, Advice string
}

// Refusal returns what a status means in any store. The caller adds what it knows of its own.
func (o Operation) Refusal(status int, message string) *Refusal {
	r := &Refusal{Kind: ErrRefused, Status: status, Message: message, Throttled: status == http.StatusTooManyRequests}
	switch {
	case status == http.StatusUnauthorized:
		r.Kind = ErrCredentials
	case status == http.StatusForbidden:
		r.Kind = ErrDenied
	case status == http.StatusNotFound:
		r.Kind = o.notFound
	case r.Throttled, status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		r.Kind = ErrUnreachable
	}
	return r
}

func (r *Refusal) Error() string {
	text := fmt.Sprintf("%v: HTTP %d: %.400s", r.Kind, r.Status, r.Message)
	if r.Advice != "" {
		text += " (" + r.Advice + ")"
	}
	return text
}

func (r *Refusal) Unwrap() error { return r.Kind }

// BadAnswer returns an ErrBadAnswer that says why.
func BadAnswer(why string) error { return fmt.Errorf("%w: %s", ErrBadAnswer, why) }

// ReadUpTo reads a download, or as much of it as limit allows, without growing a buffer.
func ReadUpTo(reader io.Reader, limit int64) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, limit+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(reader, limit)); err != nil {
		return nil, fmt.Errorf("the download was cut short: %w", err)
	}
	return buffer.Bytes(), nil
}

// Verify holds a download to its listing. checksum is that of data, in the store's own form.
func (o Object) Verify(data []byte, checksum string) error {
	switch size := int64(len(data)); {
	case size < o.Size:
		return BadAnswer(fmt.Sprintf("the download was cut short, at %d of the %d bytes listed", size, o.Size))
	case size > o.Size:
		return BadAnswer(fmt.Sprintf("the download is longer than the %d bytes listed", o.Size))
	case o.Checksum != "" && checksum != o.Checksum:
		return BadAnswer("the download does not have the checksum listed")
	}
	return nil
}
