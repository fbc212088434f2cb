package policy

import (
	"iter"
	"slices"

	"k8s.io/utils/ptr"
)

// part is one entry of an injected allowlist.
type part struct {
	*entry
	file *Allowlist
	// list is the field of the pod's spec in which its container belongs.
	list string
}

func partsOf(a *Allowlist) (parts []part) {
	for i := range a.initContainers {
		parts = append(parts, part{&a.initContainers[i], a, initContainers})
	}
	for i := range a.containers {
		parts = append(parts, part{&a.containers[i], a, mainContainers})
	}
	return parts
}

// injection is what the injected allowlists in scope make of one pod.
type injection struct {
	*search
	pod       *Pod
	additions additions
	// sidecars is the entries that have an image.
	sidecars []part
	// takenBy has the file that takes each container out, if one does.
	takenBy map[*container]*Allowlist
	// contested is set if an entry describes more containers than it can take. It then has all that some entry describes.
	contested []*container
	// podSteps is the most that it costs to put a part of the pod together and find its violations.
	podSteps int
}

func (s *search) findInjected(p *Pod) *injection {
	in := &injection{search: s, pod: p}
	var imageless []part
	for _, file := range s.usable(s.set.injected) {
		if !file.fitsVersion(s.set.cluster.Version) || !s.work.spend(len(file.containers)+len(file.initContainers)) {
			continue
		}
		for _, entry := range partsOf(file) {
			if entry.hasImage() {
				in.sidecars = append(in.sidecars, entry)
			} else {
				imageless = append(imageless, entry)
			}
		}
	}
	in.additions = newAdditions(imageless, p, s.work)
	if len(in.sidecars) > 0 {
		in.podSteps = p.steps()
		in.seatSidecars()
	}
	return in
}

// seatSidecars lets each entry take one container.
func (in *injection) seatSidecars() {
	described := in.seat(slices.Collect(in.pod.all))
	if len(described) > len(in.takenBy) {
		in.contested = described
	}
}

// seat sets takenBy to as many of the containers as have room, the first before the others. It returns those that some entry describes.
func (in *injection) seat(containers []*container) (described []*container) {
	fitted := make([]bool, len(containers))
	seats := newSeating(len(in.sidecars), in.work, func(i, j int) bool {
		fits := in.describes(in.sidecars[j], containers[i])
		fitted[i] = fitted[i] || fits
		return fits
	})
	for i, c := range containers {
		if seats.seat(i); fitted[i] {
			described = append(described, c)
		}
	}
	in.takenBy = map[*container]*Allowlist{}
	for j, i := range seats.occupants {
		if i != vacant {
			in.takenBy[containers[i]] = in.sidecars[j].file
		}
	}
	return described
}

// eachSeating sets takenBy to each choice of as many containers as have room, so that the order of a pod's containers does not
// count, and a narrower entry never admits more. chosen is those so far, and candidates the rest. It reports whether to go on.
func (in *injection) eachSeating(chosen, candidates []*container, room int, try func() bool) bool {
	if len(chosen) == room {
		in.seat(chosen)
		return len(in.takenBy) < room || try()
	}
	for i := 0; len(chosen)+len(candidates)-i >= room; i++ {
		if !in.work.spend(room) || !in.eachSeating(append(slices.Clip(chosen), candidates[i]), candidates[i+1:], room, try) {
			return false
		}
	}
	return true
}

// isMeantFor is a quick test that a part passes before it is compared with a container.
func (in *injection) isMeantFor(p part, c *container) bool {
	return p.list == c.list && p.allowsImage(&c.image, in.work)
}

func (in *injection) describes(p part, c *container) bool {
	return in.isMeantFor(p, c) && in.compareSidecar(p, c, comparison{limit: 1}).matched()
}

// compareSidecar judges a container as if it were alone in the pod, so that it borrows no other's exemptions.
func (in *injection) compareSidecar(p part, c *container, how comparison) comparison {
	how = in.prepare(how, p.file)
	if !how.afford(in.podSteps) {
		return how
	}
	alone := in.pod.alone(c)
	if alone.hasPrivilege() {
		how.additions = how.additions.safeFor(c, in.pod)
		// Any container could use its files through /proc. A file that allows hostPID has accepted that.
		how.permitted(place{}, "shareProcessNamespace", in.pod.sharesProcesses(c), p.file.MatchingCriteria.HostPID)
	}
	how.injectedContainer(in.subject(alone), c, p.entry)
	return how
}

// hasPrivilege reports whether a pod has anything that is worth borrowing.
func (p *Pod) hasPrivilege() bool { return len(p.Violations(Baseline)) > 0 }

// sharesProcesses reports whether another container can see c's processes while it runs.
func (p *Pod) sharesProcesses(c *container) bool {
	if !ptr.Deref(p.settings.ShareProcessNamespace, false) {
		return false
	}
	// A plain init container runs beside only the sidecars that come before it.
	for other := range p.all {
		if other.keepsRunning() {
			return true
		}
		if other == c {
			break
		}
	}
	return false
}

func (in *injection) takes(c *container) bool { return in.takenBy[c] != nil }

// mains returns the containers that are neither init nor ephemeral ones.
func (in *injection) mains() []*container {
	return slices.DeleteFunc(slices.Collect(in.pod.all), func(c *container) bool { return c.list != mainContainers })
}

// remainders yields the pod without the containers that were injected, in each way that there is. takenBy goes with the latest.
func (in *injection) remainders(whole subject) iter.Seq[subject] {
	return func(yield func(subject) bool) {
		switch {
		case len(in.takenBy) == 0:
			yield(whole)
		case in.contested == nil:
			in.yieldRemainders(yield)
		default:
			in.eachSeating(nil, in.contested, len(in.takenBy), func() bool { return in.yieldRemainders(yield) })
		}
	}
}

// yieldRemainders reports whether to go on. An injected allowlist admits no
// pod by itself, so if takenBy leaves no main container, each in turn stays.
func (in *injection) yieldRemainders(yield func(subject) bool) bool {
	keeping := func(kept *container) subject {
		return in.subject(in.pod.without(func(c *container) bool { return c != kept && in.takes(c) }))
	}
	mains := in.mains()
	if !every(mains, in.takes) {
		return yield(keeping(nil))
	}
	return every(mains, func(kept *container) bool { return in.work.spend(in.podSteps) && yield(keeping(kept)) })
}

// usedFiles returns the injected allowlists that were needed for a pod, the rest of which admitting admits. That is nil if the rest needs none.
func (in *injection) usedFiles(admitting *Allowlist) (files []*Allowlist) {
	for c := range in.pod.all {
		var used []*Allowlist
		if file := in.takenBy[c]; file != nil {
			used = append([]*Allowlist{file}, in.additionsFor(c, file)...)
		} else if admitting != nil {
			used = in.additionsFor(c, admitting)
		}
		for _, file := range used {
			if !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
	return files
}

// additionsFor returns the files whose additions a container needs under any entry of its own allowlist that it matches.
func (in *injection) additionsFor(c *container, own *Allowlist) (files []*Allowlist) {
	if len(in.additions.parts) == 0 {
		return nil
	}
	how := in.prepare(comparison{}, own)
	for _, p := range partsOf(own) {
		if how.trial(c, p.entry, 1) == 0 {
			files = append(files, in.additions.neededBy(c, p.entry, in.work)...)
		}
	}
	return files
}

// nearMiss explains the first container that has an injected image and stays in the pod.
func (in *injection) nearMiss() *Mismatch {
	if mains := in.mains(); len(mains) > 0 && every(mains, in.takes) {
		return &Mismatch{in.takenBy[mains[0]].Name, []Difference{{mainContainers, "only injected ones", "at least one other"}}}
	}
	for c := range in.pod.all {
		if in.takes(c) || !in.work.spend(len(in.sidecars)) {
			continue
		}
		var nearest *Mismatch
		for _, p := range in.sidecars {
			if !in.isMeantFor(p, c) {
				continue
			}
			differences := in.compareSidecar(p, c, comparison{limit: mostDifferences, explain: true}).differences
			if nearest == nil || len(differences) < len(nearest.Differences) {
				nearest = &Mismatch{p.file.Name, differences}
			}
		}
		if nearest == nil {
			continue
		}
		if len(nearest.Differences) == 0 {
			nearest.Differences = []Difference{{placeOf(c).field(""), "a second such container", "one"}}
		}
		return nearest
	}
	return nil
}
