package main

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/admission"
	"github.com/allowlistsync/allowlistsync/internal/inforce"
)

func setupWebhook(ctx context.Context, mgr manager.Manager, config *rest.Config, o *options) error {
	informer, err := mgr.GetCache().GetInformer(ctx, &v1.WorkloadAllowlist{})
	if err != nil {
		return err
	}
	source, err := inforce.NewSource(ctx, informer.(toolscache.SharedInformer), config, o.mirrors)
	if err != nil {
		return err
	}
	exportViewAge(source.Age)
	o.webhook.Namespace = o.namespace
	return errors.Join(mgr.Add(everyReplica(source.Run)), admission.Setup(ctx, mgr, config, source, o.webhook))
}
