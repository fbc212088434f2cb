package ledger

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// OpenPaths returns the paths at which a new file may appear: wildcards, and
// exact paths that have none. Those that are failing have retries of their own.
func (l *Ledger) OpenPaths() []allowlist.Source {
	open := sets.New[allowlist.Source]()
	for _, a := range l.accounts {
		if !a.Active() {
			continue
		}
		matched := a.Matched()
		for _, source := range a.readable() {
			mayGainAFile := source.Path.IsWildcard() || !matched.Has(source.Path)
			if mayGainAFile && a.Paths[source.Path].Err == nil {
				open.Insert(source)
			}
		}
	}
	return open.UnsortedList()
}

// Spotted has those synchronizers scan that select one of the objects which is not known, and reports whether there were any.
func (l *Ledger) Spotted(bucket store.Bucket, objects []store.Object, now time.Time) bool {
	haveNews := l.selectingUnknown(bucket, objects)
	for owner := range haveNews {
		l.requestScan(l.accounts[owner], now)
	}
	return len(haveNews) > 0
}

func (l *Ledger) selectingUnknown(bucket store.Bucket, objects []store.Object) sets.Set[string] {
	owners := sets.New[string]()
	for _, object := range objects {
		f := l.world.Files[allowlist.Source{Bucket: bucket, Path: allowlist.Path(object.Name)}]
		if f == nil || f.Read == nil || f.Read.Revision != object.Revision {
			owners.Insert(l.Selecting(bucket, object.Name)...)
		}
	}
	return owners
}
