// Package server runs the gate in the manager. It stands apart so that the kubectl plugin does not link the manager.
package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/follow"
	"github.com/allowlistsync/allowlistsync/internal/gate"
)

// Options configures the gate.
type Options struct {
	gate.CacheOptions
	// Address is host:port, or empty for only the Events.
	Address string
	// Details and Count are as for gate.NewHandler.
	Details bool
	Count   func(kind, result string)
}

// Setup has every replica serve the gate, and the leader record its Events.
func Setup(ctx context.Context, mgr manager.Manager, o Options) error {
	reader, err := gate.NewClient(mgr.GetConfig())
	if err != nil {
		return err
	}
	o.Report = logTo(mgr.GetLogger().WithName("gate"))
	cache := gate.NewCache(ctx, reader, o.CacheOptions)
	if !o.Google {
		// Sharing the controller's watches halves what each write costs the API server.
		err := errors.Join(
			feed(ctx, mgr, cache.Feed(gate.Synchronizer), &v1.AllowlistSynchronizer{}, gate.FromSynchronizer),
			feed(ctx, mgr, cache.Feed(gate.Allowlist), &v1.WorkloadAllowlist{}, gate.FromAllowlist))
		if err != nil {
			return err
		}
	}
	cache.Watch(append([]gate.Kind{gate.Synchronizer, gate.Allowlist}, gate.ArgoKinds...)...)

	recorder := mgr.GetEventRecorder("allowlistsync")
	err = errors.Join(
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
	if err != nil || o.Address == "" {
		return err
	}
	return mgr.Add(&manager.Server{Name: "gate", ShutdownTimeout: new(2 * time.Second), Server: &http.Server{
		Addr:    o.Address,
		Handler: gate.NewHandler(cache, o.Details, o.Count),
		// Held requests are answered as soon as the manager is told to stop.
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		WriteTimeout:      gate.MaxWait + 30*time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    16 << 10,
	}})
}

func logTo(log logr.Logger) func(gate.Ref, gate.Reason, error) {
	return func(scope gate.Ref, reason gate.Reason, err error) {
		switch log := log.WithValues("kind", scope.Kind); reason {
		case gate.Met:
			log.Info("Watching")
		case gate.NotInstalled:
			log.Info("Not installed; it will be watched once it is")
		default:
			log.Error(err, "Cannot list; gates that depend on this kind stay closed")
		}
	}
}

// feed also makes the manager's watch of the kind run on a standby.
func feed[T client.Object](ctx context.Context, mgr manager.Manager, to *gate.Feed, kind T, summarise func(T) *gate.Object) error {
	loaded, err := follow.Changes(ctx, mgr.GetCache(), kind, func(o T, _ bool) { to.Put(summarise(o)) }, func(o T) { to.Remove(summarise(o).Ref) })
	if err != nil {
		return err
	}
	go func() {
		select {
		case <-loaded:
			to.Synced()
		case <-ctx.Done():
		}
	}()
	return nil
}
