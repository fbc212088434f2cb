package ledger

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// restartPatience is the least time that a remembered removal gives the first scans after a restart.
const restartPatience = 5 * time.Second

// Inherit records an allowlist that was in the cluster when this run began.
func (l *Ledger) Inherit(in *plan.Installed) {
	n := l.name(in.Name)
	n.Installed = in
	if in.Marked {
		l.adopt(n, plan.Adopt(in, true))
	}
}

// Remember takes up a removal that an earlier run left in a synchronizer's
// status, so that a restart neither loses its evidence nor starts its wait anew.
func (l *Ledger) Remember(pending v1.PendingRemoval, now time.Time) {
	n := l.world.Names[pending.Name]
	if n == nil || n.Claim == nil {
		return
	}
	wait := min(max(pending.Deadline.Sub(now), restartPatience), l.world.RemovalDeadline)
	claim := *n.Claim
	claim.Withdrawal = &plan.Withdrawal{Evidence: plan.NotSelected, Since: now, Deadline: now.Add(wait)}
	// Any other withdrawal stands only if plan.Assign finds the same again.
	if pending.Revision != "" && pending.Revision == claim.Revision {
		claim.Withdrawal.Evidence = plan.Remembered
	}
	if !n.Claim.Withdrawn() || claim.Withdrawal.Evidence == plan.Remembered {
		l.setClaim(pending.Name, &claim)
	}
}

// Observe records what the cluster now holds under a name: an allowlist, or nil.
func (l *Ledger) Observe(name string, in *plan.Installed, now time.Time) {
	n := l.name(name)
	n.Installed = in
	l.changedNames.Insert(name)
	ours := in != nil && in.Marked
	switch {
	case in == nil && n.Claim != nil:
		// The claim stands, or refresh drops it.
	case n.Claim == nil && !ours:
		l.contest(n)
	case n.Claim == nil:
		// It may be the late echo of something revoked, so it is no copy to restore from.
		l.adopt(n, plan.Adopt(in, false))
		for _, owner := range l.Selecting(in.File.Bucket, string(in.File.Path)) {
			l.requestScan(l.accounts[owner], now)
		}
	case ours:
		n.UID = in.UID
	case in.UID != n.UID:
		// Somebody else's allowlist has the name.
		l.dropClaim(name, n)
	}
}

// Created records the UID that the API server gave an allowlist of ours.
func (l *Ledger) Created(name string, uid types.UID) { l.name(name).UID = uid }

// SetUnsure records whether a write may have taken effect that has not been observed.
func (l *Ledger) SetUnsure(name string, unsure bool) {
	l.name(name).Unsure = unsure
	l.changedNames.Insert(name)
}

// Failed records why a step did not work. That stands until the claim is met or replaced.
func (l *Ledger) Failed(name string, step plan.Step, err error) {
	if n := l.world.Names[name]; n != nil && n.Claim == step.Claim {
		n.Err = err
		l.changedNames.Insert(name)
	}
}

func (l *Ledger) adopt(n *plan.Name, claim *plan.Claim) {
	for _, owner := range claim.Owners {
		l.account(owner)
	}
	l.setClaim(n.Installed.Name, claim)
	l.changedFiles.Insert(l.world.Files[claim.File])
}

// contest has the files that define a name compete for it again.
func (l *Ledger) contest(n *plan.Name) { l.changedFiles.Insert(n.Definers...) }

// installedWeight is that of the allowlists that a file has, or is about to have, in the cluster.
func (l *Ledger) installedWeight(f *plan.File) (weight int) {
	for name := range f.Claimed {
		switch n := l.world.Names[name]; {
		case n.Claim.Definition != nil:
			weight += n.Claim.Definition.Weight
		case n.Installed != nil:
			weight += allowlist.Define(n.Installed.WorkloadAllowlist).Weight
		}
	}
	return weight
}
