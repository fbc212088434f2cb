package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func percentile[T cmp.Ordered](samples []T, p float64) T {
	return slices.Sorted(slices.Values(samples))[int(math.Ceil(p*float64(len(samples))))-1]
}

func median[T cmp.Ordered](samples []T) T { return percentile(samples, 0.5) }

func repeat[T any](n int, f func() T) []T {
	samples := make([]T, n)
	for i := range samples {
		samples[i] = f()
	}
	return samples
}

// mebibytes is resident memory.
type mebibytes float64

// quantity is what a row can show.
type quantity interface{ time.Duration | mebibytes }

func show[T quantity](value T) string {
	d, isTime := any(value).(time.Duration)
	switch {
	case !isTime:
		return fmt.Sprintf("%.0f MiB", float64(value))
	case d >= time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	case d >= 100*time.Millisecond:
		return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
	case d >= time.Millisecond && d < 10*time.Millisecond:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.2g ms", d.Seconds()*1000)
}

// against is another measurement to set ours beside.
type against[T quantity] struct {
	name  string
	value T
}

// row prints one line of the table. A comparison that was not measured is left out.
func row[T quantity](name string, ours T, requests string, others ...against[T]) {
	var values, ratios []string
	for _, other := range others {
		if other.value == 0 {
			continue
		}
		values = append(values, other.name+" "+show(other.value))
		if ratio := float64(other.value) / float64(ours); other.name == "Flux" {
			ratios = append(ratios, fmt.Sprintf("%.1fx better", ratio))
		} else {
			ratios = append(ratios, fmt.Sprintf("%.2fx of it", 1/ratio))
		}
	}
	fmt.Printf("| %s | %s | %s | %s | %s |\n", name, strings.Replace(show(ours), "1e+02", "100", 1), strings.Join(values, "; "), strings.Join(ratios, "; "), requests)
}

func processStat(p *harness.Process) procfs.ProcStat {
	return must(must(procfs.NewProc(p.PID())).Stat())
}

func cpuTime(processes ...*harness.Process) (total time.Duration) {
	for _, p := range processes {
		total += time.Duration(processStat(p).CPUTime() * float64(time.Second))
	}
	return total
}

func resident(processes ...*harness.Process) (total mebibytes) {
	for _, p := range processes {
		total += mebibytes(processStat(p).ResidentMemory()) / (1 << 20)
	}
	return total
}

// peakResident is zero for a process that has ended.
func peakResident(p *harness.Process) mebibytes {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return 0
	}
	status, _ := proc.NewStatus()
	return mebibytes(status.VmHWM) / (1 << 20)
}

var requestSeries = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(workloadallowlists|allowlistsynchronizers)".*subresource="(\w*)",verb="(\w+)".* (\S+)$`)

// apiRequests reads the API server's own count of requests about allowlists and statuses.
func (b *bench) apiRequests() map[string]int {
	metrics := must(must(discovery.NewDiscoveryClientForConfig(b.Config)).RESTClient().Get().AbsPath("/metrics").DoRaw(b.ctx))
	counts := map[string]int{}
	for _, m := range requestSeries.FindAllStringSubmatch(string(metrics), -1) {
		switch n := int(must(strconv.ParseFloat(m[4], 64))); {
		case m[2] == "status":
			counts["status"] += n
		case m[1] == "workloadallowlists" && m[3] != "WATCH" && m[3] != "LIST":
			counts["allowlist"] += n
		}
	}
	return counts
}

// counted runs f and describes the requests made meanwhile.
func (b *bench) counted(f func()) string {
	before := b.apiRequests()
	b.storage.TakeRequests()
	f()
	counts := b.apiRequests()
	for kind := range counts {
		counts[kind] -= before[kind]
	}
	for kind, n := range b.storage.TakeRequests().Counts() {
		counts[string(kind)] = n
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		if counts[kind] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[kind], kind))
		}
	}
	return strings.Join(parts, ", ")
}

// watcher follows a kind from the moment it is opened.
type watcher struct {
	watch.Interface
	b *bench
}

func (b *bench) watch(list client.ObjectList) watcher {
	return watcher{must(b.Watch(b.ctx, list)), b}
}

// until returns once done has accepted an event for each of n different objects.
func (w watcher) until(n int, done func(watch.EventType, client.Object) bool) {
	deadline := time.After(5 * time.Minute)
	for accepted := map[string]bool{}; len(accepted) < n; {
		select {
		case <-deadline:
			check(fmt.Errorf("only %d of %d objects got there", len(accepted), n))
		case event := <-w.ResultChan():
			object, ok := event.Object.(client.Object)
			if !ok {
				check(errors.Join(errors.New("the watch ended"), w.b.ctx.Err()))
			}
			if done(event.Type, object) {
				accepted[object.GetName()] = true
			}
		}
	}
}
