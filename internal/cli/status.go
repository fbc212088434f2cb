package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/rest"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/internal/kubejson"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// shortKey is enough of a key's ID to tell a few apart.
const shortKey = 19

var synchronizers = gate.Ref{Kind: gate.Synchronizer}

// synchronizerStatus is one synchronizer in the output of status and sync.
type synchronizerStatus struct {
	Name string `json:"name"`
	// Ready is for the current generation.
	Ready           bool                        `json:"ready"`
	State           string                      `json:"state"`
	Message         string                      `json:"message,omitempty"`
	Suspended       bool                        `json:"suspended,omitempty"`
	LastSyncAttempt *metav1.Time                `json:"lastSyncAttempt,omitempty"`
	Index           *v1.SignedIndex             `json:"index,omitempty"`
	PendingRemovals []v1.PendingRemoval         `json:"pendingRemovals,omitempty"`
	Files           []v1.ManagedAllowlistStatus `json:"files"`
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "status [NAME]",
		Short:             "Show each synchronizer with its files, problems first",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeTarget(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			found, err := a.synchronizers(cmd.Context(), args)
			if err != nil {
				return err
			}
			if len(found) == 0 {
				a.notify("No synchronizers found.")
			}
			statuses := make([]synchronizerStatus, len(found))
			for i := range found {
				statuses[i] = statusOf(&found[i])
			}
			slices.SortStableFunc(statuses, func(a, b synchronizerStatus) int { return falseFirst(a.Ready, b.Ready) })
			return emit(a, statuses, printStatuses)
		},
	}
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func fetch[T any](ctx context.Context, request *rest.Request) (*T, error) {
	value := new(T)
	return value, kubejson.Fetch(ctx, request, value)
}

// synchronizers returns the one named, or all.
func (a *app) synchronizers(ctx context.Context, names []string) ([]v1.AllowlistSynchronizer, error) {
	client, err := a.client()
	if err != nil {
		return nil, err
	}
	request := client.Request("GET", synchronizers)
	if len(names) == 1 {
		one, err := fetch[v1.AllowlistSynchronizer](ctx, request.Name(names[0]))
		if err != nil {
			return nil, err
		}
		return []v1.AllowlistSynchronizer{*one}, nil
	}
	list, err := fetch[v1.AllowlistSynchronizerList](ctx, request)
	if err != nil {
		return nil, explainList(gate.Synchronizer, err)
	}
	return list.Items, nil
}

func stateOf(o *gate.Object) string { return cmp.Or(string(o.Unmet), v1.ConditionReady) }

func statusOf(s *v1.AllowlistSynchronizer) synchronizerStatus {
	summary := gate.FromSynchronizer(s)
	status := synchronizerStatus{
		Name: s.Name, Ready: summary.Unmet == "", State: stateOf(summary), LastSyncAttempt: s.Status.LastSyncAttempt,
		Suspended: meta.IsStatusConditionTrue(s.Status.Conditions, v1.ConditionSuspended), Index: s.Status.Index, PendingRemovals: s.Status.PendingRemovals,
		Files: append([]v1.ManagedAllowlistStatus{}, s.Status.ManagedAllowlistStatus...),
	}
	if ready := meta.FindStatusCondition(s.Status.Conditions, v1.ConditionReady); ready != nil {
		status.Message = ready.Message
	}
	slices.SortStableFunc(status.Files, func(a, b v1.ManagedAllowlistStatus) int {
		return falseFirst(a.Phase == v1.PhaseInstalled, b.Phase == v1.PhaseInstalled)
	})
	return status
}

func colourState(state string) coloured {
	switch state {
	case v1.ConditionReady:
		return green(state)
	case string(gate.Pending):
		return yellow(state)
	}
	return red(state)
}

func printStatuses(p *printer, statuses []synchronizerStatus) {
	for i, s := range statuses {
		if i > 0 {
			p.line("")
		}
		printStatus(p, s)
	}
}

func printStatus(p *printer, s synchronizerStatus) {
	phases := map[v1.Phase]int{}
	for _, file := range s.Files {
		phases[file.Phase]++
	}
	synced := "never synced"
	if s.LastSyncAttempt != nil {
		synced = "last sync " + duration.HumanDuration(time.Since(s.LastSyncAttempt.Time)) + " ago"
	}
	if s.Suspended {
		synced += ", suspended"
	}
	p.line("%s: %s, %s/%s installed, %s", s.Name, colourState(s.State), phases[v1.PhaseInstalled]+phases[v1.PhaseStale], len(s.Files), synced)
	switch {
	case s.State == string(gate.Pending):
		p.line("  The current spec has not been synced yet. Is the controller running?")
	case !s.Ready && phases[v1.PhaseInstalled] == len(s.Files):
		p.line("  %s", s.Message)
	}
	if s.Index != nil {
		p.line("  Index      issued %s, signed by the key %s", s.Index.IssuedAt.UTC().Format(time.RFC3339), text.Clip(s.Index.SignedBy, shortKey))
	}
	for _, removal := range s.PendingRemovals {
		p.line("  %s  %s, by %s", yellow("Removing "), removal.Name, removal.Deadline.UTC().Format(time.RFC3339))
		p.line("             %s", removal.Reason)
	}
	for _, file := range s.Files {
		paint := red
		switch file.Phase {
		case v1.PhaseInstalled:
			paint = green
		case v1.PhaseStale:
			paint = yellow
		}
		p.line("  %s  %s", paint(fmt.Sprintf("%-9s", file.Phase)), file.FilePath)
		if file.Expires != nil {
			p.line("             %s", describeExpiry(file.Expires.Time))
		}
		if file.LastError != "" {
			p.line("             %s", file.LastError)
		}
	}
}

func describeExpiry(expires time.Time) coloured {
	at, left := expires.UTC().Format(time.RFC3339), time.Until(expires)
	if left <= 0 {
		return red("expired at " + at)
	}
	return yellow("expires in " + duration.HumanDuration(left) + ", at " + at)
}
