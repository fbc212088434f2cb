// Package model runs the real manager through random changes and faults, and
// checks everything it does against a simple model.
package model

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const (
	patience = 20 * time.Second
	grace    = 400 * time.Millisecond
	// removalDeadline is about as long as a round's steps.
	removalDeadline = 500 * time.Millisecond
	// revocationSlack is for the requests that follow the deadline, on a busy machine.
	revocationSlack = 5 * time.Second
	// marker is a foreign allowlist. Touching it shows how far the watch has come.
	marker = "marker"
)

var (
	steps = flag.Int("steps", 150, "how many random steps to take in each store")
	seed  = flag.Uint64("seed", 1, "the seed of the steps; 0 picks one")
	stack *harness.Stack

	errWantedDeleted = errors.New("an allowlist that is still wanted was deleted")
	errBadInstall    = errors.New("something was installed that never was a valid file in an allowed source")
	errNotAskedFor   = errors.New("something was installed that no synchronizer which reads the bucket asked for")
	errNotRevoked    = errors.New("a revoked allowlist is still there after its deadline")
	errReturned      = errors.New("a revoked allowlist came back")
	errUntrueReady   = errors.New("a synchronizer was Ready with content that is not in the cluster")
	errUnsettled     = errors.New("the cluster did not settle to the model")
)

func TestMain(m *testing.M) { harness.RunTests(m, &stack) }

// exploration takes some random steps with a manager, and returns the first invariant that it breaks.
type exploration func(t *testing.T, kind store.Kind, binary string, seed uint64, steps int) error

func inBothStores(t *testing.T, explore exploration) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("seed %d, %d steps", *seed, *steps)
	for i, kind := range harness.Stores {
		t.Run(string(kind), func(t *testing.T) {
			require.NoError(t, explore(t, kind, stack.ManagerBinary, *seed+uint64(i), *steps), "repeat the steps with: make soak SEED=%d", *seed)
		})
	}
}

func TestFaultsLoseNothing(t *testing.T) { inBothStores(t, exploreFaults) }

// run is one exploration. It goes in rounds: some steps, then calm until the
// cluster has settled, then an audit of all that the watches saw.
type run struct {
	ctx     context.Context
	random  *rand.Rand
	binary  string
	flags   []string
	bucket  *harness.Storage
	api     *harness.Proxy
	manager *harness.Manager
	// deposed is a leader that has been paused, and wake lets it go on.
	deposed *harness.Manager
	wake    func()
	thaw    func()
	history history
	marker  *v1.WorkloadAllowlist

	world     world
	uploads   map[string]upload
	revisions map[string]upload
	// tampered holds the resourceVersions that the test wrote and the UIDs that it deleted.
	tampered map[string]bool

	// unwritten is the last round's worlds, if a write that was decided in one of them may still be retried.
	unwritten []world
	// These cover the present round.
	failedWrites bool
	began        time.Time
	recreated    bool
	worlds       []world
	log          []string
}

// newRun starts the servers and a manager, until the test ends.
func newRun(t *testing.T, kind store.Kind, binary string, seed uint64, flags ...string) *run {
	var err error
	r := &run{
		ctx: t.Context(), random: rand.New(rand.NewPCG(seed, 0)), binary: binary, flags: flags, thaw: func() {},
		marker:  &v1.WorkloadAllowlist{Name: marker},
		world:   world{map[string]upload{}, map[string]spec{}},
		uploads: map[string]upload{}, revisions: map[string]upload{}, tampered: map[string]bool{},
	}
	require.NoError(t, stack.Clear(r.ctx))
	r.bucket, err = harness.StartStorage(kind)
	require.NoError(t, err)
	t.Cleanup(r.bucket.Stop)
	r.bucket.Intercept(standingFault)
	r.api, err = harness.StartProxy(stack.ManagerConfig)
	require.NoError(t, err)
	t.Cleanup(r.api.Stop)
	require.NoError(t, stack.Client.Create(r.ctx, r.marker))
	require.NoError(t, errors.Join(r.history.record(r.ctx, &v1.WorkloadAllowlistList{}), r.history.record(r.ctx, &v1.AllowlistSynchronizerList{})))
	require.NoError(t, r.startManager())
	t.Cleanup(func() {
		r.manager.Kill()
		if r.deposed != nil {
			r.deposed.Kill()
		}
	})
	return r
}

func exploreFaults(t *testing.T, kind store.Kind, binary string, seed uint64, steps int) error {
	r := newRun(t, kind, binary, seed)
	return r.rounds(steps, r.round)
}

func (r *run) rounds(steps int, round func(start cluster, steps int) (cluster, error)) (err error) {
	for taken, start := 0, (cluster{}); taken < steps; {
		n := 1 + r.random.IntN(16)
		taken += n
		before := start
		if start, err = round(start, n); err != nil {
			return fmt.Errorf("by step %d: %w\nthe round began with %v\nand %+v\nits steps:\n  %s\nthe manager's log:\n%s",
				taken, err, before, r.worlds[0], strings.Join(r.log, "\n  "), harness.Excerpt(r.manager.Log()))
		}
	}
	return nil
}

// startManager starts one that leads at once, as if the last one's lease had run out.
func (r *run) startManager() error {
	lease := &coordinationv1.Lease{Namespace: harness.Namespace, Name: "allowlistsync"}
	if err := stack.Client.Delete(r.ctx, lease); client.IgnoreNotFound(err) != nil {
		return err
	}
	manager, err := stack.StartManager(r.ctx, harness.ManagerOptions{
		Storage: r.bucket, Config: r.api.Config, Command: []string{r.binary},
		Flags: append([]string{
			fmt.Sprintf("--allowed-sources=%s/a/*,%[1]s/b/*", r.bucket.Bucket()), "--leader-elect", "--poll-interval=60ms", "--sync-timeout=1500ms",
			"--orphan-grace=" + grace.String(), "--removal-deadline=" + removalDeadline.String(),
		}, r.flags...),
		Env: []string{"GORACE=halt_on_error=1"},
	})
	if err != nil {
		return err
	}
	r.manager = manager
	return manager.WaitUntilSyncing(r.ctx)
}

// passLead pauses the leader now and then, and starts another. The paused one
// misses a whole round, and wakes at the start of the next. Its clock says that it still leads.
func (r *run) passLead() (woken *harness.Manager, err error) {
	switch pause := r.random.IntN(20) == 0; {
	case r.deposed != nil:
		r.wake()
		woken, r.deposed = r.deposed, nil
		r.log = append(r.log, "wake the paused leader")
	case pause:
		r.deposed, r.wake = r.manager, r.manager.Pause()
		r.log = append(r.log, "pause the leader")
		err = r.startManager()
	}
	return woken, err
}

func (r *run) round(start cluster, steps int) (cluster, error) {
	r.unwritten = nil
	if r.failedWrites {
		r.unwritten = r.worlds
	}
	r.worlds, r.log, r.recreated, r.failedWrites = []world{r.world.clone()}, nil, false, false
	woken, err := r.passLead()
	if err != nil {
		return nil, err
	}
	if woken != nil {
		defer woken.Kill()
	}
	r.began = time.Now()
	// An edit that the manager never saw, of an allowlist whose file is broken,
	// cannot be undone. So a round has edits or restarts, not both.
	mayRestart := r.random.IntN(3) == 0
	for range steps {
		if err := r.step(mayRestart); err != nil {
			return nil, err
		}
		time.Sleep(pick(r.random, []time.Duration{0, 0, 2, 10, 40}) * time.Millisecond)
	}
	r.calm()
	end, settleErr := r.settle(r.mismatch)
	events, err := r.changes()
	if err != nil {
		return nil, err
	}
	return end, errors.Join(r.audit(start, events), settleErr)
}

func (r *run) calm() {
	r.bucket.Intercept(standingFault)
	r.api.Intercept(nil)
	r.thaw()
}

// changes returns all that there have been since it was last called.
func (r *run) changes() ([]change, error) {
	r.marker.Labels = map[string]string{"at": r.marker.ResourceVersion}
	if err := stack.Client.Update(r.ctx, r.marker); err != nil {
		return nil, fmt.Errorf("the foreign allowlist was touched: %w", err)
	}
	return r.history.take(r.ctx, r.marker)
}

// settle waits until the cluster equals the model, then checks that writes to allowlists have stopped.
func (r *run) settle(compare comparison) (end cluster, err error) {
	if err := r.syncAll(); err != nil {
		return nil, err
	}
	// Every synchronizer has now had its evidence, and some may be failing for good.
	revokeBy := time.Now().Add(grace + removalDeadline + revocationSlack)
	// A write whose answer was lost may be repeated once more, so calm is waited for too.
	err = harness.Poll(r.ctx, patience, func() error {
		r.api.TakeCalls()
		end, err = r.compare(compare)
		if errors.Is(err, errNotRevoked) && time.Now().After(revokeBy) {
			return harness.Permanent(err)
		}
		if err != nil {
			return err
		}
		if err := r.syncAll(); err != nil {
			return err
		}
		if slices.ContainsFunc(r.api.TakeCalls(), func(c harness.Call) bool { return c.IsWrite() && c.Resource == "workloadallowlists" }) {
			return errors.New("allowlists are still being written")
		}
		return nil
	})
	r.bucket.TakeRequests()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnsettled, err)
	}
	return end, nil
}

func (r *run) syncAll() error {
	request := strconv.FormatInt(time.Now().UnixNano(), 10)
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1.SyncRequestAnnotation, request))
	for sync := range r.world.specs {
		if err := stack.Client.Patch(r.ctx, harness.Synchronizer(sync), patch); err != nil {
			return err
		}
	}
	return harness.Poll(r.ctx, patience, func() error {
		var list v1.AllowlistSynchronizerList
		err := stack.Client.List(r.ctx, &list)
		for _, sync := range list.Items {
			if sync.Suspended() && meta.IsStatusConditionTrue(sync.Status.Conditions, v1.ConditionSuspended) && sync.CurrentReady() != nil {
				continue
			}
			if sync.Status.LastHandledSyncRequest != request {
				return fmt.Errorf("%w: %s has not handled a sync request", errUnsettled, sync.Name)
			}
		}
		return err
	})
}

// comparison says how the cluster and the statuses differ from what they must settle to.
type comparison func(cluster, []v1.AllowlistSynchronizer) error

func (r *run) compare(compare comparison) (cluster, error) {
	var (
		allowlists    v1.WorkloadAllowlistList
		synchronizers v1.AllowlistSynchronizerList
	)
	if err := errors.Join(stack.Client.List(r.ctx, &allowlists), stack.Client.List(r.ctx, &synchronizers)); err != nil {
		return nil, err
	}
	c := cluster{}
	for _, a := range allowlists.Items {
		if a.Name != marker {
			c[a.Name] = summarise(&a)
		}
	}
	for _, sync := range synchronizers.Items {
		if len(sync.Status.PendingRemovals) > 0 {
			return nil, errors.Join(compare(c, nil), fmt.Errorf("%s still shows %+v, in %v", sync.Name, sync.Status.PendingRemovals, c))
		}
	}
	return c, compare(c, synchronizers.Items)
}

func (r *run) mismatch(c cluster, synchronizers []v1.AllowlistSynchronizer) error {
	if err := r.world.mismatch(c, r.uploads); err != nil {
		return fmt.Errorf("%w, in %v", err, c)
	}
	for _, sync := range synchronizers {
		if want := r.world.ready(sync.Name, c); harness.Ready(&sync) != want && !sync.Suspended() {
			return fmt.Errorf("%s should have Ready=%t, in %v: %+v", sync.Name, want, c, sync.Status)
		}
	}
	return nil
}
