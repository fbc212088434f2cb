package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// GenerateOptions makes an allowlist wider than the narrowest.
type GenerateOptions struct {
	// AnyTag leaves out each image's tag and digest.
	AnyTag bool
}

// Generate returns the narrowest allowlist that admits a pod at a namespace's level, scoped to that
// namespace if it has a name.
func Generate(p *Pod, name string, ns Namespace, options GenerateOptions) *v1.WorkloadAllowlist {
	a := &v1.WorkloadAllowlist{
		APIVersion: v1.GroupVersion.String(), Kind: v1.WorkloadAllowlistKind,
		Name: name, Annotations: map[string]string{v1.NoConnectAnnotation: "true"},
		MatchingCriteria: v1.MatchingCriteria{
			HostIPC: p.settings.HostIPC, HostNetwork: p.settings.HostNetwork, HostPID: p.settings.HostPID, HostUsers: ptr.Deref(p.settings.HostUsers, false),
			Containers: p.entries(p.containers, options), InitContainers: p.entries(p.initContainers, options),
		},
	}
	if ns.Name != "" {
		a.Annotations[v1.NamespacesAnnotation] = ns.Name
	}
	if p.appArmor.Type != "" {
		a.MatchingCriteria.SecurityContext = &v1.PodSecurityContext{AppArmorProfile: new(p.appArmor)}
	}
	var extensions []string
	for _, v := range p.Violations(ns.Level) {
		if slices.Contains(gkeExemptions, v.Constraint) {
			a.Exemptions = append(a.Exemptions, v.Constraint)
		} else if slices.Contains(allowlist.ExtensionExemptions, v.Constraint) {
			extensions = append(extensions, v.Constraint)
		}
	}
	for _, v := range p.volumes {
		a.MatchingCriteria.Volumes = append(a.MatchingCriteria.Volumes, v.entry())
		if v.needsVolumeTypes(ns.Level) && !slices.Contains(extensions, allowlist.VolumeTypes) {
			extensions = append(extensions, allowlist.VolumeTypes)
		}
	}
	if len(extensions) > 0 {
		a.Annotations[v1.ExemptionsAnnotation] = strings.Join(extensions, ",")
	}
	return a.DeepCopy()
}

func (p *Pod) entries(containers []container, options GenerateOptions) (entries []v1.Container) {
	for _, c := range containers {
		e := v1.Container{
			Name: c.Name, Image: literal(c.Image), Command: c.Command, EnvFrom: c.envSources(), SecurityContext: p.securityEntry(&c),
			LivenessProbe: running(probeCommand(c.LivenessProbe)), ReadinessProbe: running(probeCommand(c.ReadinessProbe)),
			StartupProbe: running(probeCommand(c.StartupProbe)),
		}
		if options.AnyTag {
			e.Image = cmp.Or(c.image.repository, e.Image)
		}
		if postStart, preStop := c.hookCommands(); len(postStart) > 0 || len(preStop) > 0 {
			e.Lifecycle = &v1.Lifecycle{PostStart: running(postStart), PreStop: running(preStop)}
		}
		for _, arg := range c.Args {
			e.Args = append(e.Args, literal(arg))
		}
		// Values may be secret, and the file goes to a bucket.
		for _, env := range c.Env {
			e.Env = append(e.Env, v1.EnvVar{Name: literal(env.Name)})
		}
		for _, m := range c.mounts {
			e.VolumeMounts = append(e.VolumeMounts, v1.VolumeMount{Name: m.Name, MountPath: m.MountPath, ReadOnly: readOnly(&m), SubPath: m.SubPath})
		}
		for _, d := range c.VolumeDevices {
			e.VolumeDevices = append(e.VolumeDevices, v1.VolumeDevice(d))
		}
		entries = append(entries, e)
	}
	return entries
}

func (p *Pod) securityEntry(c *container) *v1.SecurityContext {
	security := v1.SecurityContext{Privileged: c.privileged()}
	if has := c.capabilities(); len(has.Add) > 0 || len(has.Drop) > 0 {
		security.Capabilities = &v1.Capabilities{Add: capabilityNames(has.Add), Drop: capabilityNames(has.Drop)}
	}
	if c.appArmor != p.appArmor {
		security.AppArmorProfile = new(c.appArmor)
	}
	if security == (v1.SecurityContext{}) {
		return nil
	}
	return &security
}

func capabilityNames(list []corev1.Capability) (names []string) {
	for _, capability := range list {
		names = append(names, string(capability))
	}
	return names
}

func running(command []string) *v1.Handler {
	if len(command) == 0 {
		return nil
	}
	return &v1.Handler{Exec: &v1.ExecAction{Command: command}}
}

// literal keeps a value that happens to look like a pattern from becoming one.
func literal(s string) string {
	if allowlist.IsPattern(s) {
		return "^" + regexp.QuoteMeta(s) + "$"
	}
	return s
}
