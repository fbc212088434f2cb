package plan

import (
	"fmt"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Live is an allowlist as the API server holds it.
type Live struct {
	*v1.WorkloadAllowlist
	owners     []string
	source     string
	generation int64
	// fingerprint is computed from the object. stamp is the digest that the
	// operator wrote on it. They are equal if nobody has touched it since.
	fingerprint, stamp string
	// copied is set if its marks were made for an allowlist of another name.
	copied bool
}

// Inspect summarises an object, which it keeps and does not change. It is the
// costly part of observing one, so it is apart from State.
func Inspect(a *v1.WorkloadAllowlist) *Live {
	live := &Live{
		WorkloadAllowlist: a,
		owners:            a.Owners(),
		source:            a.Annotations[v1.SourceAnnotation],
		fingerprint:       allowlist.Digest(a),
		stamp:             a.Annotations[v1.DigestAnnotation],
		copied:            allowlist.Copied(a),
	}
	live.generation, _ = strconv.ParseInt(a.Annotations[v1.SourceGenerationAnnotation], 10, 64)
	if len(a.Finalizers) > 0 || len(a.OwnerReferences) > 0 || a.DeletionTimestamp != nil {
		live.fingerprint += fmt.Sprint(a.Finalizers, len(a.OwnerReferences), a.DeletionTimestamp)
	}
	for _, owner := range live.owners {
		if a.Labels[v1.ManagedByLabelPrefix+owner] != "true" {
			live.fingerprint += " " + owner
		}
	}
	return live
}

func older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// Observe records an allowlist that the watch delivered.
func (s *State) Observe(live *Live) {
	slot := s.slot(live.Name)
	slot.watched = live.ResourceVersion
	if !slot.aheadSince.IsZero() {
		if live.UID == slot.deletedUID || slot.live != nil && older(live.ResourceVersion, slot.live.ResourceVersion) {
			return
		}
		slot.aheadSince = time.Time{}
	}
	s.observe(slot, live)
}

// ObserveDeletion records a deletion that the watch delivered.
func (s *State) ObserveDeletion(name string, uid types.UID) {
	slot := s.slot(name)
	if slot.live != nil && slot.live.UID != uid && !slot.aheadSince.IsZero() {
		return
	}
	slot.deletedUID, slot.aheadSince = uid, time.Time{}
	s.observe(slot, nil)
}

func (s *State) observe(slot *slot, live *Live) {
	settled := slot.file != nil && !slot.retired() && !slot.inFlight && !slot.needsWrite()
	s.setLive(slot, live)
	if live != nil && slot.want.object != nil && live.fingerprint == slot.want.digest {
		// The two are equal, and the watch's cache keeps its copy anyway.
		slot.want.object.MatchingCriteria = live.MatchingCriteria
	}
	slot.drifted = slot.drifted || settled && slot.needsWrite()
	s.refresh(slot)
}

func (s *State) setLive(slot *slot, live *Live) {
	slot.live = live
	if live == nil {
		return
	}
	source, marked := allowlist.SplitURL(live.source)
	marked = marked && !live.copied
	switch {
	case marked && slot.file == nil:
		s.adopt(slot, fileKey{source.Bucket, string(source.Path)})
	case marked:
		slot.uid = live.UID
	case live.UID != slot.uid:
		// Somebody else's allowlist has the name now.
		s.attach(slot, nil)
		for f := range slot.waiters {
			s.unsettled.Insert(f)
		}
	}
}

// adopt takes up an allowlist that an earlier run installed. It stays, as the
// last good version, until there is evidence against it.
func (s *State) adopt(slot *slot, key fileKey) {
	live, f := slot.live, s.file(key)
	s.attach(slot, f)
	slot.generation = live.generation
	if allowlist.Digest(live.WorkloadAllowlist) == live.stamp {
		slot.want = definition{allowlist.Content(live.WorkloadAllowlist), live.stamp}
	}
	s.unsettle(f)
	if f.gone {
		s.drop(slot)
		return
	}
	if !s.allowed.Allow(key.source()) {
		return
	}
	s.offer(f)
	for _, owner := range live.owners {
		if v := s.view(owner); v.paths == nil || v.selects(f) {
			s.take(v, f)
		}
	}
	for _, v := range f.holders {
		if f.content == nil && v.exists() {
			s.requestScan(v)
		}
	}
}
