package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/admission"
)

// versionInterval is how soon an upgrade of the control plane is noticed.
const versionInterval = 5 * time.Minute

// everyReplica is a task that needs no leadership.
type everyReplica func(context.Context) error

func (f everyReplica) Start(ctx context.Context) error { return f(ctx) }

func (everyReplica) NeedLeaderElection() bool { return false }

func setupWebhook(ctx context.Context, mgr manager.Manager, o *options) error {
	store := admission.NewStore(mgr.GetAPIReader())
	loaded, err := follow(ctx, mgr, &v1.WorkloadAllowlist{}, store.Put, store.Remove)
	if err != nil {
		return err
	}
	if err := followClusterVersion(ctx, mgr, store); err != nil {
		return err
	}

	host, port, _ := net.SplitHostPort(o.webhookAddress)
	settings := webhook.Options{Host: host, CertDir: o.webhookCertDir}
	if settings.Port, err = strconv.Atoi(port); err != nil {
		return fmt.Errorf("--webhook-bind-address: %w", err)
	}
	server := webhook.NewServer(settings)
	for path, enforce := range map[string]bool{"/enforce": true, "/warn": false} {
		server.Register(path, &webhook.Admission{Handler: &admission.Handler{
			Store: store, Enforce: enforce, OwnNamespace: o.namespace, Loaded: loaded, Count: admissionDecisions,
		}})
	}
	started := server.StartedChecker()
	err = mgr.AddReadyzCheck("webhook", func(r *http.Request) error {
		if !loaded() {
			return errors.New("the allowlists have not been loaded")
		}
		return started(r)
	})
	if err != nil {
		return err
	}

	loadCertificate := func() error {
		_, err := tls.LoadX509KeyPair(filepath.Join(o.webhookCertDir, "tls.crt"), filepath.Join(o.webhookCertDir, "tls.key"))
		return err
	}
	if !o.webhookSelfSign {
		if err := loadCertificate(); err != nil {
			return fmt.Errorf("--webhook-cert-dir: %w", err)
		}
		return mgr.Add(everyReplica(server.Start))
	}
	return errors.Join(admission.ManageCertificate(mgr, o.namespace, o.webhookCertDir), mgr.Add(everyReplica(func(ctx context.Context) error {
		go admission.CopyCertificate(ctx, mgr.GetAPIReader(), o.namespace, o.webhookCertDir, func(err error) {
			mgr.GetLogger().Error(err, "Cannot read the webhook's certificate")
		})
		for loadCertificate() != nil {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(100 * time.Millisecond):
			}
		}
		return server.Start(ctx)
	})))
}

func followClusterVersion(ctx context.Context, mgr manager.Manager, store *admission.Store) error {
	client, err := discovery.NewDiscoveryClientForConfig(mgr.GetConfig())
	if err != nil {
		return err
	}
	read := func() error {
		info, err := client.ServerVersion()
		if err != nil {
			return fmt.Errorf("reading the cluster's version: %w", err)
		}
		parsed, err := version.ParseGeneric(info.GitVersion)
		if err == nil {
			store.SetClusterVersion(parsed)
		}
		return err
	}
	go func() {
		_ = wait.PollUntilContextCancel(ctx, versionInterval, false, func(context.Context) (bool, error) {
			if err := read(); err != nil {
				mgr.GetLogger().Error(err, "Going on with the version last read")
			}
			return false, nil
		})
	}()
	return read()
}
