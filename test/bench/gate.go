package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const applications, rollouts = 5000, 1000

var gateCases = []benchCase{{"gate", (*bench).gate}, {"release", (*bench).release}}

// createArgoObjects makes Applications of about 4 KB, with 20 resources each, and Rollouts of about 1 KB.
func (b *bench) createArgoObjects(sources []source) {
	resources := strings.Repeat(`{group: apps, version: v1, kind: Deployment, namespace: monitoring, name: some-component, status: Synced, health: {status: Healthy}},`, 20)
	history := strings.Repeat(`{id: 1, revision: 0123456789abcdef0123456789abcdef01234567, deployedAt: "2026-01-01T00:00:00Z"},`, 10)
	inParallel(applications+rollouts, func(i int) error {
		s := sources[i%len(sources)]
		if i < applications {
			return b.Client.Create(b.ctx, manifest(`{apiVersion: argoproj.io/v1alpha1, kind: Application,
metadata: {name: app-%d, annotations: {allowlistsync.io/requires: %s}},
spec: {project: default, %[5]s},
status: {sync: {status: Synced, comparedTo: {%[5]s}}, resources: [%[3]s], history: [%[4]s]}}`, i, s.name, resources, history,
				fmt.Sprintf(`destination: {name: in-cluster}, source: {repoURL: "https://git.example/apps", path: apps/%d}`, i)))
		}
		return b.Client.Create(b.ctx, manifest(`{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: rollout-%d},
spec: {strategy: {canary: {steps: [{setWeight: 20}, {pause: {duration: 1m}}]}},
template: {metadata: {labels: {cloud.google.com/matching-allowlist: %s}}, spec: {containers: [{name: agent, image: registry.example/agent, env: [%s]}]}}}}`,
			i, s.allowlist(i%s.files), strings.Repeat("{name: SOME_SETTING, value: some-value},", 12)))
	})
}

func (b *bench) gate() {
	sources := b.upload(load{sources: 20, files: 10, size: typical})
	o := b.startOperator(nil)
	defer func() { o.stop() }()
	o.install(sources)
	restarted := func() mebibytes {
		o.manager.Kill()
		o.watcher.Stop()
		o = b.startOperator(nil)
		o.sync(sources[0], false)
		check(o.manager.WaitFor(b.ctx, o.manager.Gate+"/v1/gates/applications/"+harness.Namespace+"/app-0"))
		check(o.manager.WaitFor(b.ctx, o.manager.Gate+"/v1/gates/rollouts/"+harness.Namespace+"/rollout-0"))
		return peakResident(o.manager.Process)
	}
	without := median(repeat(b.runs, restarted))
	check(b.InstallArgoStandIns())
	b.createArgoObjects(sources)
	row("Peak memory added by 5,000 Applications and 1,000 Rollouts, with start-up", median(repeat(b.runs, restarted))-without, "")

	b.answers(o, sources)
	b.unrelatedChanges(o)
	row("From Ready to a long poll's answer", b.afterReady(o, func(name string) error { return b.askOpen(o, "synchronizers/"+name+"?wait=30s") }), "")
	row("From Ready to the exit of `wait`", b.afterReady(o, func(name string) error {
		_, err := harness.Run(b.Command(b.PluginBinary, "wait", name))
		return err
	}), "")

	kubectl := filepath.Join(b.Assets, "kubectl")
	row("`deps`", b.commandTime(b.PluginBinary, "deps"), "",
		duration{"`kubectl get`", b.commandTime(kubectl, "get", "-A", "allowlistsynchronizers,workloadallowlists,applications,applicationsets,rollouts")})
	o.install(b.upload(thousand))
	row("`status`, 1,200 files", b.commandTime(b.PluginBinary, "status"), "", duration{"`kubectl get`", b.commandTime(kubectl, "get", "allowlistsynchronizers")})
	o.manager.Kill()
	check(b.RemoveArgo())
}

// answers interleaves each question with a bare GET of the object that it is about.
func (b *bench) answers(o *operator, sources []source) {
	api := must(discovery.NewDiscoveryClientForConfig(b.Config)).RESTClient()
	beside := func(title string, pick func() (gatePath, apiPath string)) {
		var ours, bare []time.Duration
		for range 2000 {
			gatePath, apiPath := pick()
			ours = append(ours, timed(func() { check(b.askOpen(o, gatePath)) }))
			bare = append(bare, timed(func() { must(api.Get().AbsPath(apiPath).DoRaw(b.ctx)) }))
		}
		row(title, median(ours), "", duration{"one GET", median(bare)})
	}
	beside("An open answer on a synchronizer", func() (string, string) {
		name := sources[rand.IntN(len(sources))].name
		return "synchronizers/" + name, "/apis/auto.gke.io/v1/allowlistsynchronizers/" + name
	})
	argo := func(plural, name string) (string, string) {
		return path.Join(plural, harness.Namespace, name), path.Join("/apis/argoproj.io/v1alpha1/namespaces", harness.Namespace, plural, name)
	}
	beside("The same on an Application and its synchronizer", func() (string, string) { return argo("applications", fmt.Sprint("app-", rand.IntN(applications))) })
	beside("The same on a Rollout and its allowlist", func() (string, string) {
		return argo("rollouts", fmt.Sprint("rollout-", applications+rand.IntN(rollouts)))
	})

	gatePath, apiPath := argo("applications", "app-0")
	together := func(request func() error) time.Duration {
		return timed(func() { inParallel(2000, func(int) error { return request() }) })
	}
	row("2,000 open answers on one Application, 32 at once", together(func() error { return b.askOpen(o, gatePath) }), "",
		duration{"as many GETs", together(func() error { return api.Get().AbsPath(apiPath).Do(b.ctx).Error() })})

	check(b.Client.Create(b.ctx, manifest(`{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: closed, annotations: {allowlistsync.io/requires: absent}}}`)))
	closed := repeat(5000, func() time.Duration { return timed(func() { check(b.ask(o, closedGate, false)) }) })
	row("A closed answer, p99 of 5,000", percentile(closed, 0.99), "", duration{"median", median(closed)})
}

const closedGate = "rollouts/" + harness.Namespace + "/closed"

// unrelatedChanges measures what the manager spends on a change that no waiter cares about.
func (b *bench) unrelatedChanges(o *operator) {
	ctx, cancel := context.WithCancel(b.ctx)
	var waiters sync.WaitGroup
	defer waiters.Wait()
	defer cancel()
	for range gate.MaxHeld {
		waiters.Go(func() { _, _ = harness.Get(ctx, o.manager.Gate+"/v1/gates/"+closedGate+"?wait=5m") })
	}
	time.Sleep(2 * time.Second)
	const changes = 1000
	before := cpuTime(o.manager.Process)
	for i := range changes {
		// Each changes what the Application needs, and leaves its gate open.
		application := manifest(`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: app-%d}}`, i)
		check(b.Client.Patch(b.ctx, application, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": null}}`))))
		time.Sleep(10 * time.Millisecond)
	}
	row("CPU for a change to another Application, with 1,000 waiters", (cpuTime(o.manager.Process)-before)/changes, "")
}

func (b *bench) askOpen(o *operator, path string) error { return b.ask(o, path, true) }

func (b *bench) ask(o *operator, path string, open bool) error {
	body, err := harness.Get(b.ctx, o.manager.Gate+"/v1/gates/"+path)
	if err == nil && !strings.Contains(body, fmt.Sprint(`"open":`, open)) {
		err = fmt.Errorf("%s: %s", path, body)
	}
	return err
}

// afterReady returns how long a waiter goes on after a watch has seen the status that it waits for.
func (b *bench) afterReady(o *operator, wait func(name string) error) time.Duration {
	return median(repeat(b.runs+2, func() time.Duration {
		s := b.upload(load{sources: 1, files: 1, size: typical})[0]
		var ended time.Time
		done := make(chan error, 1)
		go func() {
			err := wait(s.name)
			ended = time.Now()
			done <- err
		}()
		time.Sleep(500 * time.Millisecond)
		check(b.Client.Create(b.ctx, harness.Synchronizer(s.name, s.paths()...)))
		o.watcher.until(1, func(_ watch.EventType, object client.Object) bool {
			return object.GetName() == s.name && harness.Ready(object.(*v1.AllowlistSynchronizer))
		})
		ready := time.Now()
		check(<-done)
		return max(0, ended.Sub(ready))
	}))
}

func (b *bench) commandTime(program string, args ...string) time.Duration {
	return median(repeat(b.runs+2, func() time.Duration {
		return timed(func() { must(harness.Run(b.Command(program, args...))) })
	}))
}
