// Package harness runs the whole stack on loopback for the tests, the demo, the
// sandbox and the benchmark: a real kube-apiserver and etcd, fake-gcs-server,
// and the manager as its own process.
package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

// Path returns the absolute path of a file in the repository.
func Path(elements ...string) string {
	_, self, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(self), "..", ".."}, elements...)...)
}

// Run returns a command's standard output. Its error includes the standard error.
func Run(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, strings.TrimSpace(stderr.String()))
	}
	return string(out), err
}

// Tool returns the directory of a tool from hack/tool.sh, which installs it if need be.
func Tool(name string) (string, error) {
	dir, err := Run(exec.Command(Path("hack", "tool.sh"), name))
	return strings.TrimSpace(dir), err
}

// Build compiles a program in cmd/ into dir: with the race detector if the
// caller has it, and otherwise as a release is built.
func Build(program, dir string) (string, error) {
	binary := filepath.Join(dir, program)
	cmd := exec.Command("go", "build", "-o", binary)
	cmd.Dir = Path("cmd", program)
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		cmd.Args = append(cmd.Args, "-race")
	} else {
		cmd.Args = append(cmd.Args, "-tags=disable_grpc_modules")
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	_, err := Run(cmd)
	return binary, err
}
