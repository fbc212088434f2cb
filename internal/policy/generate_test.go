package policy

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

type dice struct{ *rand.Rand }

func (d dice) flip() bool { return d.IntN(2) == 0 }

// word includes those that YAML or the matcher might take for something else.
func (d dice) word() string {
	words := []string{"a", "b", "--x=1", "^.*$", "^a|b$", "$(X)", "yes", "null", "0644", "two\nlines", "<<", "é"}
	return words[d.IntN(len(words))]
}

func some[T any](d dice, item func(i int) T) (items []T) {
	for i := range d.IntN(3) {
		items = append(items, item(i))
	}
	return items
}

func (d dice) words() []string { return some(d, func(int) string { return d.word() }) }

func (d dice) exec() *corev1.ExecAction {
	if d.flip() {
		return nil
	}
	return &corev1.ExecAction{Command: append(d.words(), "run")}
}

func (d dice) profile() *corev1.AppArmorProfile {
	return []*corev1.AppArmorProfile{nil, nil, {Type: "RuntimeDefault"}, {Type: "Localhost", LocalhostProfile: new("p")}}[d.IntN(4)]
}

func (d dice) container(name string) corev1.Container {
	probe := func() *corev1.Probe { return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: d.exec()}} }
	return corev1.Container{
		Name: name, Image: "registry.example/" + name + ":1", Command: d.words(), Args: d.words(),
		Env: some(d, func(int) corev1.EnvVar { return corev1.EnvVar{Name: d.word(), Value: "secret"} }),
		EnvFrom: some(d, func(int) corev1.EnvFromSource {
			return corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "s"}}}
		}),
		LivenessProbe: probe(), ReadinessProbe: probe(), StartupProbe: probe(),
		Lifecycle: &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: d.exec()}, PreStop: &corev1.LifecycleHandler{Exec: d.exec()}},
		SecurityContext: &corev1.SecurityContext{Privileged: new(d.flip()), AppArmorProfile: d.profile(), Capabilities: &corev1.Capabilities{
			Add:  some(d, func(i int) corev1.Capability { return []corev1.Capability{"NET_ADMIN", "KILL"}[i] }),
			Drop: some(d, func(i int) corev1.Capability { return []corev1.Capability{"MKNOD", "ALL"}[i] }),
		}},
		VolumeMounts: some(d, func(i int) corev1.VolumeMount {
			return corev1.VolumeMount{Name: "host", MountPath: fmt.Sprint("/m", i), ReadOnly: d.flip(), SubPath: []string{"", "s"}[d.IntN(2)]}
		}),
		VolumeDevices: some(d, func(i int) corev1.VolumeDevice {
			return corev1.VolumeDevice{Name: "claim", DevicePath: fmt.Sprint("/dev/", i)}
		}),
	}
}

// pod always needs an allowlist, and has one volume of each type that is matched.
func (d dice) pod() *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		HostPID: true, HostIPC: d.flip(), HostNetwork: d.flip(), HostUsers: []*bool{nil, new(false), new(true)}[d.IntN(3)],
		SecurityContext: &corev1.PodSecurityContext{AppArmorProfile: d.profile()},
		Containers:      append(some(d, func(i int) corev1.Container { return d.container(fmt.Sprint("c", i)) }), d.container("main")),
		InitContainers:  some(d, func(i int) corev1.Container { return d.container(fmt.Sprint("init", i)) }),
		Volumes: []corev1.Volume{
			{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/a"}}},
			{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{DefaultMode: []*int32{nil, new(int32(0))}[d.IntN(2)]}}},
			{Name: "nfs", VolumeSource: corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Path: "/a", ReadOnly: d.flip()}}},
			{Name: "disk", VolumeSource: corev1.VolumeSource{GCEPersistentDisk: &corev1.GCEPersistentDiskVolumeSource{ReadOnly: d.flip()}}},
			{Name: "claim", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ReadOnly: d.flip()}}},
			{Name: "scratch"},
		},
	}}
}

// widenings each change one matched field, and do nothing if it is as wide as it can be.
func widenings(s *corev1.PodSpec, c *corev1.Container) map[string]func() {
	evil, unconfined := &corev1.ExecAction{Command: []string{"evil"}}, &corev1.AppArmorProfile{Type: "Unconfined"}
	mount := func(change func(*corev1.VolumeMount)) func() {
		return func() {
			if len(c.VolumeMounts) > 0 {
				change(&c.VolumeMounts[0])
			}
		}
	}
	return map[string]func(){
		"hostIPC":        func() { s.HostIPC = true },
		"hostNetwork":    func() { s.HostNetwork = true },
		"hostUsers":      func() { s.HostUsers = new(true) },
		"pod AppArmor":   func() { s.SecurityContext.AppArmorProfile = unconfined },
		"container":      func() { s.Containers = append(s.Containers, *c) },
		"init container": func() { s.InitContainers = append(s.InitContainers, *c) },
		"ephemeral container": func() {
			s.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon(*c)}}
		},
		"volume":         func() { s.Volumes = append(s.Volumes, corev1.Volume{Name: "evil"}) },
		"hostPath":       func() { s.Volumes[0].HostPath.Path = "/" },
		"defaultMode":    func() { s.Volumes[1].ConfigMap.DefaultMode = new(int32(0o777)) },
		"item mode":      func() { s.Volumes[1].ConfigMap.Items = []corev1.KeyToPath{{Mode: new(int32(0o100))}} },
		"image volume":   func() { s.Volumes[5].Image = &corev1.ImageVolumeSource{Reference: "evil"} },
		"nfs path":       func() { s.Volumes[2].NFS.Path = "/" },
		"nfs writable":   func() { s.Volumes[2].NFS.ReadOnly = false },
		"disk writable":  func() { s.Volumes[3].GCEPersistentDisk.ReadOnly = false },
		"disk partition": func() { s.Volumes[3].GCEPersistentDisk.Partition = 2 },
		"disk fsType":    func() { s.Volumes[3].GCEPersistentDisk.FSType = "xfs" },
		"claim writable": func() { s.Volumes[4].PersistentVolumeClaim.ReadOnly = false },
		"volume type":    func() { s.Volumes[5].HostPath = &corev1.HostPathVolumeSource{Path: "/"} },
		"image":          func() { c.Image = "evil.example/x:1" },
		"tag":            func() { c.Image += "0" },
		"command":        func() { c.Command = append(c.Command, "evil") },
		"args":           func() { c.Args = append(c.Args, "evil") },
		"env":            func() { c.Env = append(c.Env, corev1.EnvVar{Name: "LD_PRELOAD"}) },
		"envFrom": func() {
			c.EnvFrom = append(c.EnvFrom, corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{}})
		},
		"liveness":   func() { c.LivenessProbe.Exec = evil },
		"readiness":  func() { c.ReadinessProbe.Exec = evil },
		"startup":    func() { c.StartupProbe.Exec = evil },
		"postStart":  func() { c.Lifecycle.PostStart.Exec = evil },
		"preStop":    func() { c.Lifecycle.PreStop.Exec = evil },
		"privileged": func() { c.SecurityContext.Privileged = new(true) },
		"add":        func() { c.SecurityContext.Capabilities.Add = append(c.SecurityContext.Capabilities.Add, "CHOWN") },
		"drop":       func() { c.SecurityContext.Capabilities.Drop = nil },
		"AppArmor":   func() { c.SecurityContext.AppArmorProfile = unconfined },
		"hostPort":   func() { c.Ports = []corev1.ContainerPort{{HostPort: 80}} },
		"mount": func() {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "scratch", MountPath: "/bin"})
		},
		"mount path":     mount(func(m *corev1.VolumeMount) { m.MountPath = "/bin" }),
		"mount writable": mount(func(m *corev1.VolumeMount) { m.ReadOnly = false }),
		"subPath":        mount(func(m *corev1.VolumeMount) { m.SubPath = "" }),
		"device": func() {
			c.VolumeDevices = append(c.VolumeDevices, corev1.VolumeDevice{Name: "claim", DevicePath: "/dev/evil"})
		},
	}
}

func TestAGeneratedAllowlistAdmitsItsPodAndNothingWider(t *testing.T) {
	tried := map[string]bool{}
	for seed := range uint64(200) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		original := d.pod()
		file, err := yaml.Marshal(Generate(NewPod(original), "generated", granted, GenerateOptions{}))
		require.NoError(t, err)
		require.NotContains(t, string(file), "value:")
		decoded, err := allowlist.Decode(file)
		require.NoError(t, err, "seed %d", seed)
		set := NewSet([]*Allowlist{compile(t, decoded[0])}, Cluster{})
		require.Equal(t, "generated", decide(set, NewPod(original)).Allowlist, "seed %d:\n%s", seed, file)

		which := d.IntN(len(original.Spec.Containers) + len(original.Spec.InitContainers))
		for name := range widenings(nil, nil) {
			wider := original.DeepCopy()
			var containers []*corev1.Container
			for _, list := range [][]corev1.Container{wider.Spec.InitContainers, wider.Spec.Containers} {
				for i := range list {
					containers = append(containers, &list[i])
				}
			}
			widenings(&wider.Spec, containers[which])[name]()
			if equality.Semantic.DeepEqual(wider, original) {
				continue
			}
			tried[name] = true
			verdict := decide(set, NewPod(wider))
			require.False(t, verdict.Admitted, "seed %d: %s", seed, name)
			require.NotEmpty(t, verdict.Differences, "seed %d: %s", seed, name)
			require.False(t, NewPod(wider).Equal(NewPod(original)), "seed %d: %s", seed, name)
		}
	}
	require.Len(t, tried, len(widenings(nil, nil)))
}
