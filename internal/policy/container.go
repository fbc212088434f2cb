package policy

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// The fields of a pod's spec that hold containers.
const (
	mainContainers      = "containers"
	initContainers      = "initContainers"
	ephemeralContainers = "ephemeralContainers"
)

// container is one of a Pod's.
type container struct {
	*corev1.Container
	list  string
	image image
	// appArmor is the profile that applies to it, wherever the pod sets that.
	appArmor v1.AppArmorProfile
	// mounts leaves out the token that Kubernetes injects.
	mounts []corev1.VolumeMount
	// target is the container whose processes an ephemeral one joins.
	target string
}

func (p *Pod) newContainer(list string, c *corev1.Container, tokens sets.Set[string]) container {
	out := container{Container: c, list: list, image: parseImage(c.Image)}
	out.appArmor = cmp.Or(appArmor(out.security().AppArmorProfile), annotatedAppArmor(p.appArmorAnnotations[appArmorPrefix+c.Name]), p.appArmor)
	out.mounts = slices.DeleteFunc(slices.Clone(c.VolumeMounts), func(m corev1.VolumeMount) bool {
		return m.MountPath == tokenMountPath && m.ReadOnly && tokens.Has(m.Name)
	})
	return out
}

var noSecurityContext corev1.SecurityContext

func (c *container) security() *corev1.SecurityContext {
	return cmp.Or(c.SecurityContext, &noSecurityContext)
}

func (c *container) privileged() bool { return ptr.Deref(c.security().Privileged, false) }

func (c *container) capabilities() corev1.Capabilities {
	return ptr.Deref(c.security().Capabilities, corev1.Capabilities{})
}

func (c *container) drops(capability string) bool { return drops(c.capabilities().Drop, capability) }

// drops takes ALL in any letter case, as the container runtimes do.
func drops[S ~string](dropped []S, capability string) bool {
	return slices.ContainsFunc(dropped, func(name S) bool { return string(name) == capability || strings.EqualFold(string(name), "ALL") })
}

// keepsRunning is false for an init container that is no sidecar.
func (c *container) keepsRunning() bool {
	return c.list != initContainers || ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

// volumeNames returns the volumes that the container mounts or uses as devices.
func (c *container) volumeNames() (names []string) {
	for _, m := range c.mounts {
		names = append(names, m.Name)
	}
	for _, d := range c.VolumeDevices {
		names = append(names, d.Name)
	}
	return names
}

// readOnly is false for a Bidirectional mount, since what is mounted below it appears on the node.
func readOnly(m *corev1.VolumeMount) bool { return m.ReadOnly && !bidirectional(m) }

func bidirectional(m *corev1.VolumeMount) bool {
	return ptr.Deref(m.MountPropagation, "") == corev1.MountPropagationBidirectional
}

// probeCommand is nil unless the probe runs a command.
func probeCommand(p *corev1.Probe) []string {
	if p == nil || p.Exec == nil {
		return nil
	}
	return p.Exec.Command
}

// hookCommands returns the commands of the container's hooks, if they run any.
func (c *container) hookCommands() (postStart, preStop []string) {
	command := func(h *corev1.LifecycleHandler) []string {
		if h == nil || h.Exec == nil {
			return nil
		}
		return h.Exec.Command
	}
	hooks := ptr.Deref(c.Lifecycle, corev1.Lifecycle{})
	return command(hooks.PostStart), command(hooks.PreStop)
}

// envSources has one ConfigMap or Secret in each item.
func (c *container) envSources() (sources []v1.EnvFromSource) {
	for _, from := range c.EnvFrom {
		if from.ConfigMapRef != nil {
			sources = append(sources, v1.EnvFromSource{ConfigMapRef: &v1.NameReference{Name: from.ConfigMapRef.Name}})
		}
		if from.SecretRef != nil {
			sources = append(sources, v1.EnvFromSource{SecretRef: &v1.NameReference{Name: from.SecretRef.Name}})
		}
	}
	return sources
}

func appArmor(profile *corev1.AppArmorProfile) v1.AppArmorProfile {
	if profile == nil {
		return v1.AppArmorProfile{}
	}
	return v1.AppArmorProfile{Type: string(profile.Type), LocalhostProfile: ptr.Deref(profile.LocalhostProfile, "")}
}

func annotatedAppArmor(value string) v1.AppArmorProfile {
	if name, local := strings.CutPrefix(value, corev1.DeprecatedAppArmorBetaProfileNamePrefix); local {
		return v1.AppArmorProfile{Type: string(corev1.AppArmorProfileTypeLocalhost), LocalhostProfile: name}
	}
	switch value {
	case corev1.DeprecatedAppArmorBetaProfileRuntimeDefault:
		value = string(corev1.AppArmorProfileTypeRuntimeDefault)
	case corev1.DeprecatedAppArmorBetaProfileNameUnconfined:
		value = string(corev1.AppArmorProfileTypeUnconfined)
	}
	return v1.AppArmorProfile{Type: value}
}
