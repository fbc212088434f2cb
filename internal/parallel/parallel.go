// Package parallel spreads work that needs only processors over all of them.
package parallel

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"
)

// Each calls f with every index below n, and returns the error of the first that fails.
func Each(n int, f func(i int) error) error {
	errs := make([]error, n)
	var (
		workers sync.WaitGroup
		taken   atomic.Int64
	)
	work := func() {
		for i := int(taken.Add(1)) - 1; i < n; i = int(taken.Add(1)) - 1 {
			errs[i] = f(i)
		}
	}
	// Few goroutines do much each, since one that starts anew has to grow its stack anew.
	for range min(n, runtime.GOMAXPROCS(0)) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
	return cmp.Or(errs...)
}

// Map returns f of each input, or the error of the first that fails.
func Map[In, Out any](inputs []In, f func(In) (Out, error)) ([]Out, error) {
	outputs := make([]Out, len(inputs))
	err := Each(len(inputs), func(i int) (err error) {
		outputs[i], err = f(inputs[i])
		return err
	})
	return outputs, err
}
