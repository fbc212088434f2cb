package ledger

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/controllers/trust"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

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
	if signing.State = state; before == state {
		return
	}
	for owner, a := range l.accounts {
		if a.Spec.Bucket == bucket {
			l.changedOwners.Insert(owner)
		}
	}
	for source, f := range l.world.Files {
		if source.Bucket == bucket {
			l.vouchAgain(f)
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
	// A scan that began together with the check will do.
	for _, a := range l.selectingAny(bucket, signing.Awaited, signing.Unsigned) {
		a.indexAt = began.Add(-time.Nanosecond)
		l.requestScan(a, a.indexAt)
	}
	l.chasedAt[bucket] = now
}

// vouchAgain follows up a change of the index for one file.
func (l *Ledger) vouchAgain(f *plan.File) {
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

// chase keeps a bucket's readers looking while a removal waits for the other half of an
// upload. Their own retries back off, and would miss what arrives late in the wait.
func (l *Ledger) chase(bucket store.Bucket, now time.Time) {
	if now.Sub(l.chasedAt[bucket]) < reviewInterval/2 {
		return
	}
	l.chasedAt[bucket] = now
	signing := l.world.Signing[bucket]
	for _, a := range l.selectingAny(bucket, signing.Awaited, signing.Unsigned) {
		l.requestScan(a, now.Add(-reviewInterval/2))
	}
}

// VouchesFor reports whether nothing in a listing is held back by the bucket's index.
func (l *Ledger) VouchesFor(bucket store.Bucket, listing scan.Listing) bool {
	if l.world.Signing[bucket] == nil {
		return true
	}
	for name, read := range listing.Files {
		if l.world.Vouch(allowlist.Source{Bucket: bucket, Path: allowlist.Path(name)}, &read) != nil {
			return false
		}
	}
	return true
}

// Unproven returns the requests that Prove needs. An allowlist from an older release bears
// no SHA-256, and a suspended synchronizer does not read its file to find that out.
func (l *Ledger) Unproven(bucket store.Bucket) (requests []scan.Request) {
	var paths []allowlist.Path
	for source, f := range l.world.Files {
		if source.Bucket == bucket && l.isUnproven(f) {
			paths = append(paths, source.Path)
		}
	}
	for chunk := range slices.Chunk(paths, allowlist.MaxPaths) {
		requests = append(requests, scan.Request{Bucket: bucket, Paths: chunk, Held: len(chunk)})
	}
	return requests
}

func (l *Ledger) isUnproven(f *plan.File) bool {
	for name := range f.Claimed {
		if l.world.Names[name].Claim.SHA256 == "" {
			path := string(f.Source.Path)
			return l.world.Signing[f.Source.Bucket].HasPath(path) && len(l.Selecting(f.Source.Bucket, path)) == 0
		}
	}
	return false
}

// Prove gives a file's SHA-256 to those of its allowlists that have none and are just as it defines them. It installs nothing.
func (l *Ledger) Prove(bucket store.Bucket, listing scan.Listing) {
	for path, read := range listing.Files {
		f := l.world.Files[allowlist.Source{Bucket: bucket, Path: allowlist.Path(path)}]
		if f == nil || !read.Valid() || l.world.Vouch(f.Source, &read) != nil {
			continue
		}
		for _, d := range read.Content.Definitions {
			if !f.Claimed.Has(d.Name) {
				continue
			}
			claim := *l.world.Names[d.Name].Claim
			if claim.SHA256 == "" && claim.Definition != nil && claim.Definition.Digest == d.Digest {
				claim.SHA256 = read.SHA256()
				l.setClaim(d.Name, &claim)
				l.changedFiles.Insert(f)
			}
		}
	}
}
