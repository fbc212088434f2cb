package status

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers/plan"
)

var (
	start   = time.Unix(1_000_000, 0)
	errBad  = errors.New("bad")
	good    = plan.FileFacts{Path: "good.yaml", Phase: v1.PhaseInstalled, Revision: "7", Allowlists: []string{"good"}}
	stale   = plan.FileFacts{Path: "stale.yaml", Phase: v1.PhaseStale, Revision: "7", Allowlists: []string{"stale"}, Err: errBad}
	failed  = plan.FileFacts{Path: "failed.yaml", Phase: v1.PhaseFailed, Err: errBad}
	waiting = plan.RemovalFacts{Name: "old", Reason: "why", Deadline: start}
)

func files(f ...plan.FileFacts) plan.Facts { return plan.Facts{Files: f} }

func newSynchronizer() *v1.AllowlistSynchronizer {
	return &v1.AllowlistSynchronizer{Generation: 1, Status: v1.AllowlistSynchronizerStatus{ObservedGeneration: -1}}
}

// record builds the status of an attempt made some time after the start.
func record(sync *v1.AllowlistSynchronizer, facts plan.Facts, after time.Duration) {
	sync.Status = Build(sync, facts, Attempt{At: start.Add(after)}, start.Add(after))
}

func conditions(sync *v1.AllowlistSynchronizer) string {
	var parts []string
	for _, c := range sync.Status.Conditions {
		parts = append(parts, fmt.Sprintf("%s=%s/%s", c.Type, c.Status, c.Reason))
	}
	return strings.Join(parts, " ")
}

const (
	ready    = "Ready=True/SyncSuccessful"
	notReady = "Ready=False/SyncError"
	overdue  = notReady + " Stalled=True/ProgressDeadlineExceeded"
)

func TestReadyAndItsMessage(t *testing.T) {
	for name, c := range map[string]struct {
		facts                          plan.Facts
		conditions, installed, message string
	}{
		"no paths":          {files(), ready, "0/0", "0 files installed"},
		"all installed":     {files(good), ready, "1/1", "1 file installed"},
		"a stale file":      {files(good, stale), notReady, "2/2", "2 of 2 files installed, 1 stale; stale.yaml: bad"},
		"a failed file":     {files(failed, good), notReady, "1/2", "1 of 2 files installed; failed.yaml: bad"},
		"a pending removal": {plan.Facts{Removals: []plan.RemovalFacts{waiting}}, ready, "0/0", "0 files installed, 1 removal pending"},
		"a failing removal": {
			plan.Facts{Removals: []plan.RemovalFacts{{Name: "old", Err: errBad}}},
			notReady, "0/0", "0 of 0 files installed, 1 removal pending; cannot remove old: bad",
		},
		"a refused path": {
			plan.Facts{Files: []plan.FileFacts{failed}, Refusal: "no"},
			notReady + " Stalled=True/SourceNotAllowed", "0/1", "0 of 1 file installed; failed.yaml: bad",
		},
		"control characters": {
			files(plan.FileFacts{Path: "a\x1b[2J", Phase: v1.PhaseFailed, Err: errors.New("b\nc")}),
			notReady, "0/1", `0 of 1 file installed; a\x1b[2J: b\nc`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			sync := newSynchronizer()
			record(sync, c.facts, 0)
			assert.Equal(t, c.conditions, conditions(sync))
			assert.Equal(t, c.installed, sync.Status.Installed)
			assert.Equal(t, c.message, sync.Status.Conditions[0].Message)
			assert.True(t, Equal(sync.Status, Build(sync, c.facts, Attempt{At: start}, start.Add(time.Minute))), "the same facts need no write")
		})
	}
}

func TestTheProgressDeadline(t *testing.T) {
	type synchronizer = *v1.AllowlistSynchronizer
	outage := plan.Facts{Files: []plan.FileFacts{failed}, Outage: true}
	for name, c := range map[string]struct {
		// between happens after a first failure, and before the last attempt.
		between func(synchronizer)
		last    plan.Facts
		after   time.Duration
		want    string
	}{
		"still in time":            {func(synchronizer) {}, files(failed), progressPeriod - time.Second, notReady},
		"out of time":              {func(synchronizer) {}, files(failed), progressPeriod, overdue},
		"the bucket is down":       {func(synchronizer) {}, outage, progressPeriod, notReady},
		"it was Ready once":        {func(s synchronizer) { record(s, files(good), time.Second) }, files(failed), time.Hour, notReady},
		"a new spec gets new time": {func(s synchronizer) { s.Generation++ }, files(failed), time.Hour, notReady},
		"a late success":           {func(s synchronizer) { record(s, files(failed), time.Hour) }, files(good), time.Hour, ready},
		"it is suspended": {
			func(s synchronizer) { s.Annotations = map[string]string{v1.SuspendAnnotation: "true"} },
			files(failed), time.Hour, notReady + " Suspended=True/Suspended",
		},
	} {
		t.Run(name, func(t *testing.T) {
			sync := newSynchronizer()
			record(sync, files(failed), 0)
			c.between(sync)
			record(sync, c.last, c.after)
			assert.Equal(t, c.want, conditions(sync))
		})
	}
}

func TestAFileThatFailsKeepsItsLastSuccess(t *testing.T) {
	sync, broken := newSynchronizer(), good
	broken.Phase, broken.Err = v1.PhaseStale, errBad
	record(sync, files(good), 0)
	record(sync, files(broken), time.Hour)
	assert.Equal(t, start, sync.Status.ManagedAllowlistStatus[0].LastSuccessfulSync.Time)
	assert.Equal(t, start.Add(time.Hour), sync.Status.LastSyncAttempt.Time)
}

func TestAStatusAlwaysFitsAndKeepsItsProblems(t *testing.T) {
	sync, facts, long := newSynchronizer(), plan.Facts{}, strings.Repeat("<", 1000)
	for i := range 2000 {
		facts.Files = append(facts.Files, plan.FileFacts{Path: fmt.Sprint(i, long), Phase: v1.PhaseInstalled})
		facts.Removals = append(facts.Removals, plan.RemovalFacts{Name: fmt.Sprint(i), Reason: long})
	}
	facts.Files = append(facts.Files, failed)
	record(sync, facts, 0)
	assert.Less(t, encodedSize(sync), objectBudget+10<<10)
	assert.Equal(t, "2000/2001", sync.Status.Installed)
	assert.NotEmpty(t, sync.Status.PendingRemovals)
	entries := sync.Status.ManagedAllowlistStatus
	assert.Equal(t, failed.Path, entries[len(entries)-1].FilePath)
	assert.Contains(t, sync.Status.Conditions[0].Message, "shortened")
}

func TestWhatASuspendedSynchronizerRemembers(t *testing.T) {
	intact, updated := stale, stale
	unmatched := plan.FileFacts{Path: "*", Phase: v1.PhaseFailed, Err: errBad, Unmatched: true}
	intact.Phase, intact.Err = v1.PhaseInstalled, nil
	updated.Phase, updated.Err, updated.Revision = v1.PhaseInstalled, nil, "8"
	for name, c := range map[string]struct {
		// stored is from before the suspension, and now what the cluster alone tells.
		stored, now plan.Facts
		path        string
		want        v1.Phase
	}{
		"a good file":                     {files(good), files(good), "*", v1.PhaseInstalled},
		"a file that never installed":     {files(failed), files(unmatched), "*", v1.PhaseFailed},
		"a file whose update was bad":     {files(stale), files(intact), "*", v1.PhaseStale},
		"one that another has updated":    {files(stale), files(updated), "*", v1.PhaseInstalled},
		"an allowlist deleted while down": {files(good), files(), "*", v1.PhaseFailed},
		"a file that defines nothing":     {files(plan.FileFacts{Path: "empty.yaml", Phase: v1.PhaseInstalled, Revision: "7"}), files(unmatched), "*", v1.PhaseInstalled},
		"a file no longer selected":       {files(failed), files(), "other/*", ""},
	} {
		t.Run(name, func(t *testing.T) {
			sync := newSynchronizer()
			record(sync, c.stored, 0)
			got := Recall(sync.Status, c.now).Apply(c.now, []string{c.path}).Files
			if c.want == "" {
				assert.Empty(t, got)
				return
			}
			require.Len(t, got, 1)
			assert.Equal(t, c.want, got[0].Phase)
		})
	}
}
