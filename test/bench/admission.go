package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

var admissionCases = []benchCase{{"decision", (*bench).decision}, {"webhook", (*bench).webhook}}

// agentPod returns a pod that allowlistFile(_, image, typical) admits, unless it has extra arguments.
func agentPod(image string, extraArgs ...string) *corev1.Pod {
	pod := harness.Pod("probe", "", "registry.example/"+image+":1.2.3")
	pod.TypeMeta, pod.GenerateName = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, "agent-"
	c := &pod.Spec.Containers[0]
	c.Command, c.Args = []string{"/usr/local/bin/agent-0"}, append([]string{"--log-level=info"}, extraArgs...)
	for i := range 6 {
		name, path := fmt.Sprint("host-", i), fmt.Sprint("/var/lib/agent/", i)
		c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_NUMBER_", i), Value: "x"}, corev1.EnvVar{Name: "AGENT_" + strings.Repeat("X", i+1), Value: "x"})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/host" + path, ReadOnly: true})
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}})
	}
	return pod
}

// decision times the matcher alone, on pods that do not name their allowlist.
func (b *bench) decision() {
	granted := policy.Namespace{Name: "probe", Level: policy.Baseline, Grants: allowlist.Names{"*"}}
	newSet := func(file func(name string) string) *policy.Set {
		var allowlists []*policy.Allowlist
		for i := range 1000 {
			allowlists = append(allowlists, must(policy.Compile(must(allowlist.Decode([]byte(file(fmt.Sprint("agent-", i)))))[0])))
		}
		return policy.NewSet(allowlists, policy.Cluster{})
	}
	decide := func(set *policy.Set, admitted bool, pod func(name string) *corev1.Pod) time.Duration {
		return median(repeat(2000, func() time.Duration {
			template := &corev1.PodTemplateSpec{Spec: pod(fmt.Sprint("agent-", rand.IntN(1000))).Spec}
			return timed(func() {
				if verdict := set.Decide(policy.NewPod(template), granted, time.Now()); verdict.Admitted != admitted || !admitted && len(verdict.Explain()) < 3 {
					check(fmt.Errorf("unexpected verdict: %+v", verdict))
				}
			})
		}))
	}
	set := newSet(func(name string) string { return allowlistFile(name, name, typical) })
	row("A decision among 1,000 allowlists: admitted", decide(set, true, func(name string) *corev1.Pod { return agentPod(name) }), "")
	row("Refused and explained: an argument differs", decide(set, false, func(name string) *corev1.Pod { return agentPod(name, "--evil") }), "")
	row("Refused and explained: no allowlist knows the image", decide(set, false, func(string) *corev1.Pod { return agentPod("unknown") }), "")

	set = newSet(func(name string) string {
		return strings.Replace(allowlistFile(name, "agent", typical), "--endpoint=unix:///var/run/agent/agent.sock", "--for="+name, 1)
	})
	row("Admitted, when all 1,000 allow the same image", decide(set, true, func(name string) *corev1.Pod { return agentPod("agent", "--for="+name) }), "")
	row("Refused, when all 1,000 allow the same image", decide(set, false, func(string) *corev1.Pod { return agentPod("agent", "--evil", "--worse") }), "")
}
