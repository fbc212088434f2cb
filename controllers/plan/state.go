// Package plan decides what to install, remove and report. It does no I/O:
// callers feed it specs, bucket scans and what the cluster holds, and carry out
// the steps it returns.
//
// Three records are linked. A view is one synchronizer. A file is one object in
// a bucket, shared by the views that select it. A slot is one allowlist name,
// assigned to at most one file.
package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// State is everything the operator knows. It is not safe for concurrent use.
type State struct {
	allowed allowlist.Sources
	grace   time.Duration
	now     func() time.Time

	views map[string]*view
	files map[fileKey]*file
	slots map[string]*slot
	// selectors finds the views that want a file which another view discovered.
	selectors map[allowlist.Source]sets.Set[*view]

	// unsettled files may have names to claim or give up.
	unsettled sets.Set[*file]
	// held slots are due for removal but wait for something; see hold.
	held        sets.Set[*slot]
	recheckHeld bool
	// stuck slots could not be deleted.
	stuck sets.Set[*slot]

	scansBegun int

	dirtyOwners, dirtyNames sets.Set[string]
}

// New returns an empty State. Allowlists outlive their synchronizer by grace.
func New(allowed allowlist.Sources, grace time.Duration, now func() time.Time) *State {
	return &State{
		allowed: allowed, grace: grace, now: now,
		views: map[string]*view{}, files: map[fileKey]*file{}, slots: map[string]*slot{},
		selectors: map[allowlist.Source]sets.Set[*view]{},
		unsettled: sets.New[*file](), held: sets.New[*slot](), stuck: sets.New[*slot](),
		dirtyOwners: sets.New[string](), dirtyNames: sets.New[string](),
	}
}

// Work settles the changes made since it was last called, and returns the
// synchronizers (by OwnerID) and the allowlists that need attention. It must be
// called after every change, before the next read.
func (s *State) Work() (owners, names []string) {
	for len(s.unsettled) > 0 || s.recheckHeld {
		// Among files that claim one free name, the first by path wins.
		files := s.unsettled.UnsortedList()
		s.unsettled = sets.New[*file]()
		slices.SortFunc(files, func(a, b *file) int {
			return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.bucket, b.bucket))
		})
		for _, f := range files {
			s.assign(f)
		}
		if s.recheckHeld {
			s.recheckHeld = false
			for _, slot := range s.held.UnsortedList() {
				s.refresh(slot)
			}
		}
	}
	return drain(&s.dirtyOwners), drain(&s.dirtyNames)
}

func drain(set *sets.Set[string]) []string {
	if len(*set) == 0 {
		return nil
	}
	items := sets.List(*set)
	*set = sets.New[string]()
	return items
}
