// Package inventory finds the workloads in files (files.go) and in a cluster (cluster.go), and tells which pods belong to which (owners.go).
package inventory

import (
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/allowlistsync/allowlistsync/internal/kubejson"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// ID names a workload.
type ID struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (id ID) String() string {
	return strings.ReplaceAll(strings.ToLower(id.Kind)+"/"+id.Namespace+"/"+id.Name, "//", "/")
}

// Compare orders by namespace first.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Namespace, other.Namespace), cmp.Compare(id.Kind, other.Kind), cmp.Compare(id.Name, other.Name))
}

// Object is a pod, or something that makes pods.
type Object struct {
	ID
	*policy.Workload
	// File is empty for an object from a cluster.
	File string
	// Requires is its annotation of that name.
	Requires string
	// Root is the workload that it belongs to, which may be itself.
	Root ID

	// controller is zero if it has none.
	controller ID
	// One of these ends the name of a pod's ReplicaSet, if a Deployment or a Rollout made that.
	deploymentHash, rolloutHash string
	// idle is set for what will make no pod again: an old ReplicaSet, or a Job that has ended.
	idle bool
	// unreleased is set if its controller says that no pod has its current template.
	unreleased bool
}

// header is what is read of every object.
type header struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct {
		Name            string                  `json:"name"`
		GenerateName    string                  `json:"generateName"`
		Namespace       string                  `json:"namespace"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
		// Continue is set on one page of a longer list.
		Continue string `json:"continue"`
	} `json:"metadata"`
}

// details is what is read of a workload, besides its pods.
type details struct {
	Metadata struct {
		Labels struct {
			DeploymentHash string `json:"pod-template-hash"`
			RolloutHash    string `json:"rollouts-pod-template-hash"`
		} `json:"labels"`
		Annotations struct {
			Requires string `json:"allowlistsync.io/requires"`
		} `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		// A deploy tool may have yet to fill it in.
		Replicas jsontext.Value `json:"replicas"`
	} `json:"spec"`
	Status struct {
		Replicas               int `json:"replicas"`
		UpdatedReplicas        int `json:"updatedReplicas"`
		CurrentNumberScheduled int `json:"currentNumberScheduled"`
		UpdatedNumberScheduled int `json:"updatedNumberScheduled"`
		Conditions             []struct {
			Type   string `json:"type"`
			Status string `json:"status"`
		} `json:"conditions"`
	} `json:"status"`
}

// newObject returns nil for a kind that makes no pods.
func newObject(h *header, data []byte) (*Object, error) {
	m := &h.Metadata
	o := &Object{ID: ID{h.Kind, m.Namespace, cmp.Or(m.Name, strings.TrimSuffix(m.GenerateName, "-"))}}
	var (
		d   details
		err error
	)
	if o.Workload, err = policy.ReadWorkload(h.GroupVersionKind().GroupKind(), data); o.Workload != nil && err == nil {
		err = kubejson.Unmarshal(data, &d)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.ID, err)
	}
	if o.Workload == nil {
		return nil, nil
	}
	if owner := metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: m.OwnerReferences}); owner != nil {
		o.controller = ID{owner.Kind, o.Namespace, owner.Name}
	}
	o.Requires = d.Metadata.Annotations.Requires
	o.rolloutHash, o.deploymentHash = d.Metadata.Labels.RolloutHash, d.Metadata.Labels.DeploymentHash
	o.readProgress(&d)
	return o, nil
}

func (o *Object) readProgress(d *details) {
	status := &d.Status
	switch o.Kind {
	case "ReplicaSet":
		o.idle = o.controller != ID{} && string(d.Spec.Replicas) == "0"
	case "Job":
		for _, c := range status.Conditions {
			isEnd := c.Type == "Complete" || c.Type == "Failed"
			if isEnd && c.Status == "True" {
				o.idle = true
			}
		}
	case "CronJob":
		// Any pod of its is from an earlier run.
		o.unreleased = true
	case "DaemonSet":
		o.unreleased = status.CurrentNumberScheduled > 0 && status.UpdatedNumberScheduled == 0
	case "Deployment", "StatefulSet", "Rollout":
		o.unreleased = status.Replicas > 0 && status.UpdatedReplicas == 0
	}
}

// Pod returns the pod that the object makes, or would be made again in its place. That has no debug containers.
func (o *Object) Pod() *policy.Pod {
	template := *o.Template
	template.Spec.EphemeralContainers = nil
	return policy.NewPod(&template)
}

// Idle reports whether the object will make no pod again.
func (o *Object) Idle() bool { return o.idle }
