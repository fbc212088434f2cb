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

func newAnswer(requirements []Requirement) Answer {
	answer := Answer{Requirements: append([]Requirement{}, requirements...)}
	slices.SortFunc(answer.Requirements, func(a, b Requirement) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Reason, b.Reason))
	})
	var unmet []string
	for _, r := range answer.Requirements {
		if !r.Met {
			answer.Reason = cmp.Or(answer.Reason, r.Reason)
			unmet = append(unmet, r.Explain())
		}
	}
	if answer.Has(NoAnswer) {
		// The other reasons may not be all, or may not last.
		answer.Reason = NoAnswer
	}
	switch {
	case len(unmet) > 0:
		answer.Message = text.First(unmet, 3, "; ")
	case len(requirements) > 0:
		answer.Open, answer.Reason, answer.Message = true, Met, text.Count(len(requirements), "requirement")+" met"
	default:
		answer.Open, answer.Reason, answer.Message = true, NothingNeeded, "it needs no synchronizer and no allowlist"
	}
	return answer
}
