package policy

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// Pod is all that matters of a pod. It never changes, and shares memory with what it was made from.
type Pod struct {
	// label is the allowlist that the pod names, if it names one.
	label          string
	serviceAccount string
	// settings is what the spec says of the pod as a whole. It has no containers or volumes.
	settings corev1.PodSpec
	// appArmor is the profile of containers that have none of their own.
	appArmor            v1.AppArmorProfile
	appArmorAnnotations map[string]string
	// Ephemeral containers are among containers.
	containers, initContainers []container
	// volumes leaves out the token that Kubernetes injects.
	volumes []volume
}

const appArmorPrefix = corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix

// NewPod reads a manifest or a template, and gives it the API server's defaults.
func NewPod(template *corev1.PodTemplateSpec) *Pod {
	return newPod(&template.ObjectMeta, withDefaults(&template.Spec))
}

// NewDefaultedPod reads a pod that has been through the API server.
func NewDefaultedPod(pod *corev1.Pod) *Pod { return newPod(&pod.ObjectMeta, &pod.Spec) }

func newPod(meta *metav1.ObjectMeta, spec *corev1.PodSpec) *Pod {
	p := &Pod{
		label:          meta.Labels[v1.MatchingAllowlistLabel],
		serviceAccount: cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount, "default"),
		settings: corev1.PodSpec{
			HostIPC: spec.HostIPC, HostNetwork: spec.HostNetwork, HostPID: spec.HostPID, HostUsers: spec.HostUsers,
			ShareProcessNamespace: spec.ShareProcessNamespace, OS: spec.OS, SecurityContext: cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{}),
		},
		appArmorAnnotations: map[string]string{},
	}
	p.appArmor = appArmor(p.settings.SecurityContext.AppArmorProfile)
	for key, value := range meta.Annotations {
		if strings.HasPrefix(key, appArmorPrefix) {
			p.appArmorAnnotations[key] = value
		}
	}
	tokens := sets.New[string]()
	for i := range spec.Volumes {
		if v := newVolume(&spec.Volumes[i]); v.isAPIToken() {
			tokens.Insert(v.Name)
		} else {
			p.volumes = append(p.volumes, v)
		}
	}
	for i := range spec.InitContainers {
		p.initContainers = append(p.initContainers, p.newContainer(initContainers, &spec.InitContainers[i], tokens))
	}
	for i := range spec.Containers {
		p.containers = append(p.containers, p.newContainer(mainContainers, &spec.Containers[i], tokens))
	}
	for i := range spec.EphemeralContainers {
		ephemeral := &spec.EphemeralContainers[i]
		c := p.newContainer(ephemeralContainers, (*corev1.Container)(&ephemeral.EphemeralContainerCommon), tokens)
		c.target = ephemeral.TargetContainerName
		p.containers = append(p.containers, c)
	}
	return p
}

// withDefaults does what the API server does to a pod, where that affects the verdict.
func withDefaults(original *corev1.PodSpec) *corev1.PodSpec {
	spec := original.DeepCopy()
	for i := range spec.Volumes {
		if v := &spec.Volumes[i]; v.VolumeSource == (corev1.VolumeSource{}) {
			v.EmptyDir = &corev1.EmptyDirVolumeSource{}
		}
	}
	// It takes the first volume named like a token for one, and mounts it everywhere.
	token := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, tokenVolumePrefix) })
	mountsToken := token >= 0 && ptr.Deref(spec.AutomountServiceAccountToken, true)
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			c := &list[i]
			for j := 0; spec.HostNetwork && j < len(c.Ports); j++ {
				c.Ports[j].HostPort = cmp.Or(c.Ports[j].HostPort, c.Ports[j].ContainerPort)
			}
			if mountsToken && !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenMountPath }) {
				c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: spec.Volumes[token].Name, MountPath: tokenMountPath, ReadOnly: true})
			}
		}
	}
	return spec
}

// Label is the allowlist that the pod names, if it names one.
func (p *Pod) Label() string { return p.label }

// Equal reports whether two pods are the same in everything that is judged.
func (p *Pod) Equal(other *Pod) bool { return reflect.DeepEqual(p, other) }

// all yields every container.
func (p *Pod) all(yield func(*container) bool) {
	for _, list := range [][]container{p.initContainers, p.containers} {
		for i := range list {
			if !yield(&list[i]) {
				return
			}
		}
	}
}

// without returns the pod less some containers, and less the volumes that only those mount.
func (p *Pod) without(gone func(*container) bool) *Pod {
	rest := *p
	rest.containers, rest.initContainers, rest.appArmorAnnotations = nil, nil, maps.Clone(p.appArmorAnnotations)
	released, used := sets.New[string](), sets.New[string]()
	for c := range p.all {
		if gone(c) {
			released.Insert(c.volumeNames()...)
			delete(rest.appArmorAnnotations, appArmorPrefix+c.Name)
		} else {
			used.Insert(c.volumeNames()...)
			rest.add(c)
		}
	}
	rest.volumes = slices.DeleteFunc(slices.Clone(p.volumes), func(v volume) bool { return released.Has(v.Name) && !used.Has(v.Name) })
	return &rest
}

// alone returns a pod of one container, with the volumes that it mounts and the settings that it inherits.
func (p *Pod) alone(c *container) *Pod {
	single := &Pod{settings: p.settings}
	single.add(c)
	// Sysctls belong to the pod, and stay with whatever else is in it.
	inherited := *p.settings.SecurityContext
	inherited.Sysctls = nil
	single.settings.SecurityContext = &inherited
	if profile, annotated := p.appArmorAnnotations[appArmorPrefix+c.Name]; annotated {
		single.appArmorAnnotations = map[string]string{appArmorPrefix + c.Name: profile}
	}
	used := sets.New(c.volumeNames()...)
	for i := 0; len(used) > 0 && i < len(p.volumes); i++ {
		if used.Has(p.volumes[i].Name) {
			single.volumes = append(single.volumes, p.volumes[i])
		}
	}
	return single
}

func (p *Pod) add(c *container) {
	if c.list == initContainers {
		p.initContainers = append(p.initContainers, *c)
	} else {
		p.containers = append(p.containers, *c)
	}
}

// steps is about the work of finding the pod's violations, which goes through its items and words its text.
func (p *Pod) steps() int {
	const stepsPerItem = 100
	items, bytes := 20+len(p.volumes)+len(p.appArmorAnnotations), p.settings.Size()
	for c := range p.all {
		items += 1 + len(c.VolumeMounts) + len(c.Ports) + len(c.capabilities().Add) + len(c.capabilities().Drop)
		bytes += c.security().Size()
	}
	for _, v := range p.volumes {
		bytes += v.Size()
	}
	for key, value := range p.appArmorAnnotations {
		bytes += len(key) + len(value)
	}
	return stepsPerItem*items + bytes
}

// spec puts the pod together again, for the constraints. They treat all kinds of container alike.
func (p *Pod) spec() *corev1.PodSpec {
	spec := p.settings
	spec.Containers = make([]corev1.Container, 0, len(p.initContainers)+len(p.containers))
	for c := range p.all {
		spec.Containers = append(spec.Containers, *c.Container)
	}
	spec.Volumes = make([]corev1.Volume, len(p.volumes))
	for i, v := range p.volumes {
		spec.Volumes[i] = *v.Volume
	}
	return &spec
}
