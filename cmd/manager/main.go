// Command manager is the allowlistsync operator.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/allowlistsync/allowlistsync/internal/text"
	"github.com/allowlistsync/allowlistsync/internal/version"
)

func main() {
	options, err := parseFlags(os.Args[1:])
	switch {
	case errors.Is(err, pflag.ErrHelp):
	case err != nil:
		exit(2, err)
	case options.version:
		fmt.Println("allowlistsync", version.String())
	default:
		if err := run(signals.SetupSignalHandler(), options); err != nil {
			exit(1, err)
		}
	}
}

func exit(code int, err error) {
	fmt.Fprintln(os.Stderr, "manager:", text.Printable(err.Error()))
	os.Exit(code)
}
