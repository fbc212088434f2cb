package ledger

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/controllers/trust"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// An upload of a changed file and its index, with the index first, goes like this:
//
//  1. SetIndex finds that the index no longer lists the installed version, so its allowlists are
//     withdrawn. compare notes the path as Awaited, which makes their removal wait.
//  2. The synchronizers that select the path scan, and report nothing until they have.
//  3. While the removal waits, chase has them and the index looked at about every second.
//  4. The file arrives, and its new version takes over the names.

// RequireIndex has a bucket's files installed only as its index allows. It comes before anything else is recorded.
func (l *Ledger) RequireIndex(bucket store.Bucket) {
	l.world.Signing[bucket] = &plan.Signing{
		State:   trust.State{Err: trust.ErrUnchecked},
		Awaited: sets.New[allowlist.Path](), Unsigned: sets.New[allowlist.Path](),
	}
}

// SetIndex records the result of a check of a bucket's index, which began at some time.
func (l *Ledger) SetIndex(bucket store.Bucket, state trust.State, began, now time.Time) {
	signing := l.world.Signing[bucket]
	before := signing.State
	if before == state {
		return
	}
	signing.State = state
	for owner, a := range l.accounts {
		if a.Spec.Bucket == bucket {
			l.changedOwners.Insert(owner)
		}
	}
	for source, f := range l.world.Files {
		if source.Bucket == bucket {
			l.judgeAgain(f)
		}
	}
	l.review()
	if state.Index == before.Index {
		return
	}
	clear(signing.Awaited)
	if state.Index != nil {
		for path := range state.Index.Files {
			l.compare(allowlist.Source{Bucket: bucket, Path: allowlist.Path(path)})
		}
	}
	for _, a := range l.selectingAny(bucket, signing.Awaited, signing.Unsigned) {
		// A scan that began together with the check will do.
		if a.began.Before(began) {
			l.requestScan(a, began)
		}
		a.indexAt = began
	}
	l.chasedAt[bucket] = now
}

// judgeAgain follows up a change of the index for one file.
func (l *Ledger) judgeAgain(f *plan.File) {
	unvouched := l.world.Vouch(f.Source, f.Read)
	wasInForce := f.Read != nil && f.Read.Valid() && f.Unvouched == nil && f.Conflict == nil
	if wasInForce && unvouched == nil {
		return
	}
	l.setRead(f, f.Read)
	l.changedFiles.Insert(f)
}

// compare notes whether the index and the bucket disagree on a file.
func (l *Ledger) compare(source allowlist.Source) {
	signing := l.world.Signing[source.Bucket]
	if signing == nil {
		return
	}
	path, sum := string(source.Path), ""
	if f := l.world.Files[source]; f != nil && f.Read != nil {
		sum = f.Read.SHA256()
	}
	signing.Awaited.Delete(source.Path)
	signing.Unsigned.Delete(source.Path)
	if signing.Index != nil && signing.Index.Lists(path, sum) {
		return
	}
	if sum != "" {
		signing.Unsigned.Insert(source.Path)
	}
	if signing.HasPath(path) && len(l.Selecting(source.Bucket, path)) > 0 {
		signing.Awaited.Insert(source.Path)
	}
}

// compareSelected calls compare for the files that the index lists at a new spec's paths.
func (l *Ledger) compareSelected(a *account) {
	signing, readable := l.world.Signing[a.Spec.Bucket], allowlist.Sources(a.readable())
	if signing == nil || signing.Index == nil {
		return
	}
	for path := range signing.Index.Files {
		if source := (allowlist.Source{Bucket: a.Spec.Bucket, Path: allowlist.Path(path)}); readable.Allow(source) {
			l.compare(source)
		}
	}
}

func (l *Ledger) selectingAny(bucket store.Bucket, paths ...sets.Set[allowlist.Path]) map[string]*account {
	accounts := map[string]*account{}
	for _, set := range paths {
		for path := range set {
			for _, owner := range l.Selecting(bucket, string(path)) {
				accounts[owner] = l.accounts[owner]
			}
		}
	}
	return accounts
}

// chase keeps a bucket's files and index under watch while a removal waits for the other half of an
// upload. The usual retries back off, and would miss what arrives late in the wait.
func (l *Ledger) chase(bucket store.Bucket, now time.Time) {
	if now.Sub(l.chasedAt[bucket]) < reviewInterval/2 {
		return
	}
	l.chasedAt[bucket] = now
	l.dueIndexes.Insert(bucket)
	signing := l.world.Signing[bucket]
	for _, a := range l.selectingAny(bucket, signing.Awaited, signing.Unsigned) {
		l.requestScan(a, now.Add(-reviewInterval/2))
	}
}

// Awaits reports whether a synchronizer has yet to read some file with the content that the index lists.
func (l *Ledger) Awaits(owner string) bool {
	bucket := l.accounts[owner].Spec.Bucket
	signing := l.world.Signing[bucket]
	return signing != nil && l.selectingAny(bucket, signing.Awaited)[owner] != nil
}

// Agrees reports whether a synchronizer's listing is what the bucket's index leads one to expect. If
// it is not, the index may be newer than the one in force. A failing index has retries of its own.
func (l *Ledger) Agrees(owner string, listing scan.Listing) bool {
	a := l.accounts[owner]
	signing := l.world.Signing[a.Spec.Bucket]
	if signing == nil || signing.Err != nil {
		return true
	}
	for name, read := range listing.Files {
		if sum := read.SHA256(); sum != "" && !signing.Index.Lists(name, sum) {
			return false
		}
	}
	for f := range a.Files {
		if listing.Lacks(string(f.Source.Path)) {
			return false
		}
	}
	return true
}
