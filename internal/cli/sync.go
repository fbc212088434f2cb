package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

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
	if err != nil && ctx.Err() != nil {
		return nil, no{fmt.Errorf("timed out after %s: %s has not synced; is its controller running?", timeout, name)}
	}
	return synced, err
}

func awaitPoll(ctx context.Context, client *gate.Client, before *v1.AllowlistSynchronizer) (*v1.AllowlistSynchronizer, error) {
	return follow(ctx, client, before, func(s *v1.AllowlistSynchronizer) bool {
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
	return follow(ctx, client, requested, func(s *v1.AllowlistSynchronizer) bool {
		handled := s.Status.LastHandledSyncRequest
		return s.Status.ObservedGeneration == s.Generation && handled != "" &&
			(handled == requested.Annotations[v1.SyncRequestAnnotation] || handled == s.Annotations[v1.SyncRequestAnnotation])
	})
}

// follow watches a synchronizer from one version on, until done accepts one.
func follow(ctx context.Context, client *gate.Client, from *v1.AllowlistSynchronizer, done func(*v1.AllowlistSynchronizer) bool) (*v1.AllowlistSynchronizer, error) {
	// When a watch ends, the next one starts with the object as it then is.
	for version := from.ResourceVersion; ; version = "" {
		body, err := client.Request("GET", synchronizers).Param("watch", "true").Param("resourceVersion", version).
			Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", from.Name).String()).Stream(ctx)
		if err != nil {
			return nil, err
		}
		if found, err := firstAccepted(body, done); found != nil || err != nil {
			return found, err
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// firstAccepted returns nothing if the watch ends first.
func firstAccepted(body io.ReadCloser, done func(*v1.AllowlistSynchronizer) bool) (*v1.AllowlistSynchronizer, error) {
	defer body.Close()
	for stream := json.NewDecoder(body); ; {
		var event struct {
			Type   watch.EventType          `json:"type"`
			Object v1.AllowlistSynchronizer `json:"object"`
		}
		switch ended := stream.Decode(&event) != nil; {
		case ended:
			return nil, nil
		case event.Type == watch.Deleted:
			return nil, no{errors.New("the synchronizer was deleted")}
		case done(&event.Object):
			return &event.Object, nil
		}
	}
}
