package ledger

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// WantsScan reports whether a scan is due whatever the poll interval says.
func (l *Ledger) WantsScan(owner string) bool {
	a := l.accounts[owner]
	return a.Active() && !a.began.After(a.scanAfter)
}

// requestScan asks for a scan that begins after some time, unless one has.
func (l *Ledger) requestScan(a *account, after time.Time) {
	if after.After(a.scanAfter) {
		a.scanAfter = after
		l.changedOwners.Insert(a.Owner)
	}
}

// Begin notes that a scan starts. A synchronizer has one scan at a time.
func (l *Ledger) Begin(owner string, now time.Time) scan.Request {
	a := l.accounts[owner]
	a.began, a.overtaken = now, sets.New[allowlist.Path]()
	request := scan.Request{Bucket: a.Spec.Bucket, Project: a.Spec.Project, Held: a.fileCount(), Missing: map[allowlist.Path]bool{}}
	matched := a.Matched()
	for _, source := range a.readable() {
		request.Paths = append(request.Paths, source.Path)
		request.Missing[source.Path] = a.Paths[source.Path].Err == nil && !matched.Has(source.Path)
	}
	slices.Sort(request.Paths)
	return request
}

// Receipt says what came of a listing.
type Receipt struct {
	// Changed is set if it told anything new.
	Changed bool
	// Overtaken is set if part of it was set aside, because another scan saw
	// something else at the same time. A new scan will tell which is the later.
	Overtaken bool
}

// Commit records what a synchronizer's scan has learned.
func (l *Ledger) Commit(owner string, listing scan.Listing, now time.Time) Receipt {
	a := l.accounts[owner]
	listing = l.withinLimit(a, listing)
	before := a.Synchronizer
	a.Synchronizer = a.After(listing, a.began, now)
	c := commit{Ledger: l, by: a, now: now}
	c.Changed = !sameOutcomes(before.Paths, a.Paths)
	mayBeMissing := a.Files
	if followingMayHaveChanged := c.Changed || !a.finished; followingMayHaveChanged {
		l.reconsider(a)
		mayBeMissing = l.knownAt(a)
	}

	for object, read := range listing.Files {
		c.found(allowlist.Source{Bucket: a.Spec.Bucket, Path: allowlist.Path(object)}, read)
	}
	for f := range mayBeMissing {
		if f.Source.Bucket == a.Spec.Bucket && listing.Lacks(string(f.Source.Path)) {
			c.missed(f)
		}
	}

	if c.Overtaken {
		a.Listed = before.Listed
		l.requestScan(a, now)
	}
	if !listing.Interim {
		a.overtaken = nil
		a.finished = a.finished || !c.Overtaken
	}
	l.changedOwners.Insert(owner)
	l.review()
	return c.Receipt
}

// sameOutcomes reports whether the same paths have failed.
func sameOutcomes(before, after map[allowlist.Path]plan.PathState) bool {
	return maps.EqualFunc(before, after, func(a, b plan.PathState) bool { return (a.Err == nil) == (b.Err == nil) })
}

// knownAt returns the known files at a synchronizer's paths, whoever holds them.
// It passes over all files, which is needed only when a path begins to be followed.
func (l *Ledger) knownAt(a *account) sets.Set[*plan.File] {
	files := sets.New[*plan.File]()
	var wildcards allowlist.Sources
	for _, source := range a.readable() {
		if source.Path.IsWildcard() {
			wildcards = append(wildcards, source)
		} else if f := l.world.Files[source]; f != nil {
			files.Insert(f)
		}
	}
	for source, f := range l.world.Files {
		if wildcards.Allow(source) {
			files.Insert(f)
		}
	}
	return files
}

// withinLimit returns the listing, or a failed one if it has more files than there
// is room for. A synchronizer that already has files can go a little further, so that a newcomer cannot stop it.
func (l *Ledger) withinLimit(a *account, listing scan.Listing) scan.Listing {
	had := a.fileCount()
	if len(listing.Files) > had {
		total, limit := len(listing.Files)-had, allowlist.MaxSelectedFiles
		for _, other := range l.accounts {
			total += other.fileCount()
		}
		if had > 0 {
			limit += limit / 8
		}
		if total > limit {
			return listing.Failed(scan.ErrTooManySelected)
		}
	}
	a.listedFiles = len(listing.Files)
	return listing
}

func (a *account) fileCount() int { return max(a.listedFiles, len(a.Files)) }

// commit is one call of Commit.
type commit struct {
	*Ledger
	Receipt
	by  *account
	now time.Time
}

func (c *commit) found(source allowlist.Source, read scan.File) {
	f := c.world.Files[source]
	if f != nil && !c.by.Files.Has(f) {
		c.changedFiles.Insert(f)
	}
	sameRevision := f != nil && f.Read != nil && f.Read.Revision == read.Revision
	if alreadyRead := sameRevision && f.Read.Content != nil; alreadyRead {
		// A failed download, or the same content, adds nothing.
		if read.Content == nil || read.Content == f.Read.Content {
			return
		}
	}
	if !sameRevision && !c.mayChange(source) {
		return
	}
	f = c.file(source)
	if !sameRevision {
		f.ChangedAt = c.now
	}
	f.Gone = false
	c.setRead(f, &read)
	c.cache.Retain(source, c.installedWeight(f))
	c.changedFiles.Insert(f)
	c.Changed = true
}

func (c *commit) missed(f *plan.File) {
	if f.Gone || !c.mayChange(f.Source) {
		return
	}
	f.Gone, f.ChangedAt = true, c.now
	c.setRead(f, nil)
	c.changedFiles.Insert(f)
	c.Changed = true
}

// mayChange reports whether this scan's word on a file is the latest. If so, that
// of the other scans under way no longer is: revisions cannot be put in order.
func (c *commit) mayChange(file allowlist.Source) bool {
	if c.by.overtaken.Has(file.Path) {
		c.Overtaken = true
		return false
	}
	for _, owner := range c.Selecting(file.Bucket, string(file.Path)) {
		if other := c.accounts[owner]; other != c.by && other.overtaken != nil {
			other.overtaken.Insert(file.Path)
		}
	}
	return true
}

// setRead replaces a file's latest revision.
func (l *Ledger) setRead(f *plan.File, read *scan.File) {
	for _, d := range f.Definitions() {
		n := l.world.Names[d.Name]
		n.Definers = slices.DeleteFunc(n.Definers, func(definer *plan.File) bool { return definer == f })
		l.changedNames.Insert(d.Name)
	}
	f.Read, f.Conflict, f.Unvouched = read, nil, l.world.Vouch(f.Source, read)
	l.compare(f.Source)
	for _, d := range f.Definitions() {
		n := l.name(d.Name)
		n.Definers = append(n.Definers, f)
	}
}
