// Package admission is the webhook: a thin layer over package policy.
package admission

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/allowlistsync/allowlistsync/internal/policy"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// A request to connect to a pod does not carry the pod.
// +kubebuilder:rbac:groups="",resources=pods,verbs=get

// Handler reviews requests in one mode. The API server picks the mode by the
// namespace's label, so no cache of namespaces can be out of date.
type Handler struct {
	Store *Store
	// Enforce refuses pods. Otherwise, and for every other workload, there are only warnings.
	Enforce bool
	// OwnNamespace is left alone, so that the operator can always be repaired.
	OwnNamespace string
	// Loaded reports whether the Store has been filled.
	Loaded func() bool
	// Count is told of each decision.
	Count func(request, decision string)
}

// finding is what a review came to.
type finding struct {
	// objections is empty if the request is fine.
	objections []string
	allowlist  string
}

// Handle implements admission.Handler.
func (h *Handler) Handle(ctx context.Context, r admission.Request) admission.Response {
	if r.Namespace == h.OwnNamespace {
		return admission.Allowed("")
	}
	request, review := "workload", h.reviewObject
	switch {
	case r.Operation == admissionv1.Connect:
		request, review = "connect", h.reviewConnect
	case r.Kind.Group == "" && r.Kind.Kind == "Pod":
		request = "pod"
	}
	blocks := h.Enforce && request != "workload"
	found, err := review(ctx, r)

	decision, response := "allowed", admission.Allowed("")
	switch {
	case err != nil && blocks:
		decision, response = "error", admission.Errored(http.StatusInternalServerError, err)
	case err != nil:
		decision, response.Warnings = "error", []string{"allowlists could not be checked: " + text.Printable(err.Error())}
	case len(found.objections) > 0 && blocks:
		decision, response = "refused", admission.Denied(strings.Join(found.objections, "\n  "))
	case len(found.objections) > 0:
		decision, response.Warnings = "warned", found.objections
		response.AuditAnnotations = map[string]string{"objection": strings.Join(found.objections, "; ")}
	case found.allowlist != "":
		decision, response.AuditAnnotations = "allowlisted", map[string]string{"allowlist": found.allowlist}
	}
	h.Count(request, decision)
	return response
}

func readPod(r admission.Request, data []byte) (*policy.Pod, error) {
	workload, err := policy.ReadWorkload(schema.GroupKind{Group: r.Kind.Group, Kind: r.Kind.Kind}, data)
	if err != nil || workload == nil || workload.Template == nil {
		return nil, err
	}
	return policy.NewPod(workload.Template), nil
}

func (h *Handler) reviewObject(ctx context.Context, r admission.Request) (finding, error) {
	pod, err := readPod(r, r.Object.Raw)
	if pod == nil || len(pod.Violations) == 0 {
		return finding{}, err
	}
	if r.Operation == admissionv1.Update {
		// A pod must be able to finish after its allowlist has gone.
		if before, _ := readPod(r, r.OldObject.Raw); pod.Equal(before) {
			return finding{}, nil
		}
	}
	headline := "no allowlist admits this pod:"
	if r.Kind.Kind != "Pod" {
		headline = "no allowlist admits the pods of this " + r.Kind.Kind + " yet:"
	}
	return h.judge(ctx, func(set *policy.Set) finding {
		verdict := set.Decide(pod)
		if verdict.Admitted {
			return finding{allowlist: verdict.Allowlist}
		}
		return finding{objections: append([]string{headline}, verdict.Explain()...)}
	})
}

func (h *Handler) reviewConnect(ctx context.Context, r admission.Request) (finding, error) {
	var live corev1.Pod
	err := h.Store.uncached.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: r.Name}, &live)
	if apierrors.IsNotFound(err) && !h.Enforce {
		return finding{}, nil
	}
	if err != nil {
		return finding{}, err
	}
	pod := policy.NewPod(&corev1.PodTemplateSpec{ObjectMeta: live.ObjectMeta, Spec: live.Spec})
	return h.judge(ctx, func(set *policy.Set) finding {
		if refusal := set.MayConnect(pod); refusal != "" {
			return finding{objections: []string{fmt.Sprintf("%s is not allowed: %s; logs still work", r.SubResource, refusal)}}
		}
		return finding{}
	})
}

// judge objects only after it has made sure that no allowlist is still on its way.
func (h *Handler) judge(ctx context.Context, decide func(*policy.Set) finding) (finding, error) {
	if !h.Loaded() {
		return finding{}, errNotLoaded
	}
	cached := h.Store.cached()
	found := decide(cached)
	if len(found.objections) == 0 {
		return found, nil
	}
	current, err := h.Store.current(ctx)
	if err != nil || current == cached {
		return found, err
	}
	return decide(current), nil
}

var errNotLoaded = errors.New("the allowlists have not been loaded yet; try again")
