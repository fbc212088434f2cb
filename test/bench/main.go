// Command bench measures the built programs against a real API server, beside
// the floor that the API server sets and the peers that FLUX_DIR, KYVERNO_DIR and GATEKEEPER_DIR hold.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const bucketLatency = 20 * time.Millisecond

// bench is the stack that every case shares.
type bench struct {
	*harness.Stack
	ctx     context.Context
	storage *harness.Storage
	// uploaded has the content of each file in the bucket.
	uploaded map[string]string
	runs     int
	fluxDir  string
	// serial keeps names apart, so that nothing is cached from one run to the next.
	serial int
}

type benchCase struct {
	name string
	run  func(*bench)
}

func main() {
	pattern := flag.String("cases", "", "a pattern that picks cases by name")
	runs := flag.Int("runs", 3, "how many runs each median is taken from")
	flag.Parse()
	if err := run(regexp.MustCompile(*pattern), *runs); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(pattern *regexp.Regexp, runs int) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case failure:
			err = p.error
		default:
			panic(p)
		}
	}()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b := &bench{Stack: must(harness.StartStack()), ctx: ctx, runs: runs, fluxDir: os.Getenv("FLUX_DIR")}
	defer b.Stop()
	if b.fluxDir != "" {
		check(b.InstallCRDs(b.fluxDir))
	}

	fmt.Printf("%d cores, %s, medians of at least %d, %s of bucket latency.\n\n", runtime.NumCPU(), runtime.Version(), runs, bucketLatency)
	fmt.Println("| Case | allowlistsync | Compared with | Ratio | Requests |\n|---|---|---|---|---|")
	for _, c := range slices.Concat(syncCases, storeCases, gateCases, admissionCases, pluginCases) {
		if pattern.MatchString(c.name) {
			b.withStorage(store.GCS, c.run)
		}
	}
	return nil
}

func (b *bench) withStorage(kind store.Kind, run func(*bench)) {
	b.storage, b.uploaded = must(harness.StartStorage(kind)), map[string]string{}
	defer b.storage.Stop()
	b.storage.SetLatency(bucketLatency)
	run(b)
}

func (b *bench) uniqueName() string {
	b.serial++
	return fmt.Sprintf("r%d", b.serial)
}

// failure unwinds a case, so that its deferred calls stop its processes.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
