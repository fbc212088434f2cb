// Package trust follows the signed index of a bucket, and says which one is in force.
//
// Start at Follower.Check, which returns a State. keyfile.go follows the trusted keys.
package trust

import (
	"errors"
	"fmt"

	"github.com/allowlistsync/allowlistsync/internal/signed"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

var (
	errRefused = errors.New("no valid index")
	// ErrUnchecked is the Err of a bucket before its first check has ended.
	ErrUnchecked = fmt.Errorf("%w: its index has not been read yet", store.ErrUnreachable)
)

// State is what a check found. It never changes.
type State struct {
	// Index is the one in force: the newest accepted. It is nil if there has been none
	// since the manager started, or if KeyRemoved is set. Revision is that of its object.
	Index    *signed.Index
	Revision string
	// KeyRemoved is set if no key that signed the newest accepted is trusted any more.
	KeyRemoved bool
	// Err is nil if Index is what the bucket now holds. Otherwise nothing new may be installed.
	Err error
	// Unrecorded is why a restart would forget Index, or nil.
	Unrecorded error
}

// Vouch says why a file may not be installed, or is nil.
func (s State) Vouch(path, sum string) error {
	if s.Err != nil {
		return s.Err
	}
	return s.Index.Check(path, sum)
}

// Disowns reports whether installed content has to go. A missing or bad index is no evidence for that.
func (s State) Disowns(path, sum string) bool {
	unlisted := s.Index != nil && !s.Index.Lists(path, sum)
	return s.KeyRemoved || unlisted
}

// HasPath reports whether the index in force lists any content at a path.
func (s State) HasPath(path string) bool { return s.Index != nil && s.Index.Files[path] != "" }
