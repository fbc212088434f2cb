package policy

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// AllPorts stands for the container in a connection that goes to the pod's ports.
const AllPorts = ""

// MayConnect returns nothing if a container of the pod takes connections, and
// otherwise the reason. It goes by nothing that the pod's owner can edit freely.
func (s *Set) MayConnect(p *Pod, container string, ns Namespace, now time.Time) (refusal string) {
	search := s.newSearch(p, ns, now)
	for c := range p.all {
		if c.Name == container && c.target != "" {
			// An ephemeral container is a way into the one that it joins.
			container = c.target
			break
		}
	}
	p, _ = search.withoutDebuggers(p.mirrored(s.cluster.Mirrors))
	whole := search.subject(p)
	if len(whole.violations) == 0 {
		return ""
	}
	if refusal := search.closedPod(whole); refusal != "" {
		return refusal
	}
	return search.closedSidecar(search.findInjected(p), container)
}

// tooMuchWork closes a pod, since the allowlist that was not compared might have.
const tooMuchWork = "comparing this pod with the allowlists takes more than the limit"

// closer returns an allowlist with no-connect that matches a subject which violates something, or nil.
func (s *search) closer(whole subject) *Allowlist {
	in := s.findInjected(whole.Pod)
	// An allowlist may describe the pod with its injected containers or without.
	for _, form := range slices.AppendSeq([]subject{whole}, in.remainders(whole)) {
		if len(form.violations) == 0 {
			continue
		}
		for _, a := range s.usable(s.set.mayKnowImages(form.Pod, s.work)) {
			// Names are left out here, or setting the label could hide a match.
			if a.NoConnect() && in.compare(form, a, comparison{limit: 1}).matched() {
				return a
			}
		}
	}
	return nil
}

// closedPod says why a subject that violates something takes no connections, or nothing if it does.
func (s *search) closedPod(whole subject) string {
	if a := s.closer(whole); a != nil {
		return "the allowlist " + a.Name + " admits this pod with no-connect"
	}
	if s.work.fellShort {
		return tooMuchWork
	}
	if _, admitted := s.admit(whole); !admitted {
		return "this pod needs an allowlist, and none that allows connections admits it"
	}
	return ""
}

// closedSidecar says why an injected container of that name takes no connections, or nothing.
func (s *search) closedSidecar(in *injection, name string) string {
	if len(in.sidecars) == 0 && !s.work.fellShort {
		return ""
	}
	for c := range in.pod.all {
		if !s.work.spend(1) {
			break
		}
		if c.Name != name && name != AllPorts {
			continue
		}
		for i := 0; i < len(in.sidecars) && s.work.spend(1); i++ {
			p := in.sidecars[i]
			if !p.file.NoConnect() || !in.describes(p, c) {
				continue
			}
			// The ports are the application's too, so only a running sidecar that has something to protect closes them.
			closesPorts := c.keepsRunning() && in.pod.alone(c).hasPrivilege()
			if name != AllPorts || closesPorts {
				return "the allowlist " + p.file.Name + " admits the container " + c.Name + " with no-connect"
			}
		}
	}
	if s.work.fellShort {
		return tooMuchWork
	}
	return ""
}

// closedToDebuggers says why an ephemeral container may not join the injected one that it targets, or nothing.
func (s *search) closedToDebuggers(whole subject) string {
	var in *injection
	for c := range whole.all {
		if c.target == "" {
			continue
		}
		if in == nil {
			in = s.findInjected(whole.Pod)
		}
		if refusal := s.closedSidecar(in, c.target); refusal != "" {
			return refusal
		}
	}
	return ""
}

// setDebuggersAside returns the pod without its debuggers if it takes connections, since they
// can do no more than exec. Otherwise it returns the pod as it is, and why it takes none.
func (s *search) setDebuggersAside(whole subject) (judged subject, noConnect string) {
	p, hadDebuggers := s.withoutDebuggers(whole.Pod)
	if !hadDebuggers {
		return whole, ""
	}
	bare := s.subject(p)
	if noConnect = s.closedPod(bare); noConnect != "" {
		return whole, noConnect
	}
	return bare, ""
}

func (s *search) withoutDebuggers(p *Pod) (_ *Pod, hadAny bool) {
	debuggers := map[*container]bool{}
	for c := range p.all {
		if s.isDebugger(p, c) {
			debuggers[c] = true
		}
	}
	if len(debuggers) == 0 {
		return p, false
	}
	return p.without(func(c *container) bool { return debuggers[c] }), true
}

// isDebugger reports whether c is an ephemeral container that mounts nothing and violates nothing itself.
func (s *search) isDebugger(p *Pod, c *container) bool {
	if c.list != ephemeralContainers || len(c.VolumeMounts) > 0 || len(c.VolumeDevices) > 0 {
		return false
	}
	// Of the pod's settings it keeps those that confine it. The others are for the pod's allowlist to excuse.
	single, confining := p.alone(c), &corev1.PodSecurityContext{}
	inherited := single.settings.SecurityContext
	if ptr.Deref(inherited.RunAsNonRoot, false) {
		confining.RunAsNonRoot = inherited.RunAsNonRoot
	}
	if isConfining(inherited.SeccompProfile) {
		confining.SeccompProfile = inherited.SeccompProfile
	}
	single.settings = corev1.PodSpec{OS: p.settings.OS, SecurityContext: confining}
	return len(s.subject(single).violations) == 0
}

// isConfining reports whether Pod Security accepts a profile.
func isConfining(profile *corev1.SeccompProfile) bool {
	if profile == nil {
		return false
	}
	return profile.Type == corev1.SeccompProfileTypeRuntimeDefault || profile.Type == corev1.SeccompProfileTypeLocalhost
}
