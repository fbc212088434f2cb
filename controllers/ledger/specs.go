package ledger

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// account returns an owner's account. A new one counts as deleted until it gets a spec.
func (l *Ledger) account(owner string) *account {
	a := l.accounts[owner]
	if a == nil {
		a = &account{Synchronizer: plan.Synchronizer{
			Owner:    owner,
			Deleted:  true,
			Holdings: plan.Holdings{Files: sets.New[*plan.File](), Removals: sets.New[string](), Lost: sets.New[allowlist.Path]()},
		}}
		l.accounts[owner], l.world.Synchronizers[owner] = a, &a.Synchronizer
		l.changedOwners.Insert(owner)
	}
	return a
}

// SetSpec records a new synchronizer or a new spec. The caller must drop the result of any scan begun earlier.
func (l *Ledger) SetSpec(owner string, spec plan.Spec) {
	a := l.account(owner)
	l.unindex(a)
	a.Synchronizer = a.WithSpec(spec, l.world.Config)
	a.scans = scans{}
	if !spec.Suspended {
		clear(a.Lost)
	}
	l.index(a)
	l.compareSelected(a)
	l.reconsider(a)
}

// Delete records that a synchronizer is gone. It keeps its files until Release.
// The caller must drop the result of any scan begun earlier.
func (l *Ledger) Delete(owner string) {
	a := l.account(owner)
	a.Deleted, a.overtaken = true, nil
	l.reconsider(a)
}

// Deleted reports whether a synchronizer is gone and has not been released.
func (l *Ledger) Deleted(owner string) bool {
	a := l.accounts[owner]
	return a != nil && a.Deleted
}

// Release lets go of a deleted synchronizer's files.
func (l *Ledger) Release(owner string) {
	a := l.accounts[owner]
	l.reconsider(a)
	l.unindex(a)
	delete(l.accounts, owner)
	delete(l.world.Synchronizers, owner)
}

// reconsider marks every file that a synchronizer holds, or held until lately.
// Any other comes to it with a listing.
func (l *Ledger) reconsider(a *account) {
	for f := range a.Files {
		l.changedFiles.Insert(f)
	}
	for name := range a.Removals {
		if claim := l.world.Names[name].Claim; claim != nil {
			l.changedFiles.Insert(l.world.Files[claim.File])
		}
	}
	l.changedOwners.Insert(a.Owner)
	l.review()
}

func (l *Ledger) index(a *account) {
	for _, source := range a.readable() {
		if l.world.Selectors[source] == nil {
			l.world.Selectors[source] = sets.New[*plan.Synchronizer]()
		}
		l.world.Selectors[source].Insert(&a.Synchronizer)
	}
}

func (l *Ledger) unindex(a *account) {
	for _, source := range a.readable() {
		if len(l.world.Selectors[source].Delete(&a.Synchronizer)) == 0 {
			delete(l.world.Selectors, source)
		}
	}
}

// readable returns the paths that the synchronizer may read.
func (a *account) readable() []allowlist.Source {
	var sources []allowlist.Source
	for path, state := range a.Paths {
		if !state.Refused {
			sources = append(sources, allowlist.Source{Bucket: a.Spec.Bucket, Path: path})
		}
	}
	return sources
}

// Selecting returns the synchronizers that scan for an object.
func (l *Ledger) Selecting(bucket store.Bucket, object string) []string {
	var owners []string
	for path := range allowlist.Selecting(object) {
		for s := range l.world.Selectors[allowlist.Source{Bucket: bucket, Path: path}] {
			if s.Active() {
				owners = append(owners, s.Owner)
			}
		}
	}
	return owners
}

// Joining reports whether a synchronizer that selects a file is in its first scan, and so is about to want it too.
func (l *Ledger) Joining(file allowlist.Source) bool {
	return slices.ContainsFunc(l.Selecting(file.Bucket, string(file.Path)), func(owner string) bool {
		a := l.accounts[owner]
		return a.Tried.IsZero() && !a.Files.Has(l.world.Files[file])
	})
}
