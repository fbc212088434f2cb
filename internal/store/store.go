// Package store holds what does not depend on the service that keeps a bucket: the
// types and errors that callers see, and the clients' retries, paging and transport.
package store

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
)

// Object is one revision of an object, as a listing describes it.
type Object struct {
	Name string
	// Revision changes whenever the content does. Revisions have no order.
	Revision string
	// Size and Checksum are of the bytes as stored. Only the store can read
	// Checksum, which is empty if the listing gave none.
	Size     int64
	Checksum string
}

// Body is an object's bytes as stored, checked against its listing.
type Body struct {
	Bytes []byte
	// Gzipped is set if they have the content encoding gzip.
	Gzipped bool
}

// Unpack returns the object's content. It stops one byte past limit.
func (b Body) Unpack(limit int64) (data []byte, err error) {
	if !b.Gzipped {
		return b.Bytes, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(b.Bytes))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(reader, limit+1))
	}
	if err != nil {
		return nil, fmt.Errorf("the file's gzip encoding is corrupt: %w", err)
	}
	return data, nil
}

// The kinds of failure. Every error from a store wraps one of them, and names
// the operation and the bucket.
var (
	// ErrNotFound is a 404 for an object. It proves nothing: a store also answers
	// so when the bucket is missing or the revision has just been replaced.
	ErrNotFound = errors.New("object not found")
	ErrNoBucket = errors.New("bucket not found")
	ErrDenied   = errors.New("access denied")
	// ErrRefused is any other answer that finds fault with the request.
	ErrRefused     = errors.New("request refused")
	ErrCredentials = errors.New("no usable credentials")
	// ErrUnreachable is no answer, or one that says to come back later.
	ErrUnreachable = errors.New("bucket unreachable")
	// ErrBadAnswer is a success that does not hold what was asked for.
	ErrBadAnswer = errors.New("unusable answer")
)

// IsOutage reports whether err leaves open what the bucket would have answered.
func IsOutage(err error) bool {
	return errors.Is(err, ErrUnreachable) || errors.Is(err, ErrBadAnswer) || errors.Is(err, ErrCredentials)
}
