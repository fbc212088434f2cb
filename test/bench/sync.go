package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

type duration = against[time.Duration]

var thousand = load{sources: 1, files: 1000, size: typical}

var syncCases = []benchCase{
	coldCase("cold-1", "Cold, 1 file", load{sources: 1, files: 1, size: typical}),
	coldCase("cold-10", "Cold, 10 files", load{sources: 1, files: 10, size: typical}),
	coldCase("cold-100", "Cold, 100 files", load{sources: 1, files: 100, size: typical}),
	coldCase("cold-1000", "Cold, 1,000 files", thousand),
	coldCase("cold-many", "Cold, 100 synchronizers of 10 files", load{sources: 100, files: 10, size: typical}),
	{"steady", (*bench).steady},
	{"notified", (*bench).notified},
	{"scale", (*bench).scale},
	{"hanging", (*bench).hanging},
	coldCase("cold-large", "Cold, 200 files of 20 KB", load{sources: 1, files: 200, size: large}),
	coldCase("cold-exact", "Cold, 256 exact paths", load{sources: 1, files: 256, size: typical, exact: true}),
	coldCase("cold-shared", "Cold, 50 synchronizers sharing 100 files", load{sources: 50, files: 100, size: typical, shared: true}),
	{"removal", (*bench).removal},
}

// sample is one run of a case.
type sample struct {
	time     time.Duration
	memory   mebibytes
	requests string
}

// summary is the median of each figure, and the last run's requests.
func summary(samples []sample) (s sample) {
	if len(samples) == 0 {
		return s
	}
	var (
		times    []time.Duration
		memories []mebibytes
	)
	for _, s := range samples {
		times, memories = append(times, s.time), append(memories, s.memory)
	}
	return sample{median(times), median(memories), samples[len(samples)-1].requests}
}

func (b *bench) measure(f func()) (s sample) {
	s.requests = b.counted(func() { s.time = timed(f) })
	return s
}

// cold times new sources from creation to Ready, in a new process.
func (b *bench) cold(s subject, l load) sample {
	defer s.stop()
	b.warm(s)
	sources := b.upload(l)
	defer b.remove(sources)
	result := b.measure(func() { s.install(sources) })
	result.memory = resident(s.processes()...)
	return result
}

// runsFor repeats short cases more often, since one garbage collection in the API server can double them.
func (b *bench) runsFor(l load) int {
	if l.sources*l.files <= 100 {
		return b.runs + 4
	}
	return b.runs
}

func coldCase(name, title string, l load) benchCase {
	return benchCase{name, func(b *bench) {
		var ours, flux, floor []sample
		// Taking turns spreads any drift in the machine's speed over all three.
		for range b.runsFor(l) {
			ours = append(ours, b.cold(b.startOperator(nil), l))
			// Flux has no exact paths, and two Kustomizations cannot share an object.
			if b.fluxDir != "" && !l.exact && !l.shared {
				flux = append(flux, b.cold(b.startFlux(), l))
			}
			sources := b.upload(l)
			b.remove(sources)
			if l.shared {
				sources = sources[:1]
			}
			floor = append(floor, b.measure(b.floor(sources)))
			check(b.Clear(b.ctx))
		}
		o, f := summary(ours), summary(flux)
		row(b.prefix()+title, o.time, both(o, f), duration{"Flux", f.time}, duration{"floor", summary(floor).time})
		if l == thousand {
			row(b.prefix()+"Resident memory, 1,000 files", o.memory, "", against[mebibytes]{"Flux", f.memory})
		}
	}}
}

func both(ours, flux sample) string {
	if flux.requests == "" {
		return ours.requests
	}
	return ours.requests + " (Flux: " + flux.requests + ")"
}

type steadyResult struct{ change, poll, deleted, edited sample }

func (b *bench) steady() {
	ours, flux := b.steadyState(b.startOperator(nil), 10), steadyResult{}
	if b.fluxDir != "" {
		flux = b.steadyState(b.startFlux(), 1)
	}
	row(b.prefix()+"1 of 1,000 files changes", ours.change.time, both(ours.change, flux.change), duration{"Flux", flux.change.time}, duration{"floor", b.changeFloor()})
	for _, r := range []struct {
		title      string
		ours, flux sample
	}{
		{"CPU for a poll with no change, 1,000 files", ours.poll, flux.poll},
		{"A deleted allowlist is back, among 1,000", ours.deleted, flux.deleted},
		{"An edited allowlist is back, among 1,000", ours.edited, flux.edited},
	} {
		row(b.prefix()+r.title, r.ours.time, both(r.ours, r.flux), duration{"Flux", r.flux.time})
	}
}

// changeFloor is the least that one change can take with no manager at all: the
// sync request, the bucket's latency for a listing and a download, and a status write that a watch sees.
func (b *bench) changeFloor() time.Duration {
	o := b.startOperator(nil)
	defer o.stop()
	sources := b.upload(thousand)
	defer b.remove(sources)
	o.install(sources)
	o.manager.Kill()
	object := harness.Synchronizer(sources[0].name)
	check(b.Client.Get(b.ctx, client.ObjectKeyFromObject(object), object))
	rest := must(discovery.NewDiscoveryClientForConfig(b.ManagerConfig)).RESTClient()
	object.APIVersion, object.Kind, object.ManagedFields = v1.GroupVersion.String(), v1.AllowlistSynchronizerKind, nil
	return median(repeat(b.runsFor(load{}), func() time.Duration {
		return timed(func() {
			object.Status.LastHandledSyncRequest, object.ResourceVersion = o.requestSync(sources[0])
			time.Sleep(2 * bucketLatency)
			go rest.Put().AbsPath("/apis/auto.gke.io/v1/allowlistsynchronizers", object.Name, "status").
				Param("fieldValidation", metav1.FieldValidationIgnore).Body(must(json.Marshal(object))).
				SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Do(b.ctx)
			o.awaitSync(object.Status.LastHandledSyncRequest)
		})
	}))
}

// steadyState measures with 1,000 files installed. CPU time comes in ticks of
// 10 ms, so it is averaged over several polls.
func (b *bench) steadyState(s subject, polls int) (result steadyResult) {
	defer s.stop()
	sources := b.upload(thousand)
	defer b.remove(sources)
	s.install(sources)
	src := sources[0]

	result.change = summary(repeat(b.runs, func() sample {
		b.put(src, rand.IntN(src.files), b.uniqueName())
		return b.measure(func() { s.sync(src, true) })
	}))
	result.poll = summary(repeat(b.runs, func() sample {
		before := cpuTime(s.processes()...)
		var last sample
		for range polls {
			last = b.measure(func() { s.sync(src, false) })
		}
		last.time = (cpuTime(s.processes()...) - before) / time.Duration(polls)
		return last
	}))
	drift := func(tamper func(*v1.WorkloadAllowlist) error) sample {
		return summary(repeat(b.runs, func() sample { return b.repair(s, src, tamper) }))
	}
	result.deleted = drift(func(a *v1.WorkloadAllowlist) error { return b.Client.Delete(b.ctx, a) })
	result.edited = drift(func(a *v1.WorkloadAllowlist) error {
		return b.Client.Patch(b.ctx, a, client.RawPatch(types.MergePatchType, []byte(`{"exemptions":["tampered"]}`)))
	})
	return result
}

// repair times from the start of the tampering request until a watch sees it undone.
func (b *bench) repair(s subject, src source, tamper func(*v1.WorkloadAllowlist) error) sample {
	w := b.watch(&v1.WorkloadAllowlistList{})
	defer w.Stop()
	a := &v1.WorkloadAllowlist{Name: src.allowlist(src.files / 2)}
	restored := make(chan time.Time, 1)
	go func() {
		for event := range w.ResultChan() {
			if got, ok := event.Object.(*v1.WorkloadAllowlist); ok && event.Type != watch.Deleted && len(got.Exemptions) > 1 {
				restored <- time.Now()
				return
			}
		}
	}()
	var result sample
	result.requests = b.counted(func() {
		began := time.Now()
		check(tamper(a))
		s.noticeDrift(src)
		select {
		case at := <-restored:
			result.time = at.Sub(began)
		case <-time.After(time.Minute):
			check(fmt.Errorf("%s was not restored", a.Name))
		}
	})
	return result
}

func (b *bench) notified() {
	pubsub := harness.StartPubSub(harness.FreeAddress())
	defer pubsub.Close()
	check(pubsub.CreateSubscription(b.ctx))
	o := b.startOperator(pubsub.Env(), "--subscription="+harness.Subscription)
	defer o.stop()
	sources := b.upload(thousand)
	o.install(sources)
	o.watcher.Stop()
	w := b.watch(&v1.WorkloadAllowlistList{})
	defer w.Stop()

	times := repeat(100, func() time.Duration {
		time.Sleep(rand.N(300 * time.Millisecond))
		i := rand.IntN(thousand.files)
		return timed(func() {
			b.put(sources[0], i, b.uniqueName())
			pubsub.Notify("OBJECT_FINALIZE", harness.DefaultBucket, sources[0].file(i))
			w.until(1, func(_ watch.EventType, a client.Object) bool { return a.GetName() == sources[0].allowlist(i) })
		})
	})
	row("Upload to installed with notifications, p99 of 100, among 1,000", percentile(times, 0.99), "", duration{"median", median(times)})
}

func (b *bench) scale() {
	var small, big []sample
	for range b.runs {
		small = append(small, b.cold(b.startOperator(nil), load{sources: 10, files: 100, size: typical}))
		big = append(big, b.cold(b.startOperator(nil), load{sources: 100, files: 100, size: typical}))
	}
	s, l := summary(small), summary(big)
	row("Cold, 10,000 files over 100 synchronizers", l.time, l.requests, duration{"ten times 1,000 files", 10 * s.time})
	row("Resident memory, 10,000 files", l.memory, "", against[mebibytes]{"ten times 1,000 files", 10 * s.memory})
}

func (b *bench) hanging() {
	hundred := load{sources: 1, files: 100, size: typical}
	times := map[int][]time.Duration{}
	for range b.runsFor(hundred) {
		// A fixed order would let the API server's garbage collection fall on the same case each time.
		for _, i := range rand.Perm(3) {
			n := []int{0, 1, 20}[i]
			times[n] = append(times[n], b.beside(n, hundred))
		}
	}
	alone := duration{"alone", median(times[0])}
	row("Cold, 100 files, beside 1 hanging synchronizer", median(times[1]), "", alone)
	row("Cold, 100 files, beside 20 hanging synchronizers", median(times[20]), "", alone)
}

// beside times a cold sync while n other synchronizers hang: on every download, which ties up the most.
func (b *bench) beside(n int, l load) time.Duration {
	o := b.startOperator(nil)
	defer o.stop()
	b.warm(o)
	stuck, hangs := b.upload(load{sources: n, files: 200, size: typical}), map[string]bool{}
	defer b.remove(stuck)
	for _, s := range stuck {
		for i := range s.files {
			hangs[s.file(i)] = true
		}
	}
	// A machine that has been idle for longer is slower to start, so every case waits as long.
	settled := time.After(2500 * time.Millisecond)
	b.storage.Intercept(func(r harness.Request) harness.Fault { return harness.Fault{Hang: hangs[r.Name]} })
	for _, s := range stuck {
		check(b.Client.Create(b.ctx, harness.Synchronizer(s.name, s.paths()...)))
	}
	o.watcher.until(n, func(_ watch.EventType, object client.Object) bool {
		return object.(*v1.AllowlistSynchronizer).Status.ObservedGeneration > 0 && !harness.Ready(object.(*v1.AllowlistSynchronizer))
	})
	<-settled
	sources := b.upload(l)
	defer b.remove(sources)
	return timed(func() { o.install(sources) })
}

func (b *bench) removal() {
	var ours, floor []sample
	for range b.runs {
		ours = append(ours, b.uninstall())
		sources := b.upload(thousand)
		b.remove(sources)
		b.floor(sources)()
		floor = append(floor, b.measure(func() {
			inParallel(thousand.files, func(i int) error {
				return b.Client.Delete(b.ctx, &v1.WorkloadAllowlist{Name: sources[0].allowlist(i)})
			})
		}))
	}
	row("Removing 1,000 allowlists", summary(ours).time, summary(ours).requests, duration{"floor", summary(floor).time})
}

func (b *bench) uninstall() sample {
	o := b.startOperator(nil)
	defer o.stop()
	sources := b.upload(thousand)
	defer b.remove(sources)
	o.install(sources)
	return b.measure(func() {
		check(b.Client.Patch(b.ctx, harness.Synchronizer(sources[0].name), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"allowlistPaths":[]}}`))))
		o.watcher.until(1, func(_ watch.EventType, object client.Object) bool {
			return object.GetGeneration() == 2 && harness.Ready(object.(*v1.AllowlistSynchronizer))
		})
	})
}
