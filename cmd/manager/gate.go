package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/gate"
)

// setupGate serves the gate on every replica, and has the leader record its Events.
func setupGate(ctx context.Context, mgr manager.Manager, o *options) error {
	reader, err := gate.NewClient(mgr.GetConfig())
	if err != nil {
		return err
	}
	cache := gate.NewCache(ctx, reader, gate.CacheOptions{Report: func(scope gate.Ref, reason gate.Reason, err error) {
		switch logger := mgr.GetLogger().WithName("gate").WithValues("kind", scope.Kind); reason {
		case gate.Met:
			logger.Info("Watching")
		case gate.NotInstalled:
			logger.Info("Not installed; it will be watched once it is")
		default:
			logger.Error(err, "Cannot list; gates that depend on this kind stay closed")
		}
	}})
	if !o.observeOnly {
		// Sharing the controller's watches halves what each write costs the API server.
		err = errors.Join(
			feed(ctx, mgr, cache.Feed(gate.Synchronizer), &v1.AllowlistSynchronizer{}, gate.FromSynchronizer),
			feed(ctx, mgr, cache.Feed(gate.Allowlist), &v1.WorkloadAllowlist{}, func(a *v1.WorkloadAllowlist) *gate.Object {
				return gate.FromAllowlist(&metav1.PartialObjectMetadata{ObjectMeta: a.ObjectMeta})
			}))
	}
	cache.Watch(append([]gate.Kind{gate.Synchronizer, gate.Allowlist}, gate.ArgoKinds...)...)

	recorder := mgr.GetEventRecorder("allowlistsync")
	err = errors.Join(err,
		mgr.AddReadyzCheck("caches", func(*http.Request) error {
			if !cache.Loaded(gate.Synchronizer, gate.Allowlist) {
				return errors.New("the caches have not synced")
			}
			return nil
		}),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			gate.Announce(ctx, cache, recorder)
			return nil
		})))
	if err != nil || o.gateAddress == off {
		return err
	}
	return mgr.Add(&manager.Server{Name: "gate", ShutdownTimeout: new(2 * time.Second), Server: &http.Server{
		Addr:    o.gateAddress,
		Handler: gate.NewHandler(cache, gateAnswers),
		// Held requests are answered as soon as the manager is told to stop.
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		WriteTimeout:      gate.MaxWait + 30*time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    16 << 10,
	}})
}

func feed[T client.Object](ctx context.Context, mgr manager.Manager, to *gate.Feed, kind T, summarise func(T) *gate.Object) error {
	loaded, err := follow(ctx, mgr, kind, func(o T) { to.Put(summarise(o)) }, func(o T) { to.Remove(summarise(o).Ref) })
	if err != nil {
		return err
	}
	go func() {
		if toolscache.WaitForCacheSync(ctx.Done(), loaded) {
			to.Synced()
		}
	}()
	return nil
}
