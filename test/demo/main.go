// Command demo shows the operator at work, and fails if any step does not happen.
package main

import (
	"context"
	"errors"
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
	d.say("In a namespace that enforces allowlists, a privileged pod is refused, with the reason.")
	d.kubectl("label", "namespace", "default", "allowlistsync.io/mode=enforce")
	if d.err != nil {
		return
	}
	pod := []string{"run", "debugger", "--privileged", "--image=registry.example/debugger:1.0"}
	d.err = harness.Poll(d.ctx, time.Minute, func() error {
		if _, err := d.Kubectl("", append(pod, "--dry-run=server")...); err == nil {
			return errors.New("the pod was not refused")
		}
		return nil
	})
	out, err := d.Command(filepath.Join(d.Assets, "kubectl"), pod...).CombinedOutput()
	fmt.Printf("\n$ kubectl %s\n%s", strings.Join(pod, " "), out)
	if err == nil || !strings.Contains(string(out), "violates autogke-disallow-privilege") {
		d.err = errors.New("the pod was not refused with an explanation")
	}

	d.say("Its allowlist is uploaded. Once that has synced, the same pod is admitted.")
	d.Mirror.Storage.Put("example/debugger.yaml", harness.Allowlist("debugger", "registry.example/debugger"))
	d.kubectl("allowlist", "wait", "allowlist/debugger", "example")
	d.kubectl(pod...)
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
