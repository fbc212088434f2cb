package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const fluxRequest = "reconcile.fluxcd.io/requestedAt"

// flux is source-controller and kustomize-controller from FLUX_DIR, at their fastest settings.
type flux struct {
	*bench
	controllers             []*harness.Process
	buckets, kustomizations watcher
	// revisions is the latest one applied, by name.
	revisions map[string]string
}

func manifest(format string, args ...any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	check(yaml.Unmarshal(fmt.Appendf(nil, format, args...), object))
	object.SetNamespace(harness.Namespace)
	return object
}

func (b *bench) fluxBucket(s source) *unstructured.Unstructured {
	provider := "provider: gcp, endpoint: localhost"
	if b.storage.Kind == store.S3 {
		provider = fmt.Sprintf("provider: generic, endpoint: %q, insecure: true, region: %s, secretRef: {name: s3}", strings.TrimPrefix(b.storage.URL, "http://"), harness.Region)
	}
	return manifest(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: Bucket, metadata: {name: %q},
spec: {%s, bucketName: %s, prefix: "%s/", interval: 1h, timeout: 5m}}`, s.name, provider, harness.DefaultBucket, s.dir)
}

func fluxKustomization(s source) *unstructured.Unstructured {
	return manifest(`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %q},
spec: {sourceRef: {kind: Bucket, name: %[1]q}, prune: true, interval: 1h, timeout: 5m}}`, s.name)
}

func listOf(object *unstructured.Unstructured) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(object.GroupVersionKind().GroupVersion().WithKind(object.GetKind() + "List"))
	return list
}

func status(object client.Object, field string) string {
	value, _, _ := unstructured.NestedString(object.(*unstructured.Unstructured).Object, "status", field)
	return value
}

func (b *bench) startFlux() *flux {
	f := &flux{
		bench: b, revisions: map[string]string{},
		buckets: b.watch(listOf(b.fluxBucket(source{}))), kustomizations: b.watch(listOf(fluxKustomization(source{}))),
	}
	key := manifest(`{apiVersion: v1, kind: Secret, metadata: {name: s3}, stringData: {accesskey: %s, secretkey: %s}}`, harness.AccessKey, harness.SecretKey)
	check(client.IgnoreAlreadyExists(b.Client.Create(b.ctx, key)))
	artifacts := harness.FreeAddress()
	f.run("source-controller", "--storage-addr="+artifacts, "--storage-adv-addr="+artifacts, "--storage-path="+must(os.MkdirTemp(b.Dir, "flux-")))
	f.run("kustomize-controller", "--concurrent-ssa=32")
	return f
}

func (f *flux) run(program string, flags ...string) {
	health := harness.FreeAddress()
	cmd := f.Command(filepath.Join(f.fluxDir, program), append(flags,
		"--concurrent=20", "--requeue-dependency=5s", "--min-retry-delay=10ms", "--health-addr="+health, "--metrics-addr="+harness.FreeAddress())...)
	cmd.Env = append(append(cmd.Env, f.storage.Env()...), "RUNTIME_NAMESPACE="+harness.Namespace)
	process := must(harness.Start(f.Dir, cmd))
	f.controllers = append(f.controllers, process)
	if err := process.WaitFor(f.ctx, "http://"+health+"/readyz"); err != nil {
		f.stop()
		check(err)
	}
}

func (f *flux) install(sources []source) {
	var objects []client.Object
	for _, s := range sources {
		objects = append(objects, f.fluxBucket(s), fluxKustomization(s))
	}
	inParallel(len(objects), func(i int) error { return f.Client.Create(f.ctx, objects[i]) })
	f.kustomizations.until(len(sources), f.appliedNewRevision)
}

func (f *flux) appliedNewRevision(_ watch.EventType, object client.Object) bool {
	before := f.revisions[object.GetName()]
	f.revisions[object.GetName()] = status(object, "lastAppliedRevision")
	return f.revisions[object.GetName()] != before
}

func (f *flux) sync(s source, changed bool) {
	if changed {
		f.annotate(f.fluxBucket(s), fluxRequest)
		f.kustomizations.until(1, f.appliedNewRevision)
		return
	}
	f.pass(f.buckets, f.fluxBucket(s))
	f.pass(f.kustomizations, fluxKustomization(s))
}

func (f *flux) pass(w watcher, object client.Object) {
	request := f.annotate(object, fluxRequest)
	w.until(1, func(_ watch.EventType, object client.Object) bool {
		return status(object, "lastHandledReconcileAt") == request
	})
}

func (f *flux) noticeDrift(s source) { f.pass(f.kustomizations, fluxKustomization(s)) }

func (f *flux) processes() []*harness.Process { return f.controllers }

func (f *flux) stop() {
	f.buckets.Stop()
	f.kustomizations.Stop()
	for _, process := range f.controllers {
		process.Kill()
	}
	for _, kind := range []*unstructured.Unstructured{f.fluxBucket(source{}), fluxKustomization(source{})} {
		list := listOf(kind)
		check(f.Client.List(f.ctx, list))
		inParallel(len(list.Items), func(i int) error {
			return f.Client.Patch(f.ctx, &list.Items[i], client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
		})
		check(f.Client.DeleteAllOf(f.ctx, kind, client.InNamespace(harness.Namespace)))
	}
	check(f.Clear(f.ctx))
}
