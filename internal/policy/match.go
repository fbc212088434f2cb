package policy

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// comparison sets a pod beside an allowlist. The same code decides, ranks and
// explains: it adds up differences until they reach limit, and words them only if asked to.
type comparison struct {
	pod       *Pod
	allowlist *Allowlist
	// byName is set if containers must have the names of their entries.
	byName bool
	memo   memo

	cost, limit int
	explain     bool
	differences []Difference
}

// An image says more about which allowlist was meant than any other field does.
const imageCost = 5

func (c *comparison) done() bool { return c.cost >= c.limit }

// unless records a difference if ok is false.
func (c *comparison) unless(ok bool, describe func() Difference) {
	if ok {
		return
	}
	if c.cost++; c.explain {
		c.differences = append(c.differences, describe())
	}
}

func (c *comparison) run(cluster *version.Version) {
	a, criteria := c.allowlist, &c.allowlist.MatchingCriteria
	for _, v := range c.pod.Violations {
		c.unless(v.Absolute || slices.Contains(a.Exemptions, v.Constraint), func() Difference {
			return Difference{"exemptions", "needs " + v.Constraint, quoteAll(a.Exemptions)}
		})
	}
	c.unless(a.MinGKEVersion == "" || a.minVersion != nil && (cluster == nil || cluster.AtLeast(a.minVersion)), func() Difference {
		return Difference{"minGKEVersion", "on version " + cluster.String(), quote(a.MinGKEVersion)}
	})
	c.permitted(place{}, "hostIPC", c.pod.host.ipc, criteria.HostIPC)
	c.permitted(place{}, "hostNetwork", c.pod.host.network, criteria.HostNetwork)
	c.permitted(place{}, "hostPID", c.pod.host.pid, criteria.HostPID)
	c.permitted(place{}, "hostUsers", c.pod.host.users, criteria.HostUsers)
	c.appArmor(place{}, c.pod.appArmor, a.appArmor)
	c.containers(c.pod.containers, a.containers)
	c.containers(c.pod.initContainers, a.initContainers)
	for i := 0; i < len(c.pod.volumes) && !c.done(); i++ {
		v := &c.pod.volumes[i]
		c.unless(slices.ContainsFunc(criteria.Volumes, v.fits), func() Difference { return volumeDifference(v, criteria.Volumes) })
	}
}

func (c *comparison) permitted(at place, field string, asked, allowed bool) {
	c.unless(allowed || !asked, func() Difference { return Difference{at.field(field), "true", "false"} })
}

func (c *comparison) appArmor(at place, asked, allowed v1.AppArmorProfile) {
	ok := asked == allowed || allowed.Type == string(corev1.AppArmorProfileTypeUnconfined) ||
		allowed.Type == "" && asked.Type == string(corev1.AppArmorProfileTypeRuntimeDefault)
	c.unless(ok, func() Difference {
		return Difference{at.field("securityContext.appArmorProfile"), showProfile(asked), showProfile(allowed)}
	})
}

// fits reports whether an entry allows the volume.
func (v *volume) fits(allowed v1.Volume) bool {
	if v.Name != allowed.Name {
		return false
	}
	nameOnly := allowed == v1.Volume{Name: v.Name}
	switch {
	case v.HostPath != nil:
		return allowed.HostPath != nil && *allowed.HostPath == *v.HostPath
	case v.ConfigMap != nil && allowed.ConfigMap != nil:
		return *v.ConfigMap.DefaultMode == ptr.Deref(allowed.ConfigMap.DefaultMode, defaultFileMode)
	case v.ConfigMap != nil:
		return nameOnly && *v.ConfigMap.DefaultMode == defaultFileMode
	case v.NFS != nil:
		return allowed.NFS != nil && allowed.NFS.Path == v.NFS.Path && (v.NFS.ReadOnly || !allowed.NFS.ReadOnly)
	case v.GCEPersistentDisk != nil:
		disk, limit := v.GCEPersistentDisk, allowed.GCEPersistentDisk
		return limit != nil && limit.FSType == disk.FSType && limit.Partition == disk.Partition && (disk.ReadOnly || !limit.ReadOnly)
	case v.PersistentVolumeClaim != nil:
		return allowed.PersistentVolumeClaim != nil && (v.PersistentVolumeClaim.ReadOnly || !allowed.PersistentVolumeClaim.ReadOnly)
	}
	return nameOnly
}

// trial returns what setting a container beside an entry would cost, up to limit.
func (c *comparison) trial(asked *container, allowed *entry, limit int) int {
	trial := comparison{byName: c.byName, memo: c.memo, limit: limit}
	trial.container(asked, allowed)
	return trial.cost
}

// containers gives each container an entry of its own. Since entries overlap,
// a container may have to move over to make room for another.
func (c *comparison) containers(asked []container, allowed []entry) {
	if len(asked) == 0 || c.done() {
		return
	}
	// These stay on the stack for any usual allowlist.
	seats := seating{occupant: append(make([]int, 0, 16), make([]int, len(allowed))...), tried: append(make([]bool, 0, 16), make([]bool, len(allowed))...)}
	unseated := make([]int, 0, 8)
	for i := range asked {
		clear(seats.tried)
		if seats.seat(c, i, asked, allowed) {
			continue
		}
		if unseated = append(unseated, i); c.cost+len(unseated) >= c.limit {
			c.cost += len(unseated)
			return
		}
	}
	for _, i := range unseated {
		nearest, least := -1, c.limit-c.cost
		for j := range allowed {
			if seats.occupant[j] != 0 {
				continue
			}
			if allowed[j].Name == asked[i].Name {
				nearest = j
				break
			}
			if cost := c.trial(&asked[i], &allowed[j], least); nearest < 0 || cost < least {
				nearest, least = j, cost
			}
		}
		if nearest < 0 {
			c.cost += imageCost
			c.unless(false, func() Difference {
				return Difference{placeOf(&asked[i]).field(""), "image " + quote(asked[i].Image), "no container left to match it"}
			})
			continue
		}
		seats.occupant[nearest] = i + 1
		c.container(&asked[i], &allowed[nearest])
	}
}

// seating is a bipartite matching. An occupant is a container's index plus one.
type seating struct {
	occupant []int
	tried    []bool
}

func (s seating) seat(c *comparison, i int, asked []container, allowed []entry) bool {
	for j := range allowed {
		if s.tried[j] || c.trial(&asked[i], &allowed[j], 1) > 0 {
			continue
		}
		s.tried[j] = true
		if s.occupant[j] == 0 || s.seat(c, s.occupant[j]-1, asked, allowed) {
			s.occupant[j] = i + 1
			return true
		}
	}
	return false
}

func (c *comparison) container(asked *container, allowed *entry) {
	at, security := placeOf(asked), asked.SecurityContext
	c.unless(!c.byName || asked.Name == allowed.Name, func() Difference {
		return Difference{at.field("name"), quote(asked.Name), quote(allowed.Name)}
	})
	// Cheap tests come before patterns.
	c.command(at, "command", asked.Command, allowed.Command)
	c.permitted(at, "securityContext.privileged", security.Privileged, allowed.privileged)
	if !c.done() && !allowed.allowsImage(asked, c.memo) {
		c.cost += imageCost - 1
		c.unless(false, func() Difference { return Difference{at.field("image"), quote(asked.Image), quote(allowed.Image)} })
	}
	within(c, at, "args", asked.Args, allowed.Args, quote, func(arg string) bool { return allowed.args.has(arg, c.memo) })
	if c.done() {
		return
	}

	c.command(at, "livenessProbe.exec.command", commandOf(asked.LivenessProbe), commandOf(allowed.LivenessProbe))
	c.command(at, "readinessProbe.exec.command", commandOf(asked.ReadinessProbe), commandOf(allowed.ReadinessProbe))
	c.command(at, "startupProbe.exec.command", commandOf(asked.StartupProbe), commandOf(allowed.StartupProbe))
	askedHooks, allowedHooks := ptr.Deref(asked.Lifecycle, v1.Lifecycle{}), ptr.Deref(allowed.Lifecycle, v1.Lifecycle{})
	c.command(at, "lifecycle.postStart.exec.command", commandOf(askedHooks.PostStart), commandOf(allowedHooks.PostStart))
	c.command(at, "lifecycle.preStop.exec.command", commandOf(askedHooks.PreStop), commandOf(allowedHooks.PreStop))
	c.appArmor(at, *security.AppArmorProfile, allowed.appArmor)

	within(c, at, "securityContext.capabilities.add", security.Capabilities.Add, allowed.capabilities.Add, quote, nil)
	c.unless(!slices.ContainsFunc(allowed.capabilities.Drop, func(name string) bool { return !slices.Contains(security.Capabilities.Drop, name) }), func() Difference {
		return Difference{at.field("securityContext.capabilities.drop"), quoteAll(security.Capabilities.Drop), "at least " + quoteAll(allowed.capabilities.Drop)}
	})
	within(c, at, "volumeDevices", asked.VolumeDevices, allowed.VolumeDevices, showDevice, nil)
	within(c, at, "envFrom", asked.EnvFrom, allowed.EnvFrom, showEnvFrom, func(from v1.EnvFromSource) bool {
		return slices.ContainsFunc(allowed.EnvFrom, func(limit v1.EnvFromSource) bool {
			return from.ConfigMapRef != nil && ptr.Equal(from.ConfigMapRef, limit.ConfigMapRef) || from.SecretRef != nil && ptr.Equal(from.SecretRef, limit.SecretRef)
		})
	})
	for i := 0; i < len(asked.VolumeMounts) && !c.done(); i++ {
		m := asked.VolumeMounts[i]
		c.unless(slices.ContainsFunc(allowed.VolumeMounts, func(limit v1.VolumeMount) bool {
			return m.Name == limit.Name && m.MountPath == limit.MountPath && (m.ReadOnly || !limit.ReadOnly) && m.SubPath == cmp.Or(limit.SubPath, m.SubPath)
		}), func() Difference { return mountDifference(at, m, allowed.VolumeMounts) })
	}
	within(c, at, "env", asked.Env, allowed.Env, showEnv, func(env v1.EnvVar) bool { return allowed.env.has(env.Name, c.memo) })
}

// within checks that everything asked is allowed: by has, or else by being in the list.
func within[T comparable](c *comparison, at place, field string, asked, allowed []T, show func(T) string, has func(T) bool) {
	for i := 0; i < len(asked) && !c.done(); i++ {
		c.unless(has == nil && slices.Contains(allowed, asked[i]) || has != nil && has(asked[i]), func() Difference {
			return Difference{at.field(field), show(asked[i]), showAll(allowed, show)}
		})
	}
}

func (c *comparison) command(at place, field string, asked, allowed []string) {
	c.unless(slices.Equal(asked, allowed), func() Difference { return Difference{at.field(field), showCommand(asked), showCommand(allowed)} })
}

func commandOf(h *v1.Handler) []string {
	if h == nil || h.Exec == nil {
		return nil
	}
	return h.Exec.Command
}
