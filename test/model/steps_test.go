package model

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func (r *run) note(format string, args ...any) {
	r.log = append(r.log, fmt.Sprintf(format, args...))
	r.worlds = append(r.worlds, r.world.clone())
}

// step makes one random change. It draws the same numbers whatever the cluster
// does, so a seed repeats the steps, though not their timing.
func (r *run) step(mayRestart bool) error {
	file, other, name, sync := pick(r.random, fileNames), pick(r.random, fileNames), pick(r.random, names), pick(r.random, syncNames)
	next := spec{
		paths:     make([]string, pick(r.random, []int{0, 1, 1, 1, 2, 2, 3})),
		project:   pick(r.random, []int64{0, 0, 0, 0, 0, harness.ProjectNumber, harness.ProjectNumber, wrongProject}),
		suspended: r.world.specs[sync].suspended,
	}
	if r.bucket.Kind == store.S3 && next.project == harness.ProjectNumber {
		// There, every project is the wrong one.
		next.project = 0
	}
	for i := range next.paths {
		next.paths[i] = pick(r.random, pathChoice)
	}
	variant := r.random.IntN(4)
	before, exists := r.world.files[file]
	if len(before.names) > 0 && variant > 1 {
		name = before.names[0]
	}

	switch roll := r.random.IntN(100); {
	case roll < 26:
		r.upload(upload{file: file, names: []string{name, "second-" + strings.ReplaceAll(file, "/", "-")}[:1+variant%2]})
	case roll < 32:
		r.upload(upload{file: file, broken: variant > 0})
	case roll < 39:
		r.remove(file)
	case roll < 50:
		if exists && other != file && len(before.names) > 0 {
			r.upload(upload{file: other, names: before.names[:1]})
			r.remove(file)
		}
	case roll < 57:
		return r.setSpec(sync, next)
	case roll < 60:
		next = r.world.specs[sync]
		next.suspended = !next.suspended && variant > 0
		return r.setSpec(sync, next)
	case roll < 62:
		return r.deleteSync(sync)
	case roll < 68:
		if variant > 1 {
			next = r.world.specs[sync]
		}
		next.suspended = false
		return r.recreate(sync, next)
	case roll < 79:
		r.bucketFaults()
	case roll < 86:
		r.apiFaults()
	case roll < 89:
		resource := []string{"workloadallowlists", "allowlistsynchronizers"}[variant%2]
		r.thaw()
		r.thaw = r.api.Freeze(resource)
		r.note("freeze the watch on %s", resource)
	case !mayRestart:
		r.tamper(name, variant)
	case roll < 94:
		return r.restart()
	default:
		r.tamper(name, 0)
	}
	return nil
}

func (r *run) restart() error {
	r.note("kill and restart the manager")
	r.manager.Kill()
	r.thaw()
	if log := r.manager.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
		return errors.New("the manager crashed")
	}
	return r.startManager()
}

func (r *run) upload(u upload) {
	u.image = fmt.Sprintf("image-%d", len(r.uploads))
	u.revision = r.bucket.Put(u.file, u.text())
	r.uploads[u.image], r.revisions[u.revision], r.world.files[u.file] = u, u, u
	r.note("upload %+v", u)
}

func (r *run) remove(file string) {
	r.bucket.Delete(file)
	delete(r.world.files, file)
	r.note("delete %s", file)
}

func (r *run) setSpec(sync string, next spec) error {
	_, exists := r.world.specs[sync]
	r.world.specs[sync] = next
	r.note("set %s to %+v", sync, next)
	object := harness.Synchronizer(sync, next.paths...)
	object.Spec.ProjectNumber = next.project
	object.Annotations = map[string]string{v1.SuspendAnnotation: strconv.FormatBool(next.suspended)}
	if !exists {
		return stack.Client.Create(r.ctx, object)
	}
	// Every field differs from this one's, so the patch sets them all.
	other := harness.Synchronizer(sync, "other")
	other.Spec.ProjectNumber, other.Annotations = 1, map[string]string{v1.SuspendAnnotation: "other"}
	return stack.Client.Patch(r.ctx, object, client.MergeFrom(other))
}

func (r *run) deleteSync(sync string) error {
	delete(r.world.specs, sync)
	r.note("delete %s", sync)
	return client.IgnoreNotFound(stack.Client.Delete(r.ctx, harness.Synchronizer(sync)))
}

// recreate is one step to the model, unless the machine was too slow for the grace period.
func (r *run) recreate(sync string, next spec) error {
	r.recreated = true
	began, absent := time.Now(), len(r.worlds)
	if err := r.deleteSync(sync); err != nil {
		return err
	}
	time.Sleep(10 * time.Millisecond)
	err := r.setSpec(sync, next)
	if time.Since(began) < grace {
		r.worlds[absent] = r.worlds[absent+1]
	}
	return err
}

func (r *run) tamper(name string, how int) {
	r.note("tamper with %s in way %d", name, how)
	a := &v1.WorkloadAllowlist{}
	if stack.Client.Get(r.ctx, client.ObjectKey{Name: name}, a) != nil {
		return
	}
	if how == 0 {
		if stack.Client.Delete(r.ctx, a, client.Preconditions{UID: &a.UID}) == nil {
			r.tampered[string(a.UID)] = true
		}
		return
	}
	patch := []string{
		1: `{"exemptions":["autogke-disallow-privilege","autogke-no-host-port"]}`,
		2: `{"matchingCriteria":{"containers":[{"name":"agent","image":"tampered"}]}}`,
		3: `{"metadata":{"labels":null}}`,
	}[how]
	if stack.Client.Patch(r.ctx, a, client.RawPatch(types.MergePatchType, []byte(patch))) == nil {
		r.tampered[a.ResourceVersion] = true
	}
}

// dice is safe for the servers' goroutines.
func (r *run) dice() func(n int) int {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(r.random.Uint64(), 0))
	return func(n int) int {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(n)
	}
}

func standingFault(request harness.Request) harness.Fault {
	if request.Name == deniedPrefix {
		return harness.Fault{Status: http.StatusForbidden}
	}
	return harness.Fault{}
}

// endEarly cuts a body so that what is left is well-formed.
func endEarly(body []byte) []byte {
	if file, _, found := bytes.Cut(body, []byte("    securityContext:")); found {
		return file
	}
	return []byte("{}")
}

func (r *run) bucketFaults() {
	roll, odds := r.dice(), pick(r.random, []int{1, 2, 5})
	r.note("fail 1 in %d bucket requests", odds)
	r.bucket.Intercept(func(request harness.Request) harness.Fault {
		if fault := standingFault(request); fault.Status != 0 {
			return fault
		}
		// Short pages and slow reads let files change in the middle of a scan.
		time.Sleep(time.Duration(roll(8)) * time.Millisecond)
		if roll(odds) != 0 || request.Kind == harness.List && !request.LaterPage && roll(2) == 0 {
			return harness.Fault{PageSize: 1 + roll(3)}
		}
		if roll(25) == 0 {
			return harness.Fault{Hang: true}
		}
		return []harness.Fault{
			{Status: http.StatusForbidden}, {Status: http.StatusNotFound}, {Status: http.StatusTooManyRequests},
			{Status: http.StatusServiceUnavailable}, {Cut: true}, {Status: http.StatusNoContent}, {Status: http.StatusOK},
			{Rewrite: endEarly}, {Rewrite: endEarly},
		}[roll(9)]
	})
}

func (r *run) apiFaults() {
	roll, odds := r.dice(), pick(r.random, []int{1, 2, 5})
	r.failedWrites = true
	r.note("fail 1 in %d API requests", odds)
	r.api.Intercept(func(call harness.Call) harness.APIFault {
		if call.Name == "" && call.Verb == "list" {
			return harness.APIFault{}
		}
		if call.Verb == "watch" || call.Group != v1.GroupVersion.Group || roll(odds) != 0 {
			return harness.APIFault{}
		}
		return []harness.APIFault{
			{Status: http.StatusInternalServerError}, {Status: http.StatusConflict}, {Status: http.StatusTooManyRequests},
			{Status: http.StatusGatewayTimeout, Applied: true},
		}[roll(4)]
	})
}
