package gate

import (
	"context"
	"sync"
)

// Survey is one list of each kind. It tells what objects need, but not whether
// an allowlist counts or a pod is admitted. It is not safe for concurrent use.
type Survey struct {
	ctx       context.Context
	client    *Client
	namespace string
	fleet     Fleet
	// Lists has the kinds that have been listed so far.
	Lists map[Kind]*List
}

// List is the result of listing one kind.
type List struct {
	Objects []*Object
	Err     error
	scope   *scope
}

// NewSurvey lists the kinds that have a gate, in one namespace or, if that is empty, in all.
func NewSurvey(ctx context.Context, client *Client, namespace string, clusterNames []string) *Survey {
	s := &Survey{ctx: ctx, client: client, namespace: namespace, fleet: Fleet{Names: clusterNames}, Lists: map[Kind]*List{}}
	s.load(append([]Kind{Synchronizer, Allowlist}, ArgoKinds...)...)
	return s
}

func (s *Survey) load(kinds ...Kind) {
	var lists sync.WaitGroup
	for _, kind := range kinds {
		list, scope := &List{}, Ref{Kind: kind}
		if s.Lists[kind] = list; kind.Namespaced() {
			scope.Namespace = s.namespace
		}
		lists.Go(func() {
			list.Objects, list.Err = s.client.List(s.ctx, scope)
			list.scope = newScope(list.Objects, list.Err)
		})
	}
	lists.Wait()
}

// Requirements returns what an object needs.
func (s *Survey) Requirements(ref Ref) []Requirement {
	e := evaluation{world: s}
	e.evaluate(ref)
	return e.answer(s.ctx).Requirements
}

func (s *Survey) object(ref Ref) (*Object, Reason) {
	if s.Lists[ref.Kind] == nil {
		s.load(ref.Kind)
	}
	return s.Lists[ref.Kind].scope.object(ref)
}

func (s *Survey) ownedBy(set *Object) ([]string, Reason) {
	return s.Lists[Application].scope.ownedBy(set)
}

func (s *Survey) clusterOf(destination string) (string, bool) { return s.fleet.clusterOf(destination) }
