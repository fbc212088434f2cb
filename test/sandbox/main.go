// Command sandbox runs a local cluster and the manager, with a directory as the bucket.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/allowlistsync/allowlistsync/internal/text"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: make sandbox DIR=./my-allowlists")
		os.Exit(2)
	}
	harness.RunLocal(os.Args[1], func(ctx context.Context, local *harness.Local) error { return serve(ctx, local, os.Args[2]) })
}

func serve(ctx context.Context, local *harness.Local, envFile string) error {
	env := fmt.Sprintf("export KUBECONFIG=%q KUBECACHEDIR=%q GATE=%q PATH=%q:%q:\"$PATH\"\n",
		local.Kubeconfig, filepath.Join(local.Dir, "cache"), local.Manager.Gate, local.Dir, local.Assets)
	if err := os.WriteFile(envFile, []byte(env), 0o600); err != nil {
		return err
	}
	defer os.Remove(envFile)
	fmt.Printf(`
The sandbox is up, with %s mirrored into gs://%s. In another terminal:

  . %s
  kubectl get allowlistsynchronizers,workloadallowlists

The namespaces monitoring and tenant are enforced. With the sample bucket, the same
pod is admitted in one and refused in the other:

  kubectl apply -f config/samples/synchronizer.yaml
  kubectl allowlist wait example
  kubectl apply -f config/samples/workload.yaml
  kubectl apply -f config/samples/tenant-workload.yaml

The gate is at $GATE/v1/gates/, and the manager logs to %s.
There are no nodes, so pods never start. docs/tutorial.md is a tour. Ctrl-C stops it all.

`, local.Mirror.Dir, harness.DefaultBucket, envFile, local.Manager.LogFile)
	for lastError := ""; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-local.Manager.Done():
			if ctx.Err() != nil {
				continue
			}
			return fmt.Errorf("the manager ended:\n%s", local.Manager.Log())
		case <-time.After(300 * time.Millisecond):
		}
		changed, err := local.Mirror.Update()
		if err != nil && err.Error() != lastError {
			fmt.Println("cannot mirror:", text.Printable(err.Error()))
		}
		lastError = fmt.Sprint(err)
		for _, name := range changed {
			fmt.Println("mirrored", text.Printable(name))
		}
	}
}
