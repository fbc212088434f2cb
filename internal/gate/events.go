package gate

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"

	"github.com/allowlistsync/allowlistsync/internal/text"
)

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// announceSpacing is the least time between two passes over all Argo objects.
const announceSpacing = 200 * time.Millisecond

// announced is what the Events so far have told of an object.
type announced struct {
	kind            Kind
	closed, syncing bool
}

// Announce records Events on Argo objects as their gates close and open, until ctx ends.
func Announce(ctx context.Context, cache *Cache, recorder events.EventRecorder) {
	told := map[types.UID]announced{}
	for {
		objects, changed := cache.All(ArgoKinds...)
		now := make(map[types.UID]announced, len(told))
		for _, o := range objects {
			if state := announce(recorder, o, cache.Evaluate(o.Ref)[0], told[o.UID]); state.closed || state.syncing {
				now[o.UID] = state
			}
		}
		// While a kind cannot be listed, its objects have not gone.
		for uid, state := range told {
			if !cache.Loaded(state.kind) {
				now[uid] = state
			}
		}
		told = now
		time.Sleep(announceSpacing)
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}

func announce(recorder events.EventRecorder, o *Object, answer Answer, before announced) announced {
	deleted := len(answer.Requirements) == 1 && answer.Requirements[0].Ref == o.Ref && answer.Reason != Undecodable
	if deleted || answer.Has(NotSynced) {
		return before
	}
	emit := func(kind, reason, note string) {
		recorder.Eventf(o.reference(), nil, kind, reason, "Gate", "%s", text.Clip(note+": "+answer.Message, 1024))
	}
	now := announced{kind: o.Kind, closed: !answer.Open, syncing: o.Syncing}
	switch {
	case now.closed && !before.closed:
		emit(corev1.EventTypeWarning, "AllowlistGateClosed", "The allowlist gate is closed")
	case !now.closed && before.closed:
		emit(corev1.EventTypeNormal, "AllowlistGateOpened", "The allowlist gate is open")
	}
	if now.closed && now.syncing && !before.syncing {
		emit(corev1.EventTypeWarning, "SyncAgainstClosedGate", "A sync started while the allowlist gate is closed")
	}
	return now
}
