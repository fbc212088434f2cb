package plan

import (
	"errors"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/controllers/trust"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Signing is a bucket's index, and where the files that synchronizers select disagree
// with it. They do in the middle of every upload, since no store writes two objects at once.
//
// Both sets go by the index in force, also while Err keeps anything from being installed.
type Signing struct {
	trust.State
	// Awaited are the paths that the index lists, and that have not been read with that content.
	Awaited sets.Set[allowlist.Path]
	// Unsigned are those that have been read with content that it does not list.
	Unsigned sets.Set[allowlist.Path]
}

// Vouch says why its bucket's index keeps a revision of a file from being installed, or is nil.
// It is nil too for one that could not be read, which has an error of its own.
func (w *World) Vouch(file allowlist.Source, read *scan.File) error {
	signing := w.Signing[file.Bucket]
	if signing == nil || read == nil || read.SHA256() == "" {
		return nil
	}
	return signing.Vouch(string(file.Path), read.SHA256())
}

// errWithheld speaks of the listing, which may be older than the index.
var errWithheld = errors.New("the index lists this file, but the bucket lacked it when it was last listed")

// withheld returns the files that a complete listing of a synchronizer's paths should have had.
// Without them it is not Ready, or whoever deleted one would leave its gates open.
func (w *World) withheld(s *Synchronizer) (files []FileFacts) {
	signing := w.Signing[s.Spec.Bucket]
	if signing == nil || !s.Active() {
		return nil
	}
	for path := range signing.Awaited {
		if s.Files.Has(w.Files[allowlist.Source{Bucket: s.Spec.Bucket, Path: path}]) {
			continue
		}
		for selecting := range allowlist.Selecting(string(path)) {
			if s.follows(selecting) {
				files = append(files, FileFacts{Path: string(path), Phase: v1.PhaseFailed, Err: errWithheld, BucketErr: errWithheld})
				break
			}
		}
	}
	return files
}

// Unproven reports whether a claim has yet to be compared with the file that the index lists at its path.
func (w *World) Unproven(claim *Claim) bool {
	signing := w.Signing[claim.File.Bucket]
	if signing == nil || claim.SHA256 != "" || claim.Unprovable {
		return false
	}
	return signing.HasPath(string(claim.File.Path))
}

// disowned reports whether the index in force is evidence against a claim.
func (w *World) disowned(claim *Claim) bool {
	signing := w.Signing[claim.File.Bucket]
	return signing != nil && !w.Unproven(claim) && signing.Disowns(string(claim.File.Path), claim.SHA256)
}

// MidUpload says why the other half of an upload may yet bring a withdrawn allowlist's successor, or is empty.
func (w *World) MidUpload(claim *Claim) string {
	signing := w.Signing[claim.File.Bucket]
	switch {
	case signing == nil || !claim.Withdrawal.Evidence.Revokes():
		return ""
	case signing.KeyRemoved:
		return "an index by another key may be on its way"
	case w.disowned(claim) && signing.Err != nil:
		return "nothing can be installed until the index is valid again"
	case w.disowned(claim) && len(signing.Awaited) > 0:
		return "the index lists a file that has yet to arrive"
	case !w.disowned(claim) && len(signing.Unsigned) > 0:
		return "the bucket has a file whose index has yet to arrive"
	}
	return ""
}
