package gate

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// World is the cluster as the evaluator sees it.
type World interface {
	// Scope returns one that holds the object if it exists, or all in a namespace if ref has no name.
	Scope(ref Ref) *Scope
}

// Scope is the objects that one list or watch delivers.
type Scope struct {
	// unreadable is why the objects are not known, or empty.
	unreadable Reason
	objects    map[Ref]*Object
	bySet      map[types.UID]map[Ref]*Object
}

// NewScope returns the Scope for the result of a list.
func NewScope(objects []*Object, err error) *Scope {
	s := &Scope{reasonFor(err), make(map[Ref]*Object, len(objects)), map[types.UID]map[Ref]*Object{}}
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

func (s *Scope) put(o *Object) {
	s.remove(o.Ref)
	s.objects[o.Ref] = o
	if o.Set != "" {
		if s.bySet[o.Set] == nil {
			s.bySet[o.Set] = map[Ref]*Object{}
		}
		s.bySet[o.Set][o.Ref] = o
	}
}

func (s *Scope) remove(ref Ref) {
	if o := s.objects[ref]; o != nil {
		delete(s.objects, ref)
		if delete(s.bySet[o.Set], ref); len(s.bySet[o.Set]) == 0 {
			delete(s.bySet, o.Set)
		}
	}
}
