package plan

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

const (
	// objectBudget keeps a synchronizer well inside etcd's 1.5 MiB, leaving room
	// for its conditions and managed fields.
	objectBudget = 1200 << 10
	// An error is cut to longError, or to shortError if the object would be too large.
	longError, shortError = 1024, 160
	// namedInMessage is how many failures the Ready condition spells out.
	namedInMessage = 3
)

// Attempt is the latest finished attempt against the bucket.
type Attempt struct {
	// At is zero if there has been none.
	At metav1.Time
	// Request is the value of the sync request annotation when it began.
	Request string
}

// Status returns the status that a synchronizer should have, given its present one.
// It takes over the report's entries.
func Status(sync *v1.AllowlistSynchronizer, report *Report, attempt Attempt) v1.AllowlistSynchronizerStatus {
	before := sync.Status
	status := v1.AllowlistSynchronizerStatus{
		ObservedGeneration:     sync.Generation,
		LastSyncAttempt:        before.LastSyncAttempt,
		LastHandledSyncRequest: before.LastHandledSyncRequest,
	}
	if !attempt.At.IsZero() {
		status.LastSyncAttempt = new(attempt.At.Rfc3339Copy())
		if attempt.Request != "" {
			status.LastHandledSyncRequest = attempt.Request
		}
	}

	lastSuccess := make(map[string]*metav1.Time, len(before.ManagedAllowlistStatus))
	for _, entry := range before.ManagedAllowlistStatus {
		lastSuccess[entry.FilePath] = entry.LastSuccessfulSync
	}
	var problems []string
	for i := range report.Files {
		entry := &report.Files[i]
		if entry.Phase == v1.PhaseInstalled {
			entry.LastSuccessfulSync = status.LastSyncAttempt
			continue
		}
		entry.LastSuccessfulSync = lastSuccess[entry.FilePath]
		entry.LastError = text.Clip(entry.LastError, longError)
		problems = append(problems, Problem(*entry))
	}
	total, installed := len(report.Files), len(report.Files)-len(problems)
	status.Installed = fmt.Sprintf("%d/%d", installed, total)
	for _, stuck := range report.Stuck {
		problems = append(problems, text.Clip(stuck, longError))
	}

	ready := metav1.Condition{
		Type: v1.ConditionReady, Status: metav1.ConditionTrue, Reason: v1.ReasonSyncSuccessful,
		Message: text.Count(total, "file") + " installed",
	}
	if len(problems) > 0 {
		ready.Status, ready.Reason = metav1.ConditionFalse, v1.ReasonSyncError
		ready.Message = fmt.Sprintf("%d of %s installed; %s", installed, text.Count(total, "file"), text.First(problems, namedInMessage, "; "))
	}
	var shortened bool
	if status.ManagedAllowlistStatus, shortened = fit(report.Files, room(sync, attempt)); shortened {
		ready.Message += " (the list of files is shortened to fit the size limit of an object)"
	}
	status.Conditions = []metav1.Condition{stamp(sync, ready)}
	if report.Refusal != "" {
		status.Conditions = append(status.Conditions, stamp(sync, metav1.Condition{
			Type: v1.ConditionStalled, Status: metav1.ConditionTrue, Reason: v1.ReasonSourceNotAllowed,
			Message: text.Clip(report.Refusal, 2*longError),
		}))
	}
	return status
}

// Problem is one line on a file that is not Installed.
func Problem(entry v1.ManagedAllowlistStatus) string {
	return text.Clip(entry.FilePath, 256) + ": " + text.Clip(entry.LastError, 400)
}

func stamp(sync *v1.AllowlistSynchronizer, condition metav1.Condition) metav1.Condition {
	condition.ObservedGeneration = sync.Generation
	condition.LastTransitionTime = metav1.Now().Rfc3339Copy()
	if before := meta.FindStatusCondition(sync.Status.Conditions, condition.Type); before != nil && before.Status == condition.Status {
		condition.LastTransitionTime = before.LastTransitionTime
	}
	return condition
}

// room is how many bytes the rest of the object leaves for the entries.
func room(sync *v1.AllowlistSynchronizer, attempt Attempt) int {
	rest := v1.AllowlistSynchronizer{ObjectMeta: sync.ObjectMeta, Spec: sync.Spec}
	rest.Status.LastHandledSyncRequest = attempt.Request + sync.Status.LastHandledSyncRequest
	return objectBudget - encodedSize(rest)
}

func encodedSize[T any](value T) int {
	data, _ := json.Marshal(value)
	return len(data)
}

// fit gives up detail until the entries take no more than room: first long
// errors, then allowlist names, then entries, the Installed ones first.
func fit(entries []v1.ManagedAllowlistStatus, room int) (_ []v1.ManagedAllowlistStatus, shortened bool) {
	if len(entries) == 0 {
		return nil, false
	}
	// Nearly every status fits even if each character needed JSON's longest escape.
	bound := 0
	for _, entry := range entries {
		bound += 160 + 6*(len(entry.FilePath)+len(entry.LastError))
		for _, name := range entry.Allowlists {
			bound += len(name) + 3
		}
	}
	if bound <= room || encodedSize(entries) <= room {
		return entries, false
	}
	for i := range entries {
		entries[i].LastError = text.Clip(entries[i].LastError, shortError)
	}
	if encodedSize(entries) <= room {
		return entries, false
	}
	for i := range entries {
		entries[i].Allowlists = nil
	}
	keep := make(map[string]bool, len(entries))
	for _, installed := range []bool{false, true} {
		for _, entry := range entries {
			if (entry.Phase == v1.PhaseInstalled) == installed {
				room -= encodedSize(entry) + 1
				keep[entry.FilePath] = room >= 0
			}
		}
	}
	return slices.DeleteFunc(entries, func(entry v1.ManagedAllowlistStatus) bool { return !keep[entry.FilePath] }), true
}
