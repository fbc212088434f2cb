package admission

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/allowlistsync/allowlistsync/internal/inforce"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// A request to connect to a pod does not carry the pod.
// +kubebuilder:rbac:groups="",resources=pods,verbs=get

func (rv *reviewer) reviewPod(ctx context.Context, r *request) (finding, error) {
	var object, old corev1.Pod
	if err := json.Unmarshal(r.Object.Raw, &object); err != nil {
		return finding{}, err
	}
	pod := policy.NewDefaultedPod(&object)
	// A pod must be able to finish after its allowlist has gone.
	if r.Operation == admissionv1.Update && json.Unmarshal(r.OldObject.Raw, &old) == nil && pod.Equal(policy.NewDefaultedPod(&old)) {
		return finding{}, nil
	}
	found, err := rv.admit(ctx, r.Namespace, pod, "no allowlist admits this pod:")
	if r.Operation == admissionv1.Create {
		found.owner = metav1.GetControllerOf(&object)
	}
	return found, err
}

func (rv *reviewer) reviewWorkload(ctx context.Context, r *request) (finding, error) {
	read := func(data []byte) (*policy.Pod, error) {
		workload, err := policy.ReadWorkload(schema.GroupKind{Group: r.Kind.Group, Kind: r.Kind.Kind}, data)
		if err != nil || workload == nil || workload.Template == nil {
			return nil, err
		}
		return policy.NewPod(workload.Template), nil
	}
	pod, err := read(r.Object.Raw)
	if pod == nil {
		return finding{}, err
	}
	if r.Operation == admissionv1.Update {
		if before, _ := read(r.OldObject.Raw); pod.Equal(before) {
			return finding{}, nil
		}
	}
	return rv.admit(ctx, r.Namespace, pod, "no allowlist admits the pods of this "+r.Kind.Kind+" yet:")
}

func (rv *reviewer) admit(ctx context.Context, namespace string, pod *policy.Pod, headline string) (finding, error) {
	found, err := rv.judgeUnlessOrdinary(ctx, namespace, pod, func(view inforce.View) finding {
		verdict := view.Allowlists.Decide(pod, view.Namespace, time.Now())
		if verdict.Admitted {
			return finding{allowlist: verdict.Allowlist, injected: verdict.Injected}
		}
		return finding{objections: append([]string{headline}, verdict.Explain()...)}
	})
	if len(found.objections) > 0 {
		// Its allowlist may be in the bucket already.
		rv.onObjection(namespace)
	}
	return found, err
}

// judgeUnlessOrdinary lets a pod that needs no allowlist pass, whatever is known of the allowlists.
func (rv *reviewer) judgeUnlessOrdinary(ctx context.Context, namespace string, pod *policy.Pod, decide func(inforce.View) finding) (finding, error) {
	arrived := time.Now()
	if levelMatters := len(pod.Violations(policy.Autopilot)) == 0; levelMatters {
		ns, err := rv.source.Namespace(ctx, namespace, arrived)
		if err != nil {
			return finding{}, err
		}
		if len(pod.Violations(ns.Level)) == 0 {
			return finding{}, nil
		}
	}
	return rv.judge(ctx, namespace, arrived, decide)
}

func (rv *reviewer) reviewConnect(ctx context.Context, r *request) (finding, error) {
	name := r.Name
	if _, bare, _, valid := utilnet.SplitSchemeNamePort(name); valid && r.SubResource == "proxy" {
		name = bare
	}
	var live corev1.Pod
	if err := rv.api.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: name}, &live); err != nil {
		return finding{}, err
	}
	container, err := connectedContainer(r, &live)
	if err != nil {
		return finding{}, err
	}
	pod := policy.NewDefaultedPod(&live)
	return rv.judgeUnlessOrdinary(ctx, r.Namespace, pod, func(view inforce.View) finding {
		if refusal := view.Allowlists.MayConnect(pod, container, view.Namespace, time.Now()); refusal != "" {
			return finding{objections: []string{fmt.Sprintf("%s is not allowed: %s; logs still work", r.SubResource, refusal)}}
		}
		return finding{}
	})
}

// connectedContainer returns the container that exec or attach goes to, and otherwise policy.AllPorts.
func connectedContainer(r *request, pod *corev1.Pod) (string, error) {
	if r.SubResource != "exec" && r.SubResource != "attach" {
		return policy.AllPorts, nil
	}
	var options struct {
		Container string `json:"container"`
	}
	err := json.Unmarshal(r.Object.Raw, &options)
	// The API server takes a request with no container only if the pod has just one.
	if options.Container == "" && len(pod.Spec.Containers) > 0 {
		return pod.Spec.Containers[0].Name, err
	}
	return options.Container, err
}
