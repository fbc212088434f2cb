package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// Store holds the allowlists that count, as a watch delivers them.
type Store struct {
	uncached client.Reader

	mu         sync.Mutex
	allowlists map[string]*stored
	cluster    *version.Version
	// set is built from the above when it is next needed.
	set *policy.Set

	// catchingUp admits one check against the API server at a time.
	catchingUp chan struct{}
	checkedAt  time.Time
	// statuses is the synchronizers' versions at the last check that found the watch current.
	statuses string
	// ahead is the allowlists as read from the API server, if the last check found the watch behind.
	ahead *policy.Set
}

type stored struct {
	version string
	// compiled is nil for one that does not count. It is worked out on first
	// use, so a cluster that enforces nothing pays nothing.
	compiled func() *policy.Allowlist
}

// NewStore returns an empty Store. uncached must read from the API server.
func NewStore(uncached client.Reader) *Store {
	return &Store{uncached: uncached, allowlists: map[string]*stored{}, catchingUp: make(chan struct{}, 1)}
}

func newStored(a *v1.WorkloadAllowlist) *stored {
	return &stored{a.ResourceVersion, sync.OnceValue(func() *policy.Allowlist {
		if !allowlist.Installed(a) {
			return nil
		}
		return policy.Compile(a)
	})}
}

func (s *Store) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	s.set = nil
}

// Put adds or replaces an allowlist.
func (s *Store) Put(a *v1.WorkloadAllowlist) {
	s.change(func() { s.allowlists[a.Name] = newStored(a) })
}

// Remove drops an allowlist.
func (s *Store) Remove(a *v1.WorkloadAllowlist) { s.change(func() { delete(s.allowlists, a.Name) }) }

// SetClusterVersion sets what minGKEVersion is compared with.
func (s *Store) SetClusterVersion(cluster *version.Version) { s.change(func() { s.cluster = cluster }) }

func build(allowlists map[string]*stored, cluster *version.Version) *policy.Set {
	var counted []*policy.Allowlist
	for _, a := range allowlists {
		if compiled := a.compiled(); compiled != nil {
			counted = append(counted, compiled)
		}
	}
	return policy.NewSet(counted, cluster)
}

func (s *Store) cached() *policy.Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.set == nil {
		s.set = build(s.allowlists, s.cluster)
	}
	return s.set
}

// current returns a set with every allowlist that any synchronizer has reported
// Ready by now. The watch may lag, and a pod can be created the moment Ready is written.
func (s *Store) current(ctx context.Context) (*policy.Set, error) {
	asked := time.Now()
	select {
	case s.catchingUp <- struct{}{}:
		defer func() { <-s.catchingUp }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// A check that began while this request waited serves for it too.
	if began := time.Now(); s.checkedAt.Before(asked) {
		if err := s.check(ctx); err != nil {
			return nil, fmt.Errorf("checking for newer allowlists: %w", err)
		}
		s.checkedAt = began
	}
	if s.ahead != nil {
		return s.ahead, nil
	}
	return s.cached(), nil
}

// check goes from the cheapest request to the costliest, and stops when it knows enough.
func (s *Store) check(ctx context.Context) error {
	synchronizers, err := s.versions(ctx, v1.AllowlistSynchronizerKind)
	if err != nil {
		return err
	}
	statuses := strings.Join(slices.Sorted(maps.Values(synchronizers)), ",")
	if statuses == s.statuses && s.ahead == nil {
		return nil
	}
	versions, err := s.versions(ctx, v1.WorkloadAllowlistKind)
	if err != nil {
		return err
	}
	if s.has(versions) {
		s.statuses, s.ahead = statuses, nil
		return nil
	}
	var list v1.WorkloadAllowlistList
	if err := s.uncached.List(ctx, &list); err != nil {
		return err
	}
	allowlists := make(map[string]*stored, len(list.Items))
	for i := range list.Items {
		allowlists[list.Items[i].Name] = newStored(&list.Items[i])
	}
	s.mu.Lock()
	cluster := s.cluster
	s.mu.Unlock()
	s.ahead = build(allowlists, cluster)
	return nil
}

// versions returns the resourceVersion of each object of a kind.
func (s *Store) versions(ctx context.Context, kind string) (map[string]string, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(v1.GroupVersion.WithKind(kind + "List"))
	// A kind whose CRD has been deleted has no objects.
	err := client.IgnoreNotFound(s.uncached.List(ctx, list))
	versions := make(map[string]string, len(list.Items))
	for i := range list.Items {
		versions[list.Items[i].Name] = list.Items[i].ResourceVersion
	}
	return versions, err
}

func (s *Store) has(versions map[string]string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, latest := range versions {
		held := s.allowlists[name]
		if held == nil {
			return false
		}
		if order, err := resourceversion.CompareResourceVersion(held.version, latest); err != nil || order < 0 {
			return false
		}
	}
	return true
}
