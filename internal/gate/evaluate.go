package gate

import (
	"cmp"
	"slices"

	"github.com/allowlistsync/allowlistsync/internal/text"
)

// Answer is the state of one object's gate.
type Answer struct {
	Open         bool          `json:"open"`
	Reason       Reason        `json:"reason"`
	Message      string        `json:"message"`
	Requirements []Requirement `json:"requirements"`
}

// Requirement is one thing that the gate depends on.
type Requirement struct {
	Ref
	Met    bool   `json:"met"`
	Reason Reason `json:"reason"`
	// Detail is never served. See Object.Detail.
	Detail string `json:"-"`
}

// Explain is a sentence on a requirement that is not met.
func (r Requirement) Explain() string { return r.String() + " " + explanations[r.Reason] }

// Has reports whether some requirement has the reason.
func (a Answer) Has(reason Reason) bool {
	return slices.ContainsFunc(a.Requirements, func(r Requirement) bool { return r.Reason == reason })
}

// Evaluate says what an object needs and whether it is there. Whatever cannot
// be judged keeps the gate closed.
func Evaluate(world World, ref Ref) Answer {
	e := evaluation{world: world, requirements: []Requirement{}}
	if !ref.Kind.Namespaced() {
		e.judge(Need{Ref: ref})
	} else if object := e.find(ref); object != nil {
		e.expand(object)
	}

	slices.SortFunc(e.requirements, func(a, b Requirement) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Reason, b.Reason))
	})
	answer := Answer{Requirements: e.requirements}
	var unmet []string
	for _, r := range answer.Requirements {
		if !r.Met {
			answer.Reason = cmp.Or(answer.Reason, r.Reason)
			unmet = append(unmet, r.Explain())
		}
	}
	switch {
	case len(unmet) > 0:
		answer.Message = text.First(unmet, 3, "; ")
	case len(answer.Requirements) > 0:
		answer.Open, answer.Reason, answer.Message = true, Met, text.Count(len(answer.Requirements), "requirement")+" met"
	default:
		answer.Open, answer.Reason, answer.Message = true, NothingNeeded, "it needs no synchronizer and no allowlist"
	}
	return answer
}

type evaluation struct {
	world        World
	judged       map[Need]bool
	requirements []Requirement
}

// find returns an object that is fit to be read, or records why there is none.
func (e *evaluation) find(ref Ref) *Object {
	scope := e.world.Scope(ref)
	if scope.unreadable != "" || scope.objects[ref] == nil {
		e.requirements = append(e.requirements, Requirement{Ref: ref, Reason: cmp.Or(scope.unreadable, NotFound)})
		return nil
	}
	return e.usable(scope.objects[ref])
}

func (e *evaluation) usable(object *Object) *Object {
	if object.Unmet != "" {
		e.requirements = append(e.requirements, Requirement{Ref: object.Ref, Reason: object.Unmet, Detail: object.Detail})
		return nil
	}
	return object
}

func (e *evaluation) expand(object *Object) {
	var generated map[Ref]*Object
	if object.Kind == ApplicationSet {
		applications := e.world.Scope(Ref{Kind: Application, Namespace: object.Namespace})
		generated = applications.bySet[object.UID]
		if applications.unreadable != "" && applications.unreadable != NotInstalled {
			e.judge(Need{Ref{Application, object.Namespace, "*"}, applications.unreadable})
		}
	}
	for _, need := range object.Needs {
		if need.Unjudged != Templated || len(generated) == 0 {
			e.judge(need)
		}
	}
	for _, application := range generated {
		if e.usable(application) != nil {
			e.expand(application)
		}
	}
	if object.Workload != nil {
		if workload := e.find(*object.Workload); workload != nil {
			e.expand(workload)
		}
	}
}

func (e *evaluation) judge(need Need) {
	if e.judged[need] {
		return
	}
	if e.judged == nil {
		e.judged = map[Need]bool{}
	}
	e.judged[need] = true
	if need.Unjudged != "" {
		e.requirements = append(e.requirements, Requirement{Ref: need.Ref, Reason: need.Unjudged})
	} else if e.find(need.Ref) != nil {
		e.requirements = append(e.requirements, Requirement{Ref: need.Ref, Met: true, Reason: Met})
	}
}
