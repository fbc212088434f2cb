package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// Difference is a field in which a pod asks for more than an allowlist allows.
// It never holds the value of an environment variable.
type Difference struct {
	Field     string `json:"field"`
	Pod       string `json:"pod"`
	Allowlist string `json:"allowlist"`
}

const (
	none = "none"
	// maxShown cuts a value such as an inline script.
	maxShown = 300
)

// place is a container, or the pod itself if it is zero.
type place struct{ list, name string }

func placeOf(c *container) place { return place{c.list, c.Name} }

func (p place) field(name string) string {
	if p.list == "" {
		return name
	}
	return strings.TrimSuffix(fmt.Sprintf("%s[%s].%s", p.list, p.name, name), ".")
}

// quote leaves backslashes alone, so that a pattern reads as it was written.
func quote[S ~string](s S) string { return `"` + text.Clip(string(s), maxShown) + `"` }

// quoteWhole is for a reviewer, from whom the end of a long value must not be hidden.
func quoteWhole(s string) string { return `"` + text.Printable(s) + `"` }

func quoteCommand(command []string) string { return fmt.Sprintf("%q", command) }

func quoteAll[S ~string](list []S) string { return showAll(list, quote) }

func showAll[T any](list []T, show func(T) string) string {
	if len(list) == 0 {
		return none
	}
	const most = 8
	shown := make([]string, len(list))
	for i := range min(len(list), most) {
		shown[i] = show(list[i])
	}
	return "[" + text.First(shown, most, ", ") + "]"
}

func showCommand(command []string) string {
	if len(command) == 0 {
		return none
	}
	return text.Clip(quoteCommand(command), 2*maxShown)
}

func showEnv(env v1.EnvVar) string { return quote(env.Name) }

func showEnvFrom(from v1.EnvFromSource) string {
	var parts []string
	if from.ConfigMapRef != nil {
		parts = append(parts, "configMap "+quote(from.ConfigMapRef.Name))
	}
	if from.SecretRef != nil {
		parts = append(parts, "secret "+quote(from.SecretRef.Name))
	}
	return strings.Join(parts, ", ")
}

func showDevice(d v1.VolumeDevice) string { return quote(d.Name) + " at " + quote(d.DevicePath) }

func showProfile(p v1.AppArmorProfile) string {
	if p.Type == "" {
		return none
	}
	return quote(strings.TrimSuffix(p.Type+"/"+p.LocalhostProfile, "/"))
}

func showMount(m v1.VolumeMount) string {
	shown := quote(m.MountPath) + " writable"
	if m.ReadOnly {
		shown = quote(m.MountPath) + " read-only"
	}
	if m.SubPath != "" {
		shown += " with subPath " + quote(m.SubPath)
	}
	return shown
}

func exemptionDifference(constraint string, a *Allowlist) Difference {
	if slices.Contains(gkeExemptions, constraint) {
		return Difference{"exemptions", "needs " + constraint, quoteAll(a.Exemptions)}
	}
	return Difference{"annotations[" + v1.ExemptionsAnnotation + "]", "needs " + constraint, quoteAll(a.extensions.Exemptions)}
}

// valueDifference shows neither value, since a pod's may be secret and the refusal is not.
func valueDifference(at place, name, asked string) Difference {
	return Difference{at.field("env[" + text.Clip(name, maxShown) + "]"), asked, "a fixed value"}
}

func mountDifference(at place, asked *corev1.VolumeMount, allowed []v1.VolumeMount) Difference {
	shown := showMount(v1.VolumeMount{MountPath: asked.MountPath, ReadOnly: asked.ReadOnly, SubPath: asked.SubPath})
	if bidirectional(asked) {
		shown += " with Bidirectional propagation, which counts as writing"
	}
	namesakes := slices.DeleteFunc(slices.Clone(allowed), func(m v1.VolumeMount) bool { return m.Name != asked.Name })
	return Difference{at.field("volumeMounts[" + asked.Name + "]"), shown, showAll(namesakes, showMount)}
}

func showVolume(v v1.Volume, otherwise string) string {
	var sources []string
	if v.HostPath != nil {
		sources = append(sources, "hostPath "+quote(v.HostPath.Path))
	}
	if v.ConfigMap != nil {
		sources = append(sources, fmt.Sprintf("configMap with defaultMode %#o", ptr.Deref(v.ConfigMap.DefaultMode, defaultFileMode)))
	}
	if v.NFS != nil {
		sources = append(sources, fmt.Sprintf("nfs %s with readOnly %t", quote(v.NFS.Path), v.NFS.ReadOnly))
	}
	if disk := v.GCEPersistentDisk; disk != nil {
		sources = append(sources, fmt.Sprintf("gcePersistentDisk with fsType %s, partition %d and readOnly %t", quote(disk.FSType), disk.Partition, disk.ReadOnly))
	}
	if v.PersistentVolumeClaim != nil {
		sources = append(sources, fmt.Sprintf("persistentVolumeClaim with readOnly %t", v.PersistentVolumeClaim.ReadOnly))
	}
	return cmp.Or(strings.Join(sources, " or "), otherwise)
}

func volumeDifference(asked *volume, a *Allowlist, level Level) Difference {
	shown := showVolume(asked.entry(), asked.kind)
	if asked.executable() {
		shown += " (it has executable files)"
	}
	if asked.needsVolumeTypes(level) && !a.exempts(allowlist.VolumeTypes) {
		shown += ", which needs " + allowlist.VolumeTypes + " in " + v1.ExemptionsAnnotation
	}
	namesakes := slices.DeleteFunc(slices.Clone(a.MatchingCriteria.Volumes), func(v v1.Volume) bool { return v.Name != asked.Name })
	return Difference{"volumes[" + asked.Name + "]", shown, showAll(namesakes, func(v v1.Volume) string { return showVolume(v, "its name alone") })}
}
