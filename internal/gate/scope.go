package gate

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/allowlistsync/allowlistsync/internal/inforce"
	"github.com/allowlistsync/allowlistsync/internal/policy"
)

// scope is the objects that one list or watch delivers, all from one cluster.
type scope struct {
	// unreadable is why the objects are not known, or empty.
	unreadable Reason
	objects    map[objectName]*Object
	// bySet has the names of the Applications that each ApplicationSet owns.
	bySet map[types.UID]sets.Set[string]
	// compiled is the allowlists for compiledFor. It is nil after any change.
	compiled    func() *policy.Set
	compiledFor *clusterFacts
}

type objectName = types.NamespacedName

func (r Ref) objectName() objectName { return objectName{Namespace: r.Namespace, Name: r.Name} }

// newScope returns the scope for the result of a list.
func newScope(objects []*Object, err error) *scope {
	s := &scope{unreadable: reasonFor(err), objects: make(map[objectName]*Object, len(objects)), bySet: map[types.UID]sets.Set[string]{}}
	for _, o := range objects {
		s.put(o)
	}
	return s
}

func reasonFor(err error) Reason {
	switch {
	case err == nil:
		return ""
	case apierrors.IsNotFound(err):
		return NotInstalled
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return Forbidden
	}
	return Unavailable
}

func (s *scope) put(o *Object) {
	s.remove(o.Ref)
	s.objects[o.objectName()] = o
	if o.Set != "" {
		if s.bySet[o.Set] == nil {
			s.bySet[o.Set] = sets.New[string]()
		}
		s.bySet[o.Set].Insert(o.Name)
	}
}

func (s *scope) remove(ref Ref) {
	s.compiled = nil
	if o := s.objects[ref.objectName()]; o != nil {
		delete(s.objects, ref.objectName())
		if s.bySet[o.Set].Delete(ref.Name); len(s.bySet[o.Set]) == 0 {
			delete(s.bySet, o.Set)
		}
	}
}

func (s *scope) object(ref Ref) (*Object, Reason) {
	if o := s.objects[ref.objectName()]; o != nil && s.unreadable == "" {
		return o, ""
	}
	return nil, cmp.Or(s.unreadable, NotFound)
}

func (s *scope) ownedBy(set *Object) ([]string, Reason) {
	return s.bySet[set.UID].UnsortedList(), s.unreadable
}

// allowlists is for a scope of them. What it returns does not need the scope, and compiles when it is first called.
func (s *scope) allowlists(facts *clusterFacts, mirrors []policy.Mirror) (func() *policy.Set, Reason) {
	if s.compiled == nil || s.compiledFor != facts {
		objects := slices.Collect(maps.Values(s.objects))
		s.compiledFor, s.compiled = facts, sync.OnceValue(func() *policy.Set {
			var counting []*policy.Allowlist
			for _, o := range objects {
				if o.Unmet == Undecodable {
					continue
				}
				if facts.google {
					counting = append(counting, inforce.CompileAsGKE(o.allowlist))
				} else if compiled := o.compiled(); compiled != nil {
					counting = append(counting, compiled)
				}
			}
			return policy.NewSet(counting, policy.Cluster{Version: facts.version, Mirrors: mirrors})
		})
	}
	return s.compiled, s.unreadable
}
