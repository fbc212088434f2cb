package status

import (
	"encoding/json"
	"slices"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

const (
	// objectBudget keeps a synchronizer well inside etcd's 1.5 MiB, leaving room
	// for its conditions and managed fields.
	objectBudget = 1200 << 10
	// An error is cut to longError, or to shortError if the object would be too large.
	longError, shortError = 1024, 160
)

// fit gives up detail until the synchronizer can be stored with that status, and reports whether entries or names were lost.
func fit(sync *v1.AllowlistSynchronizer, status *v1.AllowlistSynchronizerStatus) (shortened bool) {
	rest := v1.AllowlistSynchronizer{ObjectMeta: sync.ObjectMeta, Spec: sync.Spec}
	rest.Status.LastHandledSyncRequest = status.LastHandledSyncRequest
	room := objectBudget - encodedSize(rest)

	removalsRoom := room / 2
	for i, removal := range status.PendingRemovals {
		size := encodedSize(removal) + 1
		if removalsRoom -= size; removalsRoom < 0 {
			status.PendingRemovals, shortened = status.PendingRemovals[:i], true
			break
		}
		room -= size
	}
	var lost bool
	status.ManagedAllowlistStatus, lost = fitEntries(status.ManagedAllowlistStatus, room)
	return shortened || lost
}

func encodedSize[T any](value T) int {
	data, _ := json.Marshal(value)
	return len(data)
}

// fitEntries gives up first long errors, then allowlist names, then entries, the Installed ones first.
func fitEntries(entries []v1.ManagedAllowlistStatus, room int) (_ []v1.ManagedAllowlistStatus, shortened bool) {
	// Nearly every status fits even if each character needed JSON's longest escape.
	bound := 0
	for _, entry := range entries {
		bound += 260 + 6*(len(entry.FilePath)+len(entry.Revision)+len(entry.LastError))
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
	// A copy, so that the entries left out can be freed.
	return slices.Clone(slices.DeleteFunc(entries, func(entry v1.ManagedAllowlistStatus) bool { return !keep[entry.FilePath] })), true
}
