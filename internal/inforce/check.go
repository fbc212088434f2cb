package inforce

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

const (
	resource = "workloadallowlists"
	// probeTimeout keeps a dead connection from holding up the checks that follow.
	probeTimeout = 3 * time.Second
	// eventDelay is how long an event usually takes at most, and stallDelay when a silent watch is given up on.
	eventDelay, stallDelay = 20 * time.Millisecond, 500 * time.Millisecond
	// quietPeriod is the shortest watch that the API server will end by itself, and quietSlack how far off its end may be.
	quietPeriod, quietSlack = time.Second, 250 * time.Millisecond
	// quickToList is how many allowlists can be listed in much less than quietPeriod.
	quickToList = 2000
	// readers is how many allowlists are read at once.
	readers = 16
)

var errNotLoaded = errors.New("they have not been loaded yet; try again")

// check returns a current snapshot. It goes from the cheapest way of knowing to the costliest.
func (s *Source) check(ctx context.Context, known *snapshot) (*snapshot, error) {
	if !s.watch.HasSynced() {
		return nil, errNotLoaded
	}
	cluster := policy.Cluster{Version: s.clusterVersion.Load(), Mirrors: s.mirrors}
	latest, err := s.latestVersion(ctx)
	switch {
	case apierrors.IsNotFound(err):
		// The CRD is gone, and its objects with it.
		return known.next("", nil, cluster), nil
	case err != nil:
		return nil, err
	case known.version == latest && known.cluster.Version == cluster.Version:
		return known, nil
	}
	progress := watchProgress{source: s, movedAt: time.Now()}
	if progress.await(ctx, latest, eventDelay) {
		return s.watched(known, cluster), nil
	}

	// Either the watch is behind, or etcd has only told the API server that time has passed.
	best := known
	if known.version == "" || reaches(progress.version, known.version) {
		best = s.watched(known, cluster)
	}
	heard := s.listenAfter(ctx, best)
	if heard == nothing {
		return best.next(latest, best.objects(), cluster), nil
	}
	if heard == aChange && progress.await(ctx, latest, stallDelay) {
		return s.watched(best, cluster), nil
	}
	return s.reread(ctx, best, latest, cluster)
}

func (s *Source) allowlists() metadata.ResourceInterface {
	return s.metadata.Resource(v1.GroupVersion.WithResource(resource))
}

// latestVersion returns how far the API server's own watch of allowlists has come.
// A list of one name that nothing can have gives that with no pass over the objects.
func (s *Source) latestVersion(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	list, err := s.allowlists().List(ctx, metav1.ListOptions{ResourceVersion: "0", FieldSelector: "metadata.name=-"})
	if err != nil {
		return "", err
	}
	return list.ResourceVersion, nil
}

// watched returns what the manager's watch holds now.
func (s *Source) watched(known *snapshot, cluster policy.Cluster) *snapshot {
	store := s.watch.GetStore()
	// The version comes first, since the objects must not be older than it.
	version, items := store.LastStoreSyncResourceVersion(), store.List()
	objects := make([]*v1.WorkloadAllowlist, len(items))
	for i, item := range items {
		objects[i] = item.(*v1.WorkloadAllowlist)
	}
	return known.next(version, objects, cluster)
}

// watchProgress follows the manager's watch during one check.
type watchProgress struct {
	source  *Source
	version string
	movedAt time.Time
}

// await reports whether the watch reaches a version before it has stood still for too long.
func (p *watchProgress) await(ctx context.Context, target string, patience time.Duration) bool {
	for {
		version := p.source.watch.GetStore().LastStoreSyncResourceVersion()
		if version != p.version {
			p.version, p.movedAt = version, time.Now()
		}
		if reaches(version, target) {
			return true
		}
		if time.Since(p.movedAt) >= patience || ctx.Err() != nil {
			return false
		}
		time.Sleep(time.Millisecond)
	}
}

// hearing is the outcome of a short watch.
type hearing int

const (
	undecided hearing = iota
	nothing
	aChange
)

// listenAfter finds out whether any allowlist has changed since a snapshot. A new watch is sent such
// changes at once, so one that runs its whole course with no event shows that there were none.
// It gives up early if somebody is waiting and a list would be quicker.
func (s *Source) listenAfter(ctx context.Context, known *snapshot) hearing {
	ctx, cancel := context.WithTimeout(ctx, quietPeriod+quietSlack)
	defer cancel()
	watcher, err := s.allowlists().Watch(ctx, metav1.ListOptions{ResourceVersion: known.version, TimeoutSeconds: new(int64(quietPeriod / time.Second))})
	if err != nil {
		return undecided
	}
	defer watcher.Stop()
	for began, ticks := time.Now(), time.Tick(eventDelay); ; {
		select {
		case _, gotEvent := <-watcher.ResultChan():
			if gotEvent {
				return aChange
			}
			if ranItsCourse := ctx.Err() == nil && time.Since(began) >= quietPeriod-quietSlack; ranItsCourse {
				return nothing
			}
			return undecided
		case <-ticks:
			if s.waiters.Load() > 0 && len(known.entries) <= quickToList {
				return undecided
			}
		}
	}
}

// reread does without the watch. It fetches only the allowlists that have changed.
func (s *Source) reread(ctx context.Context, known *snapshot, latest string, cluster policy.Cluster) (*snapshot, error) {
	list, err := s.allowlists().List(ctx, metav1.ListOptions{ResourceVersion: latest, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan})
	if err != nil {
		return nil, err
	}
	objects := make([]*v1.WorkloadAllowlist, len(list.Items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for i := range list.Items {
		listed := &list.Items[i]
		if held := known.entries[listed.Name]; held != nil && held.object.ResourceVersion == listed.ResourceVersion {
			objects[i] = held.object
			continue
		}
		group.Go(func() (err error) {
			objects[i], err = s.read(ctx, listed.Name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return known.next(list.ResourceVersion, slices.DeleteFunc(objects, func(a *v1.WorkloadAllowlist) bool { return a == nil }), cluster), nil
}

// read returns nil for an allowlist that has been deleted.
func (s *Source) read(ctx context.Context, name string) (*v1.WorkloadAllowlist, error) {
	body, err := s.discovery.RESTClient().Get().AbsPath("/apis", v1.GroupVersion.String()).Resource(resource).Name(name).DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	a := &v1.WorkloadAllowlist{}
	err = json.Unmarshal(body, a)
	a.ManagedFields = nil
	return a, err
}
