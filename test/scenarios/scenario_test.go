// Package scenarios runs the real manager, with only its generated role, against
// a real API server. Both kinds are cluster-scoped, so a cluster has one scenario at a time.
package scenarios

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

// patience is how long a scenario waits for something that should happen at once.
const patience = time.Minute

const (
	installed = v1.PhaseInstalled
	failed    = v1.PhaseFailed
	stale     = v1.PhaseStale
)

// scenario has its own bucket and manager, and leaves the cluster empty.
type scenario struct {
	*testing.T
	ctx     context.Context
	stack   *harness.Stack
	bucket  *harness.Storage
	api     *harness.Proxy
	manager *harness.Manager
	flags   []string
	env     []string
	command []string
	webhook bool
}

// prepare returns a scenario whose manager is not yet running. Unless the flags
// say otherwise, it polls so rarely that only the scenario makes it sync.
func prepare(t *testing.T, flags ...string) *scenario {
	t.Parallel()
	s := prepareIn(t, borrowStack(t), flags)
	t.Cleanup(func() {
		ctx, own := context.Background(), client.InNamespace(harness.Namespace)
		require.NoError(t, errors.Join(s.stack.Clear(ctx),
			s.stack.Client.DeleteAllOf(ctx, &corev1.ConfigMap{}, own), s.stack.Client.DeleteAllOf(ctx, &coordinationv1.Lease{}, own)))
	})
	return s
}

// prepareEmpty gives the scenario a new cluster, without even the CRDs, and its manager every right.
func prepareEmpty(t *testing.T, flags ...string) *scenario {
	t.Parallel()
	stack, err := firstStack.Another()
	require.NoError(t, err)
	t.Cleanup(stack.Stop)
	stack.ManagerConfig = stack.Config
	return prepareIn(t, stack, flags)
}

func prepareIn(t *testing.T, stack *harness.Stack, flags []string) *scenario {
	s := &scenario{T: t, ctx: t.Context(), stack: stack, flags: append([]string{"--poll-interval=1h", "--gate-details"}, flags...)}
	var err error
	s.bucket, err = harness.StartStorage(storeFor(t))
	require.NoError(t, err)
	t.Cleanup(s.bucket.Stop)
	s.api, err = harness.StartProxy(stack.ManagerConfig)
	require.NoError(t, err)
	t.Cleanup(s.api.Stop)
	return s
}

func start(t *testing.T, flags ...string) *scenario {
	s := prepare(t, flags...)
	s.startManager()
	return s
}

func (s *scenario) startManager(flags ...string) *harness.Manager {
	manager, err := s.stack.StartManager(s.ctx, harness.ManagerOptions{
		Storage: s.bucket, Config: s.api.Config, Flags: slices.Concat(s.flags, flags), Env: s.env, Command: s.command, Webhook: s.webhook,
	})
	require.NoError(s, err)
	s.manager = manager
	s.checkAtEnd(manager.Process)
	return manager
}

func (s *scenario) checkAtEnd(process *harness.Process) {
	s.Cleanup(func() {
		process.Kill()
		log := process.Log()
		for _, sign := range []string{"DATA RACE", "panic", "is forbidden: User"} {
			assert.False(s, strings.Contains(log, sign), "the manager's log has %q", sign)
		}
		if s.Failed() {
			s.Logf("the manager's log:\n%s", harness.Excerpt(log))
		}
	})
}

func (s *scenario) stopManager() { require.NoError(s, s.manager.Stop()) }

func (s *scenario) eventually(check func(t *assert.CollectT)) {
	s.Helper()
	require.EventuallyWithT(s, check, patience, 15*time.Millisecond)
}

func (s *scenario) kubectl(stdin string, args ...string) string {
	s.Helper()
	out, err := s.stack.Kubectl(stdin, args...)
	require.NoError(s, err)
	return out
}

// url is that of a path in the scenario's bucket.
func (s *scenario) url(path string) string { return string(s.bucket.Bucket()) + "/" + path }

// put stores a file that defines one allowlist.
func (s *scenario) put(file, name, image string) (revision string) {
	return s.bucket.Put(file, harness.Allowlist(name, image))
}

func (s *scenario) create(object client.Object) {
	s.Helper()
	require.NoError(s, s.stack.Client.Create(s.ctx, object))
}

func (s *scenario) delete(object client.Object) {
	s.Helper()
	require.NoError(s, s.stack.Client.Delete(s.ctx, object))
}

// install creates a synchronizer and waits until it is Ready.
func (s *scenario) install(name string, paths ...string) *v1.AllowlistSynchronizer {
	s.Helper()
	s.create(harness.Synchronizer(name, paths...))
	return s.ready(name)
}

func (s *scenario) synchronizer(name string) *v1.AllowlistSynchronizer {
	object := &v1.AllowlistSynchronizer{}
	assert.NoError(s, s.stack.Client.Get(s.ctx, client.ObjectKey{Name: name}, object))
	return object
}

func (s *scenario) allowlist(name string) *v1.WorkloadAllowlist {
	s.Helper()
	object := &v1.WorkloadAllowlist{}
	require.NoError(s, s.stack.Client.Get(s.ctx, client.ObjectKey{Name: name}, object))
	return object
}

func edit[T client.Object](s *scenario, object T, change func(T)) {
	s.Helper()
	require.NoError(s, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := s.stack.Client.Get(s.ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		change(object)
		return s.stack.Client.Update(s.ctx, object)
	}))
}

func (s *scenario) setPaths(name string, paths ...string) {
	s.Helper()
	edit(s, harness.Synchronizer(name), func(o *v1.AllowlistSynchronizer) { o.Spec.AllowlistPaths = paths })
}

func (s *scenario) ready(name string) (object *v1.AllowlistSynchronizer) {
	s.Helper()
	s.eventually(func(t *assert.CollectT) {
		object = s.synchronizer(name)
		assert.True(t, harness.Ready(object), "%s is not Ready: %+v", name, object.Status.Conditions)
	})
	return object
}

// syncNow asks for a sync and waits for its result.
func (s *scenario) syncNow(name string) (object *v1.AllowlistSynchronizer) {
	s.Helper()
	request := time.Now().Format(time.RFC3339Nano)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1.SyncRequestAnnotation, request)
	require.NoError(s, s.stack.Client.Patch(s.ctx, harness.Synchronizer(name), client.RawPatch(types.MergePatchType, patch)))
	s.eventually(func(t *assert.CollectT) {
		object = s.synchronizer(name)
		assert.Equal(t, request, object.Status.LastHandledSyncRequest)
	})
	return object
}

// phases maps a file to its phase.
type phases map[string]v1.Phase

func phasesOf(object *v1.AllowlistSynchronizer) phases {
	got := phases{}
	for _, entry := range object.Status.ManagedAllowlistStatus {
		got[entry.FilePath] = entry.Phase
	}
	return got
}

// reports waits until the current generation has these phases, and checks that Ready agrees.
func (s *scenario) reports(name string, want phases) (object *v1.AllowlistSynchronizer) {
	s.Helper()
	s.eventually(func(t *assert.CollectT) {
		object = s.synchronizer(name)
		assert.Equal(t, object.Generation, object.Status.ObservedGeneration)
		assert.Equal(t, want, phasesOf(object), "%+v", object.Status.Conditions)
	})
	allInstalled := !slices.ContainsFunc(object.Status.ManagedAllowlistStatus, func(e v1.ManagedAllowlistStatus) bool { return e.Phase != v1.PhaseInstalled })
	assert.Equal(s, allInstalled, harness.Ready(object))
	return object
}

func entry(object *v1.AllowlistSynchronizer, file string) v1.ManagedAllowlistStatus {
	for _, entry := range object.Status.ManagedAllowlistStatus {
		if entry.FilePath == file {
			return entry
		}
	}
	return v1.ManagedAllowlistStatus{}
}

func condition(object *v1.AllowlistSynchronizer, kind string) metav1.Condition {
	if found := meta.FindStatusCondition(object.Status.Conditions, kind); found != nil {
		return *found
	}
	return metav1.Condition{}
}

// images maps an allowlist's name to its image.
type images map[string]string

func (s *scenario) installed() images {
	var list v1.WorkloadAllowlistList
	assert.NoError(s, s.stack.Client.List(s.ctx, &list))
	got := images{}
	for i := range list.Items {
		got[list.Items[i].Name] = harness.Image(&list.Items[i])
	}
	return got
}

// holds waits until the cluster has exactly these allowlists.
func (s *scenario) holds(want images) {
	s.Helper()
	s.eventually(func(t *assert.CollectT) { assert.Equal(t, want, s.installed()) })
}

// watchAllowlists returns a function that lists every change since, as in "DELETED name".
func (s *scenario) watchAllowlists() (changes func() []string) {
	var list v1.WorkloadAllowlistList
	require.NoError(s, s.stack.Client.List(s.ctx, &list))
	watcher, err := s.stack.Client.Watch(s.ctx, &list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	require.NoError(s, err)
	s.Cleanup(watcher.Stop)
	return sync.OnceValue(func() (seen []string) {
		// A marker shows that the watch has delivered everything before it.
		marker := &v1.WorkloadAllowlist{Name: "end-of-watch"}
		s.create(marker)
		defer s.delete(marker)
		for event := range watcher.ResultChan() {
			require.NotEqual(s, watch.Error, event.Type)
			name := event.Object.(client.Object).GetName()
			if name == marker.Name {
				break
			}
			seen = append(seen, string(event.Type)+" "+name)
		}
		return seen
	})
}

// writes counts the manager's writes, as in "update workloadallowlists", since the last call.
func (s *scenario) writes() map[string]int {
	counts := map[string]int{}
	for _, call := range s.api.TakeCalls() {
		if call.IsWrite() && call.Resource != "events" && call.Resource != "leases" {
			counts[call.Verb+" "+filepath.Join(call.Resource, call.Subresource)]++
		}
	}
	return counts
}

// events returns "Reason: note" for each Event on an object.
func (s *scenario) events(object client.Object) (notes []string) {
	var list eventsv1.EventList
	assert.NoError(s, s.stack.Client.List(s.ctx, &list, client.MatchingFields{"regarding.uid": string(object.GetUID())}))
	slices.SortFunc(list.Items, func(a, b eventsv1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
	for _, event := range list.Items {
		notes = append(notes, event.Reason+": "+event.Note)
	}
	return notes
}
