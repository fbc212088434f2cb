package main

import (
	"context"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// follow passes on each change to a kind from the manager's cache, which thereby
// runs on standbys too. loaded reports whether every object has been passed on.
func follow[T client.Object](ctx context.Context, mgr manager.Manager, kind T, put, remove func(T)) (loaded func() bool, err error) {
	informer, err := mgr.GetCache().GetInformer(ctx, kind)
	if err != nil {
		return nil, err
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { put(object.(T)) },
		UpdateFunc: func(_, object any) { put(object.(T)) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			remove(object.(T))
		},
	})
	if err != nil {
		return nil, err
	}
	return registration.HasSynced, nil
}
