// Package ledger keeps the plan's World up to date. It records specs, listings
// and what the cluster holds, and has package plan decide again on just the part
// that each change touches. It does no I/O.
//
// specs.go, listings.go, index.go, proof.go and cluster.go record; settle.go applies the decisions.
package ledger

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/controllers/trust"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// Cache is told which files are in use, and how much they have installed.
type Cache interface {
	Retain(file allowlist.Source, installedWeight int)
	Forget(file allowlist.Source)
}

// Ledger is not safe for concurrent use. After any change, Settle must be
// called before anything is read.
//
// Between two calls of Settle these hold:
//   - A name's Claim is for a file in the World, whose Claimed has the name.
//   - A file's Definitions have names in the World, whose Definers have the file.
//   - A file's Holders are in the World, and their Files have the file.
type Ledger struct {
	world    plan.World
	cache    Cache
	accounts map[string]*account
	// tallies has the names for which something is outstanding.
	tallies map[string]tally
	// waiting has the withdrawn names that are not yet due.
	waiting sets.Set[string]
	// chasedAt is when each bucket's readers were last sent to look for the rest of an upload.
	chasedAt map[store.Bucket]time.Time

	// What Settle has to look at again.
	changedFiles sets.Set[*plan.File]
	changedNames sets.Set[string]
	reviewAt     time.Time
	// changedOwners and dueIndexes are what it will pass on.
	changedOwners sets.Set[string]
	dueIndexes    sets.Set[store.Bucket]
}

// account is a synchronizer with its scans and its outstanding work.
type account struct {
	plan.Synchronizer
	scans
	// working, failing and waiting count its names by activity.
	working, failing, waiting int
	withdrawnAt               time.Time
}

// scans is the state of a synchronizer's scans, for one spec.
type scans struct {
	// began is when the latest began. Another is wanted if that was not after scanAfter.
	began, scanAfter time.Time
	// indexAt is the earliest that one may have begun for its listing to go with the index in force.
	indexAt time.Time
	// overtaken names the files that another scan saw change during this one. It is nil between scans.
	overtaken sets.Set[allowlist.Path]
	// listedFiles is the size of the latest listing.
	listedFiles int
	// finished is set once one has ended.
	finished bool
}

// New returns an empty Ledger.
func New(config plan.Config, cache Cache) *Ledger {
	return &Ledger{
		world: plan.World{
			Config:        config,
			Synchronizers: map[string]*plan.Synchronizer{},
			Files:         map[allowlist.Source]*plan.File{},
			Names:         map[string]*plan.Name{},
			Selectors:     map[allowlist.Source]sets.Set[*plan.Synchronizer]{},
			Signing:       map[store.Bucket]*plan.Signing{},
		},
		cache:         cache,
		accounts:      map[string]*account{},
		tallies:       map[string]tally{},
		waiting:       sets.New[string](),
		chasedAt:      map[store.Bucket]time.Time{},
		changedFiles:  sets.New[*plan.File](),
		changedNames:  sets.New[string](),
		changedOwners: sets.New[string](),
		dueIndexes:    sets.New[store.Bucket](),
	}
}

// Next returns the request that a name needs now.
func (l *Ledger) Next(name string) plan.Step {
	if n := l.world.Names[name]; n != nil {
		return plan.Next(n)
	}
	return plan.Step{}
}

// Report returns the facts about a synchronizer.
func (l *Ledger) Report(owner string) plan.Facts {
	return plan.Report(&l.world, l.world.Synchronizers[owner])
}

// Progress says how far a synchronizer's work has come.
type Progress struct {
	// Heard is set once there is something to say of the current spec, and Finished once that is not provisional.
	Heard, Finished bool
	// Working is set while writes are going well, and Failing while some are not.
	Working, Failing bool
	// WithdrawnAt is when the latest of its allowlists was withdrawn, if any still waits for a successor.
	WithdrawnAt time.Time
}

// Progress returns that of a synchronizer.
func (l *Ledger) Progress(owner string) Progress {
	a := l.accounts[owner]
	p := Progress{
		Heard:    l.heard(a),
		Finished: a.Spec.Suspended || a.finished,
		Working:  a.working > 0,
		Failing:  a.failing > 0,
	}
	if a.waiting > 0 {
		p.WithdrawnAt = a.withdrawnAt
	}
	return p
}

func (l *Ledger) heard(a *account) bool {
	signing := l.world.Signing[a.Spec.Bucket]
	switch {
	case signing == nil:
		return a.Spec.Suspended || !a.Tried.IsZero()
	case a.Spec.Suspended:
		return !errors.Is(signing.Err, trust.ErrUnchecked)
	case a.waiting > 0:
		// Only its status keeps a revocation across a restart, so no scan may put that off.
		return true
	}
	listedForIndex := !a.Tried.IsZero() && !a.Tried.Before(a.indexAt)
	return listedForIndex || a.Silent
}

func (l *Ledger) file(source allowlist.Source) *plan.File {
	f := l.world.Files[source]
	if f == nil {
		f = &plan.File{Source: source, Claimed: sets.New[string]()}
		l.world.Files[source] = f
	}
	return f
}

func (l *Ledger) name(name string) *plan.Name {
	n := l.world.Names[name]
	if n == nil {
		n = &plan.Name{}
		l.world.Names[name] = n
	}
	return n
}

// review has Settle ask again whether the waiting removals are due.
func (l *Ledger) review() { l.reviewAt = time.Time{} }
