package main

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/allowlistsync/allowlistsync/controllers"
	"github.com/allowlistsync/allowlistsync/controllers/trust"
	"github.com/allowlistsync/allowlistsync/gcs"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

func (o *options) completeSync() (err error) {
	switch {
	case o.sync.PollInterval <= 0:
		return errors.New("--poll-interval must be above 0")
	case o.sync.SyncTimeout <= 0:
		return errors.New("--sync-timeout must be above 0")
	case o.sync.OrphanGrace < 0:
		return errors.New("--orphan-grace cannot be negative")
	case o.sync.RemovalDeadline < 0:
		return errors.New("--removal-deadline cannot be negative")
	}
	if o.sources.trustedKeys != "" {
		if o.sync.TrustedKeys, err = trust.OpenKeyFile(o.sources.trustedKeys); err != nil {
			return fmt.Errorf("--trusted-keys: %w", err)
		}
	}
	return o.sources.complete(&o.sync)
}

func setupSync(ctx context.Context, mgr manager.Manager, o *options) error {
	stores, err := o.sources.stores(ctx)
	if err != nil {
		return err
	}
	o.sync.Namespace = o.namespace
	controller, err := controllers.Setup(mgr, stores, o.sync)
	if err != nil {
		return err
	}
	o.webhook.OnObjection = controller.LookForNewFiles
	subscription := o.sources.subscription
	if subscription == "" {
		return nil
	}
	// Like the controller this runs only on the leader, so a standby takes no messages from it.
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		notify := func(bucket, name string) { controller.Notify(store.GCS.Bucket(bucket), name) }
		gcs.Subscribe(ctx, subscription, notify, func(err error) {
			notificationErrors.Inc()
			mgr.GetLogger().Error(err, "Cannot receive notifications; polling carries on", "subscription", subscription)
		})
		return nil
	}))
}
