package policy

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Allowlist is a WorkloadAllowlist made ready for matching. It never changes.
type Allowlist struct {
	*v1.WorkloadAllowlist
	extensions allowlist.Extensions
	// exemptions is GKE's and the extensions together, with those that they imply.
	exemptions []string
	// minVersion is nil if there is none, or if it cannot be read.
	minVersion                 *version.Version
	appArmor                   v1.AppArmorProfile
	containers, initContainers []entry
}

// entry is a container that an allowlist allows.
type entry struct {
	*v1.Container
	image   value
	digests []string
	args    values
	// env is the variables that may have any value, unless one of pins names them too.
	env          values
	pins         []pin
	privileged   bool
	capabilities v1.Capabilities
	appArmor     v1.AppArmorProfile
}

// pin is a variable that must have a certain value.
type pin struct {
	name  value
	value string
}

// Compile keeps a and does not change it. It fails if a's extensions cannot be read.
func Compile(a *v1.WorkloadAllowlist) (*Allowlist, error) {
	extensions, err := allowlist.ReadExtensions(a.Annotations)
	if err != nil {
		return nil, err
	}
	out := &Allowlist{WorkloadAllowlist: a, extensions: extensions, exemptions: exemptionsOf(a, extensions)}
	out.minVersion, _ = version.ParseGeneric(a.MinGKEVersion)
	if s := a.MatchingCriteria.SecurityContext; s != nil && s.AppArmorProfile != nil {
		out.appArmor = *s.AppArmorProfile
	}
	digests := map[string][]string{}
	for _, listed := range a.ContainerImageDigests {
		digests[listed.ContainerName] = append(digests[listed.ContainerName], listed.ImageDigests...)
	}
	out.containers, out.initContainers = out.entries(a.MatchingCriteria.Containers, digests), out.entries(a.MatchingCriteria.InitContainers, digests)
	return out, nil
}

func (a *Allowlist) entries(containers []v1.Container, digests map[string][]string) []entry {
	entries := make([]entry, len(containers))
	for i := range containers {
		c, e := &containers[i], &entries[i]
		*e = entry{Container: c, image: newValue(c.Image), digests: digests[c.Name], args: newValues(c.Args), appArmor: a.appArmor}
		var free []string
		for _, env := range c.Env {
			if env.Value == "" {
				free = append(free, env.Name)
			} else {
				e.pins = append(e.pins, pin{newValue(env.Name), env.Value})
			}
		}
		e.env = newValues(free)
		if s := c.SecurityContext; s != nil {
			e.privileged, e.capabilities = s.Privileged, *cmp.Or(s.Capabilities, &v1.Capabilities{})
			e.appArmor = *cmp.Or(s.AppArmorProfile, &a.appArmor)
		}
	}
	return entries
}

// Expires is zero for an allowlist that never does.
func (a *Allowlist) Expires() time.Time { return a.extensions.Expires }

// NeedsGrant reports whether it applies only in the namespaces that grant it.
func (a *Allowlist) NeedsGrant() bool { return a.extensions.Namespaces == nil }

// Injected reports whether it describes what a mutating webhook adds to pods.
func (a *Allowlist) Injected() bool { return a.extensions.Injected }

// NoConnect reports whether the pods that a admits refuse exec, attach and port-forward.
func (a *Allowlist) NoConnect() bool { return a.Annotations[v1.NoConnectAnnotation] != "false" }

// fitsVersion is true for any readable minGKEVersion if the cluster's version is not known.
func (a *Allowlist) fitsVersion(cluster *version.Version) bool {
	switch {
	case a.MinGKEVersion == "":
		return true
	case a.minVersion == nil:
		return false
	}
	return cluster == nil || cluster.AtLeast(a.minVersion)
}

func (e *entry) hasImage() bool { return e.Image != "" || len(e.digests) > 0 }

func (e *entry) allowsImage(i *image, w *work) bool {
	if !w.spend(len(i.names) + len(e.digests)) {
		return false
	}
	if i.digest != "" && slices.Contains(e.digests, i.digest) {
		return true
	}
	return e.Image != "" && slices.ContainsFunc(i.names, func(name string) bool { return w.match(&e.image, name) == yes })
}

// envRule is what an entry says of one of a container's variables.
type envRule int

const (
	envUnlisted envRule = iota
	envAllowed
	envOtherValue
	// envUnknown means that the work ran out.
	envUnknown
)

func (e *entry) ruleFor(env *corev1.EnvVar, w *work) envRule {
	if !w.spend(1 + len(e.pins)) {
		return envUnknown
	}
	rule := envUnlisted
	for i := range e.pins {
		switch w.match(&e.pins[i].name, env.Name) {
		case unknown:
			return envUnknown
		case yes:
			if env.ValueFrom == nil && env.Value == e.pins[i].value {
				return envAllowed
			}
			rule = envOtherValue
		case no:
		}
	}
	if rule != envUnlisted {
		return rule
	}
	switch w.matchAny(&e.env, env.Name) {
	case yes:
		return envAllowed
	case unknown:
		return envUnknown
	}
	return envUnlisted
}

// allowsSource takes one that has either a ConfigMap or a Secret.
func (e *entry) allowsSource(source v1.EnvFromSource) bool {
	return slices.ContainsFunc(e.EnvFrom, func(listed v1.EnvFromSource) bool {
		if source.SecretRef != nil {
			return ptr.Equal(source.SecretRef, listed.SecretRef)
		}
		return ptr.Equal(source.ConfigMapRef, listed.ConfigMapRef)
	})
}

func (e *entry) allowsMount(m *corev1.VolumeMount, w *work) bool {
	return w.spend(len(e.VolumeMounts)) && slices.ContainsFunc(e.VolumeMounts, func(allowed v1.VolumeMount) bool {
		return m.Name == allowed.Name && m.MountPath == allowed.MountPath &&
			readOnlyIfDemanded(readOnly(m), allowed.ReadOnly) && m.SubPath == cmp.Or(allowed.SubPath, m.SubPath)
	})
}

// listsMount reports whether the entry has anything to say of that volume or that path.
func (e *entry) listsMount(m *corev1.VolumeMount) bool {
	return slices.ContainsFunc(e.VolumeMounts, func(listed v1.VolumeMount) bool { return m.Name == listed.Name || m.MountPath == listed.MountPath })
}
