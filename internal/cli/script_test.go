package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// TestScripts runs the examples in testdata. In them, "exit N ARGS" runs the plugin and expects that exit code.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: map[string]func(*testscript.TestScript, bool, []string){
		"exit": func(ts *testscript.TestScript, _ bool, args []string) {
			got := 0
			var exited *exec.ExitError
			if err := ts.Exec("kubectl-allowlist", args[1:]...); errors.As(err, &exited) {
				got = exited.ExitCode()
			} else {
				ts.Check(err)
			}
			if strconv.Itoa(got) != args[0] {
				ts.Fatalf("the exit code is %d", got)
			}
		},
	}, Setup: func(env *testscript.Env) error {
		env.Setenv("GORACE", "atexit_sleep_ms=0")
		return nil
	}})
}

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"kubectl-allowlist": func() {
		os.Exit(Run(context.Background(), os.Args[1:], genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
	}})
}
