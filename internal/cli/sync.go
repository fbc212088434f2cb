package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/crds"
	"github.com/allowlistsync/allowlistsync/internal/gate"
)

func (a *app) syncCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "sync NAME",
		Short: "Sync a synchronizer now and report the result",
		Long: `Sync a synchronizer now and report the result.

Google's controller takes no such request, so on GKE this waits for its next
poll, which may be ten minutes away.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeTarget(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			synced, err := a.sync(cmd.Context(), args[0], timeout)
			if err != nil {
				return err
			}
			status := statusOf(synced)
			if err := emit(a, status, printStatus); err != nil || status.Ready {
				return err
			}
			return no{fmt.Errorf("%s is not Ready", status.Name)}
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "How long to wait for the result; the default is 5m, and 15m on GKE")
	return cmd
}

// Google polls every ten minutes, and then still has to sync.
const syncTimeout, googleSyncTimeout = 5 * time.Minute, 15 * time.Minute

// sync takes a timeout of 0 for the default.
func (a *app) sync(ctx context.Context, name string, timeout time.Duration) (*v1.AllowlistSynchronizer, error) {
	client, err := a.client()
	if err != nil {
		return nil, err
	}
	before, err := fetch[v1.AllowlistSynchronizer](ctx, client.Request("GET", synchronizers).Name(name).Timeout(cmp.Or(timeout, loadTimeout)))
	if err != nil {
		return nil, err
	}
	google, err := crds.AreGoogles(ctx, client.REST())
	if err != nil {
		return nil, err
	}
	await := requestSync
	if google {
		timeout, await = cmp.Or(timeout, googleSyncTimeout), awaitPoll
		a.notify("This cluster's controller takes no sync requests. Waiting for its next poll, for up to %s.", timeout)
	}
	timeout = cmp.Or(timeout, syncTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	synced, err := await(ctx, client, before)
	if errors.Is(err, gate.ErrDeleted) {
		return nil, no{err}
	}
	if err != nil && ctx.Err() != nil {
		return nil, no{fmt.Errorf("timed out after %s: %s has not synced; is its controller running?", timeout, name)}
	}
	return synced, err
}

func awaitPoll(ctx context.Context, client *gate.Client, before *v1.AllowlistSynchronizer) (*v1.AllowlistSynchronizer, error) {
	return client.Await(ctx, before.Name, func(s *v1.AllowlistSynchronizer) bool {
		return !s.Status.LastSyncAttempt.Equal(before.Status.LastSyncAttempt)
	})
}

func requestSync(ctx context.Context, client *gate.Client, before *v1.AllowlistSynchronizer) (*v1.AllowlistSynchronizer, error) {
	name := before.Name
	if before.Suspended() {
		return nil, no{fmt.Errorf("%s is suspended; to resume it, run: kubectl annotate allowlistsynchronizer/%[1]s %s-", name, v1.SuspendAnnotation)}
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1.SyncRequestAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	requested, err := fetch[v1.AllowlistSynchronizer](ctx, client.Request("PATCH", synchronizers).Name(name).
		SetHeader("Content-Type", string(types.MergePatchType)).Body(patch))
	if err != nil {
		return nil, err
	}
	// If somebody asks again meanwhile, the answer to their request serves too.
	return client.Await(ctx, name, func(s *v1.AllowlistSynchronizer) bool {
		handled := s.Status.LastHandledSyncRequest
		return s.Status.ObservedGeneration == s.Generation && handled != "" &&
			(handled == requested.Annotations[v1.SyncRequestAnnotation] || handled == s.Annotations[v1.SyncRequestAnnotation])
	})
}
