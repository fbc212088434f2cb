package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/controllers"
	"github.com/allowlistsync/allowlistsync/internal/version"
)

// Authentication of metrics requests.
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

func run(ctx context.Context, o *options) error {
	logger := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: o.logLevel}))
	log.SetLogger(logger)
	klog.SetLogger(logger)

	// The chart can only pass the container's own limit as GOMEMLIMIT, and the collector needs room to act before that.
	debug.SetMemoryLimit(debug.SetMemoryLimit(-1) / 5 * 4)

	config, err := restConfig(o)
	if err != nil {
		return err
	}
	mgr, err := newManager(config, o)
	if err != nil {
		return err
	}
	if err := checkCRDs(mgr); err != nil {
		return err
	}
	if !o.observeOnly {
		if err := refuseGooglesCRDs(ctx, mgr); err != nil {
			return err
		}
		if err := setupSync(ctx, mgr, o); err != nil {
			return err
		}
	}
	if err := setupGate(ctx, mgr, o); err != nil {
		return err
	}
	if o.webhook.Address != off {
		if err := setupWebhook(ctx, mgr, config, o); err != nil {
			return err
		}
	}
	logger.Info("Starting", "version", version.String())
	return mgr.Start(ctx)
}

func restConfig(o *options) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster to connect to: set --kubeconfig or KUBECONFIG, or run in a pod")
	}
	if err == nil && o.namespace == "" {
		o.namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	config.UserAgent = "allowlistsync/" + version.String()
	// The workers bound the requests, and the API server's fairness rules do the rest.
	config.QPS = -1
	config.DisableCompression = true
	return config, nil
}

// newManager leaves config as it is. With leader election, the manager's own copy writes only while it leads.
func newManager(config *rest.Config, o *options) (_ manager.Manager, err error) {
	config = rest.CopyConfig(config)
	var lock resourcelock.Interface
	if o.leaderElect {
		if o.sync.Lease, err = controllers.NewLease(config, o.namespace); err != nil {
			return nil, err
		}
		lock = o.sync.Lease
		config.Wrap(o.sync.Lease.Fence)
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(v1.AddToScheme(scheme), corev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	metrics := metricsserver.Options{BindAddress: o.metricsAddress, SecureServing: o.metricsSecure}
	if o.metricsSecure {
		metrics.FilterProvider = filters.WithAuthenticationAndAuthorization
	}
	mgr, err := manager.New(config, manager.Options{
		Scheme:                              scheme,
		Cache:                               cache.Options{DefaultTransform: controllers.Trim, ReaderFailOnMissingInformer: true},
		Metrics:                             metrics,
		HealthProbeBindAddress:              o.probeAddress,
		LeaderElection:                      o.leaderElect,
		LeaderElectionID:                    controllers.LeaseName,
		LeaderElectionResourceLockInterface: lock,
		LeaseDuration:                       new(controllers.LeaseDuration),
		RenewDeadline:                       new(controllers.RenewDeadline),
		LeaderElectionReleaseOnCancel:       true,
		GracefulShutdownTimeout:             new(10 * time.Second),
	})
	if err != nil {
		return nil, err
	}
	return mgr, mgr.AddHealthzCheck("ping", healthz.Ping)
}
