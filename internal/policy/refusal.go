package policy

import "slices"

// maxStrangers bounds the search for the nearest among allowlists that know none of the pod's images.
const maxStrangers = 8

// refuse explains a subject that was not admitted.
func (s *search) refuse(whole subject) Verdict {
	verdict := Verdict{Violations: whole.violations, PastLimit: s.work.fellShort}
	if verdict.PastLimit {
		return verdict
	}
	// Explaining has steps of its own. If they run out, it only says less.
	s.work = s.work.renewed()
	if verdict.OutOfScope = s.butForScope(whole); verdict.OutOfScope != nil {
		return verdict
	}
	in := s.findInjected(whole.Pod)
	verdict.NotInjected = in.nearMiss()
	rest := in.firstRemainder(whole)
	verdict.Violations = rest.violations
	in.explain(rest, &verdict)
	return verdict
}

func (in *injection) firstRemainder(whole subject) subject {
	for rest := range in.remainders(whole) {
		return rest
	}
	return whole
}

// butForScope tells of the allowlists that would admit the pod if they applied to it.
func (s *search) butForScope(whole subject) (reasons []string) {
	relevant := slices.Concat(s.set.injected, s.set.mayKnowImages(whole.Pod, s.work))
	if len(s.usable(relevant)) == len(relevant) {
		return nil
	}
	wider := *s
	wider.anywhere, wider.work = true, s.work.renewed()
	found, admitted := wider.admit(whole)
	if !admitted {
		return nil
	}
	if found.allowlist != nil {
		found.injected = append(found.injected, found.allowlist)
	}
	remedied := s.situation
	for _, a := range found.injected {
		reasons = append(reasons, a.whyOutOfScope(remedied)...)
		if a.extensions.Namespaces == nil && !a.AppliesIn(remedied.namespace) {
			// The next command must keep this grant.
			remedied.namespace.Grants = append(slices.Clip(remedied.namespace.Grants), a.Name)
		}
	}
	return reasons
}

// explain compares what is left of the pod with the allowlist in scope that it names, or else is nearest to.
func (in *injection) explain(rest subject, verdict *Verdict) {
	nearest := in.named(rest.Pod)
	byName := nearest != nil
	if nearest == nil {
		verdict.Missing = rest.label
		candidates := in.knowingImages(rest.Pod)
		if len(candidates) == 0 && verdict.NotInjected == nil {
			candidates = in.strangers(rest.Pod)
		}
		nearest = in.nearest(rest, candidates)
	}
	if nearest != nil {
		verdict.Nearest = nearest.Name
		verdict.Differences = in.compare(rest, nearest, comparison{limit: mostDifferences, byName: byName, explain: true}).differences
	}
}

// knowingImages returns the allowlists in scope that allow one of the pod's images.
func (s *search) knowingImages(p *Pod) []*Allowlist {
	return slices.DeleteFunc(s.usable(s.set.mayKnowImages(p, s.work)), func(a *Allowlist) bool {
		for i := 0; i < len(p.containers) && !s.work.exhausted(); i++ {
			for j := range a.containers {
				if a.containers[j].allowsImage(&p.containers[i].image, s.work) {
					return false
				}
			}
		}
		return true
	})
}

func (s *search) strangers(p *Pod) (found []*Allowlist) {
	for a := range s.set.lookalikes(p) {
		if a.inScope(s.situation) && !slices.Contains(found, a) {
			found = append(found, a)
		}
		if len(found) == maxStrangers || !s.work.spend(1+len(s.namespace.Grants)) {
			break
		}
	}
	return found
}

// nearest returns the candidate with the fewest differences.
func (in *injection) nearest(rest subject, candidates []*Allowlist) (nearest *Allowlist) {
	if len(candidates) == 1 {
		return candidates[0]
	}
	least := mostDifferences
	for _, a := range candidates {
		if cost := in.compare(rest, a, comparison{limit: least}).cost; nearest == nil || cost < least {
			nearest, least = a, min(cost, mostDifferences)
		}
		// Every candidate is known to differ in something.
		if least <= 1 {
			break
		}
	}
	return nearest
}
