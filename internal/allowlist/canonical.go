package allowlist

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// canonical writes the form that digests are taken of: compact JSON with the
// fields in the order below, and without those that are empty unless they are
// required.
//
// Installed allowlists carry these digests, so the bytes for an existing
// allowlist must never change. A new field goes after the others of its object,
// and is left out while it is empty.
type canonical struct {
	bytes []byte
	// items and containers count what was written, for Definition.Weight.
	items, containers int
}

// grant writes every field outside the metadata, without braces around them.
func (c *canonical) grant(a *v1.WorkloadAllowlist) {
	c.text("minGKEVersion", a.MinGKEVersion)
	c.texts("exemptions", a.Exemptions)
	objects(c, "containerImageDigests", a.ContainerImageDigests, c.imageDigests)
	object(c, "matchingCriteria", &a.MatchingCriteria, c.criteria)
}

func (c *canonical) metadata(name string, labels, annotations map[string]string) {
	c.text("name", name)
	c.pairs("labels", labels)
	c.pairs("annotations", annotations)
}

func (c *canonical) imageDigests(d *v1.ContainerImageDigests) {
	c.requiredText("containerName", d.ContainerName)
	switch {
	case d.ImageDigests == nil:
		c.literal("imageDigests", "null")
	case len(d.ImageDigests) == 0:
		c.literal("imageDigests", "[]")
	default:
		c.texts("imageDigests", d.ImageDigests)
	}
}

func (c *canonical) criteria(m *v1.MatchingCriteria) {
	c.flag("hostIPC", m.HostIPC)
	c.flag("hostNetwork", m.HostNetwork)
	c.flag("hostPID", m.HostPID)
	c.flag("hostUsers", m.HostUsers)
	object(c, "securityContext", m.SecurityContext, func(s *v1.PodSecurityContext) {
		object(c, "appArmorProfile", s.AppArmorProfile, c.appArmor)
	})
	objects(c, "containers", m.Containers, c.container)
	objects(c, "initContainers", m.InitContainers, c.container)
	objects(c, "volumes", m.Volumes, c.volume)
}

func (c *canonical) appArmor(p *v1.AppArmorProfile) {
	c.requiredText("type", p.Type)
	c.text("localhostProfile", p.LocalhostProfile)
}

func (c *canonical) container(e *v1.Container) {
	c.containers++
	c.requiredText("name", e.Name)
	c.text("image", e.Image)
	c.texts("args", e.Args)
	c.texts("command", e.Command)
	objects(c, "env", e.Env, func(env *v1.EnvVar) {
		c.requiredText("name", env.Name)
		c.text("value", env.Value)
	})
	objects(c, "envFrom", e.EnvFrom, func(from *v1.EnvFromSource) {
		object(c, "configMapRef", from.ConfigMapRef, c.reference)
		object(c, "secretRef", from.SecretRef, c.reference)
	})
	object(c, "lifecycle", e.Lifecycle, func(l *v1.Lifecycle) {
		object(c, "postStart", l.PostStart, c.handler)
		object(c, "preStop", l.PreStop, c.handler)
	})
	object(c, "livenessProbe", e.LivenessProbe, c.handler)
	object(c, "readinessProbe", e.ReadinessProbe, c.handler)
	object(c, "startupProbe", e.StartupProbe, c.handler)
	object(c, "securityContext", e.SecurityContext, c.securityContext)
	objects(c, "volumeMounts", e.VolumeMounts, func(m *v1.VolumeMount) {
		c.requiredText("name", m.Name)
		c.requiredText("mountPath", m.MountPath)
		c.flag("readOnly", m.ReadOnly)
		c.text("subPath", m.SubPath)
	})
	objects(c, "volumeDevices", e.VolumeDevices, func(d *v1.VolumeDevice) {
		c.requiredText("name", d.Name)
		c.requiredText("devicePath", d.DevicePath)
	})
}

func (c *canonical) reference(r *v1.NameReference) { c.text("name", r.Name) }

func (c *canonical) handler(h *v1.Handler) {
	object(c, "exec", h.Exec, func(e *v1.ExecAction) { c.texts("command", e.Command) })
}

func (c *canonical) securityContext(s *v1.SecurityContext) {
	c.flag("privileged", s.Privileged)
	object(c, "capabilities", s.Capabilities, func(capabilities *v1.Capabilities) {
		c.texts("add", capabilities.Add)
		c.texts("drop", capabilities.Drop)
	})
	object(c, "appArmorProfile", s.AppArmorProfile, c.appArmor)
}

func (c *canonical) volume(v *v1.Volume) {
	c.requiredText("name", v.Name)
	object(c, "hostPath", v.HostPath, func(h *v1.HostPathVolume) { c.requiredText("path", h.Path) })
	object(c, "configMap", v.ConfigMap, func(m *v1.ConfigMapVolume) {
		c.text("name", m.Name)
		if m.DefaultMode != nil {
			c.number("defaultMode", *m.DefaultMode)
		}
	})
	object(c, "nfs", v.NFS, func(n *v1.NFSVolume) {
		c.requiredText("path", n.Path)
		c.flag("readOnly", n.ReadOnly)
	})
	object(c, "gcePersistentDisk", v.GCEPersistentDisk, func(d *v1.GCEPersistentDiskVolume) {
		c.text("pdName", d.PDName)
		c.text("fsType", d.FSType)
		if d.Partition != 0 {
			c.number("partition", d.Partition)
		}
		c.flag("readOnly", d.ReadOnly)
	})
	object(c, "persistentVolumeClaim", v.PersistentVolumeClaim, func(p *v1.PersistentVolumeClaimVolume) {
		c.flag("readOnly", p.ReadOnly)
	})
}

func (c *canonical) write(s string) { c.bytes = append(c.bytes, s...) }

// separate writes a comma, unless what follows is the first of its object or list.
func (c *canonical) separate() {
	if n := len(c.bytes); n > 0 && c.bytes[n-1] != '{' && c.bytes[n-1] != '[' {
		c.write(",")
	}
}

func (c *canonical) key(name string) {
	c.separate()
	c.quote(name)
	c.write(":")
}

// quote escapes as encoding/json does, which includes <, > and &.
func (c *canonical) quote(s string) {
	if strings.ContainsFunc(s, mayNeedEscape) {
		quoted, _ := json.Marshal(s) // A string always encodes.
		c.bytes = append(c.bytes, quoted...)
		return
	}
	c.write(`"`)
	c.write(s)
	c.write(`"`)
}

func mayNeedEscape(r rune) bool {
	return r < ' ' || r > '~' || r == '"' || r == '\\' || r == '<' || r == '>' || r == '&'
}

func (c *canonical) literal(name, value string) {
	c.key(name)
	c.write(value)
}

func (c *canonical) number(name string, value int32) { c.literal(name, strconv.Itoa(int(value))) }

func (c *canonical) flag(name string, set bool) {
	if set {
		c.literal(name, "true")
	}
}

func (c *canonical) requiredText(name, value string) {
	c.key(name)
	c.quote(value)
}

func (c *canonical) text(name, value string) {
	if value != "" {
		c.requiredText(name, value)
	}
}

func (c *canonical) texts(name string, values []string) {
	array(c, name, values, func(value *string) { c.quote(*value) })
}

func (c *canonical) pairs(name string, values map[string]string) {
	if len(values) == 0 {
		return
	}
	c.literal(name, "{")
	for _, key := range slices.Sorted(maps.Keys(values)) {
		c.requiredText(key, values[key])
	}
	c.write("}")
}

func object[T any](c *canonical, name string, value *T, fields func(*T)) {
	if value == nil {
		return
	}
	c.literal(name, "{")
	fields(value)
	c.write("}")
}

func objects[T any](c *canonical, name string, values []T, fields func(*T)) {
	array(c, name, values, func(value *T) {
		c.write("{")
		fields(value)
		c.write("}")
	})
}

func array[T any](c *canonical, name string, values []T, item func(*T)) {
	if len(values) == 0 {
		return
	}
	c.items += len(values)
	c.literal(name, "[")
	for i := range values {
		c.separate()
		item(&values[i])
	}
	c.write("]")
}
