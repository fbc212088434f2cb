package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// Local is the stack that the demo and the sandbox show.
type Local struct {
	*Stack
	Mirror  *Mirror
	Manager *Manager
}

// RunLocal starts the stack with dir in its bucket, calls use, cleans up, and
// exits. use's context ends on SIGINT, SIGTERM or SIGHUP.
func RunLocal(dir string, use func(context.Context, *Local) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := runLocal(ctx, dir, use)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func runLocal(ctx context.Context, dir string, use func(context.Context, *Local) error) error {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("%q is not a directory", dir)
	}
	storage, err := StartStorage(store.GCS)
	if err != nil {
		return err
	}
	defer storage.Stop()
	local := &Local{Mirror: &Mirror{Storage: storage, Dir: dir}}
	if _, err := local.Mirror.Update(); err != nil {
		return err
	}
	fmt.Println("Starting kube-apiserver, etcd, a fake bucket and the manager...")
	if local.Stack, err = StartStack(); err != nil {
		return err
	}
	defer local.Stop()
	if local.Manager, err = local.StartManager(ctx, ManagerOptions{Storage: storage, Webhook: true, Flags: []string{"--poll-interval=1s", "--gate-details"}}); err != nil {
		return err
	}
	defer local.Manager.Kill()
	if err := errors.Join(local.createNamespaces(ctx), local.CheckNamespaceLabels(ctx), local.Enforce(ctx, local.Manager.Webhook)); err != nil {
		return err
	}
	// It has served to find that the webhook is in force, and would only puzzle a user.
	if _, err := local.Kubectl("", "label", "namespace", "probe", v1.ModeLabel+"-"); err != nil {
		return err
	}
	return use(ctx, local)
}

// createNamespaces makes those of the samples. No controller runs that would give them a service account.
func (l *Local) createNamespaces(ctx context.Context) error {
	_, err := l.Kubectl("", "apply", "-f", Path("config", "samples", "namespaces.yaml"))
	for _, name := range []string{"default", "monitoring", "tenant"} {
		err = errors.Join(err, l.CreateNamespace(ctx, name, "", ""))
	}
	return err
}
