package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psa "k8s.io/pod-security-admission/policy"
)

// Violation is a constraint that a pod breaks.
type Violation struct {
	// Constraint is the name of its exemption, if it has one.
	Constraint string `json:"constraint"`
	Detail     string `json:"detail"`
	// Absolute is set if no allowlist can exempt it.
	Absolute bool `json:"absolute,omitempty"`
}

// NotEvaluated are Autopilot's scheduling and billing constraints. Their exemptions are accepted and ignored.
var NotEvaluated = []string{"autogke-node-affinity-selector-limitation", "autogke-pod-limit-constraints"}

// check returns what is wrong, or nothing.
type check func(*corev1.PodSpec) string

type constraint struct {
	name     string
	absolute bool
	check    check
}

var constraints = []constraint{
	{"autogke-disallow-privilege", false, podSecurity(psa.CheckPrivileged().Versions[0])},
	{"autogke-disallow-hostnamespaces", false, podSecurity(psa.CheckHostNamespaces().Versions[0])},
	{"autogke-default-linux-capabilities", false, checkCapabilities},
	{"autogke-no-write-mode-hostpath", false, checkHostPaths},
	{"autogke-no-host-port", false, podSecurity(psa.CheckHostPorts().Versions[0])},
	// Later versions of this check relax it for pods with a user namespace.
	{"unmasked-proc-mount", true, podSecurity(psa.CheckProcMountBaseline().Versions[0])},
	{"unsafe-sysctls", true, podSecurity(slices.MaxFunc(psa.CheckSysctls().Versions, byVersion))},
	{"windows-host-process", true, podSecurity(psa.CheckWindowsHostProcess().Versions[0])},
	{"volume-types", true, checkVolumeTypes},
}

func byVersion(a, b psa.VersionedCheck) int {
	return a.MinimumVersion.Minor() - b.MinimumVersion.Minor()
}

func podSecurity(c psa.VersionedCheck) check {
	return func(spec *corev1.PodSpec) string {
		result := c.CheckPod(&metav1.ObjectMeta{}, spec)
		if result.Allowed {
			return ""
		}
		return result.ForbiddenReason + ": " + result.ForbiddenDetail
	}
}

// IsExemption reports whether name is one that an allowlist's exemptions may hold.
func IsExemption(name string) bool {
	return slices.Contains(NotEvaluated, name) || slices.ContainsFunc(constraints, func(c constraint) bool { return c.name == name && !c.absolute })
}

func violations(spec *corev1.PodSpec) (found []Violation) {
	for _, c := range constraints {
		if detail := c.check(spec); detail != "" {
			found = append(found, Violation{c.name, detail, c.absolute})
		}
	}
	return found
}

var defaultCapabilities = []corev1.Capability{
	"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE",
	"NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "SYS_PTRACE",
}

func checkCapabilities(spec *corev1.PodSpec) string {
	var found []string
	for _, c := range allContainers(spec) {
		if c.SecurityContext == nil || c.SecurityContext.Capabilities == nil {
			continue
		}
		added := slices.DeleteFunc(slices.Clone(c.SecurityContext.Capabilities.Add), func(capability corev1.Capability) bool {
			return slices.Contains(defaultCapabilities, capability)
		})
		if len(added) > 0 {
			found = append(found, fmt.Sprintf("container %q adds %v", c.Name, added))
		}
	}
	return strings.Join(found, ", ")
}

func checkHostPaths(spec *corev1.PodSpec) string {
	hostPaths := map[string]string{}
	for i := range spec.Volumes {
		if v := &spec.Volumes[i]; v.HostPath != nil {
			hostPaths[v.Name] = v.HostPath.Path
		}
	}
	var found []string
	for _, c := range allContainers(spec) {
		for _, mount := range c.VolumeMounts {
			switch hostPath, onHost := hostPaths[mount.Name]; {
			case !onHost:
			case !mount.ReadOnly:
				found = append(found, hostPath+" writable")
			case !strings.HasPrefix(path.Clean(hostPath)+"/", "/var/log/"):
				found = append(found, hostPath)
			}
		}
	}
	if len(found) == 0 {
		return ""
	}
	slices.Sort(found)
	return "it mounts the node's " + strings.Join(slices.Compact(found), ", ")
}

var allowedVolumeKinds = []string{
	"configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "gcePersistentDisk",
	"hostPath", "image", "nfs", "persistentVolumeClaim", "projected", "secret",
}

func checkVolumeTypes(spec *corev1.PodSpec) string {
	var found []string
	for i := range spec.Volumes {
		if kind := volumeKind(&spec.Volumes[i]); !slices.Contains(allowedVolumeKinds, kind) {
			found = append(found, fmt.Sprintf("volume %q is of type %s", spec.Volumes[i].Name, kind))
		}
	}
	return strings.Join(found, ", ")
}
