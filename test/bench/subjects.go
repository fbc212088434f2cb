package main

import (
	"encoding/json"
	"fmt"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/signed"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

// subject is a running program that syncs a bucket into the cluster.
type subject interface {
	// install creates the sources and returns when all are Ready.
	install([]source)
	// sync starts a pass and returns when it has been reported. changed says whether a file has.
	sync(s source, changed bool)
	// noticeDrift does what it takes to have a deleted allowlist restored.
	noticeDrift(source)
	processes() []*harness.Process
	// stop ends the processes and empties the cluster.
	stop()
}

// warm gives a subject the connections and caches that it has in any running cluster.
func (b *bench) warm(s subject) {
	s.install(b.upload(load{sources: 1, files: 1, size: typical}))
}

// inParallel runs f for 0 to n-1, 32 at once.
func inParallel(n int, f func(int) error) {
	var group errgroup.Group
	group.SetLimit(32)
	for i := range n {
		group.Go(func() error { return f(i) })
	}
	check(group.Wait())
}

func (b *bench) annotate(object client.Object, key string) (value string) {
	value = b.uniqueName()
	check(b.Client.Patch(b.ctx, object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value))))
	return value
}

type operator struct {
	*bench
	manager *harness.Manager
	watcher watcher
}

// startOperator runs the manager as the chart does, with the gate and the webhook on.
func (b *bench) startOperator(env []string, flags ...string) *operator {
	options := harness.ManagerOptions{Storage: b.storage, Webhook: true, Env: env, Flags: append([]string{"--poll-interval=1h"}, flags...)}
	o := &operator{bench: b, watcher: b.watch(&v1.AllowlistSynchronizerList{})}
	o.manager = must(b.StartManager(b.ctx, options))
	return o
}

func (o *operator) install(sources []source) {
	wanted := map[string]bool{}
	for _, s := range sources {
		wanted[s.name] = true
	}
	inParallel(len(sources), func(i int) error {
		return o.Client.Create(o.ctx, harness.Synchronizer(sources[i].name, sources[i].paths()...))
	})
	o.watcher.until(len(sources), func(_ watch.EventType, object client.Object) bool {
		return wanted[object.GetName()] && harness.Ready(object.(*v1.AllowlistSynchronizer))
	})
}

func (o *operator) sync(s source, _ bool) {
	request, _ := o.requestSync(s)
	o.awaitSync(request)
}

func (o *operator) requestSync(s source) (request, resourceVersion string) {
	// Asking for metadata alone spares the benchmark from decoding a large status once more.
	object := &metav1.PartialObjectMetadata{Name: s.name}
	object.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.AllowlistSynchronizerKind))
	request = o.annotate(object, v1.SyncRequestAnnotation)
	return request, object.ResourceVersion
}

func (o *operator) awaitSync(request string) {
	o.watcher.until(1, func(_ watch.EventType, object client.Object) bool {
		sync := object.(*v1.AllowlistSynchronizer)
		return sync.Status.LastHandledSyncRequest == request && harness.Ready(sync)
	})
}

func (o *operator) noticeDrift(source) {}

func (o *operator) processes() []*harness.Process { return []*harness.Process{o.manager.Process} }

func (o *operator) stop() {
	o.watcher.Stop()
	o.manager.Kill()
	check(o.Clear(o.ctx))
}

// floor returns a function that creates the same objects with bare
// client-go, from JSON made beforehand and without decoding the answers.
func (b *bench) floor(sources []source) (create func()) {
	var bodies [][]byte
	for _, s := range sources {
		for i := range s.files {
			a := &v1.WorkloadAllowlist{}
			check(yaml.Unmarshal([]byte(allowlistFile(s.allowlist(i), s.allowlist(i), s.size)), a))
			a.Labels = map[string]string{v1.ManagedByLabel(s.name): "true"}
			a.Annotations[v1.DigestAnnotation] = allowlist.Digest(a)
			a.Annotations[v1.SourceAnnotation] = string(b.storage.Bucket()) + "/" + s.file(i)
			a.Annotations[v1.SourceGenerationAnnotation] = "1700000000000000"
			a.Annotations[v1.SourceSHA256Annotation] = signed.Sum(nil)
			bodies = append(bodies, must(json.Marshal(a)))
		}
	}
	rest := must(discovery.NewDiscoveryClientForConfig(b.ManagerConfig)).RESTClient()
	return func() {
		inParallel(len(bodies), func(i int) error {
			_, err := rest.Post().AbsPath("/apis/auto.gke.io/v1/workloadallowlists").Param("fieldValidation", metav1.FieldValidationIgnore).
				SetHeader("Content-Type", "application/json").Body(bodies[i]).DoRaw(b.ctx)
			return err
		})
	}
}
