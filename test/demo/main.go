// Command demo shows the operator at work, and fails if any step does not happen.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const (
	shipperFile = "example/log-shipper/v1/log-shipper.yaml"
	newFile     = "example/tracer.yaml"
	fileTable   = `jsonpath={range .status.managedAllowlistStatus[*]}{.phase}{"\t"}{.filePath}{"\t"}{.lastError}{"\n"}{end}`
)

func main() {
	harness.RunLocal(harness.Path("config", "samples", "bucket"), func(ctx context.Context, local *harness.Local) error {
		d := &demo{Local: local, ctx: ctx}
		d.sync()
		d.enforce()
		if d.err == nil {
			fmt.Println("\nEvery step happened. Cleaning up.")
		}
		return d.err
	})
}

// demo skips every step after the first error.
type demo struct {
	*harness.Local
	ctx context.Context
	err error
}

func (d *demo) sync() {
	storage := d.Mirror.Storage
	shipper, err := os.ReadFile(harness.Path("config", "samples", "bucket", shipperFile))
	d.err = err

	d.say("A synchronizer installs the bucket's files.")
	d.kubectl("apply", "-f", "config/samples/synchronizer.yaml")
	d.kubectl("wait", "--for=condition=Ready", "allowlistsynchronizer/example")
	d.expect(v1.PhaseInstalled, v1.PhaseInstalled)
	d.kubectl("get", "workloadallowlists")

	d.say("Somebody uploads an update with a typo, and a new file with a broken pattern.")
	storage.Put(shipperFile, strings.Replace(string(shipper), "readOnly", "readonly", 1))
	storage.Put(newFile, harness.Allowlist("tracer", "^registry.example/(tracer$"))
	d.expect(v1.PhaseStale, v1.PhaseInstalled, v1.PhaseFailed)
	d.say("The last good version stays installed.")
	d.kubectl("get", "workloadallowlist", "log-shipper-v1")

	d.say("Both files are mended, and the synchronizer recovers by itself.")
	storage.Put(shipperFile, string(shipper))
	storage.Put(newFile, harness.Allowlist("tracer", "registry.example/tracer"))
	d.expect(v1.PhaseInstalled, v1.PhaseInstalled, v1.PhaseInstalled)
	d.kubectl("get", "workloadallowlists")
}

func (d *demo) enforce() {
	debugger := func(namespace string) []string {
		return []string{"run", "debugger", "-n", namespace, "--privileged", "--image=registry.example/debugger:1.0"}
	}
	d.say("The namespaces monitoring and tenant are enforced. A privileged pod is refused, with the reason.")
	d.refused("violates autogke-disallow-privilege", debugger("monitoring")...)

	d.say("Its allowlist is uploaded. That alone admits it nowhere.")
	d.Mirror.Storage.Put("example/debugger.yaml", harness.Allowlist("debugger", "registry.example/debugger"))
	d.kubectl("allowlist", "wait", "allowlist/debugger", "example")
	d.refused("has not been granted it", debugger("monitoring")...)

	d.say("An administrator grants it to monitoring. The tenant is still refused.")
	d.kubectl("annotate", "namespace", "monitoring", "--overwrite", "allowlistsync.io/allowlists=log-shipper-*,debugger")
	d.kubectl(debugger("monitoring")...)
	d.refused("has not been granted it", debugger("tenant")...)

	d.say("A file can name its namespaces instead, as node-monitor does. No grant widens that.")
	d.kubectl("apply", "-f", "config/samples/workload.yaml")
	d.refused("its file limits it to other namespaces", "apply", "-f", "config/samples/tenant-workload.yaml")
}

// refused runs kubectl, which must fail for that cause.
func (d *demo) refused(cause string, args ...string) {
	if d.err != nil {
		return
	}
	out, err := d.Command(filepath.Join(d.Assets, "kubectl"), args...).CombinedOutput()
	fmt.Printf("\n$ kubectl %s\n%s", strings.Join(args, " "), out)
	if err == nil || !strings.Contains(string(out), cause) {
		d.err = fmt.Errorf("the pod was not refused with %q", cause)
	}
}

func (d *demo) say(line string) {
	if d.err == nil {
		fmt.Printf("\n# %s\n", line)
	}
}

func (d *demo) kubectl(args ...string) {
	if d.err != nil {
		return
	}
	shown := slices.Clone(args)
	if i := slices.Index(shown, fileTable); i >= 0 {
		shown[i] = "'" + fileTable + "'"
	}
	var out string
	out, d.err = d.Kubectl("", args...)
	fmt.Printf("\n$ kubectl %s\n%s", strings.Join(shown, " "), out)
}

// expect waits until the files have these phases, then shows them.
func (d *demo) expect(want ...v1.Phase) {
	if d.err != nil {
		return
	}
	d.err = harness.Poll(d.ctx, time.Minute, func() error {
		var sync v1.AllowlistSynchronizer
		if err := d.Client.Get(d.ctx, client.ObjectKey{Name: "example"}, &sync); err != nil {
			return err
		}
		var got []v1.Phase
		for _, entry := range sync.Status.ManagedAllowlistStatus {
			got = append(got, entry.Phase)
		}
		ready := !slices.Contains(want, v1.PhaseFailed)
		if !slices.Equal(got, want) || harness.Ready(&sync) != ready {
			return fmt.Errorf("want phases %v with Ready=%t, have %v with Ready=%t", want, ready, got, harness.Ready(&sync))
		}
		return nil
	})
	d.kubectl("get", "allowlistsynchronizers")
	d.kubectl("get", "allowlistsynchronizer", "example", "-o", fileTable)
}
