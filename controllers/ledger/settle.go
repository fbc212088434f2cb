package ledger

import (
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// reviewInterval is how often waiting removals are looked at while nothing happens.
const reviewInterval = time.Second

// Work is what has to be attended to after some changes.
type Work struct {
	// Names may need a step. Owners may need a scan or a new status.
	Names, Owners []string
	// Buckets have given evidence for a removal, and need LookAgain.
	Buckets []store.Bucket
	// Indexes are those of the buckets in the middle of an upload, and need a check.
	Indexes []store.Bucket
	// SettleAt is when Settle must be called even if nothing changes, or zero.
	SettleAt time.Time
}

// Settle applies the plan's decisions on all that has changed since it was last called.
func (l *Ledger) Settle(now time.Time) Work {
	names, buckets := sets.New[string](), sets.New[store.Bucket]()
	for {
		switch {
		case len(l.changedFiles) > 0:
			l.assign(now, buckets)
		case len(l.changedNames) > 0:
			for name := range drain(&l.changedNames) {
				l.refresh(name)
				names.Insert(name)
			}
		case len(l.waiting) > 0 && !now.Before(l.reviewAt):
			l.reviewRemovals(now)
		default:
			work := Work{Names: sets.List(names), Owners: drain(&l.changedOwners).UnsortedList(), Buckets: buckets.UnsortedList()}
			work.Indexes = drain(&l.dueIndexes).UnsortedList()
			if len(l.waiting) > 0 {
				work.SettleAt = l.reviewAt
			}
			return work
		}
	}
}

func drain[T comparable](set *sets.Set[T]) sets.Set[T] {
	taken := *set
	*set = sets.New[T]()
	return taken
}

// assign applies plan.Assign, and adds the buckets that have given new evidence to a set.
func (l *Ledger) assign(now time.Time, buckets sets.Set[store.Bucket]) {
	changed := drain(&l.changedFiles)
	assignment := plan.Assign(&l.world, changed.UnsortedList(), now)
	for name, claim := range assignment.Claims {
		l.setClaim(name, claim)
		if claim.Withdrawn() && claim.Withdrawal.Evidence.FromBucket() {
			buckets.Insert(claim.File.Bucket)
		}
	}
	for f, standing := range assignment.Files {
		l.setStanding(f, standing)
	}
}

func (l *Ledger) setClaim(name string, claim *plan.Claim) {
	n := l.world.Names[name]
	if n.Claim != nil {
		l.world.Files[n.Claim.File].Claimed.Delete(name)
		l.changedOwners.Insert(n.Claim.Owners...)
	}
	n.Claim, n.Err, n.Waiting = claim, nil, ""
	if claim != nil {
		l.file(claim.File).Claimed.Insert(name)
		if n.Installed != nil {
			n.UID = n.Installed.UID
		}
	}
	l.waiting.Delete(name)
	if claim.Withdrawn() && !claim.Withdrawal.Due {
		l.waiting.Insert(name)
		l.review()
	}
	l.changedNames.Insert(name)
}

func (l *Ledger) setStanding(f *plan.File, standing plan.Standing) {
	if !standing.Followed {
		// Nobody would keep it current, and it must not be installed later as if it were.
		l.setRead(f, nil)
	}
	unused := f.Read == nil && len(f.Claimed) == 0
	if unused {
		standing = plan.Standing{}
	}
	for _, owner := range f.Holders {
		if a := l.accounts[owner]; a != nil {
			a.Files.Delete(f)
		}
	}
	for _, owner := range standing.Holders {
		l.accounts[owner].Files.Insert(f)
	}
	l.changedOwners.Insert(f.Holders...).Insert(standing.Holders...)
	f.Standing = standing
	if unused {
		delete(l.world.Files, f.Source)
		l.cache.Forget(f.Source)
		return
	}
	l.cache.Retain(f.Source, l.installedWeight(f))
}

// refresh follows up any change to a name.
func (l *Ledger) refresh(name string) {
	n := l.name(name)
	if n.Claim != nil && n.Installed == nil && !n.Unsure && nothingToRestore(n.Claim) {
		l.dropClaim(name, n)
	}
	if plan.Next(n).Verb == plan.None {
		n.Err = nil
	}
	l.retally(name, n)
	if n.Claim == nil && n.Installed == nil && !n.Unsure && len(n.Definers) == 0 {
		delete(l.world.Names, name)
	}
}

func nothingToRestore(claim *plan.Claim) bool { return claim.Withdrawn() || claim.Definition == nil }

func (l *Ledger) dropClaim(name string, n *plan.Name) {
	f := l.world.Files[n.Claim.File]
	for _, owner := range n.Claim.Owners {
		if a := l.accounts[owner]; a != nil && a.Spec.Suspended && l.isMissed(n.Claim) {
			a.Lost.Insert(f.Source.Path)
		}
	}
	l.setClaim(name, nil)
	l.contest(n)
	// Once, not after each of its many names.
	if !l.hasRemovals(f) {
		l.changedFiles.Insert(f)
	}
}

// isMissed reports whether a suspended synchronizer lacks something once an allowlist is gone, which resuming would bring.
func (l *Ledger) isMissed(claim *plan.Claim) bool {
	if !claim.Withdrawn() {
		return true
	}
	if claim.Withdrawal.Evidence != plan.NotSigned {
		return false
	}
	signing := l.world.Signing[claim.File.Bucket]
	return signing.KeyRemoved || signing.HasPath(string(claim.File.Path))
}

func (l *Ledger) hasRemovals(f *plan.File) bool {
	for name := range f.Claimed {
		if l.world.Names[name].Claim.Withdrawn() {
			return true
		}
	}
	return false
}

// reviewRemovals applies plan.Wait to every removal that waits.
func (l *Ledger) reviewRemovals(now time.Time) {
	// Names that were withdrawn together mostly have one answer.
	type question struct {
		withdrawal        plan.Withdrawal
		bucket            store.Bucket
		owners, midUpload string
	}
	answers, next := map[question]string{}, now.Add(reviewInterval)
	for _, name := range slices.Collect(maps.Keys(l.waiting)) {
		n := l.world.Names[name]
		withdrawal := *n.Claim.Withdrawal
		q := question{withdrawal, n.Claim.File.Bucket, strings.Join(n.Claim.Owners, ","), l.world.MidUpload(n.Claim)}
		if q.midUpload != "" {
			l.chase(q.bucket, now)
		}
		reason, answered := answers[q]
		if !answered {
			reason = plan.Wait(&l.world, n.Claim, now)
			answers[q] = reason
		}
		if reason == "" {
			claim := *n.Claim
			withdrawal.Due, claim.Withdrawal = true, &withdrawal
			l.setClaim(name, &claim)
			continue
		}
		if reason != n.Waiting {
			n.Waiting = reason
			l.changedOwners.Insert(n.Claim.Owners...)
		}
		if withdrawal.Deadline.Before(next) {
			next = withdrawal.Deadline
		}
	}
	l.reviewAt = next
}
