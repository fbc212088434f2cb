package controllers

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

func (c *Controller) allowlistChanged(a *v1.WorkloadAllowlist) {
	live := plan.Inspect(a)
	c.change(func() { c.state.Observe(live) })
}

func (c *Controller) allowlistDeleted(a *v1.WorkloadAllowlist) {
	c.change(func() { c.state.ObserveDeletion(a.Name, a.UID) })
}

// reconcileAllowlist makes at most one write. The plan queues the name again if more is needed.
func (c *Controller) reconcileAllowlist(ctx context.Context, name string) (revisit time.Duration, err error) {
	var step *plan.Step
	c.change(func() { step = c.state.Next(name) })
	if step != nil {
		outcome := c.send(ctx, step)
		c.change(func() { err = c.state.Finish(step, outcome) })
		logStep(ctx, step, outcome)
		if step.Drift && outcome.Written {
			driftRepairs.Inc()
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.Revisit(name), err
}

func (c *Controller) send(ctx context.Context, step *plan.Step) plan.Outcome {
	// A shallow copy will do: the client zeroes the object before it decodes the answer into it.
	object := new(*step.Object)
	var err error
	switch step.Verb {
	case plan.Get:
		return c.read(ctx, object.Name)
	case plan.Create:
		err = c.client.Create(ctx, object)
	case plan.Update:
		err = c.client.Update(ctx, object)
	case plan.Delete:
		err = c.client.Delete(ctx, object, client.Preconditions{UID: &object.UID, ResourceVersion: &object.ResourceVersion})
	}
	switch {
	case err == nil && step.Verb == plan.Delete && len(object.Finalizers) > 0:
		return c.read(ctx, object.Name)
	case err == nil && step.Verb == plan.Delete:
		return plan.Outcome{Gone: true}
	case err == nil:
		return plan.Outcome{Live: plan.Inspect(object), Written: true}
	case !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err):
		return plan.Outcome{Err: err}
	}
	// The plan was behind the cluster. That is no failure, unless catching up changes nothing.
	outcome := c.read(ctx, object.Name)
	if outcome.Gone && step.Verb == plan.Create || outcome.Live != nil && outcome.Live.ResourceVersion == step.Object.ResourceVersion {
		outcome.Err = err
	}
	return outcome
}

func (c *Controller) read(ctx context.Context, name string) plan.Outcome {
	object := &v1.WorkloadAllowlist{}
	switch err := c.uncached.Get(ctx, client.ObjectKey{Name: name}, object); {
	case apierrors.IsNotFound(err):
		return plan.Outcome{Gone: true}
	case err != nil:
		return plan.Outcome{Err: err}
	}
	return plan.Outcome{Live: plan.Inspect(object)}
}

// logStep leaves a record of every change to what the cluster allows.
func logStep(ctx context.Context, step *plan.Step, outcome plan.Outcome) {
	var message string
	switch {
	case step.Verb == plan.Delete && outcome.Gone:
		message = "Removed allowlist"
	case !outcome.Written:
		return
	case step.Object.DeletionTimestamp != nil:
		message = "Removed allowlist, past its finalizers"
	case step.Drift:
		message = "Restored allowlist after somebody changed or deleted it"
	case step.Verb == plan.Create:
		message = "Installed allowlist"
	default:
		message = "Updated allowlist"
	}
	log.FromContext(ctx).Info(message,
		"source", text.Printable(step.Object.Annotations[v1.SourceAnnotation]),
		"generation", step.Object.Annotations[v1.SourceGenerationAnnotation])
}
