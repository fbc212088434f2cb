package policy

import (
	"cmp"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Generate returns the narrowest allowlist that admits a pod which is not
// Unfixable. It has the name in the pod's label, or else the one given.
func Generate(p *Pod, name string) *v1.WorkloadAllowlist {
	a := &v1.WorkloadAllowlist{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.WorkloadAllowlistKind},
		ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(p.label, name), Annotations: map[string]string{v1.NoConnectAnnotation: "true"}},
		MatchingCriteria: v1.MatchingCriteria{
			HostIPC: p.host.ipc, HostNetwork: p.host.network, HostPID: p.host.pid, HostUsers: p.host.users,
			Containers: p.entries(p.containers), InitContainers: p.entries(p.initContainers),
		},
	}
	for _, v := range p.Violations {
		a.Exemptions = append(a.Exemptions, v.Constraint)
	}
	if p.appArmor.Type != "" {
		a.MatchingCriteria.SecurityContext = &v1.PodSecurityContext{AppArmorProfile: new(p.appArmor)}
	}
	for _, v := range p.volumes {
		a.MatchingCriteria.Volumes = append(a.MatchingCriteria.Volumes, v.Volume)
	}
	return a.DeepCopy()
}

func (p *Pod) entries(containers []container) (entries []v1.Container) {
	for _, c := range containers {
		e := c.DeepCopy()
		e.Image = literal(e.Image)
		for i := range e.Args {
			e.Args[i] = literal(e.Args[i])
		}
		for i := range e.Env {
			e.Env[i].Name = literal(e.Env[i].Name)
		}
		security := e.SecurityContext
		if len(slices.Concat(security.Capabilities.Add, security.Capabilities.Drop)) == 0 {
			security.Capabilities = nil
		}
		if *security.AppArmorProfile == p.appArmor {
			security.AppArmorProfile = nil
		}
		if *security == (v1.SecurityContext{}) {
			e.SecurityContext = nil
		}
		entries = append(entries, *e)
	}
	return entries
}

// literal keeps a value that happens to look like a pattern from becoming one.
func literal(s string) string {
	if allowlist.IsPattern(s) {
		return "^" + regexp.QuoteMeta(s) + "$"
	}
	return s
}
