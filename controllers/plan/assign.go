package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Assignment is the outcome for some files, and for every file and name that depends on them.
type Assignment struct {
	Files map[*File]Standing
	// Claims has the names whose claim changes.
	Claims map[string]*Claim
}

// Assign decides who holds each of some changed files, and which file has each of their names.
//
// A name stays with its file until there is evidence against that file. A free
// name goes to the first file, by path, that can have all the names it defines.
func Assign(w *World, changed []*File, now time.Time) Assignment {
	files := connected(w, changed)
	a := assigner{World: w, now: now, given: map[string]*Claim{}}
	a.out = Assignment{Files: make(map[*File]Standing, len(files)), Claims: map[string]*Claim{}}
	for _, f := range files {
		a.out.Files[f] = w.standing(f)
	}
	for _, f := range files {
		a.give(f)
	}
	for _, f := range files {
		for name := range f.Claimed {
			if a.given[name] == nil {
				a.set(name, a.carryOver(name, f))
			}
		}
	}
	return a.out
}

// connected returns some files and all that compete with them for a name, however indirectly, sorted by path.
func connected(w *World, start []*File) []*File {
	var files []*File
	seenFiles, seenNames := sets.New[*File](), sets.New[string]()
	add := func(more ...*File) {
		for _, f := range more {
			if !seenFiles.Has(f) {
				seenFiles.Insert(f)
				files = append(files, f)
			}
		}
	}
	visit := func(name string) {
		if seenNames.Has(name) {
			return
		}
		seenNames.Insert(name)
		add(w.Names[name].Definers...)
		if claim := w.Names[name].Claim; claim != nil {
			add(w.Files[claim.File])
		}
	}
	add(start...)
	for i := 0; i < len(files); i++ { //nolint:intrange // files grows meanwhile.
		for _, d := range files[i].Definitions() {
			visit(d.Name)
		}
		for name := range files[i].Claimed {
			visit(name)
		}
	}
	slices.SortFunc(files, func(a, b *File) int {
		return cmp.Or(cmp.Compare(a.Source.Path, b.Source.Path), cmp.Compare(a.Source.Bucket, b.Source.Bucket))
	})
	return files
}

// standing finds a file's holders: those that follow it, and those of its present owners that keep it.
func (w *World) standing(f *File) Standing {
	if f.Gone {
		return Standing{}
	}
	holders := sets.New[string]()
	for path := range allowlist.Selecting(string(f.Source.Path)) {
		for s := range w.Selectors[allowlist.Source{Bucket: f.Source.Bucket, Path: path}] {
			if s.follows(path) {
				holders.Insert(s.Owner)
			}
		}
	}
	followed := len(holders) > 0
	for name := range f.Claimed {
		claim := w.Names[name].Claim
		if claim.Withdrawn() && claim.Withdrawal.final() {
			continue
		}
		for _, owner := range claim.Owners {
			if s := w.Synchronizers[owner]; s != nil && !holders.Has(owner) && s.keeps(f.Source, w.Config) {
				holders.Insert(owner)
			}
		}
	}
	return Standing{Holders: sets.List(holders), Followed: followed}
}

// assigner is one run of Assign.
type assigner struct {
	*World
	out Assignment
	now time.Time
	// given has the names that have gone to the latest revision of a file.
	given map[string]*Claim
}

func (a *assigner) set(name string, claim *Claim) {
	if !claim.equal(a.Names[name].Claim) {
		a.out.Claims[name] = claim
	}
}

func (c *Claim) equal(other *Claim) bool {
	return other != nil && c.File == other.File && c.Revision == other.Revision && c.SHA256 == other.SHA256 && c.Unprovable == other.Unprovable &&
		c.Definition == other.Definition && c.Withdrawal == other.Withdrawal && slices.Equal(c.Owners, other.Owners)
}

// give claims the names of a file's latest revision: all of them, or none.
func (a *assigner) give(f *File) {
	standing := a.out.Files[f]
	if !standing.Followed {
		return
	}
	for _, d := range f.Definitions() {
		if standing.Conflict = a.conflict(d.Name, f); standing.Conflict != nil {
			a.out.Files[f] = standing
			return
		}
	}
	for _, d := range f.Definitions() {
		a.given[d.Name] = &Claim{File: f.Source, Revision: f.Read.Revision, SHA256: a.sumFor(d.Name, f), Definition: d, Owners: standing.Holders}
		a.set(d.Name, a.given[d.Name])
	}
}

// sumFor leaves an allowlist from an older release without a SHA-256, unless an index needs it: an upgrade rewrites nothing.
func (a *assigner) sumFor(name string, f *File) string {
	before := a.Names[name].Claim
	unchanged := before != nil && before.File == f.Source && before.Revision == f.Read.Revision
	if unchanged && before.SHA256 == "" && a.Signing[f.Source.Bucket] == nil {
		return ""
	}
	return f.Read.SHA256()
}

// conflict says why f cannot have a name, or is nil.
func (a *assigner) conflict(name string, f *File) error {
	n, rival := a.Names[name], a.given[name]
	if rival == nil && n.Claim != nil && a.withdrawal(name, a.Files[n.Claim.File]) == nil {
		rival = n.Claim
	}
	if rival != nil && rival.File != f.Source {
		return fmt.Errorf("name conflict: %s is already installed from %s; remove or rename one", name, rival.File)
	}
	if n.Claim == nil && n.Installed != nil && !n.Installed.labelledBy(a.out.Files[f].Holders) {
		return fmt.Errorf("name conflict: a WorkloadAllowlist %s exists that this operator did not install; delete it or rename one", name)
	}
	return nil
}

// labelledBy recognises an allowlist that lost its annotations while the operator was down.
func (in *Installed) labelledBy(holders []string) bool {
	return !in.copied && slices.ContainsFunc(in.Owners, func(owner string) bool { return slices.Contains(holders, owner) })
}

// carryOver returns the claim for a name of f that no latest revision has got: its last good version, or its withdrawal.
func (a *assigner) carryOver(name string, f *File) *Claim {
	claim := *a.Names[name].Claim
	if claim.Withdrawal = a.withdrawal(name, f); claim.Withdrawal == nil {
		claim.Owners = a.out.Files[f].Holders
	}
	return &claim
}

// withdrawal weighs the evidence against a name that f has. It is nil if there is none.
func (a *assigner) withdrawal(name string, f *File) *Withdrawal {
	claim := a.Names[name].Claim
	standing, earlier := a.out.Files[f], claim.Withdrawal
	var evidence Evidence
	switch {
	case earlier != nil && earlier.final():
		return earlier
	case f.Gone:
		evidence = FileGone
	case standing.Followed && f.valid() && !f.Read.Content.Defines(name):
		evidence = NotDefined
	case a.disowned(claim):
		evidence = NotSigned
	case len(standing.Holders) > 0:
		return nil
	case earlier != nil:
		return earlier
	case !a.Allowed.Allow(f.Source):
		evidence = NotAllowed
	default:
		evidence = NotSelected
	}
	if earlier != nil && earlier.Evidence == evidence {
		return earlier
	}
	withdrawal := &Withdrawal{Evidence: evidence, Since: a.now, Deadline: a.now.Add(a.RemovalDeadline)}
	if evidence.FromBucket() {
		withdrawal.Since = f.ChangedAt
	}
	if earlier != nil {
		withdrawal.Deadline = earlier.Deadline
	}
	return withdrawal
}
