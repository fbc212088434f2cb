// Command sandbox runs a local cluster and the manager, with a directory as the bucket.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/allowlistsync/allowlistsync/internal/text"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: make sandbox DIR=./my-allowlists")
		os.Exit(2)
	}
	harness.RunLocal(os.Args[1], serve)
}

func serve(ctx context.Context, local *harness.Local) error {
	fmt.Printf(`
The sandbox is up, with %s mirrored into gs://%s. In another terminal:

  export KUBECONFIG=%s
  export PATH=%s:%s:$PATH
  kubectl get allowlistsynchronizers,workloadallowlists

The namespaces monitoring and tenant are enforced. With the sample bucket, the same
pod is admitted in one and refused in the other:

  kubectl apply -f config/samples/synchronizer.yaml
  kubectl allowlist wait example
  kubectl apply -f config/samples/workload.yaml
  kubectl apply -f config/samples/tenant-workload.yaml

The gate is at %s/v1/gates/, and the manager logs to %s.
There are no nodes, so pods never start. Ctrl-C stops it all.

`, local.Mirror.Dir, harness.DefaultBucket, local.Kubeconfig, local.Dir, local.Assets, local.Manager.Gate, local.Manager.LogFile)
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
