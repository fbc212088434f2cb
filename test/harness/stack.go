package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

// DefaultBucket is the manager's --bucket.
const DefaultBucket = "allowlists"

// Stack is a cluster with the CRDs and the role installed, and the built programs.
type Stack struct {
	*Cluster
	ManagerBinary, PluginBinary string
}

// StartStack builds the programs and starts the cluster.
func StartStack() (*Stack, error) {
	cluster, err := StartCluster()
	if err != nil {
		return nil, err
	}
	stack := &Stack{Cluster: cluster}
	var managerErr, pluginErr error
	stack.ManagerBinary, managerErr = Build("manager", cluster.Dir)
	stack.PluginBinary, pluginErr = Build("kubectl-allowlist", cluster.Dir)
	if err := errors.Join(managerErr, pluginErr, cluster.Install()); err != nil {
		cluster.Stop()
		return nil, err
	}
	return stack, nil
}

// Another starts an empty cluster for the same programs.
func (s *Stack) Another() (*Stack, error) {
	cluster, err := StartCluster()
	if err != nil {
		return nil, err
	}
	// kubectl finds the plugin there.
	if err := os.Symlink(s.PluginBinary, filepath.Join(cluster.Dir, filepath.Base(s.PluginBinary))); err != nil {
		cluster.Stop()
		return nil, err
	}
	return &Stack{cluster, s.ManagerBinary, s.PluginBinary}, nil
}

// RunTests is the TestMain of a package whose tests need a stack.
func RunTests(m *testing.M, stack **Stack) {
	started, err := StartStack()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer started.Stop()
	*stack = started
	m.Run()
}

// Manager is a running manager.
type Manager struct {
	*Process
	// These are base URLs.
	Probes, Metrics, Gate string
	// Webhook is host:port, if it is on.
	Webhook string
}

// WaitUntilSyncing waits until the manager leads and has loaded the cluster.
func (m *Manager) WaitUntilSyncing(ctx context.Context) error {
	return Poll(ctx, time.Minute, func() error {
		if !strings.Contains(m.Log(), `"Syncing"`) {
			return errors.New("the manager has not begun to sync")
		}
		return nil
	})
}

// ManagerOptions says how to run a manager.
type ManagerOptions struct {
	Storage *Storage
	// Config replaces the cluster's ManagerConfig.
	Config *rest.Config
	// Command replaces the stack's ManagerBinary.
	Command []string
	// AsDeployed replaces all of the harness's flags but the addresses.
	AsDeployed []string
	// Webhook serves the webhook: with the cluster's CertDir or, if AsDeployed is set, an empty directory.
	Webhook bool
	// Flags and Env come last, so they override the harness's own.
	Flags, Env []string
}

// StartManager runs the manager with every server on loopback, and waits until it is ready.
func (s *Stack) StartManager(ctx context.Context, options ManagerOptions) (*Manager, error) {
	if options.Config == nil {
		options.Config = s.ManagerConfig
	}
	kubeconfig, err := s.WriteKubeconfig(options.Config)
	if err != nil {
		return nil, err
	}
	probes, metrics, gate := FreeAddress(), FreeAddress(), FreeAddress()
	var webhook string
	if options.Webhook {
		dir, err := s.CertDir()
		if options.AsDeployed != nil {
			dir, err = os.MkdirTemp(s.Dir, "certificate-")
		}
		if err != nil {
			return nil, err
		}
		webhook = FreeAddress()
		options.Flags = append([]string{"--webhook-bind-address=" + webhook, "--webhook-cert-dir=" + dir}, options.Flags...)
	}
	if options.AsDeployed == nil {
		options.AsDeployed = []string{"--namespace=" + Namespace, "--bucket=" + string(options.Storage.Bucket()), "--metrics-secure=false"}
	}
	if options.Command == nil {
		options.Command = []string{s.ManagerBinary}
	}
	cmd := exec.Command(options.Command[0], slices.Concat(options.Command[1:], options.AsDeployed, []string{
		"--kubeconfig=" + kubeconfig,
		"--health-probe-bind-address=" + probes,
		"--metrics-bind-address=" + metrics,
		"--gate-bind-address=" + gate,
	}, options.Flags)...)
	cmd.Env = append(os.Environ(), options.Storage.Env()...)
	cmd.Env = append(append(cmd.Env, "GORACE=atexit_sleep_ms=0"), options.Env...)
	process, err := Start(s.Dir, cmd)
	if err != nil {
		return nil, err
	}
	m := &Manager{Process: process, Probes: "http://" + probes, Metrics: "http://" + metrics, Gate: "http://" + gate, Webhook: webhook}
	if err := m.WaitFor(ctx, m.Probes+"/readyz"); err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}
