package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/crds"
)

// crdInterval is how soon it is noticed that an upgrade of GKE has replaced the CRDs.
const crdInterval = time.Minute

var errGooglesCRDs = errors.New("the CRDs are Google's, so Google's controller syncs this cluster; run with --observe-only (in the chart, observeOnly=true)")

// everyReplica is a task that needs no leadership.
type everyReplica func(context.Context) error

func (f everyReplica) Start(ctx context.Context) error { return f(ctx) }

func (everyReplica) NeedLeaderElection() bool { return false }

func checkCRDs(mgr manager.Manager) error {
	for _, kind := range []string{v1.AllowlistSynchronizerKind, v1.WorkloadAllowlistKind} {
		_, err := mgr.GetRESTMapper().RESTMapping(v1.GroupVersion.WithKind(kind).GroupKind(), v1.GroupVersion.Version)
		if meta.IsNoMatchError(err) {
			return fmt.Errorf("the CRD for %s (%s) is not installed; run: kubectl apply -f config/crd", kind, v1.GroupVersion)
		}
		if err != nil {
			return fmt.Errorf("cannot reach the API server at %s: %w", mgr.GetConfig().Host, err)
		}
	}
	return nil
}

// refuseGooglesCRDs fails if the CRDs are Google's, and stops the manager if they
// become so. Two controllers would fight over every status.
func refuseGooglesCRDs(ctx context.Context, mgr manager.Manager) error {
	client, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	google, err := crds.AreGoogles(ctx, client.RESTClient())
	if err != nil {
		return err
	}
	if google {
		return errGooglesCRDs
	}
	return mgr.Add(everyReplica(func(ctx context.Context) error {
		// A failure to tell changes nothing.
		_ = wait.PollUntilContextCancel(ctx, crdInterval, false, func(ctx context.Context) (bool, error) {
			google, _ = crds.AreGoogles(ctx, client.RESTClient())
			return google, nil
		})
		if google {
			return errGooglesCRDs
		}
		return nil
	}))
}
