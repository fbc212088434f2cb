package inforce

import (
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// snapshot is the cluster's allowlists. It never changes. Nothing is compiled
// until it is asked for, so a cluster that enforces nothing pays next to nothing.
type snapshot struct {
	// version is a resourceVersion. Every change up to it is in entries, and later ones may be.
	version string
	entries map[string]*entry
	cluster policy.Cluster
	set     func() *policy.Set
}

// entry is one version of one allowlist. Snapshots share it, so it is compiled once.
type entry struct {
	object   *v1.WorkloadAllowlist
	compiled func() *policy.Allowlist
}

// next returns a snapshot of those objects, which keeps what it can of s.
func (s *snapshot) next(version string, objects []*v1.WorkloadAllowlist, cluster policy.Cluster) *snapshot {
	entries := make(map[string]*entry, len(objects))
	for _, a := range objects {
		// A new listing has equal objects at new addresses. Holding on to the old would double the memory.
		if held := s.entries[a.Name]; held != nil && held.object == a {
			entries[a.Name] = held
		} else {
			entries[a.Name] = &entry{a, sync.OnceValue(func() *policy.Allowlist { return Compile(a) })}
		}
	}
	if s.set != nil && cluster.Version == s.cluster.Version && maps.Equal(entries, s.entries) {
		return &snapshot{version, s.entries, cluster, s.set}
	}
	return &snapshot{version, entries, cluster, sync.OnceValue(func() *policy.Set {
		var counting []*policy.Allowlist
		for _, e := range entries {
			if compiled := e.compiled(); compiled != nil {
				counting = append(counting, compiled)
			}
		}
		return policy.NewSet(counting, cluster)
	})}
}

func (s *snapshot) objects() []*v1.WorkloadAllowlist {
	objects := make([]*v1.WorkloadAllowlist, 0, len(s.entries))
	for _, e := range s.entries {
		objects = append(objects, e.object)
	}
	return objects
}

// reaches reports whether one resourceVersion is known to be no older than another.
func reaches(version, target string) bool {
	order, err := resourceversion.CompareResourceVersion(version, target)
	return err == nil && order >= 0
}
