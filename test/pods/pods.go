// Package pods makes pods for property tests.
package pods

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/yaml"
)

// Confined returns a container that Pod Security's restricted level allows.
func Confined(name string) corev1.Container {
	return corev1.Container{Name: name, Image: "registry.example/" + name + ":1", SecurityContext: &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), RunAsNonRoot: new(true),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}}
}

// Random returns a restricted pod with up to three changes, so that it lies near the edge of some level.
// It has the API server's defaults, where those matter.
func Random(seed uint64) *corev1.Pod {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		SecurityContext:     &corev1.PodSecurityContext{},
		InitContainers:      []corev1.Container{Confined("init")},
		Containers:          []corev1.Container{Confined("main"), Confined("other")},
		EphemeralContainers: []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon(Confined("debug"))}},
	}}
	containers := []*corev1.Container{
		&pod.Spec.InitContainers[0], &pod.Spec.Containers[0], &pod.Spec.Containers[1], (*corev1.Container)(&pod.Spec.EphemeralContainers[0].EphemeralContainerCommon),
	}
	for range d.IntN(4) {
		c := pick(d, containers...)
		pick(d, append(d.podChanges(pod, c), d.containerChanges(c)...)...)()
	}
	return pod
}

type dice struct{ *rand.Rand }

func pick[T any](d dice, items ...T) T { return items[d.IntN(len(items))] }

func (d dice) flag() *bool { return pick(d, nil, new(false), new(true)) }

func (d dice) user() *int64 { return pick(d, nil, new(int64(0)), new(int64(1000))) }

func (d dice) seccomp() *corev1.SeccompProfile {
	return pick[*corev1.SeccompProfile](d, nil, &corev1.SeccompProfile{Type: pick[corev1.SeccompProfileType](d, "RuntimeDefault", "Localhost", "Unconfined", "OCI")})
}

func (d dice) appArmor() *corev1.AppArmorProfile {
	return &corev1.AppArmorProfile{Type: pick[corev1.AppArmorProfileType](d, "RuntimeDefault", "Localhost", "Unconfined")}
}

func (d dice) seLinux() *corev1.SELinuxOptions {
	return pick(d, &corev1.SELinuxOptions{Level: "s0"}, &corev1.SELinuxOptions{User: "u"}, &corev1.SELinuxOptions{Role: "r"},
		&corev1.SELinuxOptions{Type: "container_t"}, &corev1.SELinuxOptions{Type: "spc_t"})
}

// volume may be of any type that this version of Kubernetes has.
func (d dice) volume(name string) corev1.Volume {
	v := corev1.Volume{Name: name}
	if d.IntN(4) == 0 {
		v.HostPath = &corev1.HostPathVolumeSource{Path: pick(d, "/", "/var/log/pods")}
		return v
	}
	var every corev1.VolumeSource
	randfill.NewWithSeed(d.Int64()).NilChance(0).NumElements(0, 0).Fill(&every)
	i := d.IntN(reflect.TypeOf(every).NumField())
	reflect.ValueOf(&v.VolumeSource).Elem().Field(i).Set(reflect.ValueOf(every).Field(i))
	return v
}

func (d dice) podChanges(pod *corev1.Pod, c *corev1.Container) []func() {
	spec, security := &pod.Spec, pod.Spec.SecurityContext
	mount := func() {
		v := d.volume(fmt.Sprint("v", len(spec.Volumes)))
		spec.Volumes = append(spec.Volumes, v)
		if d.IntN(4) > 0 {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: v.Name, MountPath: "/" + v.Name, ReadOnly: d.IntN(2) == 0})
		}
	}
	return []func(){
		mount, mount, mount,
		func() { *pick(d, &spec.HostIPC, &spec.HostNetwork, &spec.HostPID) = true },
		func() { spec.HostUsers = d.flag() },
		func() { spec.OS = &corev1.PodOS{Name: pick(d, corev1.Linux, corev1.Windows)} },
		func() { security.RunAsUser = d.user() },
		func() { security.RunAsNonRoot, c.SecurityContext.RunAsNonRoot = d.flag(), d.flag() },
		func() { security.SeccompProfile, c.SecurityContext.SeccompProfile = d.seccomp(), d.seccomp() },
		func() { security.AppArmorProfile = d.appArmor() },
		func() { security.SELinuxOptions = d.seLinux() },
		func() { security.WindowsOptions = &corev1.WindowsSecurityContextOptions{HostProcess: d.flag()} },
		func() {
			security.Sysctls = append(security.Sysctls, corev1.Sysctl{Name: pick(d, "kernel.msgmax", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_rmem")})
		},
		func() {
			key := corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix + pick(d, c.Name, "nobody")
			pod.Annotations = map[string]string{key: pick(d, "unconfined", "runtime/default", "localhost/p", "")}
		},
	}
}

func (d dice) containerChanges(c *corev1.Container) []func() {
	security, host := c.SecurityContext, pick(d, "", "10.0.0.1")
	probe := &corev1.Probe{ProbeHandler: pick(d, corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Host: host}}, corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Host: host}})}
	hook := &corev1.LifecycleHandler{HTTPGet: probe.HTTPGet, TCPSocket: probe.TCPSocket}
	return []func(){
		func() { c.SecurityContext = &corev1.SecurityContext{} },
		func() { security.Privileged = d.flag() },
		func() { c.HostCgroupNamespace = d.flag() },
		func() {
			security.CgroupOptions = &corev1.CgroupOptions{MountMode: new(pick(d, corev1.CgroupMountModeReadOnly, corev1.CgroupMountModeReadWrite))}
		},
		func() { security.AllowPrivilegeEscalation = d.flag() },
		func() { security.RunAsUser = d.user() },
		func() { security.AppArmorProfile = d.appArmor() },
		func() { security.SELinuxOptions = d.seLinux() },
		func() { security.WindowsOptions = &corev1.WindowsSecurityContextOptions{HostProcess: d.flag()} },
		func() { security.ProcMount = new(pick(d, corev1.DefaultProcMount, corev1.UnmaskedProcMount)) },
		func() {
			security.Capabilities = &corev1.Capabilities{
				Add:  []corev1.Capability{pick[corev1.Capability](d, "NET_BIND_SERVICE", "CHOWN", "NET_RAW", "SYS_PTRACE", "SYS_ADMIN", "chown", "ALL")},
				Drop: []corev1.Capability{pick[corev1.Capability](d, "ALL", "ALL", "all", "KILL")},
			}
		},
		func() { c.Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: pick[int32](d, 0, 80)}} },
		func() { *pick(d, &c.LivenessProbe, &c.ReadinessProbe, &c.StartupProbe) = probe },
		func() { c.Lifecycle = pick(d, &corev1.Lifecycle{PostStart: hook}, &corev1.Lifecycle{PreStop: hook}) },
	}
}

// Samples returns, by name, n random pods and every fixture in the module of Pod Security's library.
func Samples(n uint64) (map[string]*corev1.Pod, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/pod-security-admission").Output()
	if err != nil {
		return nil, fmt.Errorf("finding Pod Security's module: %w", err)
	}
	fixtures := os.DirFS(strings.TrimSpace(string(dir)))
	names, _ := fs.Glob(fixtures, "test/testdata/*/*/*/*.yaml")
	if len(names) == 0 {
		return nil, fmt.Errorf("there are no fixtures in %s", dir)
	}
	samples, seen := map[string]*corev1.Pod{}, map[string]bool{}
	for _, name := range names {
		data, err := fs.ReadFile(fixtures, name)
		if err != nil {
			return nil, err
		}
		// Most are the same for each version of Kubernetes.
		if seen[string(data)] {
			continue
		}
		seen[string(data)], samples[name] = true, &corev1.Pod{}
		if err := yaml.Unmarshal(data, samples[name]); err != nil {
			return nil, err
		}
	}
	for seed := range n {
		samples[fmt.Sprint("seed ", seed)] = Random(seed)
	}
	return samples, nil
}
