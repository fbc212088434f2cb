package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

var pluginCases = []benchCase{{"offline", (*bench).offline}, {"audit", (*bench).audit}}

// inputs is n allowlists, a new version of each, and a workload for each.
type inputs struct{ old, narrowed, workloads string }

func (b *bench) writeInputs(n int) inputs {
	dir := must(os.MkdirTemp(b.Dir, "inputs-"))
	in := inputs{filepath.Join(dir, "old"), filepath.Join(dir, "new"), filepath.Join(dir, "workloads.yaml")}
	check(os.Mkdir(in.old, 0o700))
	check(os.Mkdir(in.narrowed, 0o700))
	var manifests []byte
	for i := range n {
		name := fmt.Sprint("agent-", i)
		file := allowlistFile(name, name, typical)
		check(os.WriteFile(filepath.Join(in.old, name+".yaml"), []byte(file), 0o600))
		// One in ten has changed.
		if i%10 == 0 {
			file = strings.Replace(file, "debug|", "", 1)
		}
		check(os.WriteFile(filepath.Join(in.narrowed, name+".yaml"), []byte(file), 0o600))
		pod := agentPod(name)
		pod.Name = name
		manifests = fmt.Appendf(manifests, "---\n%s", must(yaml.Marshal(pod)))
	}
	check(os.WriteFile(in.workloads, manifests, 0o600))
	return in
}

func (b *bench) offline() {
	small, large := b.writeInputs(1000), b.writeInputs(10_000)
	lint := b.commandTime(b.PluginBinary, "lint", small.old)
	for _, c := range []struct {
		title string
		args  func(inputs) []string
	}{
		{"`lint`, 1,000 files", func(in inputs) []string { return []string{"lint", in.old} }},
		{"`diff`, two trees of 1,000", func(in inputs) []string { return []string{"diff", in.old, in.narrowed} }},
		{"`check`, 1,000 workloads against 1,000 allowlists", func(in inputs) []string { return []string{"check", "-f", in.workloads, "--allowlist", in.old} }},
		{"`generate`, 1,000 workloads", func(in inputs) []string { return []string{"generate", "-f", in.workloads} }},
	} {
		once := b.commandTime(b.PluginBinary, c.args(small)...)
		row(c.title, once, "", duration{"`lint`", lint})
		row("The same, ten times as many", b.commandTime(b.PluginBinary, c.args(large)...), "", duration{"once", once})
	}
	row("`lint`, 1 file", b.commandTime(b.PluginBinary, "lint", filepath.Join(small.old, "agent-0.yaml")), "")
}

const podsPerWorkload = 20

// audit grows a cluster to 1,000 pods and then to 10,000, half of which need an allowlist.
func (b *bench) audit() {
	o := b.startOperator(nil)
	defer o.stop()
	const namespace = "audited"
	check(b.CreateNamespace(b.ctx, namespace, "", "*"))
	var tenth time.Duration
	made := 0
	for _, workloads := range []int{50, 500} {
		sources := b.upload(load{sources: 1, files: 2 * (workloads - made), size: typical})
		o.install(sources)
		b.createWorkloads(namespace, sources[0], workloads-made)
		made = workloads
		took := b.commandTime(b.PluginBinary, "audit", "-A")
		row(fmt.Sprintf("`audit`, %d pods in %d workloads, %d allowlists", workloads*podsPerWorkload, workloads, 2*workloads), took, "",
			duration{"`kubectl get pods -A -o json`", b.commandTime(filepath.Join(b.Assets, "kubectl"), "get", "pods", "-A", "-o", "json")}, duration{"a tenth", tenth})
		tenth = took
	}
	row("Its peak memory", b.peakMemory(b.PluginBinary, "audit", "-A"), "")
	for _, kind := range []client.Object{&appsv1.DaemonSet{}, &corev1.Pod{}} {
		check(b.Client.DeleteAllOf(b.ctx, kind, client.InNamespace(namespace)))
	}
}

func (b *bench) createWorkloads(namespace string, s source, n int) {
	inParallel(n, func(i int) error {
		pod, labels := []func(string) *corev1.Pod{ordinaryPod, func(image string) *corev1.Pod { return agentPod(image) }}[i%2](s.allowlist(i)), map[string]string{"app": s.allowlist(i)}
		owner := &appsv1.DaemonSet{Namespace: namespace, Name: s.allowlist(i), Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod.Spec},
		}}
		err := b.Client.Create(b.ctx, owner)
		pod.Namespace, pod.Labels = namespace, labels
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
		for n := 0; n < podsPerWorkload && err == nil; n++ {
			err = b.Client.Create(b.ctx, pod.DeepCopy())
		}
		return err
	})
}

// peakMemory polls, since the figure at a child's exit includes the memory of its parent.
func (b *bench) peakMemory(program string, args ...string) (peak mebibytes) {
	p := must(harness.Start(b.Dir, b.Command(program, args...)))
	for {
		select {
		case <-p.Done():
			check(p.Stop())
			return peak
		case <-time.After(5 * time.Millisecond):
			peak = max(peak, peakResident(p))
		}
	}
}
