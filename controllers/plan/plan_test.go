package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

const deadline = 30 * time.Second

var (
	now     = time.Unix(1_000_000, 0)
	earlier = now.Add(-time.Hour)
	errDown = errors.New("down")
)

// fixture lays out a World. Its bucket is b.
type fixture struct{ *World }

func newFixture() fixture {
	return fixture{&World{
		Config:        Config{Allowed: allowlist.Sources{{Bucket: "gs://b", Path: "*"}}, RemovalDeadline: deadline},
		Synchronizers: map[string]*Synchronizer{},
		Files:         map[allowlist.Source]*File{},
		Names:         map[string]*Name{},
		Selectors:     map[allowlist.Source]sets.Set[*Synchronizer]{},
	}}
}

// synchronizer adds one that has not scanned yet.
func (w fixture) synchronizer(owner string, spec Spec) *Synchronizer {
	if spec.Bucket == "" {
		spec.Bucket = "gs://b"
	}
	s := new(Synchronizer{Owner: owner, Files: sets.New[*File]()}.WithSpec(spec, w.Config))
	w.Synchronizers[owner] = s
	for path, state := range s.Paths {
		if source := (allowlist.Source{Bucket: spec.Bucket, Path: path}); !state.Refused {
			w.Selectors[source] = sets.New(s).Union(w.Selectors[source])
		}
	}
	return s
}

func paths(p ...allowlist.Path) Spec { return Spec{Paths: p} }

// reader adds one that has listed its paths.
func (w fixture) reader(owner string, p ...allowlist.Path) {
	scanned(w.synchronizer(owner, paths(p...)), earlier, nil)
}

// scanned gives every path of s one result.
func scanned(s *Synchronizer, at time.Time, err error) *Synchronizer {
	listing := scan.Listing{Paths: map[allowlist.Path]error{}}
	for path := range s.Paths {
		listing.Paths[path] = err
	}
	*s = s.After(listing, at, at)
	return s
}

func content(revision string, names ...string) *scan.Content {
	text := "# A file.\n"
	for _, name := range names {
		text += fmt.Sprintf("---\n{apiVersion: auto.gke.io/v1, kind: WorkloadAllowlist, metadata: {name: %s, labels: {team: x}}, minGKEVersion: %s, matchingCriteria: {}}\n", name, revision)
	}
	return scan.Decode([]byte(text))
}

func (w fixture) file(path allowlist.Path) *File {
	source := allowlist.Source{Bucket: "gs://b", Path: path}
	if w.Files[source] == nil {
		w.Files[source] = &File{Source: source, Claimed: sets.New[string](), ChangedAt: earlier}
	}
	return w.Files[source]
}

func (w fixture) name(name string) *Name {
	if w.Names[name] == nil {
		w.Names[name] = &Name{}
	}
	return w.Names[name]
}

// read gives a file the revision 2, which defines some names.
func (w fixture) read(path allowlist.Path, names ...string) *File {
	f := w.file(path)
	f.Read = &scan.File{Revision: "2", Content: content("2", names...)}
	for _, name := range names {
		w.name(name).Definers = append(w.name(name).Definers, f)
	}
	return f
}

func (w fixture) broken(path allowlist.Path) *File {
	f := w.file(path)
	f.Read = &scan.File{Revision: "2", Content: scan.Decode([]byte("{"))}
	return f
}

// install puts a name in the cluster, from revision 1 of a file.
func (w fixture) install(name string, path allowlist.Path, owners ...string) *Name {
	n, f := w.name(name), w.file(path)
	n.Claim = &Claim{File: f.Source, Revision: "1", Definition: content("1", name).Definitions[0], Owners: owners}
	n.Installed = stored(n.Claim, func(*v1.WorkloadAllowlist) {})
	f.Claimed.Insert(name)
	for _, owner := range owners {
		if s := w.Synchronizers[owner]; s != nil {
			s.Files.Insert(f)
		}
	}
	return n
}

func stored(claim *Claim, change func(*v1.WorkloadAllowlist)) *Installed {
	a := &v1.WorkloadAllowlist{}
	if err := json.Unmarshal(Step{Verb: Create, Claim: claim}.Body(), a); err != nil {
		panic(err)
	}
	change(a)
	return Inspect(a)
}

func describeClaim(claim *Claim) string {
	if claim.Withdrawn() {
		return "withdrawn: " + string(claim.Withdrawal.Evidence)
	}
	return fmt.Sprintf("%s@%s for %s", claim.File.Path, claim.Revision, strings.Join(claim.Owners, "+"))
}

func withdrawn(evidence Evidence) string { return "withdrawn: " + string(evidence) }

func TestAssign(t *testing.T) {
	type claims = map[string]string
	for name, c := range map[string]struct {
		arrange func(fixture)
		// want has the claims that change, and blocked the files in conflict.
		want    claims
		blocked []allowlist.Path
	}{
		"a file goes to every synchronizer that selects it": {func(w fixture) {
			w.reader("s", "*")
			w.reader("t", "x.yaml")
			w.reader("u", "other/*")
			w.read("x.yaml", "a", "b")
		}, claims{"a": "x.yaml@2 for s+t", "b": "x.yaml@2 for s+t"}, nil},
		"among new files the first by path wins, and the other installs nothing": {func(w fixture) {
			w.reader("s", "*")
			w.read("y.yaml", "a", "b")
			w.read("x.yaml", "a")
		}, claims{"a": "x.yaml@2 for s"}, []allowlist.Path{"y.yaml"}},
		"an installed file keeps its name even while it is broken": {func(w fixture) {
			w.reader("s", "*")
			w.install("a", "y.yaml", "s")
			w.broken("y.yaml")
			w.read("x.yaml", "a")
		}, claims{}, []allowlist.Path{"x.yaml"}},
		"two files swap their names": {func(w fixture) {
			w.reader("s", "*")
			w.install("a", "x.yaml", "s")
			w.install("b", "y.yaml", "s")
			w.read("x.yaml", "b")
			w.read("y.yaml", "a")
		}, claims{"a": "y.yaml@2 for s", "b": "x.yaml@2 for s"}, nil},
		"an update that clashes installs nothing, but still withdraws": {func(w fixture) {
			w.reader("s", "*")
			w.install("kept", "x.yaml", "s")
			w.install("dropped", "x.yaml", "s")
			w.install("taken", "y.yaml", "s")
			w.read("x.yaml", "kept", "taken")
		}, claims{"dropped": withdrawn(NotDefined)}, []allowlist.Path{"x.yaml"}},
		"somebody else's allowlist keeps its name": {func(w fixture) {
			w.reader("s", "*")
			w.name("a").Installed = Inspect(&v1.WorkloadAllowlist{})
			w.read("x.yaml", "a")
		}, claims{}, []allowlist.Path{"x.yaml"}},
		"one that has only lost its annotations is taken back": {func(w fixture) {
			w.reader("s", "*")
			w.name("a").Installed = Inspect(&v1.WorkloadAllowlist{Labels: map[string]string{v1.ManagedByLabel("s"): "true"}})
			w.read("x.yaml", "a")
		}, claims{"a": "x.yaml@2 for s"}, nil},
		"a file that defines nothing withdraws": {func(w fixture) {
			w.reader("s", "*")
			w.install("a", "x.yaml", "s")
			w.read("x.yaml")
		}, claims{"a": withdrawn(NotDefined)}, nil},
		"a file that is gone withdraws, even from one that is suspended": {func(w fixture) {
			w.synchronizer("s", Spec{Paths: []allowlist.Path{"*"}, Suspended: true})
			w.install("a", "x.yaml", "s")
			w.file("x.yaml").Gone = true
		}, claims{"a": withdrawn(FileGone)}, nil},
		"a dropped path withdraws": {func(w fixture) {
			w.reader("s", "other/*")
			w.install("a", "x.yaml", "s")
		}, claims{"a": withdrawn(NotSelected)}, nil},
		"a source that is no longer allowed withdraws": {func(w fixture) {
			w.Allowed = nil
			w.synchronizer("s", paths("*"))
			w.install("a", "x.yaml", "s")
		}, claims{"a": withdrawn(NotAllowed)}, nil},
		"a synchronizer whose project is unchecked keeps only what bears its label": {func(w fixture) {
			scanned(w.synchronizer("s", Spec{Paths: []allowlist.Path{"*"}, Project: 1}), earlier, errDown)
			w.install("own", "x.yaml", "s")
			w.install("others", "y.yaml", "gone")
			w.read("x.yaml", "own", "new")
		}, claims{"others": withdrawn(NotSelected)}, nil},
		"nor does one that cannot list the path gain a file": {func(w fixture) {
			scanned(w.synchronizer("s", paths("*")), earlier, errDown)
			w.reader("t", "x.yaml")
			w.read("x.yaml", "a")
		}, claims{"a": "x.yaml@2 for t"}, nil},
		"a suspended synchronizer shares a file that another follows": {func(w fixture) {
			w.synchronizer("s", Spec{Paths: []allowlist.Path{"*"}, Suspended: true})
			w.reader("t", "x.yaml")
			w.install("a", "x.yaml", "s")
			w.install("b", "y.yaml", "s")
			w.read("x.yaml", "a")
			w.read("y.yaml", "b")
		}, claims{"a": "x.yaml@2 for s+t"}, nil},
		"selecting a file again ends its withdrawal": {func(w fixture) {
			w.reader("s", "*")
			w.install("a", "x.yaml", "s").Claim.Withdrawal = &Withdrawal{Evidence: NotSelected}
		}, claims{"a": "x.yaml@1 for s"}, nil},
		"a file that comes back broken revives nothing": {func(w fixture) {
			w.reader("s", "*")
			w.install("a", "x.yaml", "s").Claim.Withdrawal = &Withdrawal{Evidence: FileGone}
			w.broken("x.yaml")
		}, claims{}, nil},
		"a changed --bucket keeps the old files until it is listed": {func(w fixture) {
			w.Allowed, w.AllowedByDefault = allowlist.Sources{{Bucket: "gs://next", Path: "*"}}, true
			scanned(w.synchronizer("failing", Spec{Bucket: "gs://next", DefaultBucket: true, Paths: []allowlist.Path{"*"}}), earlier, errDown)
			scanned(w.synchronizer("listed", Spec{Bucket: "gs://next", DefaultBucket: true, Paths: []allowlist.Path{"*"}}), earlier, nil)
			w.synchronizer("named", paths("*"))
			w.install("a", "x.yaml", "failing")
			w.install("b", "y.yaml", "listed")
			w.install("c", "z.yaml", "named")
		}, claims{"b": withdrawn(NotAllowed), "c": withdrawn(NotAllowed)}, nil},
		"unless --allowed-sources excludes them": {func(w fixture) {
			w.Allowed = allowlist.Sources{{Bucket: "gs://next", Path: "*"}}
			w.synchronizer("s", Spec{Bucket: "gs://next", DefaultBucket: true, Paths: []allowlist.Path{"*"}})
			w.install("a", "x.yaml", "s")
		}, claims{"a": withdrawn(NotAllowed)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture()
			c.arrange(w)
			assignment := Assign(w.World, slices.Collect(maps.Values(w.Files)), now)
			got := claims{}
			for name, claim := range assignment.Claims {
				got[name] = describeClaim(claim)
			}
			assert.Equal(t, c.want, got)
			var blocked []allowlist.Path
			for f, standing := range assignment.Files {
				if standing.Conflict != nil {
					blocked = append(blocked, f.Source.Path)
				}
			}
			assert.ElementsMatch(t, c.blocked, blocked)
		})
	}
}

func TestAssignLooksOnlyAtFilesThatCompeteWithAChangedOne(t *testing.T) {
	w := newFixture()
	w.synchronizer("s", paths("*"))
	changed, rival := w.read("x.yaml", "a"), w.read("y.yaml", "a")
	w.read("z.yaml", "b")
	assert.ElementsMatch(t, []*File{changed, rival}, slices.Collect(maps.Keys(Assign(w.World, []*File{changed}, now).Files)))
}

func TestWait(t *testing.T) {
	since, after := now.Add(-2*time.Second), now.Add(-time.Second)
	for name, c := range map[string]struct {
		evidence Evidence
		// arrange starts from an owner that has listed since the withdrawal, and has a file at its path.
		arrange func(w fixture, own *Synchronizer)
		want    string
	}{
		"nothing may still come":          {FileGone, func(fixture, *Synchronizer) {}, ""},
		"its own has not looked again":    {FileGone, func(_ fixture, own *Synchronizer) { own.Listed = earlier }, "the synchronizer own has yet to list"},
		"its own cannot read a path":      {NotSelected, func(_ fixture, own *Synchronizer) { scanned(own, after, errDown) }, "the synchronizer own cannot read all of its paths"},
		"its own has a path with no file": {NotSelected, func(_ fixture, own *Synchronizer) { clear(own.Files) }, "the synchronizer own has no file at v/*"},
		"its own is still installing":     {NotSelected, func(_ fixture, own *Synchronizer) { own.Installing = 1 }, "the synchronizer own is still installing"},
		"its own is being recreated":      {FileGone, func(_ fixture, own *Synchronizer) { own.Deleted = true }, "the synchronizer own is deleted and may come back"},
		"its own is suspended": {NotSelected, func(_ fixture, own *Synchronizer) {
			own.Spec.Suspended, own.Listed = true, time.Time{}
		}, ""},
		"its own has a new file that is broken": {FileGone, func(w fixture, _ *Synchronizer) {
			w.broken("v/kept.yaml").ChangedAt = since
		}, "the synchronizer own has a new file that cannot be installed"},
		"its own has long had a broken file": {FileGone, func(w fixture, _ *Synchronizer) { w.broken("v/kept.yaml") }, ""},
		"another has a new spec":             {NotSelected, func(w fixture, _ *Synchronizer) { w.synchronizer("other", paths("w/*")) }, "the synchronizer other has yet to list"},
		"another listed before a path was dropped": {NotSelected, func(w fixture, _ *Synchronizer) {
			scanned(w.synchronizer("other", paths("w/*")), earlier, nil)
		}, ""},
		"another listed before the file went": {FileGone, func(w fixture, _ *Synchronizer) {
			scanned(w.synchronizer("other", paths("w/*")), earlier, nil)
		}, "the synchronizer other has yet to list"},
		"another reads a different bucket": {FileGone, func(w fixture, _ *Synchronizer) {
			scanned(w.synchronizer("other", Spec{Bucket: "gs://c"}), earlier, nil)
		}, ""},
		"another has just begun to fail": {FileGone, func(w fixture, _ *Synchronizer) {
			scanned(w.synchronizer("other", paths("w/*")), after, errDown)
		}, "the synchronizer other has yet to list"},
		"another has long been failing, and has not tried again": {FileGone, func(w fixture, _ *Synchronizer) {
			scanned(w.synchronizer("other", paths("w/*")), earlier, errDown)
		}, "the synchronizer other has yet to list"},
		"another has long been failing, and has tried again": {FileGone, func(w fixture, _ *Synchronizer) {
			scanned(scanned(w.synchronizer("other", paths("w/*")), earlier, errDown), after, errDown)
		}, ""},
		"another has long been hanging": {FileGone, func(w fixture, _ *Synchronizer) {
			scanned(w.synchronizer("other", paths("w/*")), earlier, errDown).Silent = true
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture()
			own := scanned(w.synchronizer("own", paths("v/*")), after, nil)
			own.Files.Insert(w.read("v/kept.yaml", "kept"))
			c.arrange(w, own)
			claim := &Claim{File: w.file("old.yaml").Source, Owners: []string{"own"}}
			claim.Withdrawal = &Withdrawal{Evidence: c.evidence, Since: since, Deadline: since.Add(deadline)}
			assert.Equal(t, c.want, Wait(w.World, claim, now))
			assert.Empty(t, Wait(w.World, claim, claim.Withdrawal.Deadline), "the deadline ends every wait")
		})
	}
}

func setBy(manager, key string) []metav1.ManagedFieldsEntry {
	fields := metav1.NewFieldsV1(`{"f:metadata":{"f:` + key + `":{}}}`)
	return []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: fields}}
}

func TestNextUndoesEveryChangeButWhatAdmissionAdds(t *testing.T) {
	type object = *v1.WorkloadAllowlist
	for name, c := range map[string]struct {
		change func(object)
		want   Verb
	}{
		"no change":                    {func(object) {}, None},
		"a label from admission":       {func(a object) { a.Labels["cost"] = "7" }, None},
		"a label from a client":        {func(a object) { a.Labels["cost"], a.ManagedFields = "7", setBy("kubectl", "cost") }, Update},
		"an owner from admission":      {func(a object) { a.Labels[v1.ManagedByLabel("t")] = "true" }, Update},
		"our prefix from admission":    {func(a object) { a.Annotations[v1.KeyPrefix+"x"] = "y" }, Update},
		"a grant from admission":       {func(a object) { a.MatchingCriteria.HostPID = true }, Update},
		"the file's label changed":     {func(a object) { a.Labels["team"] = "y" }, Update},
		"the file's label removed":     {func(a object) { delete(a.Labels, "team") }, Update},
		"another source":               {func(a object) { a.Annotations[v1.SourceAnnotation] = "gs://b/y.yaml" }, Update},
		"a finalizer from a client":    {func(a object) { a.Finalizers, a.ManagedFields = []string{"f"}, setBy("kubectl", "finalizers") }, Update},
		"deleted, held by a finalizer": {func(a object) { a.Finalizers, a.DeletionTimestamp = []string{"f"}, &metav1.Time{Time: now} }, Update},
	} {
		t.Run(name, func(t *testing.T) {
			n := newFixture().install("a", "x.yaml", "s")
			n.Installed = stored(n.Claim, c.change)
			assert.Equal(t, c.want, Next(n).Verb)
		})
	}
}

func TestNextFollowsTheClaim(t *testing.T) {
	due := &Withdrawal{Due: true}
	for name, c := range map[string]struct {
		change func(*Name)
		want   Verb
	}{
		"absent":                   {func(n *Name) { n.Installed = nil }, Create},
		"absent, with no copy":     {func(n *Name) { n.Installed, n.Claim.Definition = nil, nil }, None},
		"not ours":                 {func(n *Name) { n.Claim = nil }, None},
		"a new owner":              {func(n *Name) { n.Claim.Owners = []string{"s", "t"} }, Update},
		"withdrawn, still waiting": {func(n *Name) { n.Claim.Withdrawal = &Withdrawal{} }, None},
		"withdrawn and absent":     {func(n *Name) { n.Claim.Withdrawal, n.Installed = &Withdrawal{}, nil }, None},
		"withdrawn and due":        {func(n *Name) { n.Claim.Withdrawal = due }, Delete},
		"due, held by a finalizer": {func(n *Name) {
			n.Claim.Withdrawal, n.Installed.Finalizers, n.Installed.DeletionTimestamp = due, []string{"f"}, &metav1.Time{Time: now}
		}, Unblock},
	} {
		t.Run(name, func(t *testing.T) {
			n := newFixture().install("a", "x.yaml", "s")
			c.change(n)
			assert.Equal(t, c.want, Next(n).Verb)
		})
	}
}

func TestOnlyAnIntactAllowlistFromBeforeTheStartIsAGoodCopy(t *testing.T) {
	claim := newFixture().install("a", "x.yaml", "s").Claim
	labelled := stored(claim, func(a *v1.WorkloadAllowlist) {
		a.Labels["from-admission"], a.Labels["by-hand"], a.ManagedFields = "1", "1", setBy("kubectl", "by-hand")
	})
	adopted := Adopt(labelled, true)
	require.NotNil(t, adopted.Definition)
	assert.Equal(t, claim.Definition.Digest, adopted.Definition.Digest)
	assert.Equal(t, map[string]string{"team": "x", "from-admission": "1"}, adopted.Definition.Labels)

	assert.Nil(t, Adopt(labelled, false).Definition)
	assert.Nil(t, Adopt(stored(claim, func(a *v1.WorkloadAllowlist) { a.MatchingCriteria.HostPID = true }), true).Definition)
}

func TestReport(t *testing.T) {
	for name, c := range map[string]struct {
		// arrange starts from a synchronizer whose one file is installed and current.
		arrange   func(w fixture, s *Synchronizer, n *Name)
		phase     v1.Phase
		lastError string
	}{
		"installed and current": {func(fixture, *Synchronizer, *Name) {}, v1.PhaseInstalled, ""},
		"the listing failed":    {func(_ fixture, s *Synchronizer, _ *Name) { scanned(s, now, errDown) }, v1.PhaseStale, "down"},
		"the update is broken":  {func(w fixture, _ *Synchronizer, _ *Name) { w.broken("x.yaml") }, v1.PhaseStale, "not valid YAML"},
		"the update is not written": {func(_ fixture, _ *Synchronizer, n *Name) {
			n.Claim.Revision = "2"
		}, v1.PhaseStale, "a has not been written yet"},
		"the create failed": {func(_ fixture, _ *Synchronizer, n *Name) {
			n.Installed, n.Err = nil, errDown
		}, v1.PhaseFailed, "cannot write a: down"},
		"edited, with no good copy": {func(_ fixture, _ *Synchronizer, n *Name) {
			n.Installed = stored(n.Claim, func(a *v1.WorkloadAllowlist) { a.MatchingCriteria.HostPID = true })
			n.Claim.Definition = nil
		}, v1.PhaseFailed, "a was edited in the cluster"},
		"one of its names was taken": {func(w fixture, _ *Synchronizer, _ *Name) {
			w.file("x.yaml").Conflict = errors.New("name conflict")
		}, v1.PhaseFailed, "name conflict"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture()
			s := scanned(w.synchronizer("s", paths("*")), earlier, nil)
			n := w.install("a", "x.yaml", "s")
			w.file("x.yaml").Read = &scan.File{Revision: "1", Content: content("1", "a")}
			c.arrange(w, s, n)
			files := Report(w.World, s).Files
			require.Len(t, files, 1)
			assert.Equal(t, c.phase, files[0].Phase)
			if c.lastError == "" {
				require.NoError(t, files[0].Err)
			} else {
				require.ErrorContains(t, files[0].Err, c.lastError)
			}
		})
	}
}
