package ledger

import (
	"cmp"
	"errors"
	"slices"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// An allowlist from an older release bears no SHA-256, so an index that lists its path is no evidence
// for it or against it. A scan usually settles that. If its synchronizers are suspended or failing, its file is read for proof.

// ProofRequests returns the requests whose listings Prove needs now, and whether any allowlist is unproven at all.
func (l *Ledger) ProofRequests(bucket store.Bucket) (requests []scan.Request, remain bool) {
	var paths []allowlist.Path
	for source, f := range l.world.Files {
		if source.Bucket != bucket || len(l.unprovenNames(f)) == 0 {
			continue
		}
		remain = true
		inFirstScan := func(owner string) bool { return !l.accounts[owner].finished && !l.accounts[owner].Silent }
		if !slices.ContainsFunc(l.Selecting(bucket, string(source.Path)), inFirstScan) {
			paths = append(paths, source.Path)
		}
	}
	for chunk := range slices.Chunk(paths, allowlist.MaxPaths) {
		requests = append(requests, scan.Request{Bucket: bucket, Paths: chunk, Held: len(chunk)})
	}
	return requests, remain
}

func (l *Ledger) unprovenNames(f *plan.File) (names []string) {
	for name := range f.Claimed {
		if l.world.Unproven(l.world.Names[name].Claim) {
			names = append(names, name)
		}
	}
	return names
}

// Prove compares unproven allowlists with the files that the index lists. It installs nothing.
func (l *Ledger) Prove(bucket store.Bucket, listing scan.Listing) {
	for path, err := range listing.Paths {
		f, read := l.world.Files[allowlist.Source{Bucket: bucket, Path: path}], listing.Files[string(path)]
		if f == nil || provesNothing(cmp.Or(err, read.Err)) {
			continue
		}
		for _, name := range l.unprovenNames(f) {
			claim := *l.world.Names[name].Claim
			if definesExactly(read, claim.Definition) {
				claim.SHA256 = read.SHA256()
			} else {
				claim.Unprovable = true
			}
			l.setClaim(name, &claim)
			l.changedFiles.Insert(f)
		}
	}
}

// provesNothing is true of an outage, a missing bucket, and a revision that was replaced as it was read. A missing file comes
// with no error, and counts against the allowlist. So does a denial, or a writer could keep it by locking the file.
func provesNothing(err error) bool {
	return store.IsOutage(err) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrNoBucket)
}

func definesExactly(read scan.File, installed *allowlist.Definition) bool {
	if !read.Valid() || installed == nil {
		return false
	}
	return slices.ContainsFunc(read.Content.Definitions, func(d *allowlist.Definition) bool { return d.Digest == installed.Digest })
}
