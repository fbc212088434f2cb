// Package harness runs the whole stack on loopback for the tests, the demo, the
// sandbox and the benchmark: a real kube-apiserver and etcd, fake-gcs-server
// or MinIO, and the manager as its own process.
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
// caller has it, and otherwise as BuildRelease does.
func Build(program, dir string) (string, error) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return build(program, dir, "CGO_ENABLED=1", "-race")
	}
	return BuildRelease(program, dir)
}

// BuildRelease compiles a program in cmd/ into dir as a release is built.
func BuildRelease(program, dir string, flags ...string) (string, error) {
	return build(program, dir, "CGO_ENABLED=0", append(flags, "-tags=disable_grpc_modules")...)
}

func build(program, dir, env string, flags ...string) (string, error) {
	binary := filepath.Join(dir, program)
	cmd := exec.Command("go", append([]string{"build", "-o", binary}, flags...)...)
	cmd.Dir, cmd.Env = Path("cmd", program), append(os.Environ(), env)
	_, err := Run(cmd)
	return binary, err
}
