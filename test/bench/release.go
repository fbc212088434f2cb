package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// quiet is long enough for the looks for new files that the last release set off to have ended.
const quiet = 16 * time.Second

// release times a new version of an agent whose file is under a wildcard, with the real DaemonSet controller.
func (b *bench) release() {
	o := b.startOperator(nil, "--poll-interval=1m")
	defer o.stop()
	sources := b.upload(load{sources: 1, files: 100, size: typical})
	o.install(sources)
	check(b.Enforce(b.ctx, o.manager.Webhook))
	defer func() { check(b.Unenforce(context.Background())) }()
	// The controllers stop before they have collected the last pod, which a later case would find.
	defer func() {
		check(b.Client.DeleteAllOf(context.Background(), &corev1.Pod{}, client.InNamespace(ourWebhook), client.GracePeriodSeconds(0)))
	}()
	defer must(b.StartControllers(b.ctx))()
	pods := b.watch(&corev1.PodList{})
	defer pods.Stop()

	labels := map[string]string{"app": "agent"}
	agent := &appsv1.DaemonSet{
		APIVersion: "apps/v1", Kind: "DaemonSet",
		Namespace: ourWebhook, Name: "agent",
		Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}},
	}
	s, version := sources[0], sources[0].files
	deploy := func() time.Duration {
		time.Sleep(quiet)
		version++
		image := fmt.Sprint("version-", version)
		agent.Spec.Template = corev1.PodTemplateSpec{Labels: labels, Spec: agentPod(image).Spec}
		agent.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		return timed(func() {
			b.put(s, version, image)
			if agent.ResourceVersion = ""; agent.UID == "" {
				check(b.Client.Create(b.ctx, agent))
			} else {
				check(b.Client.Update(b.ctx, agent))
			}
			pods.until(1, func(_ watch.EventType, pod client.Object) bool {
				return strings.Contains(pod.(*corev1.Pod).Spec.Containers[0].Image, image)
			})
		})
	}
	deploy()
	row("From an upload, then a DaemonSet's bump, to its first pod", median(repeat(b.runs+2, deploy)), "")
	check(b.Client.Delete(b.ctx, agent, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}
