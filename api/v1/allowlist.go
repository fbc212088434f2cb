package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// WorkloadAllowlist exempts the pods that it matches from some security constraints.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=`.metadata.annotations.allowlistsync\.io/source`
// +kubebuilder:printcolumn:name="Generation",type=string,priority=1,JSONPath=`.metadata.annotations.allowlistsync\.io/source-generation`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type WorkloadAllowlist struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The oldest cluster version on which the allowlist applies, such as 1.32.0-gke.1000000.
	MinGKEVersion string `json:"minGKEVersion,omitempty"`

	// The constraints that a matching pod may violate, such as autogke-disallow-privilege.
	Exemptions []string `json:"exemptions,omitempty"`

	// Image digests that a container may run from any repository.
	ContainerImageDigests []ContainerImageDigests `json:"containerImageDigests,omitempty"`

	// The most that a pod may ask for and still match.
	MatchingCriteria MatchingCriteria `json:"matchingCriteria"`
}

// ContainerImageDigests lists the digests allowed for one container.
type ContainerImageDigests struct {
	// The name of a container in matchingCriteria.
	ContainerName string `json:"containerName"`
	// SHA-256 digests in hex, without the "sha256:" prefix.
	ImageDigests []string `json:"imageDigests"`
}

// MatchingCriteria describes the pods that an allowlist matches. An omitted list allows nothing.
type MatchingCriteria struct {
	// Whether the pod may share the node's IPC namespace.
	HostIPC bool `json:"hostIPC,omitempty"`
	// Whether the pod may share the node's network namespace.
	HostNetwork bool `json:"hostNetwork,omitempty"`
	// Whether the pod may share the node's process namespace.
	HostPID bool `json:"hostPID,omitempty"`
	// Whether the pod may set hostUsers to true.
	HostUsers bool `json:"hostUsers,omitempty"`
	// Security settings of the whole pod.
	SecurityContext *PodSecurityContext `json:"securityContext,omitempty"`
	// The containers that the pod may have.
	// +nullable
	Containers []Container `json:"containers,omitempty"`
	// The init containers that the pod may have.
	// +nullable
	InitContainers []Container `json:"initContainers,omitempty"`
	// The volumes that the pod may have.
	// +nullable
	Volumes []Volume `json:"volumes,omitempty"`
}

// PodSecurityContext holds the pod-level security settings that are matched.
type PodSecurityContext struct {
	// The AppArmor profile that the pod may use.
	AppArmorProfile *AppArmorProfile `json:"appArmorProfile,omitempty"`
}

// AppArmorProfile names an AppArmor profile. Unconfined allows any profile.
type AppArmorProfile struct {
	// RuntimeDefault, Localhost or Unconfined.
	Type string `json:"type"`
	// The profile's name on the node, for the type Localhost.
	LocalhostProfile string `json:"localhostProfile,omitempty"`
}

// Container describes a container that a pod may have.
type Container struct {
	// The container's name. It is compared only if the pod's label
	// cloud.google.com/matching-allowlist names this allowlist.
	Name string `json:"name"`
	// The image. Without a tag it matches any tag. A value that starts with ^ and
	// ends with $ is an RE2 pattern.
	Image string `json:"image,omitempty"`
	// The arguments that the container may have. Each may be a ^pattern$.
	Args []string `json:"args,omitempty"`
	// The container's exact command.
	Command []string `json:"command,omitempty"`
	// The environment variables that the container may set.
	Env []EnvVar `json:"env,omitempty"`
	// The ConfigMaps and Secrets that the container may load as environment.
	EnvFrom []EnvFromSource `json:"envFrom,omitempty"`
	// The commands that the container's lifecycle hooks may have.
	Lifecycle *Lifecycle `json:"lifecycle,omitempty"`
	// The command of the container's liveness probe.
	LivenessProbe *Handler `json:"livenessProbe,omitempty"`
	// The command of the container's readiness probe.
	ReadinessProbe *Handler `json:"readinessProbe,omitempty"`
	// The command of the container's startup probe.
	StartupProbe *Handler `json:"startupProbe,omitempty"`
	// The privileges that the container may have.
	SecurityContext *SecurityContext `json:"securityContext,omitempty"`
	// The mounts that the container may have.
	VolumeMounts []VolumeMount `json:"volumeMounts,omitempty"`
	// The block devices that the container may have.
	VolumeDevices []VolumeDevice `json:"volumeDevices,omitempty"`
}

// EnvVar names an environment variable.
type EnvVar struct {
	// The variable's name, or a ^pattern$.
	Name string `json:"name"`
	// If set, the variable must have this literal value.
	Value string `json:"value,omitempty"`
}

// EnvFromSource names a ConfigMap or a Secret.
type EnvFromSource struct {
	// A ConfigMap in the pod's namespace.
	ConfigMapRef *NameReference `json:"configMapRef,omitempty"`
	// A Secret in the pod's namespace.
	SecretRef *NameReference `json:"secretRef,omitempty"`
}

// NameReference names an object.
type NameReference struct {
	// The object's exact name.
	Name string `json:"name,omitempty"`
}

// Lifecycle holds a container's hooks.
type Lifecycle struct {
	// The hook that runs after the container starts.
	PostStart *Handler `json:"postStart,omitempty"`
	// The hook that runs before the container stops.
	PreStop *Handler `json:"preStop,omitempty"`
}

// Handler is a probe or a lifecycle hook. Only those that run a command are matched.
type Handler struct {
	// The command that it runs.
	Exec *ExecAction `json:"exec,omitempty"`
}

// ExecAction is a command run inside a container.
type ExecAction struct {
	// The exact command.
	Command []string `json:"command,omitempty"`
}

// SecurityContext holds a container's privileges.
type SecurityContext struct {
	// Whether the container may be privileged.
	Privileged bool `json:"privileged,omitempty"`
	// The Linux capabilities that it may add and must drop.
	Capabilities *Capabilities `json:"capabilities,omitempty"`
	// The AppArmor profile that it may use.
	AppArmorProfile *AppArmorProfile `json:"appArmorProfile,omitempty"`
}

// Capabilities bounds a container's Linux capabilities.
type Capabilities struct {
	// The container may add any of these.
	Add []string `json:"add,omitempty"`
	// The container must drop all of these, or ALL.
	Drop []string `json:"drop,omitempty"`
}

// VolumeMount describes a mount that a container may have.
type VolumeMount struct {
	// The volume's name.
	Name string `json:"name"`
	// The exact path in the container.
	MountPath string `json:"mountPath"`
	// If true, the mount must be read-only.
	ReadOnly bool `json:"readOnly,omitempty"`
	// If set, the mount must have this subPath.
	SubPath string `json:"subPath,omitempty"`
}

// VolumeDevice describes a block device that a container may have.
type VolumeDevice struct {
	// The volume's name.
	Name string `json:"name"`
	// The exact path in the container.
	DevicePath string `json:"devicePath"`
}

// Volume describes a volume that a pod may have. Types without a field here,
// such as emptyDir and secret, are listed by name alone.
type Volume struct {
	// The volume's name.
	Name string `json:"name"`
	// A directory or file of the node.
	HostPath *HostPathVolume `json:"hostPath,omitempty"`
	// A ConfigMap.
	ConfigMap *ConfigMapVolume `json:"configMap,omitempty"`
	// An NFS export.
	NFS *NFSVolume `json:"nfs,omitempty"`
	// A Compute Engine disk.
	GCEPersistentDisk *GCEPersistentDiskVolume `json:"gcePersistentDisk,omitempty"`
	// A PersistentVolumeClaim.
	PersistentVolumeClaim *PersistentVolumeClaimVolume `json:"persistentVolumeClaim,omitempty"`
}

// HostPathVolume is a path of the node.
type HostPathVolume struct {
	// The exact path on the node.
	Path string `json:"path"`
}

// ConfigMapVolume is a ConfigMap mounted as files.
type ConfigMapVolume struct {
	// Accepted and ignored: any ConfigMap matches.
	Name string `json:"name,omitempty"`
	// The mode of the files. The default is 0644.
	DefaultMode *int32 `json:"defaultMode,omitempty"`
}

// NFSVolume is an NFS export.
type NFSVolume struct {
	// The exact exported path.
	Path string `json:"path"`
	// If true, the volume must be read-only.
	ReadOnly bool `json:"readOnly,omitempty"`
}

// GCEPersistentDiskVolume is a Compute Engine disk.
type GCEPersistentDiskVolume struct {
	// Accepted and ignored: any disk matches.
	PDName string `json:"pdName,omitempty"`
	// The file system type.
	FSType string `json:"fsType,omitempty"`
	// The partition.
	Partition int32 `json:"partition,omitempty"`
	// If true, the volume must be read-only.
	ReadOnly bool `json:"readOnly,omitempty"`
}

// PersistentVolumeClaimVolume is a claim of any name.
type PersistentVolumeClaimVolume struct {
	// If true, the volume must be read-only.
	ReadOnly bool `json:"readOnly,omitempty"`
}

// WorkloadAllowlistList is a list of WorkloadAllowlists.
//
// +kubebuilder:object:root=true
type WorkloadAllowlistList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []WorkloadAllowlist `json:"items"`
}
