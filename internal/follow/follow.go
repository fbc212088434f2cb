// Package follow passes on what the manager's shared watches deliver.
package follow

import (
	"context"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Changes passes on each change to a kind. initial is set for the objects that
// were there before, and loaded is closed once all of those have been passed on.
func Changes[T client.Object](ctx context.Context, watches cache.Informers, kind T, changed func(object T, initial bool), deleted func(T)) (loaded <-chan struct{}, err error) {
	informer, err := watches.GetInformer(ctx, kind)
	if err != nil {
		return nil, err
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(object any, initial bool) { changed(object.(T), initial) },
		UpdateFunc: func(_, object any) { changed(object.(T), false) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			deleted(object.(T))
		},
	})
	if err != nil {
		return nil, err
	}
	return registration.HasSyncedChecker().Done(), nil
}
