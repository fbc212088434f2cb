package plan

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// verifyAfter is how long the watch may take to confirm a write before the
// object is read again. A watch that was broken meanwhile may never report it.
const verifyAfter = 30 * time.Second

// Verb is a request to the API server.
type Verb string

// The verbs of a Step.
const (
	Create Verb = "create"
	Update Verb = "update"
	Delete Verb = "delete"
	Get    Verb = "get"
)

// Step is the next request for one allowlist.
type Step struct {
	Verb Verb
	// Object is what to send, and must not be changed. Except for Create, it has
	// the UID and resourceVersion that the request is conditional on.
	Object *v1.WorkloadAllowlist
	// Drift is set if the step undoes a change made by somebody else.
	Drift bool
}

// Outcome is what came of a Step.
type Outcome struct {
	// Live is the object as the API server returned it, if it did.
	Live *Live
	// Gone is set if the object that the step was about does not exist.
	Gone bool
	// Written is set if Live is the answer to the step's own write.
	Written bool
	Err     error
}

// Next returns the step for an allowlist, if there is one. The caller must pass
// it to Finish before asking for that name again.
func (s *State) Next(name string) *Step {
	slot := s.slots[name]
	if slot == nil {
		return nil
	}
	if slot.retired() && slot.removal == nil {
		s.beginRemoval(slot)
	}
	step := s.step(slot)
	slot.inFlight = step != nil
	if step == nil {
		s.refresh(slot)
	}
	return step
}

func (s *State) step(slot *slot) *Step {
	if wait, _ := s.hold(slot); slot.retired() && slot.live != nil && wait == 0 {
		object := *slot.live.WorkloadAllowlist
		if len(object.Finalizers) > 0 && object.DeletionTimestamp != nil {
			// A finalizer would keep the allowlist in force after its deletion.
			object.Finalizers = nil
			return &Step{Verb: Update, Object: &object}
		}
		return &Step{Verb: Delete, Object: &object}
	}
	switch {
	case slot.needsWrite() && slot.live == nil:
		return &Step{Verb: Create, Object: slot.desired(), Drift: slot.drifted}
	case slot.needsWrite():
		return &Step{Verb: Update, Object: slot.desired(), Drift: slot.drifted}
	case !slot.aheadSince.IsZero() && s.now().Sub(slot.aheadSince) >= verifyAfter:
		object := &v1.WorkloadAllowlist{}
		object.Name = slot.name
		if slot.live != nil {
			object.UID = slot.live.UID
		}
		return &Step{Verb: Get, Object: object}
	}
	return nil
}

// Revisit returns how soon Next must be called for the name even if nothing happens, or 0.
func (s *State) Revisit(name string) time.Duration {
	slot := s.slots[name]
	switch {
	case slot == nil:
		return 0
	case s.held.Has(slot):
		wait, _ := s.hold(slot)
		return max(min(wait, minPatience), time.Millisecond)
	case !slot.aheadSince.IsZero():
		return max(slot.aheadSince.Add(verifyAfter).Sub(s.now()), time.Millisecond)
	}
	return 0
}

func (slot *slot) desired() *v1.WorkloadAllowlist {
	object := *slot.want.object
	object.Labels = make(map[string]string, len(object.Labels)+len(slot.file.holders))
	maps.Copy(object.Labels, slot.want.object.Labels)
	for _, v := range slot.file.holders {
		object.Labels[v1.ManagedByLabelPrefix+v.owner] = "true"
	}
	object.Annotations = map[string]string{
		v1.SourceAnnotation:           slot.file.url,
		v1.SourceGenerationAnnotation: strconv.FormatInt(slot.generation, 10),
		v1.DigestAnnotation:           slot.want.digest,
	}
	maps.Copy(object.Annotations, slot.want.object.Annotations)
	if slot.live != nil {
		object.UID, object.ResourceVersion = slot.live.UID, slot.live.ResourceVersion
	}
	return &object
}

var errAltered = errors.New("the API server stored something other than what was sent; look for a mutating webhook or an outdated CRD")

// Finish records what came of a step, and returns the error to retry on, if any.
func (s *State) Finish(step *Step, outcome Outcome) error {
	slot := s.slots[step.Object.Name]
	slot.inFlight, slot.err = false, outcome.Err
	if step.Verb == Get && outcome.Err == nil {
		slot.aheadSince, slot.deletedUID = time.Time{}, ""
	}

	switch live := outcome.Live; {
	case outcome.Gone && slot.live != nil && slot.live.UID == step.Object.UID:
		slot.live, slot.deletedUID = nil, step.Object.UID
		s.markAhead(slot, step)
	case live != nil && live.UID != slot.deletedUID && (slot.watched == "" || older(slot.watched, live.ResourceVersion)):
		if outcome.Written {
			slot.uid = live.UID
		}
		s.setLive(slot, live)
		s.markAhead(slot, step)
	}

	if live := outcome.Live; outcome.Written {
		switch {
		case !onlyAddedTo(step.Object, live):
			slot.err = errAltered
		case live.DeletionTimestamp != nil && len(live.Finalizers) > 0:
			slot.err = fmt.Errorf("it is being deleted, and is held by the finalizers %v", live.Finalizers)
		case live.DeletionTimestamp == nil && live.stamp == slot.want.digest:
			slot.accepted = live.fingerprint
		}
	}
	err := slot.err
	s.refresh(slot)
	return err
}

func (s *State) markAhead(slot *slot, step *Step) {
	if step.Verb != Get {
		slot.aheadSince = s.now()
	}
}

// onlyAddedTo reports whether stored is sent, plus metadata that means nothing
// to an allowlist. Many clusters label every object as it is admitted.
func onlyAddedTo(sent *v1.WorkloadAllowlist, stored *Live) bool {
	if !extends(sent.Labels, stored.Labels) || !extends(sent.Annotations, stored.Annotations) {
		return false
	}
	if stored.fingerprint == stored.stamp {
		return true
	}
	body := *stored.WorkloadAllowlist
	body.Labels, body.Annotations = sent.Labels, sent.Annotations
	return allowlist.Digest(&body) == allowlist.Digest(sent)
}

func extends(sent, stored map[string]string) bool {
	kept := 0
	for key, value := range stored {
		if sentValue, wasSent := sent[key]; wasSent && value == sentValue {
			kept++
		} else if strings.Contains(key, "gke.io/") {
			return false
		}
	}
	return kept == len(sent)
}
