package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psaapi "k8s.io/pod-security-admission/api"
	psa "k8s.io/pod-security-admission/policy"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Level says which pods need an allowlist.
type Level string

// Autopilot is GKE's constraints alone. The other two add the Pod Security level of that name.
const (
	Autopilot  Level = "autopilot"
	Baseline   Level = "baseline"
	Restricted Level = "restricted"
)

// Levels goes from the loosest to the strictest.
var Levels = []Level{Autopilot, Baseline, Restricted}

// Violation is a constraint that a pod breaks.
type Violation struct {
	// Constraint is the name of its exemption, unless it starts with "pod-security-". Those need none.
	Constraint string `json:"constraint"`
	Detail     string `json:"detail"`
}

// GKE's exemptions, which go in an allowlist's field of that name.
const (
	privilege      = "autogke-disallow-privilege"
	hostNamespaces = "autogke-disallow-hostnamespaces"
	capabilities   = "autogke-default-linux-capabilities"
	hostPaths      = "autogke-no-write-mode-hostpath"
	hostPorts      = "autogke-no-host-port"
)

var gkeExemptions = []string{privilege, hostNamespaces, capabilities, hostPaths, hostPorts}

// NotEvaluated are Autopilot's scheduling and billing constraints. Their exemptions are accepted and ignored.
var NotEvaluated = []string{"autogke-node-affinity-selector-limitation", "autogke-pod-limit-constraints"}

// podSecurityPrefix starts the name of an objection that any matching allowlist covers.
const podSecurityPrefix = "pod-security-"

type constraint struct {
	name string
	// check returns what is wrong, or nothing.
	check func(*corev1.PodSpec) string
	// replaces is the check of Pod Security that would only repeat this one.
	replaces []psa.CheckID
}

// gkeConstraints hold at every level.
var gkeConstraints = []constraint{
	fromPodSecurity(privilege, psa.CheckPrivileged()),
	{name: hostNamespaces, check: checkPodHostNamespaces, replaces: podSecurityHostNamespaces.replaces},
	{name: capabilities, check: checkCapabilities},
	{name: hostPaths, check: checkHostPaths},
	fromPodSecurity(hostPorts, psa.CheckHostPorts()),
	// Baseline lets a pod with a user namespace off, and GKE does not.
	fromPodSecurity(allowlist.UnmaskedProcMount, psa.CheckProcMountRestricted(), psa.CheckProcMountBaseline().ID),
	fromPodSecurity(allowlist.UnsafeSysctls, psa.CheckSysctls()),
	fromPodSecurity(allowlist.WindowsHostProcess, psa.CheckWindowsHostProcess()),
	{name: allowlist.VolumeTypes, check: checkVolumeTypes},
	{name: allowlist.HostCgroupNamespace, check: checkContainerHostNamespaces},
}

// Pod Security has one check for the host namespaces of the pod and of its containers. An allowlist has fields
// only for the pod's, so their exemption must not cover the others.
var podSecurityHostNamespaces = fromPodSecurity(hostNamespaces, psa.CheckHostNamespaces())

func checkPodHostNamespaces(spec *corev1.PodSpec) string {
	return podSecurityHostNamespaces.check(&corev1.PodSpec{HostIPC: spec.HostIPC, HostNetwork: spec.HostNetwork, HostPID: spec.HostPID})
}

func checkContainerHostNamespaces(spec *corev1.PodSpec) string {
	return podSecurityHostNamespaces.check(&corev1.PodSpec{Containers: spec.Containers})
}

// indescribable is what baseline refuses and an allowlist has no field for, so that matching does not bound it.
var indescribable = []constraint{
	fromPodSecurity(allowlist.SELinuxOptions, psa.CheckSELinuxOptions()),
	fromPodSecurity(allowlist.UnconfinedSeccomp, psa.CheckSeccompBaseline()),
	fromPodSecurity(allowlist.ProbeHost, psa.CheckHostProbesAndHostLifecycle()),
}

// otherChecks is the rest of Pod Security.
var otherChecks = sync.OnceValue(func() psa.Evaluator {
	checks := psa.DefaultChecks()
	for _, c := range slices.Concat(gkeConstraints, indescribable) {
		checks = slices.DeleteFunc(checks, func(check psa.Check) bool { return slices.Contains(c.replaces, check.ID) })
	}
	evaluator, err := psa.NewEvaluator(checks, nil)
	if err != nil {
		panic(err)
	}
	return evaluator
})

// fromPodSecurity takes the latest version of a check.
func fromPodSecurity(name string, check psa.Check, alsoReplaces ...psa.CheckID) constraint {
	latest := check.Versions[len(check.Versions)-1].CheckPod
	return constraint{name: name, replaces: append(alsoReplaces, check.ID), check: func(spec *corev1.PodSpec) string {
		return objection(latest(&metav1.ObjectMeta{}, spec))
	}}
}

func objection(result psa.CheckResult) string {
	if result.Allowed {
		return ""
	}
	return result.ForbiddenReason + ": " + result.ForbiddenDetail
}

// Violations returns why the pod needs an allowlist at a level. It is empty if the pod needs none.
func (p *Pod) Violations(level Level) (found []Violation) {
	spec := p.spec()
	check := func(constraints []constraint) {
		for _, c := range constraints {
			if detail := c.check(spec); detail != "" {
				found = append(found, Violation{c.name, detail})
			}
		}
	}
	check(gkeConstraints)
	if level == Autopilot {
		return found
	}
	check(indescribable)
	standard := psaapi.LevelVersion{Level: psaapi.Level(level), Version: psaapi.LatestVersion()}
	for _, result := range otherChecks().EvaluatePod(standard, &metav1.ObjectMeta{Annotations: p.appArmorAnnotations}, spec) {
		if !result.Allowed {
			found = append(found, Violation{podSecurityPrefix + string(level), objection(result)})
		}
	}
	return found
}

// exemptionsOf returns the constraints that a file exempts from.
func exemptionsOf(a *v1.WorkloadAllowlist, extensions allowlist.Extensions) (names []string) {
	has := func(name string) bool { return slices.Contains(a.Exemptions, name) }
	for _, name := range gkeExemptions {
		if has(name) {
			names = append(names, name)
		}
	}
	for _, name := range allowlist.ExtensionExemptions {
		if slices.Contains(extensions.Exemptions, name) {
			names = append(names, name)
		}
	}
	// These add little to a file that reaches the node already, and vendors' files could not ask for them.
	if has(privilege) || has(hostNamespaces) || has(hostPaths) {
		for _, c := range indescribable {
			names = append(names, c.name)
		}
	}
	return names
}

// exempts reports whether a pod that matches the allowlist may violate a constraint.
func (a *Allowlist) exempts(name string) bool {
	return strings.HasPrefix(name, podSecurityPrefix) || slices.Contains(a.exemptions, name)
}

var defaultCapabilities = []corev1.Capability{
	"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE",
	"NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "SYS_PTRACE",
}

func checkCapabilities(spec *corev1.PodSpec) string {
	var found []string
	for i := range spec.Containers {
		c := container{Container: &spec.Containers[i]}
		added := slices.DeleteFunc(slices.Clone(c.capabilities().Add), func(capability corev1.Capability) bool {
			return slices.Contains(defaultCapabilities, capability)
		})
		if len(added) > 0 {
			found = append(found, fmt.Sprintf("container %q adds %v", c.Name, added))
		}
	}
	return strings.Join(found, ", ")
}

func checkHostPaths(spec *corev1.PodSpec) string {
	// The findings are worded once for each volume, however often it is mounted.
	mountedWritable := map[string]bool{}
	for i := range spec.Containers {
		for _, mount := range spec.Containers[i].VolumeMounts {
			mountedWritable[mount.Name] = mountedWritable[mount.Name] || !readOnly(&mount)
		}
	}
	var found []string
	for i := range spec.Volumes {
		v := &spec.Volumes[i]
		switch writable, mounted := mountedWritable[v.Name]; {
		case v.HostPath == nil || !mounted:
		case writable:
			found = append(found, v.HostPath.Path+" writable")
		case !strings.HasPrefix(path.Clean(v.HostPath.Path)+"/", "/var/log/"):
			found = append(found, v.HostPath.Path+" read-only")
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
