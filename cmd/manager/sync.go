package main

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/allowlistsync/allowlistsync/controllers"
	"github.com/allowlistsync/allowlistsync/gcs"
)

func setupSync(ctx context.Context, mgr manager.Manager, o *options) error {
	o.storage.Observe = bucketRequests
	store, err := gcs.NewClient(ctx, o.storage)
	if err != nil {
		return err
	}
	controller, err := controllers.Setup(mgr, store, o.sync)
	if err != nil {
		return err
	}
	o.webhook.OnObjection = controller.LookForNewFiles
	if o.subscription == "" {
		return nil
	}
	// Like the controller this runs only on the leader, so a standby takes no messages from it.
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		gcs.Subscribe(ctx, o.subscription, controller.Notify, func(err error) {
			notificationErrors.Inc()
			mgr.GetLogger().Error(err, "Cannot receive notifications; polling carries on", "subscription", o.subscription)
		})
		return nil
	}))
}
