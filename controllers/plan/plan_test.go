package plan

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// table plays the API server and the clock for a State, so that orders of events
// which real servers produce only by chance can be laid out exactly.
type table struct {
	*testing.T
	*State
	clock   time.Time
	cluster map[string]*v1.WorkloadAllowlist
	version int
	due     []string
	log     []string
	// admit may change or refuse a write.
	admit func(Verb, *v1.WorkloadAllowlist) error
}

func newTable(t *testing.T) *table {
	tb := &table{T: t, clock: time.Unix(1, 0), cluster: map[string]*v1.WorkloadAllowlist{}}
	tb.admit = func(Verb, *v1.WorkloadAllowlist) error { return nil }
	tb.State = New(allowlist.Sources{{Bucket: "b", Path: "*"}}, 30*time.Second, func() time.Time { return tb.clock })
	return tb
}

// run carries out every step that is due, and returns them as in "create a".
func (tb *table) run(also ...string) []string {
	tb.due, tb.log = append(tb.due, also...), nil
	for {
		_, names := tb.Work()
		if tb.due = append(tb.due, names...); len(tb.due) == 0 {
			return tb.log
		}
		require.Less(tb, len(tb.log), 1000, "the steps never end")
		name := tb.due[0]
		tb.due = tb.due[1:]
		if step := tb.Next(name); step != nil {
			tb.log = append(tb.log, string(step.Verb)+" "+name)
			tb.carryOut(step)
		}
	}
}

func (tb *table) carryOut(step *Step) {
	object := step.Object.DeepCopy()
	if err := tb.admit(step.Verb, object); err != nil {
		require.Error(tb, tb.Finish(step, Outcome{Err: err}))
		return
	}
	if step.Verb == Delete {
		delete(tb.cluster, object.Name)
		_ = tb.Finish(step, Outcome{Gone: true})
		tb.ObserveDeletion(object.Name, object.UID)
		return
	}
	tb.version++
	object.ResourceVersion = strconv.Itoa(tb.version)
	if step.Verb == Create {
		object.UID = types.UID(object.ResourceVersion)
	}
	tb.cluster[object.Name] = object
	_ = tb.Finish(step, Outcome{Live: Inspect(object), Written: true})
	tb.Observe(Inspect(object))
}

func (tb *table) spec(owner string, paths ...allowlist.Path) {
	tb.SetSpec(owner, Spec{Bucket: "b", Paths: paths})
}

// bucket maps a file to its generation and the names it defines, as in "1 a b".
type bucket map[string]string

func (b bucket) answer(request Request) Scan {
	scan := Scan{Paths: map[allowlist.Path]error{}, Files: map[string]Read{}}
	for _, path := range request.Paths {
		scan.Paths[path] = nil
		for file, description := range b {
			if !path.Selects(file) {
				continue
			}
			words := strings.Fields(description)
			generation, _ := strconv.ParseInt(words[0], 10, 64)
			var text strings.Builder
			for _, name := range words[1:] {
				fmt.Fprintf(&text, "---\n{apiVersion: auto.gke.io/v1, kind: WorkloadAllowlist, metadata: {name: %s}, minGKEVersion: %d, matchingCriteria: {}}\n", name, generation)
			}
			scan.Files[file] = Read{Generation: generation, Content: Decode([]byte(text.String()))}
		}
	}
	return scan
}

func (tb *table) scan(owner string, b bucket) []string {
	require.True(tb, tb.Commit(owner, b.answer(tb.Begin(owner))))
	return tb.run()
}

func (tb *table) phases(owner string) map[string]v1.Phase {
	phases := map[string]v1.Phase{}
	for _, entry := range tb.Report(owner).Files {
		phases[entry.FilePath] = entry.Phase
	}
	return phases
}

func TestTwoFilesSwapNamesInPlace(t *testing.T) {
	tb := newTable(t)
	tb.spec("s", "*")
	tb.scan("s", bucket{"x.yaml": "1 a", "y.yaml": "2 b"})
	assert.ElementsMatch(t, []string{"update a", "update b"}, tb.scan("s", bucket{"x.yaml": "3 b", "y.yaml": "4 a"}))
	assert.Equal(t, "gs://b/y.yaml", tb.cluster["a"].Annotations[v1.SourceAnnotation])
}

func TestAnUpdateThatClashesLeavesTheLastGoodVersionWhole(t *testing.T) {
	tb := newTable(t)
	tb.spec("s", "*")
	tb.scan("s", bucket{"x.yaml": "1 a b", "y.yaml": "2 c"})
	assert.Empty(t, tb.scan("s", bucket{"x.yaml": "3 a c", "y.yaml": "2 c"}))
	assert.Equal(t, map[string]v1.Phase{"x.yaml": v1.PhaseStale, "y.yaml": v1.PhaseInstalled}, tb.phases("s"))
}

func TestASlowListingUndoesNothing(t *testing.T) {
	for name, c := range map[string]struct{ old, current bucket }{
		"it lacks a new file":        {bucket{}, bucket{"x.yaml": "1 a"}},
		"it has an older generation": {bucket{"x.yaml": "2 a"}, bucket{"x.yaml": "1 a"}},
		"it has a deleted file":      {bucket{"x.yaml": "1 a"}, bucket{}},
	} {
		t.Run(name, func(t *testing.T) {
			tb := newTable(t)
			tb.spec("slow", "*")
			tb.spec("fast", "*")
			tb.scan("slow", c.old)
			late := c.old.answer(tb.Begin("slow"))
			tb.scan("fast", c.current)

			assert.False(t, tb.Commit("slow", late))
			assert.Empty(t, tb.run())
			assert.True(t, tb.WantsScan("slow"))
			tb.scan("slow", c.current)
			tb.scan("fast", c.current)
			assert.Len(t, tb.cluster, len(c.current))
		})
	}
}

func TestARevocationWaitsForAnUnreadableSuccessorOnlySoLong(t *testing.T) {
	tb := newTable(t)
	tb.spec("s", "v1/*")
	tb.scan("s", bucket{"v1/x.yaml": "1 a"})
	tb.spec("s", "v2/*")
	assert.Empty(t, tb.run())
	assert.Empty(t, tb.fail("s", errDown))
	assert.Positive(t, tb.Revisit("a"))

	tb.clock = tb.clock.Add(30 * time.Second)
	assert.Equal(t, []string{"delete a"}, tb.run("a"))
}

func (tb *table) fail(owner string, err error) []string {
	scan := Scan{Paths: map[allowlist.Path]error{}}
	for _, path := range tb.Begin(owner).Paths {
		scan.Paths[path] = err
	}
	tb.Commit(owner, scan)
	return tb.run()
}

var errDown = errors.New("down")

func TestANewWildcardMayHoldTheSuccessorBesideAKnownFile(t *testing.T) {
	tb := newTable(t)
	b := bucket{"old/a.yaml": "1 a", "dir/x.yaml": "2 x", "dir/a.yaml": "3 a"}
	tb.spec("s", "old/a.yaml", "dir/x.yaml")
	tb.scan("s", b)
	tb.spec("s", "dir/*")
	assert.Empty(t, tb.fail("s", errDown))
	assert.Equal(t, []string{"update a"}, tb.scan("s", b))
}

func TestAMoveSurvivesAFailedLookByTheReceiver(t *testing.T) {
	tb := newTable(t)
	tb.spec("from", "a/*")
	tb.spec("to", "b/*")
	tb.scan("from", bucket{"a/x.yaml": "1 x"})
	tb.scan("to", bucket{})
	moved := bucket{"b/x.yaml": "2 x"}
	tb.scan("from", moved)
	tb.scan("from", moved)
	assert.Empty(t, tb.fail("to", errDown))
	assert.Equal(t, []string{"update x"}, tb.scan("to", moved))
}

func TestAMoveSurvivesItsSynchronizerBeingRecreated(t *testing.T) {
	tb := newTable(t)
	tb.spec("hook", "*")
	tb.spec("other", "x.yaml")
	tb.scan("hook", bucket{"x.yaml": "1 a"})
	tb.Delete("hook")
	moved := bucket{"y.yaml": "2 a"}
	tb.scan("other", moved)
	assert.Empty(t, tb.scan("other", moved))
	tb.spec("hook", "*")
	assert.Empty(t, tb.run("a"))
	assert.Equal(t, []string{"update a"}, tb.scan("hook", moved))
}

func TestASynchronizerWithAProjectToCheck(t *testing.T) {
	tb := newTable(t)
	tb.spec("old", "*")
	tb.scan("old", bucket{"x.yaml": "1 a"})
	tb.SetSpec("new", Spec{Bucket: "b", Paths: []allowlist.Path{"*"}, Project: 1})
	late := bucket{"x.yaml": "1 a"}.answer(tb.Begin("new"))
	tb.scan("old", bucket{"x.yaml": "2 a"})
	assert.False(t, tb.Commit("new", late), "its slow listing rolls nothing back")

	tb = newTable(t)
	tb.spec("old", "*")
	tb.scan("old", bucket{"x.yaml": "1 a"})
	tb.SetSpec("new", Spec{Bucket: "b", Paths: []allowlist.Path{"*"}, Project: 1})
	tb.fail("new", errDown)
	tb.spec("old")
	tb.scan("old", bucket{})
	tb.clock = tb.clock.Add(time.Hour)
	assert.Empty(t, tb.run("a"), "an outage removes nothing that it selects")
	assert.Equal(t, []string{"delete a"}, tb.fail("new", ErrWrongProject))
}

func TestAFailedRemovalThatWasHeldBackResumesAtOnce(t *testing.T) {
	tb := newTable(t)
	tb.spec("s", "*")
	tb.scan("s", bucket{"x.yaml": "1 a", "y.yaml": "2 b"})
	allow := tb.admit
	tb.admit = func(Verb, *v1.WorkloadAllowlist) error { return errDown }
	tb.scan("s", bucket{"y.yaml": "2 b"})
	assert.Equal(t, []string{"delete a"}, tb.scan("s", bucket{"y.yaml": "2 b"}))
	tb.scan("s", bucket{"y.yaml": "3 b"})
	assert.Empty(t, tb.run("a"), "the failing update holds the removal back")

	tb.admit = allow
	assert.Equal(t, []string{"update b", "delete a"}, tb.run("b"))
}

func TestAdmissionMayAddLabelsButNotGrants(t *testing.T) {
	for want, mutate := range map[v1.Phase]func(*v1.WorkloadAllowlist){
		v1.PhaseInstalled: func(a *v1.WorkloadAllowlist) { a.Labels["cost-center"] = "7" },
		v1.PhaseFailed:    func(a *v1.WorkloadAllowlist) { a.Exemptions = []string{"autogke-disallow-privilege"} },
	} {
		tb := newTable(t)
		tb.admit = func(_ Verb, a *v1.WorkloadAllowlist) error { mutate(a); return nil }
		tb.spec("s", "*")
		assert.Equal(t, []string{"create a"}, tb.scan("s", bucket{"x.yaml": "1 a"}))
		assert.Equal(t, want, tb.phases("s")["x.yaml"])
	}
}

func TestAWriteThatTheWatchNeverConfirmsIsReadBack(t *testing.T) {
	tb := newTable(t)
	tb.spec("s", "*")
	tb.Commit("s", bucket{"x.yaml": "1 a"}.answer(tb.Begin("s")))
	tb.Work()
	step := tb.Next("a")
	stored := step.Object.DeepCopy()
	stored.UID, stored.ResourceVersion = "u", "1"
	require.NoError(t, tb.Finish(step, Outcome{Live: Inspect(stored), Written: true}))

	tb.clock = tb.clock.Add(tb.Revisit("a"))
	step = tb.Next("a")
	require.Equal(t, Get, step.Verb)
	require.NoError(t, tb.Finish(step, Outcome{Gone: true}))
	assert.Equal(t, []string{"create a"}, tb.run())
}

// After any history, a restart writes nothing, and letting go of everything leaves nothing in memory.
func TestRandomHistories(t *testing.T) {
	owners, paths := []string{"s0", "s1", "s2"}, []allowlist.Path{"*", "a/*", "b/*", "a/0.yaml"}
	for seed := range uint64(200) {
		random, tb, b := rand.New(rand.NewPCG(seed, 0)), newTable(t), bucket{}
		specs := map[string]allowlist.Path{}
		setSpec := func(owner string) {
			specs[owner] = paths[random.IntN(len(paths))]
			tb.spec(owner, specs[owner])
		}
		scanAll := func(tb *table) (steps []string) {
			for range 3 {
				for _, owner := range owners {
					steps = append(steps, tb.scan(owner, b)...)
				}
			}
			return steps
		}
		for _, owner := range owners {
			setSpec(owner)
		}
		for generation := 1; generation < 40; generation++ {
			file, owner := fmt.Sprintf("%c/%d.yaml", 'a'+random.IntN(2), random.IntN(3)), owners[random.IntN(3)]
			switch random.IntN(6) {
			case 0:
				delete(b, file)
			case 1:
				setSpec(owner)
			case 2, 3:
				tb.scan(owner, b)
			default:
				b[file] = strconv.Itoa(generation)
				for _, name := range random.Perm(6)[:random.IntN(3)] {
					b[file] += fmt.Sprintf(" n%d", name)
				}
			}
			tb.run()
		}
		scanAll(tb)

		restarted := newTable(t)
		restarted.cluster, restarted.version = tb.cluster, tb.version
		for _, a := range tb.cluster {
			restarted.Observe(Inspect(a))
		}
		for _, owner := range owners {
			restarted.spec(owner, specs[owner])
		}
		require.Empty(t, scanAll(restarted), "seed %d", seed)

		for _, owner := range owners {
			require.Equal(t, tb.phases(owner), restarted.phases(owner), "seed %d", seed)
		}
		for _, owner := range owners {
			tb.Delete(owner)
			tb.clock = tb.clock.Add(time.Minute)
			tb.Release(owner)
			tb.run()
		}
		require.Empty(t, tb.cluster, "seed %d", seed)
		require.Zero(t, len(tb.views)+len(tb.files)+len(tb.slots)+len(tb.selectors)+len(tb.held), "seed %d", seed)
	}
}
