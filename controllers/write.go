package controllers

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/controllers/plan"
)

const (
	// workers is the number of requests under way at once. More gains nothing against one API server.
	workers = 32
	// urgentWorkers are added for urgent requests, so that creates which hang hold back no revocation.
	urgentWorkers = 8
	// joinPatience and joinPoll are for awaitsJoiner.
	joinPatience, joinPoll = 250 * time.Millisecond, 10 * time.Millisecond
)

// allowlistState is the Controller's record of its requests about one name. A
// name has one request at a time, and none until the last has been confirmed.
type allowlistState struct {
	sight
	// changedAt is when there was last news of the name.
	changedAt time.Time
	inFlight  bool
	// queuedIn is the class in which it waits for a worker, if it does.
	queuedIn *int
	// unconfirmed is a write whose effect has yet to be observed.
	unconfirmed *sentStep
	// met is the latest claim that the cluster was seen to meet. A write for it again is a repair.
	met *plan.Claim
	// failed is the claim that retry applies to.
	failed *plan.Claim
	retry  backoff
	// joinBy is when a write stops waiting for other synchronizers.
	joinBy time.Time
	alarm  alarm
}

func (c *Controller) allowlist(name string) *allowlistState {
	if c.allowlists[name] == nil {
		c.allowlists[name] = &allowlistState{}
	}
	return c.allowlists[name]
}

// request is what a worker does for a name: a step, or else a read.
type request struct {
	plan.Step
	repair    bool
	decidedAt time.Time
}

// readRequest has no step.
var readRequest = request{}

func (r request) isRead() bool { return r.Verb == plan.None }

func (r request) isUrgent() bool {
	installs := r.Verb == plan.Create || r.Verb == plan.Update
	return r.repair || !installs
}

// attendAllowlists queues the requests that some names need, and starts as many as there are workers for.
func (c *Controller) attendAllowlists(names sets.Set[string], now time.Time) {
	var batch []string
	for _, name := range sets.List(names) {
		c.allowlist(name).changedAt = now
		switch r, needed := c.nextRequest(name, now); {
		case !needed:
		case r.isUrgent():
			c.enqueue(name, urgent)
		case r.Claim == c.allowlists[name].failed:
			c.enqueue(name, last)
		default:
			batch = append(batch, name)
		}
	}
	for _, name := range batch {
		c.enqueue(name, classOf(len(batch)))
	}

	for c.writing < workers+urgentWorkers {
		limit := last
		if c.writing >= workers {
			limit = urgent
		}
		name, class, found := c.queue.pop(limit)
		if !found {
			return
		}
		// A name that has moved to a lower class has left an entry behind.
		if a := c.allowlists[name]; a != nil && a.queuedIn != nil && *a.queuedIn == class {
			a.queuedIn = nil
			if r, needed := c.nextRequest(name, now); needed {
				c.start(name, a, r)
			}
		}
	}
}

func (c *Controller) enqueue(name string, class int) {
	if a := c.allowlists[name]; a.queuedIn == nil || class < *a.queuedIn {
		a.queuedIn = &class
		c.queue.push(name, class)
	}
}

// nextRequest returns what a name needs now. If that is nothing, it arranges for the next look, or forgets the name.
func (c *Controller) nextRequest(name string, now time.Time) (r request, needed bool) {
	a, step := c.allowlist(name), c.ledger.Next(name)
	if a.inFlight {
		return r, false
	}
	a.expire(now)
	var wake time.Time
	switch {
	case a.unconfirmed != nil:
		wake = c.readTime(a.unconfirmed)
		if !now.Before(wake) {
			return readRequest, true
		}
	case step.Verb == plan.None:
		a.met, a.failed, a.retry, a.joinBy = step.Claim, nil, backoff{}, time.Time{}
		wake = a.recheckAt
		if a.installed != nil && a.isAhead() && !now.Before(wake) {
			return readRequest, true
		}
	case step.Claim == a.failed && now.Before(a.retry.until):
		wake = a.retry.until
	case c.awaitsJoiner(a, step, now):
		wake = now.Add(joinPoll)
	default:
		return request{Step: step, repair: step.Claim == a.met && !step.Claim.Withdrawn(), decidedAt: a.changedAt}, true
	}
	c.wakeAt(&a.alarm, wake, func() { c.dueNames.Insert(name) })
	if wake.IsZero() && step.Claim == nil && a.installed == nil {
		delete(c.allowlists, name)
	}
	return r, false
}

// awaitsJoiner reports whether a write should wait a moment for the label of a
// synchronizer that has only just come. Many come together in one release, and each would cost a write of every file.
func (c *Controller) awaitsJoiner(a *allowlistState, step plan.Step, now time.Time) bool {
	if step.Claim.Withdrawn() || step.Claim == a.met || !c.ledger.Joining(step.Claim.File) {
		return false
	}
	if a.joinBy.IsZero() {
		a.joinBy = now.Add(joinPatience)
	}
	return now.Before(a.joinBy)
}

// outcome is what came of a request.
type outcome struct {
	stored metav1.ObjectMeta
	err    error
	// reading is set after a read, which also follows a write that may have met a newer allowlist.
	reading *reading
}

func (c *Controller) start(name string, a *allowlistState, r request) {
	a.inFlight = true
	c.writing++
	sightings := a.sightings
	if !r.isRead() {
		c.ledger.SetUnsure(name, true)
	}
	c.tasks.Go(func() {
		o := c.carryOut(c.ctx, name, r)
		c.post(func() {
			c.writing--
			a.inFlight = false
			c.dueNames.Insert(name)
			if r.isRead() {
				c.readDone(name, a, o)
			} else {
				c.stepDone(name, a, r, o, sightings)
			}
		})
	})
}

// carryOut runs on a worker.
func (c *Controller) carryOut(ctx context.Context, name string, r request) (o outcome) {
	if r.isRead() {
		o.reading, o.err = c.api.read(ctx, name)
		return o
	}
	if o.err = c.options.Lease.confirm(ctx, r.decidedAt); o.err != nil {
		return o
	}
	o.stored, o.err = c.api.send(ctx, name, r.Step)
	wasBehind := apierrors.IsConflict(o.err) || apierrors.IsNotFound(o.err)
	// A create has no precondition by which a lost answer would show later.
	createFailed := o.err != nil && r.Verb == plan.Create
	if wasBehind || createFailed {
		o.reading, _ = c.api.read(ctx, name)
	}
	return o
}

// stepDone records a write. sightings is how many there had been when it was sent.
func (c *Controller) stepDone(name string, a *allowlistState, r request, o outcome, sightings int) {
	if o.reading != nil {
		c.observeReading(name, a, o.reading)
	}
	seenSince := a.sightings != sightings
	a.unconfirmed = &sentStep{Step: r.Step, version: o.stored.ResourceVersion, readAt: time.Now().Add(confirmWithin)}
	if o.err != nil {
		c.writeFailed(name, a, o, seenSince)
		return
	}
	if r.Verb == plan.Create {
		c.ledger.Created(name, o.stored.UID)
	}
	c.tellOfWrite(name, r, o.stored)
	if seenSince {
		c.endWait(name, a)
	}
}

func (c *Controller) writeFailed(name string, a *allowlistState, o outcome, seenSince bool) {
	sent := a.unconfirmed
	// Having been behind the cluster is no failure, unless catching up changed nothing.
	if !seenSince {
		c.fail(name, a, sent.Step, o.err)
	}
	if mayHaveBeenCreated := sent.Verb == plan.Create && o.reading == nil; mayHaveBeenCreated {
		sent.readAt = a.retry.until
		return
	}
	c.endWait(name, a)
}

func (c *Controller) fail(name string, a *allowlistState, step plan.Step, err error) {
	if a.failed != step.Claim {
		a.failed, a.retry = step.Claim, backoff{}
	}
	c.backOff(&a.retry)
	c.ledger.Failed(name, step, err)
	c.logFailure(err, "Cannot write the allowlist", "allowlist", name, "verb", string(step.Verb))
}

// logFailure logs an error, unless the manager is stopping.
func (c *Controller) logFailure(err error, message string, keysAndValues ...any) {
	if c.ctx.Err() == nil {
		c.log.Error(err, message, keysAndValues...)
	}
}
