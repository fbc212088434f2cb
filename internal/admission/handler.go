// Package admission is the webhook: a thin layer that takes a view from package
// inforce and a verdict from package policy.
//
// http.go reads a request, and handler.go hands it to pods.go or namespaces.go for
// review. It turns their finding into a response, and report.go makes that visible.
package admission

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/allowlistsync/allowlistsync/internal/inforce"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// BreakGlassGroup is the group whose requests skip enforcement.
const BreakGlassGroup = "allowlistsync:break-glass"

// reviewer answers the API server's requests.
type reviewer struct {
	source *inforce.Source
	// api reads from the API server.
	api      client.Reader
	log      logr.Logger
	recorder *recorder
	// ownNamespace is left alone, so that the operator can always be repaired.
	ownNamespace string
	onObjection  func(namespace string)
	lanes        lanes
}

// requestKind is the label of a request in the metrics.
type requestKind string

const (
	podRequest       requestKind = "pod"
	connectRequest   requestKind = "connect"
	workloadRequest  requestKind = "workload"
	namespaceRequest requestKind = "namespace"
)

// decision is the label of an answer in the metrics.
type decision string

const (
	allowed     decision = "allowed"
	allowlisted decision = "allowlisted"
	warned      decision = "warned"
	refused     decision = "refused"
	failed      decision = "error"
)

// finding is what a review came to.
type finding struct {
	// objections is empty if the request is fine.
	objections []string
	// allowlist and injected are what admitted it, if anything had to.
	allowlist string
	injected  []string
	// owner is the controller of a pod that has one.
	owner *metav1.OwnerReference
}

// handler reviews requests in one mode. The API server picks it by the namespace's labels,
// so a workload comes to the one with enforce set only where workloads are to be refused.
func (rv *reviewer) handler(enforce bool) endpoint {
	return func(ctx context.Context, r *request) response {
		if r.Namespace == rv.ownNamespace || slices.Contains(r.UserInfo.Groups, BreakGlassGroup) {
			return response{Allowed: true}
		}
		kind, review := rv.route(r)
		found, err := review(ctx, r)
		decided, answer := respond(found, err, enforce)
		rv.report(r, kind, decided, found, err)
		return answer
	}
}

func (rv *reviewer) route(r *request) (requestKind, func(context.Context, *request) (finding, error)) {
	switch {
	case r.Operation == admissionv1.Connect:
		return connectRequest, rv.reviewConnect
	case r.Kind.Group == "" && r.Kind.Kind == "Pod":
		return podRequest, rv.reviewPod
	case r.Kind.Group == "" && r.Kind.Kind == "Namespace":
		return namespaceRequest, rv.reviewNamespace
	}
	return workloadRequest, rv.reviewWorkload
}

func respond(found finding, err error, blocks bool) (decision, response) {
	switch {
	case err != nil && blocks:
		return failed, response{Result: &metav1.Status{Code: http.StatusInternalServerError, Message: err.Error()}}
	case err != nil:
		return failed, response{Allowed: true, Warnings: []string{"allowlists could not be checked: " + text.Printable(err.Error())}}
	case len(found.objections) > 0 && blocks:
		message := strings.Join(found.objections, "\n  ")
		return refused, response{Result: &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: message}}
	case len(found.objections) > 0:
		audit := map[string]string{"objection": strings.Join(found.objections, "; ")}
		return warned, response{Allowed: true, Warnings: found.objections, AuditAnnotations: audit}
	case found.allowlist == "" && len(found.injected) == 0:
		return allowed, response{Allowed: true}
	}
	audit := map[string]string{}
	if found.allowlist != "" {
		audit["allowlist"] = found.allowlist
	}
	if len(found.injected) > 0 {
		audit["injected"] = strings.Join(found.injected, ",")
	}
	return allowlisted, response{Allowed: true, AuditAnnotations: audit}
}

// judge admits by a view that is at most inforce.MaxAge old, and objects only by one that is no older than the request.
func (rv *reviewer) judge(ctx context.Context, namespace string, arrived time.Time, decide func(inforce.View) finding) (finding, error) {
	var (
		found  finding
		recent inforce.View
	)
	decideNow := func() (err error) {
		// The view is taken in the lane, since the wait for that may be long.
		if recent, err = rv.source.View(ctx, namespace, time.Now().Add(-inforce.MaxAge)); err == nil {
			found = decide(recent)
		}
		return err
	}
	if err := rv.lanes.run(ctx, namespace, decideNow); err != nil {
		return finding{}, err
	}
	if len(found.objections) == 0 {
		return found, nil
	}
	current, err := rv.source.View(ctx, namespace, arrived)
	if err != nil {
		return finding{}, err
	}
	if !current.Equal(recent) {
		err = rv.lanes.run(ctx, namespace, decideNow)
	}
	return found, err
}
