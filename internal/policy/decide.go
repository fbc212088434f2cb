// Package policy decides whether allowlists admit a pod, explains a refusal, and
// generates the allowlist for a pod. It does no I/O. The plugin and the webhook
// both call it, so they give the same verdict.
//
// A decision starts in decide.go and goes through these files:
//
//  1. constraints.go says what the pod violates at its namespace's level. If nothing, it is admitted.
//  2. scope.go says which allowlists apply there.
//  3. injected.go takes out the containers that injected allowlists describe, and additions.go knows their variables and mounts.
//  4. set.go finds the allowlists that know the images of what is left, and match.go compares it with each.
//  5. refusal.go explains, if none matches.
//
// connect.go decides on exec and debug containers, and work.go bounds the time that all this takes.
package policy

import (
	"slices"
	"time"
)

// search is one pod's way through a Set.
type search struct {
	set *Set
	situation
	work *work
	// anywhere is set to find out what would match but for its scope.
	anywhere bool
}

func (s *Set) newSearch(p *Pod, ns Namespace, now time.Time) *search {
	return &search{set: s, situation: situation{ns, p.serviceAccount, now}, work: newWork()}
}

// Decide admits a pod that violates nothing, or that one allowlist in scope both
// matches and exempts from all that it violates, once injected parts are taken out.
// Otherwise it says why not.
func (s *Set) Decide(p *Pod, ns Namespace, now time.Time) Verdict {
	return s.newSearch(p, ns, now).decide(p.mirrored(s.cluster.Mirrors))
}

// Needed returns the allowlists by which Decide would admit a pod that has no debug container, and
// any other whose no-connect closes it. It is empty if the pod needs none or is refused.
func (s *Set) Needed(p *Pod, ns Namespace, now time.Time) []string {
	search := s.newSearch(p, ns, now)
	whole := search.subject(p.mirrored(s.cluster.Mirrors))
	if len(whole.violations) == 0 {
		return nil
	}
	found, admitted := search.admit(whole)
	needed := found.verdict(whole).Used()
	if closesItself := found.allowlist != nil && found.allowlist.NoConnect(); admitted && !closesItself {
		if closer := search.closer(whole); closer != nil {
			needed = append(needed, closer.Name)
		}
	}
	return needed
}

// WithoutSidecars returns the pod less the containers that injected allowlists take out.
func (s *Set) WithoutSidecars(p *Pod, ns Namespace, now time.Time) *Pod {
	search := s.newSearch(p, ns, now)
	return search.findInjected(p).firstRemainder(search.subject(p)).Pod
}

func (s *search) decide(p *Pod) Verdict {
	whole := s.subject(p)
	if len(whole.violations) == 0 {
		return Verdict{Admitted: true}
	}
	if refusal := s.closedToDebuggers(whole); refusal != "" {
		return Verdict{Violations: whole.violations, NoConnect: refusal}
	}
	judged, noConnect := s.setDebuggersAside(whole)
	if found, admitted := s.admit(judged); admitted {
		return found.verdict(whole)
	}
	verdict := s.refuse(judged)
	verdict.NoConnect = noConnect
	return verdict
}

func (s *search) subject(p *Pod) subject { return subject{p, p.Violations(s.namespace.Level)} }

// admission is how a pod came to be admitted.
type admission struct {
	// allowlist is nil if what was left needed none.
	allowlist *Allowlist
	injected  []*Allowlist
}

func (a admission) verdict(whole subject) Verdict {
	verdict := Verdict{Admitted: true, Violations: whole.violations}
	if a.allowlist != nil {
		verdict.Allowlist = a.allowlist.Name
	}
	for _, file := range a.injected {
		verdict.Injected = append(verdict.Injected, file.Name)
	}
	return verdict
}

// admit takes a subject that violates something.
func (s *search) admit(whole subject) (_ admission, admitted bool) {
	in := s.findInjected(whole.Pod)
	for rest := range in.remainders(whole) {
		if len(rest.violations) == 0 {
			return admission{injected: in.usedFiles(nil)}, true
		}
		if a := in.firstMatch(rest); a != nil {
			return admission{a, in.usedFiles(a)}, true
		}
	}
	return admission{}, false
}

// firstMatch tries the allowlist that the pod names, then the others by their names.
func (in *injection) firstMatch(rest subject) *Allowlist {
	named := in.named(rest.Pod)
	if named != nil && in.compare(rest, named, comparison{limit: 1, byName: true}).matched() {
		return named
	}
	for _, a := range in.usable(in.set.mayKnowImages(rest.Pod, in.work)) {
		if a != named && in.compare(rest, a, comparison{limit: 1}).matched() {
			return a
		}
	}
	return nil
}

// named returns the allowlist that the pod's label names, if it is usable.
func (s *search) named(p *Pod) *Allowlist {
	a := s.set.find(p.label)
	if a == nil || s.anywhere || a.inScope(s.situation) {
		return a
	}
	return nil
}

// usable returns the allowlists that are in scope, followed by the others if the search goes anywhere.
func (s *search) usable(allowlists []*Allowlist) []*Allowlist {
	var inScope, others []*Allowlist
	for _, a := range allowlists {
		if !s.work.spend(1 + len(s.namespace.Grants) + len(a.extensions.Namespaces) + len(a.extensions.ServiceAccounts)) {
			break
		}
		if a.inScope(s.situation) {
			inScope = append(inScope, a)
		} else if s.anywhere {
			others = append(others, a)
		}
	}
	return slices.Concat(inScope, others)
}

// compare runs a comparison of which how has the limit and the options.
func (in *injection) compare(rest subject, a *Allowlist, how comparison) comparison {
	how = in.prepare(how, a)
	how.wholePod(rest)
	return how
}

func (in *injection) prepare(how comparison, a *Allowlist) comparison {
	how.allowlist, how.additions, how.work = a, in.additions, in.work
	how.level, how.cluster = in.namespace.Level, in.set.cluster.Version
	return how
}
