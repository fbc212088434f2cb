package plan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// slot is one allowlist name: what should be in the cluster under it, and what is.
type slot struct {
	name string
	// file is nil if the name is free, or taken by an allowlist that is not ours.
	file *file
	// want is the last good content. Its object is nil if none is known.
	want       definition
	generation int64
	// dropped is set on evidence from the bucket that file no longer defines the name.
	dropped bool
	// droppedAt is the number of the last scan begun before that evidence.
	droppedAt int
	removal   *removal
	// waiters are the files that are blocked on this name.
	waiters sets.Set[*file]

	live *Live
	// uid identifies our object even with every label and annotation stripped.
	uid types.UID
	// accepted is the fingerprint that want had after the cluster's admission added to it.
	accepted string
	// err is why the latest write failed.
	err      error
	inFlight bool
	// drifted is set while a change by somebody else is being undone.
	drifted bool

	// The watch lags the answers to our own requests. watched is its latest
	// resourceVersion; aheadSince is set while live is newer than that.
	watched    string
	aheadSince time.Time
	deletedUID types.UID

	// counted are the views whose busy and writing include this slot, or whose status tells of its error.
	counted                []*view
	busy, writing, failing bool
}

func (s *State) slot(name string) *slot {
	if s.slots[name] == nil {
		s.slots[name] = &slot{name: name}
	}
	return s.slots[name]
}

// retired reports whether the allowlist is ours and no longer wanted.
func (slot *slot) retired() bool {
	return slot.file != nil && (slot.dropped || len(slot.file.holders) == 0)
}

// taken reports whether the name's present owner insists on it.
func (slot *slot) taken() bool {
	if slot.file == nil {
		return slot.live != nil
	}
	return !slot.retired() && slot.file.mayDefine(slot.name)
}

func (slot *slot) availableTo(f *file) bool {
	if slot.file == f || !slot.taken() {
		return true
	}
	// An allowlist that lost its annotations while the operator was down is known by its label.
	return slot.file == nil && !slot.live.copied && slices.ContainsFunc(f.holders, func(v *view) bool {
		return slices.Contains(slot.live.owners, v.owner)
	})
}

// intact reports whether the cluster holds some version from the slot's file, unedited.
func (slot *slot) intact() bool {
	live := slot.live
	return live != nil && live.source == slot.file.url && (live.fingerprint == live.stamp || live.fingerprint == slot.accepted)
}

// current reports whether the cluster holds the wanted content.
func (slot *slot) current() bool {
	return slot.intact() && slot.live.generation == slot.generation && slot.live.stamp == slot.want.digest
}

func (slot *slot) needsWrite() bool {
	if slot.file == nil || slot.retired() || slot.want.object == nil {
		return false
	}
	return !slot.current() || !slices.EqualFunc(slot.live.owners, slot.file.holders, func(owner string, v *view) bool {
		return owner == v.owner
	})
}

func (s *State) wakeWaiters(slot *slot) {
	if !slot.taken() {
		for f := range slot.waiters {
			s.unsettled.Insert(f)
		}
	}
}

// wake asks for v's status to be brought up to date, once it is worth it.
func (s *State) wake(v *view) {
	if v.busy == 0 {
		s.dirtyOwners.Insert(v.owner)
	}
}

// refresh derives what a slot needs after any change to it.
func (s *State) refresh(slot *slot) {
	nothingToRestore := slot.retired() || slot.want.object == nil
	if slot.live == nil && !slot.inFlight && nothingToRestore {
		s.attach(slot, nil)
	}
	if !slot.retired() {
		slot.removal = nil
	} else if slot.removal == nil {
		slot.err = nil
	}
	s.wakeWaiters(slot)

	writing, busy, due := slot.needsWrite(), false, false
	s.held.Delete(slot)
	s.stuck.Delete(slot)
	switch {
	case slot.retired():
		wait, brief := s.hold(slot)
		if wait > 0 {
			s.held.Insert(slot)
			slot.err = nil
		} else if slot.err != nil && slot.live != nil {
			s.stuck.Insert(slot)
		}
		busy, due = wait == 0 || brief, wait == 0
	case writing:
		busy, due = true, true
	default:
		slot.err, slot.drifted = nil, false
	}
	// After a failed write the caller retries at its own pace, and the status can be told.
	if slot.err != nil {
		busy, due = false, false
	}
	if due {
		s.dirtyNames.Insert(slot.name)
	}
	s.recount(slot, busy, writing)
	s.forgetIfUnused(slot)
}

// recount moves the slot's share of each view's counters.
func (s *State) recount(slot *slot, busy, writing bool) {
	before, concerned, failing := slot.counted, s.concerned(slot), writing && slot.err != nil
	for _, v := range concerned {
		v.busy += one(busy)
		v.writing += one(writing)
		if v.failing += one(failing); failing {
			s.dirtyOwners.Insert(v.owner)
		}
	}
	for _, v := range before {
		v.busy -= one(slot.busy)
		v.writing -= one(slot.writing)
		v.failing -= one(slot.failing)
		s.recheckHeld = s.recheckHeld || slot.writing && v.writing == 0
		s.wake(v)
	}
	for _, v := range concerned {
		s.wake(v)
	}
	slot.counted, slot.busy, slot.writing, slot.failing = nil, busy, writing, failing
	if busy || writing || slot.err != nil {
		slot.counted = concerned
	}
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

// concerned returns the views that want the allowlist or whose label it still has.
func (s *State) concerned(slot *slot) []*view {
	if slot.file == nil {
		return nil
	}
	views := slices.Clone(slot.file.holders)
	if slot.live != nil {
		for _, owner := range slot.live.owners {
			if v := s.views[owner]; v != nil && !v.files.Has(slot.file) {
				views = append(views, v)
			}
		}
	}
	return views
}

func (s *State) forgetIfUnused(slot *slot) {
	if slot.file == nil && slot.live == nil && !slot.inFlight && len(slot.waiters) == 0 && slot.aheadSince.IsZero() {
		delete(s.slots, slot.name)
	}
}
