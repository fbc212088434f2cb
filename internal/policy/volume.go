package policy

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

const (
	defaultFileMode = 0o644
	executeBits     = 0o111

	tokenVolumePrefix = "kube-api-access-"
	tokenMountPath    = "/var/run/secrets/kubernetes.io/serviceaccount" //nolint:gosec // A path.
)

// volume is one of a Pod's.
type volume struct {
	*corev1.Volume
	// kind is the field that gives the volume's source.
	kind string
	// mode is the default mode of its files, plus the execute bits that any of them has.
	mode int32
}

func newVolume(v *corev1.Volume) volume { return volume{v, volumeKind(v), fileMode(v)} }

var volumeKinds = func() (kinds []string) {
	for field := range reflect.TypeFor[corev1.VolumeSource]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		kinds = append(kinds, name)
	}
	return kinds
}()

// volumeKind is "unknown" for a type from a newer Kubernetes, which was lost in decoding.
func volumeKind(v *corev1.Volume) string {
	source := reflect.ValueOf(&v.VolumeSource).Elem()
	for i, kind := range volumeKinds {
		if !source.Field(i).IsNil() {
			return kind
		}
	}
	return "unknown"
}

func fileMode(v *corev1.Volume) int32 {
	switch {
	case v.ConfigMap != nil:
		return ptr.Deref(v.ConfigMap.DefaultMode, defaultFileMode) | executableKeys(v.ConfigMap.Items)
	case v.Secret != nil:
		return ptr.Deref(v.Secret.DefaultMode, defaultFileMode) | executableKeys(v.Secret.Items)
	case v.DownwardAPI != nil:
		return ptr.Deref(v.DownwardAPI.DefaultMode, defaultFileMode) | executableFields(v.DownwardAPI.Items)
	case v.Projected != nil:
		mode := ptr.Deref(v.Projected.DefaultMode, defaultFileMode)
		for _, source := range v.Projected.Sources {
			mode |= executableKeys(ptr.Deref(source.ConfigMap, corev1.ConfigMapProjection{}).Items)
			mode |= executableKeys(ptr.Deref(source.Secret, corev1.SecretProjection{}).Items)
			mode |= executableFields(ptr.Deref(source.DownwardAPI, corev1.DownwardAPIProjection{}).Items)
		}
		return mode
	}
	return 0
}

func executableKeys(items []corev1.KeyToPath) (bits int32) {
	for _, item := range items {
		bits |= ptr.Deref(item.Mode, 0) & executeBits
	}
	return bits
}

func executableFields(items []corev1.DownwardAPIVolumeFile) (bits int32) {
	for _, item := range items {
		bits |= ptr.Deref(item.Mode, 0) & executeBits
	}
	return bits
}

func (v *volume) executable() bool { return v.mode&executeBits != 0 }

// bringsOnlyData reports whether the volume cannot bring a program into the pod.
func (v *volume) bringsOnlyData() bool {
	return slices.Contains([]string{"emptyDir", "secret", "downwardAPI", "projected"}, v.kind) && !v.executable()
}

// isAPIToken knows the volume that Kubernetes injects by its whole shape, since anybody can give a hostPath such a name.
func (v *volume) isAPIToken() bool {
	if !strings.HasPrefix(v.Name, tokenVolumePrefix) || v.kind != "projected" || v.executable() {
		return false
	}
	sources := v.Projected.Sources
	if len(sources) == 0 || sources[0].ServiceAccountToken == nil {
		return false
	}
	token := sources[0].ServiceAccountToken
	return token.Path == "token" && token.Audience == "" && every(sources[1:], goesWithAPIToken)
}

// goesWithAPIToken reports whether Kubernetes or OpenShift puts such a source beside the token.
func goesWithAPIToken(source corev1.VolumeProjection) bool {
	switch {
	case source.ConfigMap != nil && source.ConfigMap.Name == "openshift-service-ca.crt":
		// On other clusters anybody may make this ConfigMap, so it gets just the one file.
		return len(source.ConfigMap.Items) == 1 && source.ConfigMap.Items[0].Path == "service-ca.crt"
	case source.ConfigMap != nil:
		return source.ConfigMap.Name == "kube-root-ca.crt"
	case source.DownwardAPI != nil:
		return len(source.DownwardAPI.Items) == 1 && source.DownwardAPI.Items[0].Path == "namespace"
	}
	return source.ClusterTrustBundle != nil
}

// isScratchOrToken reports whether the pod's author has no say in what the volume holds.
func (v *volume) isScratchOrToken() bool {
	if v.kind == "projected" {
		return !v.executable() && every(v.Projected.Sources, func(source corev1.VolumeProjection) bool { return source.ServiceAccountToken != nil })
	}
	return v.kind == "emptyDir"
}

func every[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// allowsVolume reports whether one of the allowlist's volumes allows v.
func (a *Allowlist) allowsVolume(v *volume, level Level, w *work) bool {
	listed := a.MatchingCriteria.Volumes
	return w.spend(len(listed)) && slices.ContainsFunc(listed, func(allowed v1.Volume) bool { return allowed.Name == v.Name && a.volumeFits(v, allowed, level) })
}

func (a *Allowlist) volumeFits(v *volume, allowed v1.Volume, level Level) bool {
	nameOnly := allowed == v1.Volume{Name: v.Name}
	switch {
	case v.HostPath != nil:
		return allowed.HostPath != nil && allowed.HostPath.Path == v.HostPath.Path
	case v.ConfigMap != nil && allowed.ConfigMap != nil:
		return v.mode == ptr.Deref(allowed.ConfigMap.DefaultMode, defaultFileMode)
	case v.ConfigMap != nil:
		return nameOnly && v.mode == defaultFileMode
	case v.NFS != nil:
		return allowed.NFS != nil && allowed.NFS.Path == v.NFS.Path && readOnlyIfDemanded(v.NFS.ReadOnly, allowed.NFS.ReadOnly)
	case v.GCEPersistentDisk != nil:
		disk, limit := v.GCEPersistentDisk, allowed.GCEPersistentDisk
		return limit != nil && limit.FSType == disk.FSType && limit.Partition == disk.Partition && readOnlyIfDemanded(disk.ReadOnly, limit.ReadOnly)
	case v.PersistentVolumeClaim != nil:
		limit := allowed.PersistentVolumeClaim
		return limit != nil && readOnlyIfDemanded(v.PersistentVolumeClaim.ReadOnly, limit.ReadOnly)
	case v.needsVolumeTypes(level):
		return nameOnly && a.exempts(allowlist.VolumeTypes)
	}
	return nameOnly
}

func readOnlyIfDemanded(readOnly, demanded bool) bool { return readOnly || !demanded }

// entry returns the narrowest entry for the volume.
func (v *volume) entry() v1.Volume {
	out := v1.Volume{Name: v.Name}
	switch {
	case v.HostPath != nil:
		out.HostPath = &v1.HostPathVolume{Path: v.HostPath.Path}
	case v.ConfigMap != nil:
		out.ConfigMap = &v1.ConfigMapVolume{DefaultMode: new(v.mode)}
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

// needsVolumeTypes reports whether the volume can only be listed by name, though it may bring a program.
// An entry that was meant for an emptyDir would allow it too. GKE does, and so does its level.
func (v *volume) needsVolumeTypes(level Level) bool {
	return level != Autopilot && v.entry() == v1.Volume{Name: v.Name} && !v.bringsOnlyData()
}
