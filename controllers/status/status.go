// Package status turns the facts about a synchronizer into its status. It is pure.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
	"github.com/allowlistsync/allowlistsync/controllers/trust"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

const (
	// progressPeriod is how long a new spec has to become Ready. It is also the default of a Deployment.
	progressPeriod = 10 * time.Minute
	// namedInMessage is how many failures the Ready condition spells out.
	namedInMessage = 3
)

// Attempt is the latest finished attempt against the bucket.
type Attempt struct {
	// At is zero if there has been none.
	At time.Time
	// Request is the value of the sync request annotation when it began.
	Request string
}

// Build returns the status that a synchronizer should have, given its present one.
func Build(sync *v1.AllowlistSynchronizer, facts plan.Facts, attempt Attempt, now time.Time) v1.AllowlistSynchronizerStatus {
	before := sync.Status
	status := v1.AllowlistSynchronizerStatus{
		ObservedGeneration:     sync.Generation,
		LastSyncAttempt:        before.LastSyncAttempt,
		LastHandledSyncRequest: before.LastHandledSyncRequest,
	}
	if !attempt.At.IsZero() {
		status.LastSyncAttempt = seconds(attempt.At)
	}
	if attempt.Request != "" {
		status.LastHandledSyncRequest = attempt.Request
	}
	status.ManagedAllowlistStatus = entries(facts.Files, before.ManagedAllowlistStatus, status.LastSyncAttempt)
	status.Index = indexInForce(facts.Trust)
	status.PendingRemovals = pendingRemovals(facts.Removals)
	status.Installed = fmt.Sprintf("%d/%d", inCluster(status.ManagedAllowlistStatus), len(facts.Files))

	ready := readyCondition(status.ManagedAllowlistStatus, facts)
	if ready.Status != metav1.ConditionTrue {
		status.ProgressDeadline = progressDeadline(sync, now)
	}
	if shortened := fit(sync, &status); shortened {
		ready.Message += " (the lists are shortened to fit the size limit of an object)"
	}

	status.Conditions = []metav1.Condition{ready}
	overdue := status.ProgressDeadline != nil && !now.Before(status.ProgressDeadline.Time)
	switch {
	case facts.Refusal != "":
		status.Conditions = append(status.Conditions, holds(v1.ConditionStalled, v1.ReasonSourceNotAllowed, text.Clip(facts.Refusal, 2*longError)))
	case overdue && !facts.Outage && !sync.Suspended():
		status.Conditions = append(status.Conditions, holds(v1.ConditionStalled, v1.ReasonProgressDeadlineExceeded,
			"this spec has not become Ready in time, and is still being retried: "+ready.Message))
	}
	if sync.Suspended() {
		status.Conditions = append(status.Conditions, holds(v1.ConditionSuspended, v1.ReasonSuspended,
			"Nothing new is taken from the bucket, not even the deletion of a file, until the annotation "+v1.SuspendAnnotation+" is removed"))
	}
	for i := range status.Conditions {
		stamp(&status.Conditions[i], sync, now)
	}
	return status
}

// seconds is the precision with which a time is stored.
func seconds(t time.Time) *metav1.Time { return new(metav1.NewTime(t.Truncate(time.Second))) }

func entries(files []plan.FileFacts, before []v1.ManagedAllowlistStatus, attempted *metav1.Time) []v1.ManagedAllowlistStatus {
	if len(files) == 0 {
		return nil
	}
	lastSuccess := make(map[string]*metav1.Time, len(before))
	for _, entry := range before {
		lastSuccess[entry.FilePath] = entry.LastSuccessfulSync
	}
	list := make([]v1.ManagedAllowlistStatus, len(files))
	for i, file := range files {
		list[i] = v1.ManagedAllowlistStatus{
			FilePath: file.Path, Phase: file.Phase, Revision: file.Revision, Allowlists: file.Allowlists, LastSuccessfulSync: attempted,
		}
		if file.Store == store.GCS {
			list[i].Generation, _ = strconv.ParseInt(file.Revision, 10, 64)
		}
		if !file.Expires.IsZero() {
			list[i].Expires = seconds(file.Expires)
		}
		if file.Err != nil {
			list[i].LastError, list[i].LastSuccessfulSync = text.Clip(file.Err.Error(), longError), lastSuccess[file.Path]
		}
	}
	return list
}

func indexInForce(state trust.State) *v1.SignedIndex {
	if state.Index == nil {
		return nil
	}
	return &v1.SignedIndex{IssuedAt: *seconds(state.Index.Issued), SignedBy: state.Index.Key, Revision: state.Revision, Files: int64(len(state.Index.Files))}
}

// inCluster counts the files that are Installed or Stale.
func inCluster(entries []v1.ManagedAllowlistStatus) (n int) {
	for _, entry := range entries {
		if entry.Phase != v1.PhaseFailed {
			n++
		}
	}
	return n
}

func pendingRemovals(removals []plan.RemovalFacts) (list []v1.PendingRemoval) {
	for _, removal := range removals {
		list = append(list, v1.PendingRemoval{
			Name: removal.Name, Reason: text.Clip(removal.Reason, longError), Deadline: *seconds(removal.Deadline), Revision: removal.Revision,
		})
	}
	return list
}

func readyCondition(entries []v1.ManagedAllowlistStatus, facts plan.Facts) metav1.Condition {
	var problems []string
	for _, entry := range entries {
		if entry.Phase != v1.PhaseInstalled {
			problems = append(problems, Problem(entry))
		}
	}
	stale := len(problems) - (len(entries) - inCluster(entries))
	if err := cmp.Or(facts.Trust.Err, facts.Trust.Unrecorded); err != nil && len(problems) == 0 {
		problems = append(problems, text.Clip(err.Error(), longError))
	}
	for _, removal := range facts.Removals {
		if removal.Err != nil {
			problems = append(problems, text.Clip(fmt.Sprintf("cannot remove %s: %v", removal.Name, removal.Err), longError))
		}
	}

	summary := text.Count(len(entries), "file") + " installed"
	if len(problems) > 0 {
		summary = fmt.Sprintf("%d of %s", inCluster(entries), summary)
	}
	if stale > 0 {
		summary += fmt.Sprintf(", %d stale", stale)
	}
	if len(facts.Removals) > 0 {
		summary += ", " + text.Count(len(facts.Removals), "removal") + " pending"
	}
	if first := firstToExpire(entries); first != nil {
		summary += ", first expiry " + first.UTC().Format(time.RFC3339)
	}
	if len(problems) == 0 {
		return holds(v1.ConditionReady, v1.ReasonSyncSuccessful, summary)
	}
	return metav1.Condition{
		Type: v1.ConditionReady, Status: metav1.ConditionFalse, Reason: v1.ReasonSyncError,
		Message: summary + "; " + text.First(problems, namedInMessage, "; "),
	}
}

func firstToExpire(entries []v1.ManagedAllowlistStatus) (first *metav1.Time) {
	for _, entry := range entries {
		if first == nil || entry.Expires.Before(first) {
			first = entry.Expires
		}
	}
	return first
}

// Problem is one line on a file that is not Installed.
func Problem(entry v1.ManagedAllowlistStatus) string {
	return text.Clip(entry.FilePath, 256) + ": " + text.Clip(entry.LastError, 400)
}

// progressDeadline is that of a spec which is not Ready. Each spec gets one, and loses it for good by being Ready.
// Time spent suspended does not count.
func progressDeadline(sync *v1.AllowlistSynchronizer, now time.Time) *metav1.Time {
	sameSpec, deadline := sync.Status.ObservedGeneration == sync.Generation, sync.Status.ProgressDeadline
	resumed := !sync.Suspended() && meta.IsStatusConditionTrue(sync.Status.Conditions, v1.ConditionSuspended)
	startsAnew := resumed && deadline != nil
	if sameSpec && !startsAnew {
		return deadline
	}
	return seconds(now.Add(progressPeriod))
}

func holds(kind, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message}
}

func stamp(condition *metav1.Condition, sync *v1.AllowlistSynchronizer, now time.Time) {
	condition.ObservedGeneration, condition.LastTransitionTime = sync.Generation, *seconds(now)
	if before := meta.FindStatusCondition(sync.Status.Conditions, condition.Type); before != nil && before.Status == condition.Status {
		condition.LastTransitionTime = before.LastTransitionTime
	}
}

// Equal is a typed comparison: reflection over 2,000 entries would cost more than the rest of a poll.
func Equal(a, b v1.AllowlistSynchronizerStatus) bool {
	return a.ObservedGeneration == b.ObservedGeneration &&
		a.Installed == b.Installed &&
		a.LastHandledSyncRequest == b.LastHandledSyncRequest &&
		a.LastSyncAttempt.Equal(b.LastSyncAttempt) &&
		a.ProgressDeadline.Equal(b.ProgressDeadline) &&
		equality.Semantic.DeepEqual(a.Index, b.Index) &&
		slices.EqualFunc(a.Conditions, b.Conditions, equalConditions) &&
		slices.EqualFunc(a.PendingRemovals, b.PendingRemovals, equalRemovals) &&
		slices.EqualFunc(a.ManagedAllowlistStatus, b.ManagedAllowlistStatus, equalEntries)
}

func equalConditions(a, b metav1.Condition) bool {
	a.LastTransitionTime = b.LastTransitionTime
	return a == b
}

func equalRemovals(a, b v1.PendingRemoval) bool {
	return a.Name == b.Name && a.Reason == b.Reason && a.Revision == b.Revision && a.Deadline.Equal(&b.Deadline)
}

func equalEntries(a, b v1.ManagedAllowlistStatus) bool {
	return a.FilePath == b.FilePath && a.Phase == b.Phase && a.Revision == b.Revision && a.Generation == b.Generation && a.LastError == b.LastError &&
		slices.Equal(a.Allowlists, b.Allowlists) && a.Expires.Equal(b.Expires) && a.LastSuccessfulSync.Equal(b.LastSuccessfulSync)
}

// StillTrue reports whether a stored status can stand while the facts are
// provisional, so that a restart beside a slow bucket does not flap Ready.
func StillTrue(sync *v1.AllowlistSynchronizer, facts plan.Facts) bool {
	if sync.Status.ObservedGeneration != sync.Generation || len(facts.Removals) != len(sync.Status.PendingRemovals) {
		return false
	}
	if meta.IsStatusConditionTrue(sync.Status.Conditions, v1.ConditionSuspended) {
		return false
	}
	present := allowlistsIn(facts)
	return !slices.ContainsFunc(sync.Status.ManagedAllowlistStatus, func(entry v1.ManagedAllowlistStatus) bool {
		return !present.HasAll(entry.Allowlists...)
	})
}
