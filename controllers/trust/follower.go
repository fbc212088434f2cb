package trust

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/internal/signed"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// keylessPatience is how long a bucket may keep the removal of a key waiting, for an index by another.
const keylessPatience = 5 * time.Second

// Records keeps each bucket's record across restarts.
type Records interface {
	// Load returns the zero value if there is none.
	Load(ctx context.Context, bucket store.Bucket) (signed.Record, error)
	Save(ctx context.Context, bucket store.Bucket, record signed.Record) error
}

// Follower checks the index of one bucket. It makes one check at a time.
type Follower struct {
	Bucket  store.Bucket
	Store   scan.Store
	Keys    *KeyFile
	Records Records
	// Timeout bounds the requests of one check to the bucket.
	Timeout time.Duration

	// record is that of the newest index accepted, by this run or another. It is valid once loaded is set, and never goes back in time.
	record signed.Record
	loaded bool
	// stored is what Records held when it last answered.
	stored signed.Record
	// keyRemoved is set while none of the record's keys is trusted.
	keyRemoved bool
	// latest is what the bucket held when it was last read. newest is the last of those that was accepted, unless the record is of a later one.
	latest, newest reading
	// last is the result of the previous check.
	last State
}

// reading is one revision of the bundle, opened with some keys.
type reading struct {
	revision string
	keys     *signed.Keys
	index    *signed.Index
	err      error
}

// Check costs the bucket one request unless the index or the keys have changed. If nothing has, the State equals the last.
func (f *Follower) Check(ctx context.Context) State {
	state := f.check(ctx)
	state.Err, state.Unrecorded = sameIfUnchanged(state.Err, f.last.Err), sameIfUnchanged(state.Unrecorded, f.last.Unrecorded)
	f.last = state
	return state
}

// sameIfUnchanged keeps the error of a lasting fault equal to itself, so that a retry is no news.
func sameIfUnchanged(err, before error) error {
	if fmt.Sprint(err) == fmt.Sprint(before) {
		return before
	}
	return err
}

func (f *Follower) check(ctx context.Context) State {
	// It is read every time, since it may have been deleted, or restored from a backup.
	stored, err := f.Records.Load(ctx, f.Bucket)
	if err == nil {
		f.takeUp(stored)
	} else if !f.loaded {
		return State{Err: fmt.Errorf("cannot load the time of the newest index accepted: %w", err)}
	}
	err = f.update(ctx)
	state := State{Err: err, KeyRemoved: f.keyRemoved}
	if !f.keyRemoved {
		state.Index, state.Revision = f.newest.index, f.newest.revision
	}
	// This comes before anything is installed or removed. If it fails, those still go ahead: a revocation must not wait.
	state.Unrecorded = f.save(ctx)
	return state
}

func (f *Follower) save(ctx context.Context) error {
	if f.stored.Equal(f.record) {
		return nil
	}
	if err := f.Records.Save(ctx, f.Bucket, f.record); err != nil {
		return fmt.Errorf("cannot record the index's time, so after a restart an older one would pass: %w", err)
	}
	f.stored = f.record
	return nil
}

func (f *Follower) takeUp(stored signed.Record) {
	f.loaded, f.stored = true, stored
	if stored.Issued.After(f.record.Issued) {
		f.record, f.newest = stored, reading{}
	}
}

func (f *Follower) update(ctx context.Context) error {
	keys, err := f.Keys.Load()
	if err != nil {
		return fmt.Errorf("%w: cannot read --trusted-keys: %w", errRefused, err)
	}
	timeout, wasRemoved := f.Timeout, f.keyRemoved
	f.keyRemoved = !f.record.Issued.IsZero() && !keys.HasAny(f.record.Keys)
	if f.keyRemoved && !wasRemoved {
		timeout = min(timeout, keylessPatience)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %s", timeout))
	defer cancel()
	if err := f.read(ctx, keys); err != nil {
		return err
	}
	return f.accept()
}

// read brings latest up to date.
func (f *Follower) read(ctx context.Context, keys *signed.Keys) error {
	for replaced := 0; ; replaced++ {
		object, err := f.Store.Stat(ctx, f.Bucket.Name(), signed.ObjectName)
		switch {
		case errors.Is(err, store.ErrNotFound):
			return f.refusal(errors.New("it is missing; sign the output of kubectl allowlist index, and upload it"))
		case err != nil:
			return err
		case object.Revision == f.latest.revision && keys == f.latest.keys:
			return nil
		case object.Size > signed.MaxBytes:
			return f.refusal(signed.ErrTooLarge)
		}
		body, err := f.Store.Read(ctx, f.Bucket.Name(), object)
		if err == nil {
			f.latest = open(object.Revision, body, keys)
		}
		if !errors.Is(err, store.ErrNotFound) || replaced == store.MaxAttempts {
			return err
		}
	}
}

func open(revision string, body store.Body, keys *signed.Keys) reading {
	r := reading{revision: revision, keys: keys}
	var bundle []byte
	if bundle, r.err = body.Unpack(signed.MaxBytes); r.err == nil {
		r.index, r.err = keys.Open(bundle)
	}
	return r
}

// accept puts latest in force. It is asked at every check, since the future arrives.
func (f *Follower) accept() error {
	if f.latest.err != nil {
		return f.refusal(f.latest.err)
	}
	if f.latest.index != f.newest.index {
		record, err := f.record.Accept(f.latest.index, f.Bucket, time.Now())
		if err != nil {
			return f.refusal(err)
		}
		f.record, f.newest = record, f.latest
	}
	f.keyRemoved = false
	return nil
}

func (f *Follower) refusal(why error) error {
	return fmt.Errorf("%w at %s/%s: %w", errRefused, f.Bucket, signed.ObjectName, why)
}
