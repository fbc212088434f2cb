package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const applications, rollouts = 5000, 1000

var gateCases = []benchCase{{"gate", (*bench).gate}}

// createArgoObjects makes Applications of about 4 KB, with 20 resources each, and Rollouts of about 1 KB.
func (b *bench) createArgoObjects(sources []source) {
	resources := strings.Repeat(`{group: apps, version: v1, kind: Deployment, namespace: monitoring, name: some-component, status: Synced, health: {status: Healthy}},`, 20)
	history := strings.Repeat(`{id: 1, revision: 0123456789abcdef0123456789abcdef01234567, deployedAt: "2026-01-01T00:00:00Z"},`, 10)
	inParallel(applications+rollouts, func(i int) error {
		s := sources[i%len(sources)]
		if i < applications {
			return b.Client.Create(b.ctx, manifest(`{apiVersion: argoproj.io/v1alpha1, kind: Application,
metadata: {name: app-%d, annotations: {allowlistsync.io/requires: %s}},
spec: {project: default, destination: {name: in-cluster}, source: {repoURL: "https://git.example/apps", path: apps/%[1]d}},
status: {resources: [%[3]s], history: [%[4]s]}}`, i, s.name, resources, history))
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
		return resident(o.processes()...)
	}
	without := median(repeat(b.runs, restarted))
	check(b.InstallArgoStandIns())
	b.createArgoObjects(sources)
	row("Memory added by 5,000 Applications and 1,000 Rollouts", median(repeat(b.runs, restarted))-without, "")

	answers := repeat(5000, func() time.Duration {
		path := fmt.Sprintf("applications/%s/app-%d", harness.Namespace, rand.IntN(applications))
		if rand.IntN(2) == 0 {
			path = fmt.Sprintf("rollouts/%s/rollout-%d", harness.Namespace, applications+rand.IntN(rollouts))
		}
		return timed(func() { check(b.askOpen(o, path)) })
	})
	row("A gate answer, p99 of 5,000", percentile(answers, 0.99), "", duration{"median", median(answers)})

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

func (b *bench) askOpen(o *operator, path string) error {
	body, err := harness.Get(b.ctx, o.manager.Gate+"/v1/gates/"+path)
	if err == nil && !strings.Contains(body, `"open":true`) {
		err = errors.New(body)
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
