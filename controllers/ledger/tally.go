package ledger

import (
	"slices"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
)

// tally is a name's share in the counters of some accounts. The counters tell
// whether a synchronizer has work outstanding without a pass over its names.
type tally struct {
	accounts []*account
	// At most one of working, failing and waiting is set.
	working, failing, waiting bool
	installing, withdrawn     bool
}

// retally replaces a name's share with what it is now.
func (l *Ledger) retally(name string, n *plan.Name) {
	before, after := l.tallies[name], l.tallyOf(n)
	for _, a := range before.accounts {
		a.add(before, -1)
		a.Removals.Delete(name)
	}
	for _, a := range after.accounts {
		a.add(after, 1)
		if after.withdrawn {
			a.Removals.Insert(name)
		}
		if after.waiting && n.Claim.Withdrawal.Since.After(a.withdrawnAt) {
			a.withdrawnAt = n.Claim.Withdrawal.Since
		}
	}
	for _, a := range slices.Concat(before.accounts, after.accounts) {
		l.changedOwners.Insert(a.Owner)
		if before.installing && a.Installing == 0 {
			l.review()
		}
	}
	if after.accounts == nil {
		delete(l.tallies, name)
	} else {
		l.tallies[name] = after
	}
}

func (l *Ledger) tallyOf(n *plan.Name) tally {
	if n.Claim == nil {
		return tally{}
	}
	needsStep := plan.Next(n).Verb != plan.None
	t := tally{withdrawn: n.Claim.Withdrawn(), installing: needsStep && !n.Claim.Withdrawn()}
	switch {
	case n.Err != nil:
		t.failing = true
	case needsStep || n.Unsure:
		t.working = true
	case t.withdrawn:
		t.waiting = true
	case n.Claim.Definition != nil:
		return tally{}
	}
	// One that has let go waits too, until its label is off.
	owners := n.Claim.Owners
	if n.Installed != nil && !slices.Equal(owners, n.Installed.Owners) {
		owners = slices.Compact(slices.Sorted(slices.Values(slices.Concat(owners, n.Installed.Owners))))
	}
	for _, owner := range owners {
		if a := l.accounts[owner]; a != nil {
			t.accounts = append(t.accounts, a)
		}
	}
	return t
}

func (a *account) add(t tally, sign int) {
	if t.working {
		a.working += sign
	}
	if t.failing {
		a.failing += sign
	}
	if t.waiting {
		a.waiting += sign
	}
	if t.installing {
		a.Installing += sign
	}
}
