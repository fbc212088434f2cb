// Package plan decides what to install, remove and report. Its functions read a
// World and the time, and change nothing.
//
// They follow one another:
//
//   - Assign (assign.go) gives each name to at most one file, or withdraws it.
//   - Wait (removal.go) says whether a withdrawn name may be deleted yet.
//   - Next (step.go) says which request makes the cluster match one name's claim.
//   - Report (report.go) says what is true of one synchronizer.
//
// signing.go has what a signed index adds to each.
package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// Config is what the manager's flags contribute to the plan.
type Config struct {
	Allowed allowlist.Sources
	// AllowedByDefault is set if Allowed only follows from --bucket.
	AllowedByDefault bool
	RemovalDeadline  time.Duration
}

// World is everything that the operator knows. Only package ledger changes it.
type World struct {
	Config
	// Synchronizers is by OwnerID.
	Synchronizers map[string]*Synchronizer
	Files         map[allowlist.Source]*File
	Names         map[string]*Name
	// Selectors finds the synchronizers that have a path which they may read.
	Selectors map[allowlist.Source]sets.Set[*Synchronizer]
	// Signing has the buckets whose files must be signed.
	Signing map[store.Bucket]*Signing
}

// File is an object in a bucket. All synchronizers that select it share one File.
type File struct {
	Source allowlist.Source
	// Read is the latest revision listed. It is nil if the file is known only
	// from the cluster, if no synchronizer follows it, or if it is gone.
	Read *scan.File
	// Unvouched is why the bucket's index keeps Read from being installed.
	Unvouched error
	// Gone is set once a complete listing lacks the file.
	Gone bool
	// ChangedAt is when Read or Gone last changed.
	ChangedAt time.Time
	// Claimed holds the names whose Claim is for this file.
	Claimed sets.Set[string]
	Standing
}

// Standing is what Assign makes of a file.
type Standing struct {
	// Holders are the sorted OwnerIDs of the synchronizers that want the file.
	Holders []string
	// Followed is set if one of them also takes its new revisions.
	Followed bool
	// Conflict is why its latest revision cannot have its names.
	Conflict error
}

// Definitions returns the allowlists of the latest revision, if that is valid and vouched for.
func (f *File) Definitions() []*allowlist.Definition {
	if !f.valid() {
		return nil
	}
	return f.Read.Content.Definitions
}

func (f *File) valid() bool { return f.Read != nil && f.Read.Valid() && f.Unvouched == nil }

// Name is one allowlist name: what should be in the cluster under it, and what is.
type Name struct {
	// Claim is nil if the name is free, or taken by an allowlist that is not ours.
	Claim *Claim
	// Definers are the files whose latest revision defines the name.
	Definers []*File

	// Installed is nil if the cluster has no such allowlist.
	Installed *Installed
	// UID identifies our allowlist even with every label and annotation stripped.
	UID types.UID
	// Unsure is set while a write may have taken effect that Installed does not show.
	Unsure bool
	// Err is why the latest write for this Claim failed.
	Err error
	// Waiting is the latest answer of Wait.
	Waiting string
}

// Claim is the version of an allowlist that should be in the cluster: the last
// good one of its file. A Claim never changes; it is replaced.
type Claim struct {
	File     allowlist.Source
	Revision string
	// SHA256 is that of the revision. It is empty for an allowlist from a release that did not record it.
	SHA256 string
	// Unprovable is set once the file of such an allowlist has been sought, and is not what is installed.
	Unprovable bool
	// Definition is nil if no good copy is at hand.
	Definition *allowlist.Definition
	// Owners are the file's Holders, or the last that it had.
	Owners []string
	// Withdrawal is set once the allowlist is to go.
	Withdrawal *Withdrawal
}

// Withdrawn reports whether there is a claim, and its allowlist is to go.
func (c *Claim) Withdrawn() bool { return c != nil && c.Withdrawal != nil }
