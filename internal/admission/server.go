package admission

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/allowlistsync/allowlistsync/internal/inforce"
)

// Options says how to serve the webhook.
type Options struct {
	// Address is host:port. CertDir has, or with SelfSign gets, tls.crt and tls.key.
	Address, CertDir string
	SelfSign         bool
	// Namespace is the manager's own.
	Namespace string
	// OnObjection is called for each pod or workload that no allowlist admits. It must not block.
	OnObjection func(namespace string)
}

// Setup has every replica serve the webhook. config must let a replica that does not lead write Events.
func Setup(ctx context.Context, mgr manager.Manager, config *rest.Config, source *inforce.Source, o Options) error {
	host, port, _ := net.SplitHostPort(o.Address)
	number, err := strconv.Atoi(port)
	if err != nil {
		return fmt.Errorf("the webhook's port: %w", err)
	}
	api, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	log := mgr.GetLogger().WithName("webhook")
	rv := &reviewer{
		source: source, api: api, log: log, ownNamespace: o.Namespace, onObjection: o.OnObjection,
		recorder: &recorder{api: api, log: log, instance: instanceName(), told: utilcache.NewExpiring()},
	}
	// The API server speaks only HTTP/1.1 to a Service, and HTTP/2 gives any pod more ways to flood the port.
	http1 := func(config *tls.Config) { config.NextProtos = []string{"http/1.1"} }
	s := &server{certDir: o.CertDir, webhook: webhook.NewServer(webhook.Options{Host: host, Port: number, CertDir: o.CertDir, TLSOpts: []func(*tls.Config){http1}})}
	s.webhook.Register("/enforce", rv.handler(true))
	s.webhook.Register("/warn", rv.handler(false))

	if o.SelfSign {
		if err := manageCertificate(ctx, mgr, o.Namespace, o.CertDir); err != nil {
			return err
		}
	} else if err := s.loadCertificate(); err != nil {
		return fmt.Errorf("--webhook-cert-dir: %w", err)
	}
	started := s.webhook.StartedChecker()
	return errors.Join(mgr.Add(s), mgr.AddReadyzCheck("webhook", func(r *http.Request) error {
		if !source.Loaded() {
			return errors.New("the allowlists have not been loaded")
		}
		return started(r)
	}))
}

func instanceName() string {
	host, _ := os.Hostname()
	return "allowlistsync-" + host
}

// server waits for its certificate. Were it a webhook.Server, the manager would start it before what makes that.
type server struct {
	webhook webhook.Server
	certDir string
}

func (*server) NeedLeaderElection() bool { return false }

func (s *server) Start(ctx context.Context) error {
	_ = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) { return s.loadCertificate() == nil, nil })
	if ctx.Err() != nil {
		return nil //nolint:nilerr // It was told to stop.
	}
	return s.webhook.Start(ctx)
}

func (s *server) loadCertificate() error {
	_, err := tls.LoadX509KeyPair(filepath.Join(s.certDir, "tls.crt"), filepath.Join(s.certDir, "tls.key"))
	return err
}
