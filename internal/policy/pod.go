// Package policy decides whether allowlists admit a pod, explains a refusal, and
// generates the allowlist for a pod. It does no I/O. The plugin and the webhook
// both call it, so they give the same verdict.
package policy

import (
	"cmp"
	_ "crypto/sha256" // Lets package reference parse digests.
	"reflect"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// Pod is all that matters of a pod: what it violates and what is matched.
type Pod struct {
	Violations []Violation

	// label is the allowlist that the pod names, if it names one.
	label    string
	host     hostAccess
	appArmor v1.AppArmorProfile
	// Ephemeral containers are among containers.
	containers, initContainers []container
	volumes                    []volume
}

type hostAccess struct{ ipc, network, pid, users bool }

// container is in the form of the narrowest entry that would match it.
type container struct {
	v1.Container
	// list is the field of the pod's spec that it is in.
	list string
	// repository is the image without tag and digest. digest is bare hex.
	repository, digest string
}

type volume struct {
	v1.Volume
	// kind is the field that gives the volume's source.
	kind string
}

// NewPod reads a pod or a pod template. For a template it applies the API
// server's defaults, so both give the same Pod.
func NewPod(template *corev1.PodTemplateSpec) *Pod {
	spec := withDefaults(template.Spec)
	p := &Pod{
		Violations: violations(spec),
		label:      template.Labels[v1.MatchingAllowlistLabel],
		host:       hostAccess{spec.HostIPC, spec.HostNetwork, spec.HostPID, ptr.Deref(spec.HostUsers, false)},
	}
	if spec.SecurityContext != nil {
		p.appArmor = appArmor(spec.SecurityContext.AppArmorProfile)
	}
	var tokenVolumes []string
	for i := range spec.Volumes {
		if v := &spec.Volumes[i]; isTokenVolume(v) {
			tokenVolumes = append(tokenVolumes, v.Name)
		} else {
			p.volumes = append(p.volumes, newVolume(v))
		}
	}
	for list, c := range allContainers(spec) {
		entry := newContainer(list, c, tokenVolumes)
		annotated := annotatedAppArmor(template.Annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+c.Name])
		// What applies to a container is its own profile or, failing that, the pod's.
		entry.SecurityContext.AppArmorProfile = new(cmp.Or(*entry.SecurityContext.AppArmorProfile, annotated, p.appArmor))
		if list == initContainers {
			p.initContainers = append(p.initContainers, entry)
		} else {
			p.containers = append(p.containers, entry)
		}
	}
	return p
}

// Equal reports whether two pods are the same in everything that is judged.
func (p *Pod) Equal(other *Pod) bool { return reflect.DeepEqual(p, other) }

const initContainers, ephemeralContainers = "initContainers", "ephemeralContainers"

// allContainers yields every container, with the name of its list.
func allContainers(spec *corev1.PodSpec) func(yield func(string, *corev1.Container) bool) {
	return func(yield func(string, *corev1.Container) bool) {
		for i := range spec.InitContainers {
			if !yield(initContainers, &spec.InitContainers[i]) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield("containers", &spec.Containers[i]) {
				return
			}
		}
		for i := range spec.EphemeralContainers {
			if !yield(ephemeralContainers, (*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon)) {
				return
			}
		}
	}
}

// withDefaults does what the API server does to a pod, where that affects the verdict.
func withDefaults(spec corev1.PodSpec) *corev1.PodSpec {
	// It takes the first volume named like a token for one, and mounts it everywhere.
	token := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, tokenVolumePrefix) })
	mountsToken := token >= 0 && !isTokenVolume(&spec.Volumes[token]) && ptr.Deref(spec.AutomountServiceAccountToken, true)
	if !spec.HostNetwork && !mountsToken {
		return &spec
	}
	copied := spec.DeepCopy()
	for list, c := range allContainers(copied) {
		for i := 0; spec.HostNetwork && i < len(c.Ports); i++ {
			c.Ports[i].HostPort = cmp.Or(c.Ports[i].HostPort, c.Ports[i].ContainerPort)
		}
		if mountsToken && list != ephemeralContainers && !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenMountPath }) {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: spec.Volumes[token].Name, MountPath: tokenMountPath, ReadOnly: true})
		}
	}
	return copied
}

const tokenVolumePrefix = "kube-api-access-"

const tokenMountPath = "/var/run/secrets/kubernetes.io/serviceaccount" //nolint:gosec // A path.

// isTokenVolume knows the volume that Kubernetes injects by its whole shape,
// since anybody can give a hostPath such a name.
func isTokenVolume(v *corev1.Volume) bool {
	if !strings.HasPrefix(v.Name, tokenVolumePrefix) || volumeKind(v) != "projected" || len(v.Projected.Sources) != 3 {
		return false
	}
	token, ca, namespace := v.Projected.Sources[0].ServiceAccountToken, v.Projected.Sources[1].ConfigMap, v.Projected.Sources[2].DownwardAPI
	return token != nil && token.Path == "token" && token.Audience == "" &&
		ca != nil && ca.Name == "kube-root-ca.crt" &&
		namespace != nil && len(namespace.Items) == 1 && namespace.Items[0].Path == "namespace"
}

// volumeKind goes by reflection so that a type added to Kubernetes is not taken for an emptyDir.
func volumeKind(v *corev1.Volume) string {
	source := reflect.ValueOf(&v.VolumeSource).Elem()
	for i := range source.NumField() {
		if !source.Field(i).IsNil() {
			name, _, _ := strings.Cut(source.Type().Field(i).Tag.Get("json"), ",")
			return name
		}
	}
	return "emptyDir"
}

const defaultFileMode = 0o644

func newVolume(v *corev1.Volume) volume {
	out := volume{v1.Volume{Name: v.Name}, volumeKind(v)}
	switch {
	case v.HostPath != nil:
		out.HostPath = &v1.HostPathVolume{Path: v.HostPath.Path}
	case v.ConfigMap != nil:
		out.ConfigMap = &v1.ConfigMapVolume{Name: v.ConfigMap.Name, DefaultMode: new(ptr.Deref(v.ConfigMap.DefaultMode, defaultFileMode))}
	case v.NFS != nil:
		out.NFS = &v1.NFSVolume{Path: v.NFS.Path, ReadOnly: v.NFS.ReadOnly}
	case v.GCEPersistentDisk != nil:
		disk := v.GCEPersistentDisk
		out.GCEPersistentDisk = &v1.GCEPersistentDiskVolume{FSType: disk.FSType, Partition: disk.Partition, ReadOnly: disk.ReadOnly}
	case v.PersistentVolumeClaim != nil:
		out.PersistentVolumeClaim = &v1.PersistentVolumeClaimVolume{ReadOnly: v.PersistentVolumeClaim.ReadOnly}
	}
	return out
}

func newContainer(list string, c *corev1.Container, tokenVolumes []string) container {
	out := container{list: list, repository: c.Image, Container: v1.Container{
		Name: c.Name, Image: c.Image, Args: c.Args, Command: c.Command,
		LivenessProbe: probe(c.LivenessProbe), ReadinessProbe: probe(c.ReadinessProbe), StartupProbe: probe(c.StartupProbe),
		SecurityContext: securityContext(c.SecurityContext),
	}}
	if parsed, err := reference.Parse(c.Image); err == nil {
		if named, ok := parsed.(reference.Named); ok {
			out.repository = named.Name()
		}
		if digested, ok := parsed.(reference.Digested); ok && digested.Digest().Algorithm() == "sha256" {
			out.digest = digested.Digest().Encoded()
		}
	}
	if c.Lifecycle != nil {
		if hooks := (v1.Lifecycle{PostStart: hook(c.Lifecycle.PostStart), PreStop: hook(c.Lifecycle.PreStop)}); hooks != (v1.Lifecycle{}) {
			out.Lifecycle = &hooks
		}
	}
	for _, env := range c.Env {
		out.Env = append(out.Env, v1.EnvVar{Name: env.Name})
	}
	for _, from := range c.EnvFrom {
		if from.ConfigMapRef != nil {
			out.EnvFrom = append(out.EnvFrom, v1.EnvFromSource{ConfigMapRef: &v1.NameReference{Name: from.ConfigMapRef.Name}})
		}
		if from.SecretRef != nil {
			out.EnvFrom = append(out.EnvFrom, v1.EnvFromSource{SecretRef: &v1.NameReference{Name: from.SecretRef.Name}})
		}
	}
	for _, m := range c.VolumeMounts {
		if m.MountPath != tokenMountPath || !m.ReadOnly || !slices.Contains(tokenVolumes, m.Name) {
			out.VolumeMounts = append(out.VolumeMounts, v1.VolumeMount{Name: m.Name, MountPath: m.MountPath, ReadOnly: m.ReadOnly, SubPath: m.SubPath})
		}
	}
	for _, d := range c.VolumeDevices {
		out.VolumeDevices = append(out.VolumeDevices, v1.VolumeDevice(d))
	}
	return out
}

// securityContext has none of its pointers nil.
func securityContext(s *corev1.SecurityContext) *v1.SecurityContext {
	s = cmp.Or(s, &corev1.SecurityContext{})
	out := &v1.SecurityContext{Privileged: ptr.Deref(s.Privileged, false), Capabilities: &v1.Capabilities{}, AppArmorProfile: new(appArmor(s.AppArmorProfile))}
	if s.Capabilities != nil {
		for _, capability := range s.Capabilities.Add {
			out.Capabilities.Add = append(out.Capabilities.Add, string(capability))
		}
		for _, capability := range s.Capabilities.Drop {
			out.Capabilities.Drop = append(out.Capabilities.Drop, string(capability))
		}
	}
	return out
}

func probe(p *corev1.Probe) *v1.Handler {
	if p == nil {
		return nil
	}
	return handler(p.Exec)
}

func hook(h *corev1.LifecycleHandler) *v1.Handler {
	if h == nil {
		return nil
	}
	return handler(h.Exec)
}

func handler(exec *corev1.ExecAction) *v1.Handler {
	if exec == nil {
		return nil
	}
	return &v1.Handler{Exec: &v1.ExecAction{Command: exec.Command}}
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
