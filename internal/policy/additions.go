package policy

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// additions is what the injected entries with no image let any container of one pod have. They
// are not cut out of the pod, since the admitting entry has the last word on what it lists itself.
type additions struct {
	parts []part
	// volumes is the pod's token projections and emptyDirs that the files of those parts describe.
	volumes map[string]*volume
}

func newAdditions(parts []part, p *Pod, w *work) additions {
	if len(parts) == 0 {
		return additions{}
	}
	a := additions{parts, map[string]*volume{}}
	for i := 0; i < len(p.volumes) && w.spend(len(parts)); i++ {
		v := &p.volumes[i]
		if v.isScratchOrToken() && slices.ContainsFunc(parts, func(p part) bool { return p.file.allowsVolume(v, Baseline, w) }) {
			a.volumes[v.Name] = v
		}
	}
	return a
}

// ofEnv returns the file that describes a variable, or nil.
func (a additions) ofEnv(env *corev1.EnvVar, w *work) *Allowlist {
	for _, p := range a.parts {
		if p.ruleFor(env, w) == envAllowed {
			return p.file
		}
	}
	return nil
}

// ofMount returns the file that describes both a mount and its volume, or nil.
func (a additions) ofMount(m *corev1.VolumeMount, w *work) *Allowlist {
	v := a.volumes[m.Name]
	if v == nil || !w.spend(len(a.parts)) {
		return nil
	}
	for _, p := range a.parts {
		if p.allowsMount(m, w) && p.file.allowsVolume(v, Baseline, w) {
			return p.file
		}
	}
	return nil
}

// safeFor leaves out the emptyDirs that a container other than c can write to. Through one, the pod's
// author could give c a library to load, and so borrow its privilege.
func (a additions) safeFor(c *container, p *Pod) additions {
	if len(a.volumes) == 0 {
		return a
	}
	a.volumes = maps.Clone(a.volumes)
	for other := range p.all {
		for _, m := range other.mounts {
			if v := a.volumes[m.Name]; v != nil && v.EmptyDir != nil && other != c && !m.ReadOnly {
				delete(a.volumes, m.Name)
			}
		}
	}
	return a
}

// neededBy returns the files that describe those of a container's variables and mounts which an entry does not list.
func (a additions) neededBy(c *container, e *entry, w *work) (files []*Allowlist) {
	for i := 0; i < len(c.Env) && !w.exhausted(); i++ {
		if env := &c.Env[i]; e.ruleFor(env, w) != envAllowed {
			files = append(files, a.ofEnv(env, w))
		}
	}
	for i := 0; i < len(c.mounts) && !w.exhausted(); i++ {
		if m := &c.mounts[i]; !e.allowsMount(m, w) {
			files = append(files, a.ofMount(m, w))
		}
	}
	return slices.DeleteFunc(files, func(file *Allowlist) bool { return file == nil })
}
