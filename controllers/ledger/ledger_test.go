package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/controllers/scan"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

const deadline = 30 * time.Second

var errDown = errors.New("down")

// table plays the API server, the scanner and the clock for a Ledger, so that
// orders of events which real servers produce only by chance can be laid out exactly.
type table struct {
	*testing.T
	*Ledger
	clock    time.Time
	cluster  map[string]*v1.WorkloadAllowlist
	version  int
	retained map[allowlist.Source]int
}

func newTable(t *testing.T) *table {
	tb := &table{T: t, clock: time.Unix(1, 0), cluster: map[string]*v1.WorkloadAllowlist{}, retained: map[allowlist.Source]int{}}
	tb.Ledger = New(plan.Config{Allowed: allowlist.Sources{{Bucket: "gs://b", Path: "*"}}, RemovalDeadline: deadline}, tb)
	return tb
}

func (tb *table) Retain(file allowlist.Source, weight int) { tb.retained[file] = weight }

func (tb *table) Forget(file allowlist.Source) { delete(tb.retained, file) }

func (tb *table) now() time.Time {
	tb.clock = tb.clock.Add(time.Millisecond)
	return tb.clock
}

// run carries out every step that is due, and returns them as in "create a".
func (tb *table) run() (steps []string) {
	for {
		work := tb.Settle(tb.now())
		if len(work.Names) == 0 {
			return steps
		}
		require.Less(tb, len(steps), 1000, "the steps never end")
		for _, name := range work.Names {
			if step := tb.Next(name); step.Verb != plan.None {
				steps = append(steps, string(step.Verb)+" "+name)
				tb.carryOut(name, step)
			}
		}
	}
}

func (tb *table) carryOut(name string, step plan.Step) {
	if step.Verb == plan.Delete {
		delete(tb.cluster, name)
		tb.Observe(name, nil, tb.now())
		return
	}
	object := &v1.WorkloadAllowlist{}
	require.NoError(tb, json.Unmarshal(step.Body(), object))
	tb.version++
	object.ResourceVersion = strconv.Itoa(tb.version)
	if step.Verb == plan.Create {
		object.UID = types.UID(object.ResourceVersion)
	}
	tb.cluster[name] = object
	tb.Observe(name, plan.Inspect(object), tb.now())
}

func (tb *table) wait(d time.Duration) []string {
	tb.clock = tb.clock.Add(d)
	return tb.run()
}

func (tb *table) spec(owner string, paths ...allowlist.Path) []string {
	tb.SetSpec(owner, plan.Spec{Bucket: "gs://b", Paths: paths})
	return tb.run()
}

// bucket maps a file to its revision and the names it defines, as in "1 a b".
type bucket map[string]string

func (b bucket) answer(request scan.Request) scan.Listing {
	listing := scan.Listing{Paths: map[allowlist.Path]error{}, Files: map[string]scan.File{}}
	for _, path := range request.Paths {
		listing.Paths[path] = nil
		for file, description := range b {
			if !path.Selects(file) {
				continue
			}
			words := strings.Fields(description)
			var text strings.Builder
			text.WriteString("# A file.\n")
			for _, name := range words[1:] {
				fmt.Fprintf(&text, "---\n{apiVersion: auto.gke.io/v1, kind: WorkloadAllowlist, metadata: {name: %s}, minGKEVersion: %s, matchingCriteria: {}}\n", name, words[0])
			}
			listing.Files[file] = scan.File{Revision: words[0], Content: scan.Decode([]byte(text.String()))}
		}
	}
	return listing
}

func (b bucket) objects() (objects []store.Object) {
	for file, description := range b {
		objects = append(objects, store.Object{Name: file, Revision: strings.Fields(description)[0]})
	}
	return objects
}

func (tb *table) scan(owner string, b bucket) []string {
	require.False(tb, tb.Commit(owner, b.answer(tb.Begin(owner, tb.now())), tb.now()).Overtaken)
	return tb.run()
}

func (tb *table) fail(owner string) []string {
	listing := scan.Listing{Paths: map[allowlist.Path]error{}}
	for _, path := range tb.Begin(owner, tb.now()).Paths {
		listing.Paths[path] = errDown
	}
	tb.Commit(owner, listing, tb.now())
	return tb.run()
}

func (tb *table) phases(owner string) map[string]v1.Phase {
	phases := map[string]v1.Phase{}
	for _, file := range tb.Report(owner).Files {
		phases[file.Path] = file.Phase
	}
	return phases
}

// restart returns a new Ledger that knows only the cluster and some specs.
func (tb *table) restart(specs map[string]allowlist.Path) *table {
	next := newTable(tb.T)
	next.clock, next.cluster, next.version = tb.clock, maps.Clone(tb.cluster), tb.version
	for owner, path := range specs {
		next.SetSpec(owner, plan.Spec{Bucket: "gs://b", Paths: []allowlist.Path{path}})
	}
	for _, a := range tb.cluster {
		next.Inherit(plan.Inspect(a))
	}
	return next
}

func TestASlowListingUndoesNothing(t *testing.T) {
	for name, c := range map[string]struct{ old, current bucket }{
		"it lacks a new file":      {bucket{}, bucket{"x.yaml": "1 a"}},
		"it has an older revision": {bucket{"x.yaml": "2 a"}, bucket{"x.yaml": "1 a"}},
		"it has a deleted file":    {bucket{"x.yaml": "1 a"}, bucket{}},
	} {
		for _, project := range []int64{0, 1} {
			t.Run(fmt.Sprint(name, ", project ", project), func(t *testing.T) {
				tb := newTable(t)
				tb.spec("fast", "*")
				tb.scan("fast", c.old)
				tb.SetSpec("slow", plan.Spec{Bucket: "gs://b", Paths: []allowlist.Path{"*"}, Project: project})
				late := c.old.answer(tb.Begin("slow", tb.now()))
				tb.scan("fast", c.current)
				tb.wait(deadline)

				tb.Commit("slow", late, tb.now())
				tb.run()
				tb.wait(deadline)
				require.Len(t, tb.cluster, len(c.current))
				for _, a := range tb.cluster {
					assert.Equal(t, "1", a.MinGKEVersion)
				}
			})
		}
	}
}

func TestARevocationWaitsForAnUnreadableSuccessorOnlyUntilTheDeadline(t *testing.T) {
	tb := newTable(t)
	tb.spec("s", "v1/*")
	tb.scan("s", bucket{"v1/x.yaml": "1 a"})
	assert.Empty(t, tb.spec("s", "v2/*"))
	assert.Empty(t, tb.fail("s"))
	assert.Empty(t, tb.wait(deadline-time.Second))
	assert.Empty(t, tb.spec("s", "v3/*"), "a new spec gains no time")
	assert.Equal(t, []string{"delete a"}, tb.wait(time.Second))
}

func TestAMoveSurvivesAFailedLookByTheReceiver(t *testing.T) {
	tb := newTable(t)
	tb.spec("from", "a/*")
	tb.spec("to", "b/*")
	tb.scan("from", bucket{"a/x.yaml": "1 x", "a/y.yaml": "2 y"})
	tb.scan("to", bucket{})
	moved := bucket{"b/x.yaml": "3 x", "a/y.yaml": "2 y"}
	tb.scan("from", moved)
	tb.scan("from", moved)
	assert.Empty(t, tb.fail("to"))
	assert.Equal(t, []string{"update x"}, tb.scan("to", moved))
}

func TestAMoveSurvivesItsSynchronizerBeingRecreated(t *testing.T) {
	tb := newTable(t)
	tb.spec("hook", "*")
	tb.scan("hook", bucket{"x.yaml": "1 a"})
	tb.Delete("hook")
	tb.spec("other", "x.yaml")
	moved := bucket{"y.yaml": "2 a"}
	assert.Empty(t, tb.scan("other", moved))
	assert.Empty(t, tb.spec("hook", "*"))
	assert.Equal(t, []string{"update a"}, tb.scan("hook", moved))
}

func TestASurveyHasOnlyThoseScanThatHaveSomethingNew(t *testing.T) {
	tb, b := newTable(t), bucket{}
	owners := []string{"s0", "s1", "s2", "s3"}
	for _, owner := range owners {
		b["teams/"+owner+"/a.yaml"], b["teams/"+owner+"/b.yaml"] = "1 a-"+owner, "1 b-"+owner
		tb.spec(owner, allowlist.Path("teams/"+owner+"/*"))
		tb.scan(owner, b)
	}
	delete(b, "teams/s0/a.yaml")
	b["teams/s2/new.yaml"] = "2 new"
	assert.Empty(t, tb.scan("s0", b))

	survey, scanners := tb.LookAgain("gs://b", tb.now())
	assert.Empty(t, scanners)
	assert.Equal(t, []string{"teams/"}, survey.Prefixes)
	tb.Surveyed(survey, b.objects(), tb.now())
	assert.Empty(t, tb.run())
	assert.Equal(t, []string{"s2"}, slices.DeleteFunc(owners, func(owner string) bool { return !tb.WantsScan(owner) }))
	assert.ElementsMatch(t, []string{"create new", "delete a-s0"}, tb.scan("s2", b))
}

func TestARestartKeepsARemovalUnlessItsFileHasComeBack(t *testing.T) {
	for name, c := range map[string]struct {
		revision string
		want     []string
	}{
		"the withdrawn revision is installed":            {"1", []string{"delete a"}},
		"a spec or flag that is undone had withdrawn it": {"", nil},
		"another one has been since":                     {"0", nil},
	} {
		t.Run(name, func(t *testing.T) {
			tb := newTable(t)
			tb.spec("s", "*")
			tb.scan("s", bucket{"x.yaml": "1 a"})
			tb = tb.restart(map[string]allowlist.Path{"s": "*"})
			tb.Remember(v1.PendingRemoval{Name: "a", Revision: c.revision}, tb.now())
			assert.Empty(t, tb.fail("s"))
			assert.Equal(t, c.want, tb.wait(restartPatience))
		})
	}
}

func TestALateEchoOfARevokedAllowlistIsNotRestored(t *testing.T) {
	tb := newTable(t)
	tb.spec("s", "*")
	tb.scan("s", bucket{"x.yaml": "1 a"})
	echo := tb.cluster["a"]
	tb.scan("s", bucket{})
	assert.Equal(t, []string{"delete a"}, tb.wait(deadline))

	tb.Observe("a", plan.Inspect(echo), tb.now())
	assert.Empty(t, tb.run())
	assert.True(t, tb.WantsScan("s"))
	tb.Observe("a", nil, tb.now())
	assert.Empty(t, tb.run())
}

func TestAFileThatCanNoLongerBeListedDoesNotTakeAFreedName(t *testing.T) {
	tb := newTable(t)
	b := bucket{"x.yaml": "1 a", "y.yaml": "2 a"}
	tb.spec("first", "x.yaml")
	tb.scan("first", b)
	tb.spec("second", "y.yaml")
	tb.scan("second", b)
	tb.fail("second")
	tb.spec("first")
	assert.Equal(t, []string{"delete a"}, tb.wait(deadline))
}

func TestANewcomerPastTheLimitOnSelectedFilesFailsAlone(t *testing.T) {
	tb, b := newTable(t), bucket{}
	for i := range allowlist.MaxFiles - 1 {
		b[fmt.Sprint(i, ".yaml")] = "1"
	}
	listing := b.answer(scan.Request{Paths: []allowlist.Path{"*"}})
	scanAs := func(owner string) error {
		tb.spec(owner, "*")
		tb.Begin(owner, tb.now())
		tb.Commit(owner, listing, tb.now())
		tb.run()
		return tb.Report(owner).Files[0].Err
	}
	for i := range allowlist.MaxSelectedFiles / allowlist.MaxFiles {
		require.NoError(t, scanAs(fmt.Sprint("s", i)))
	}
	require.ErrorIs(t, scanAs("newcomer"), scan.ErrTooManySelected)
	listing.Files["new.yaml"] = listing.Files["0.yaml"]
	require.NoError(t, scanAs("s0"))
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
			for _, owner := range slices.Repeat(owners, 2) {
				steps = append(steps, tb.scan(owner, b)...)
			}
			return append(steps, tb.wait(deadline)...)
		}
		for _, owner := range owners {
			setSpec(owner)
		}
		for revision := 1; revision < 40; revision++ {
			file, owner := fmt.Sprintf("%c/%d.yaml", 'a'+random.IntN(2), random.IntN(3)), owners[random.IntN(3)]
			switch random.IntN(8) {
			case 0:
				delete(b, file)
			case 1:
				setSpec(owner)
			case 2, 3:
				tb.scan(owner, b)
			case 4:
				tb.fail(owner)
			case 5:
				tb.wait(deadline / 2)
			default:
				b[file] = strconv.Itoa(revision)
				for _, name := range random.Perm(6)[:random.IntN(3)] {
					b[file] += fmt.Sprintf(" n%d", name)
				}
			}
		}
		scanAll(tb)

		restarted := tb.restart(specs)
		require.Empty(t, append(restarted.run(), scanAll(restarted)...), "seed %d", seed)
		for _, owner := range owners {
			require.Equal(t, tb.phases(owner), restarted.phases(owner), "seed %d", seed)
			require.Equal(t, Progress{Heard: true, Finished: true}, tb.Progress(owner), "seed %d", seed)
		}
		require.Equal(t, tb.retained, restarted.retained, "seed %d", seed)

		for _, owner := range owners {
			tb.Delete(owner)
			tb.run()
			tb.Release(owner)
			tb.wait(0)
		}
		tb.wait(deadline)
		require.Empty(t, tb.cluster, "seed %d", seed)
		w := tb.world
		require.Zero(t, len(w.Synchronizers)+len(w.Files)+len(w.Names)+len(w.Selectors)+len(tb.tallies)+len(tb.waiting)+len(tb.retained), "seed %d", seed)
	}
}
