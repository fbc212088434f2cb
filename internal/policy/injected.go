package policy

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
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

// additions is what entries with no image let any container of one pod have.
// They are not cut out of the pod, since the admitting entry has the last word on what it lists itself.
type additions struct {
	parts []part
	// volumes is the pod's token projections and emptyDirs that the files of those parts describe.
	volumes map[string]*volume
}

// ofEnv returns the file that describes a variable, or nil.
func (a *additions) ofEnv(env *corev1.EnvVar, w *work) *Allowlist {
	for _, p := range a.parts {
		if p.ruleFor(env, w) == envAllowed {
			return p.file
		}
	}
	return nil
}

// ofMount returns the file that describes both a mount and its volume, or nil.
func (a *additions) ofMount(m *corev1.VolumeMount, w *work) *Allowlist {
	v := a.volumes[m.Name]
	if v == nil || !w.spend(len(a.parts)) {
		return nil
	}
	for _, p := range a.parts {
		if p.allowsMount(m, w) && p.file.allowsVolume(v, w) {
			return p.file
		}
	}
	return nil
}

// injection is what the injected allowlists in scope make of one pod.
type injection struct {
	*search
	additions
	pod *Pod
	// sidecars is the entries that have an image.
	sidecars []part
	// takenBy has the file that takes each container out, if one does.
	takenBy map[*container]*Allowlist
}

func (s *search) findInjected(p *Pod) *injection {
	in := &injection{search: s, pod: p}
	for _, file := range s.usable(s.set.injected) {
		if !file.fitsVersion(s.set.cluster.Version) || !s.work.spend(len(file.containers)+len(file.initContainers)) {
			continue
		}
		for _, entry := range partsOf(file) {
			if entry.hasImage() {
				in.sidecars = append(in.sidecars, entry)
			} else {
				in.parts = append(in.parts, entry)
			}
		}
	}
	in.findAddedVolumes()
	in.seatSidecars()
	return in
}

func (in *injection) findAddedVolumes() {
	if len(in.parts) == 0 {
		return
	}
	in.volumes = map[string]*volume{}
	for i := 0; i < len(in.pod.volumes) && in.work.spend(len(in.parts)); i++ {
		v := &in.pod.volumes[i]
		if v.isScratchOrToken() && slices.ContainsFunc(in.parts, func(p part) bool { return p.file.allowsVolume(v, in.work) }) {
			in.volumes[v.Name] = v
		}
	}
}

// seatSidecars lets each entry take one container.
func (in *injection) seatSidecars() {
	if len(in.sidecars) == 0 {
		return
	}
	containers := slices.Collect(in.pod.all)
	seats := newSeating(len(in.sidecars), in.work, func(i, j int) bool { return in.describes(in.sidecars[j], containers[i]) })
	for i := range containers {
		seats.seat(i)
	}
	in.takenBy = map[*container]*Allowlist{}
	for j, i := range seats.occupants {
		if i != vacant {
			in.takenBy[containers[i]] = in.sidecars[j].file
		}
	}
}

// isMeantFor is a quick test that a part passes before it is compared with a container.
func (in *injection) isMeantFor(p part, c *container) bool {
	return p.list == c.list && p.allowsImage(&c.image, in.work)
}

func (in *injection) describes(p part, c *container) bool {
	return in.isMeantFor(p, c) && in.compareSidecar(p, c, comparison{limit: 1}).cost == 0
}

// constraintSteps is about what finding the violations costs for each item of a pod.
const constraintSteps = 100

// compareSidecar judges a container as if it were alone in the pod, so that it borrows no other's exemptions.
func (in *injection) compareSidecar(p part, c *container, how comparison) comparison {
	how = in.prepare(how, p.file)
	if how.afford(len(in.pod.volumes) + constraintSteps*(containerSteps+c.items())) {
		how.injectedContainer(in.subject(in.pod.alone(c)), c, p.entry)
	}
	return how
}

// items counts what the constraints go through in a container.
func (c *container) items() int {
	return len(c.VolumeMounts) + len(c.Ports) + len(c.capabilities().Add) + len(c.capabilities().Drop)
}

func (in *injection) takes(c *container) bool { return in.takenBy[c] != nil }

// mains returns the containers that are neither init nor ephemeral ones.
func (in *injection) mains() []*container {
	return slices.DeleteFunc(slices.Collect(in.pod.all), func(c *container) bool { return c.list != mainContainers })
}

// remainders yields the pod without the containers that were injected. An injected
// allowlist admits no pod by itself, so if that leaves no main container, each in turn stays.
func (in *injection) remainders(whole subject) iter.Seq[subject] {
	return func(yield func(subject) bool) {
		if len(in.takenBy) == 0 {
			yield(whole)
			return
		}
		keeping := func(kept *container) subject {
			return in.subject(in.pod.without(func(c *container) bool { return c != kept && in.takes(c) }))
		}
		mains := in.mains()
		if !every(mains, in.takes) {
			yield(keeping(nil))
			return
		}
		size := len(in.pod.volumes)
		for c := range in.pod.all {
			size += 1 + c.items()
		}
		for _, kept := range mains {
			if !in.work.spend(constraintSteps*size) || !yield(keeping(kept)) {
				return
			}
		}
	}
}

// usedFiles returns the injected allowlists that took a container out or, with additions set, describe any part of the pod.
func (in *injection) usedFiles(additions bool) (files []*Allowlist) {
	use := func(file *Allowlist) {
		if file != nil && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	for c := range in.pod.all {
		use(in.takenBy[c])
		if !additions && !in.takes(c) {
			continue
		}
		for i := 0; i < len(c.Env) && !in.work.exhausted(); i++ {
			use(in.ofEnv(&c.Env[i], in.work))
		}
		for i := range c.mounts {
			use(in.ofMount(&c.mounts[i], in.work))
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
