package gate

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"

	"github.com/allowlistsync/allowlistsync/internal/text"
)

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

const (
	// announceSpacing is the least time between two passes, so that a gate which is closed for a moment gets no Event.
	announceSpacing = 200 * time.Millisecond
	// recheckInterval is how soon an expiry is noticed, which no watch tells of.
	recheckInterval = time.Minute
	// resultPatience is how long a sync may take to show its own synchronizers before it is judged without them.
	resultPatience = 5 * time.Second
)

// announcer records Events on Argo objects as their gates close and open.
type announcer struct {
	cache    *Cache
	recorder events.EventRecorder
	told     map[Ref]*announced
	woken    signal

	mu sync.Mutex
	// due has the objects to look at again. A Ref with no name stands for all of a kind.
	due sets.Set[Ref]
}

type announced struct {
	// watcher belongs to the Cache's lock.
	watcher
	history
}

// history is what the Events so far have told of an object.
type history struct {
	uid    types.UID
	closed bool
	// syncSeen is when the sync under way was first seen, and syncJudged whether it has been warned of or found fine.
	syncSeen   time.Time
	syncJudged bool
}

// Announce records Events until ctx ends.
func Announce(ctx context.Context, cache *Cache, recorder events.EventRecorder) {
	a := &announcer{cache: cache, recorder: recorder, told: map[Ref]*announced{}, woken: newSignal(), due: sets.New[Ref]()}
	var kinds []Ref
	for _, kind := range ArgoKinds {
		kinds = append(kinds, Ref{Kind: kind})
	}
	cache.subscribe(&watcher{wake: a.lookAt}, kinds...)
	for recheck := time.After(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-recheck:
			for _, kind := range kinds {
				a.lookAt(kind)
			}
			recheck = time.After(recheckInterval)
		case <-a.woken:
			for ref := range a.takeDue() {
				a.announce(ctx, ref)
			}
			time.Sleep(announceSpacing)
		}
	}
}

func (a *announcer) lookAt(ref Ref) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.due.Insert(ref)
	a.woken.raise()
}

func (a *announcer) takeDue() sets.Set[Ref] {
	a.mu.Lock()
	due := a.due
	a.due = sets.New[Ref]()
	a.mu.Unlock()
	for _, kind := range ArgoKinds {
		if whole := (Ref{Kind: kind}); due.Has(whole) {
			due.Delete(whole)
			for _, o := range a.cache.all(kind) {
				due.Insert(o.Ref)
			}
		}
	}
	return due
}

func (a *announcer) announce(ctx context.Context, ref Ref) {
	state := a.told[ref]
	if state == nil {
		state = &announced{watcher: watcher{wake: func(Ref) { a.lookAt(ref) }}}
		a.told[ref] = state
	}
	r := a.cache.evaluate(ctx, &state.watcher, ref)[0]
	if r.object == nil {
		// While a kind cannot be listed, its objects have not gone.
		if r.Reason == NotFound || r.Reason == NotInstalled {
			a.cache.subscribe(&state.watcher)
			delete(a.told, ref)
		}
		return
	}
	if state.uid != r.object.UID {
		state.history = history{uid: r.object.UID}
	}
	if r.Has(NotSynced) || r.Has(Unavailable) {
		return
	}
	// What Argo CD has no answer on, or what lies in another cluster, is no news either way.
	missing := slices.DeleteFunc(slices.Clone(r.Requirements), func(q Requirement) bool { return q.Met || q.Reason == NoAnswer || q.Reason == OtherCluster })
	switch {
	case len(missing) > 0 && !state.closed:
		state.closed = true
		a.emit(r.object, corev1.EventTypeWarning, "AllowlistGateClosed", "The allowlist gate is closed: "+describe(missing))
	case r.Open && state.closed:
		state.closed = false
		a.emit(r.object, corev1.EventTypeNormal, "AllowlistGateOpened", "The allowlist gate is open: "+r.Message)
	}
	a.judgeSync(state, r.object, missing)
}

// judgeSync warns once of a sync that lacks something which it does not bring itself.
func (a *announcer) judgeSync(state *announced, o *Object, missing []Requirement) {
	if !o.sync.underWay {
		state.syncSeen, state.syncJudged = time.Time{}, false
		return
	}
	if state.syncSeen.IsZero() {
		state.syncSeen = time.Now()
		time.AfterFunc(resultPatience, func() { a.lookAt(o.Ref) })
	}
	resultMayCome := o.Unmet == NoAnswer && time.Since(state.syncSeen) < resultPatience
	if state.syncJudged || resultMayCome {
		return
	}
	state.syncJudged = true
	missing = slices.DeleteFunc(missing, func(q Requirement) bool {
		// Any synchronizer of its own may be the one that installs an allowlist.
		mayBeInstalled := q.Kind == Allowlist && len(o.sync.own) > 0
		return mayBeInstalled || slices.Contains(o.sync.own, q.Name)
	})
	if len(missing) > 0 {
		a.emit(o, corev1.EventTypeWarning, "SyncAgainstClosedGate", "A sync started while the allowlist gate is closed: "+describe(missing))
	}
}

// describe gives details only on the object's own pods. Those of a synchronizer are not for everybody who can read the Event.
func describe(missing []Requirement) string {
	lines := make([]string, len(missing))
	for i, q := range missing {
		if lines[i] = q.Explain(); q.Reason == NotAdmitted {
			lines[i] += ": " + q.Detail
		}
	}
	return text.First(lines, 3, "; ")
}

func (a *announcer) emit(o *Object, kind, reason, note string) {
	a.recorder.Eventf(o.reference(), nil, kind, reason, "Gate", "%s", text.Clip(note, 1024))
}
