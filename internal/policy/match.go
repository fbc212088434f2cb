package policy

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

// subject is a pod, or what is left of one, with what it violates.
type subject struct {
	*Pod
	violations []Violation
}

// comparison sets a subject beside an allowlist. The same code decides, ranks and
// explains: it adds up differences until they reach limit, and words them only if asked to.
type comparison struct {
	allowlist *Allowlist
	// additions is what any container may have beyond its entry.
	additions additions
	level     Level
	cluster   *version.Version
	work      *work
	// byName is set if containers must have the names of their entries.
	byName bool

	cost, limit int
	explain     bool
	differences []Difference
}

const (
	// An image says more about which allowlist was meant than any other field does.
	imageCost = 5
	// mostDifferences is where ranking and explaining stop counting.
	mostDifferences = 1000
	// containerSteps is the work for the fields of a container that are not lists.
	containerSteps = 20
)

func (c *comparison) done() bool { return c.cost >= c.limit }

// afford ends the comparison, as a mismatch, if the work has run out.
func (c *comparison) afford(steps int) bool {
	if !c.work.spend(steps) {
		c.cost = max(c.cost, c.limit)
	}
	return !c.done()
}

// matched reports whether a comparison that has been run found no difference.
func (c comparison) matched() bool { return c.cost == 0 }

func (c *comparison) differ(cost int, describe func() Difference) {
	if c.cost += cost; c.explain {
		c.differences = append(c.differences, describe())
	}
}

// unless records a difference if ok is false.
func (c *comparison) unless(ok bool, describe func() Difference) {
	if !ok {
		c.differ(1, describe)
	}
}

func (c *comparison) wholePod(s subject) {
	c.exemptionsAndHost(s)
	c.permitted(place{}, "hostUsers", ptr.Deref(s.settings.HostUsers, false), c.allowlist.MatchingCriteria.HostUsers)
	c.appArmor(place{}, s.appArmor, c.allowlist.appArmor)
	c.containers(s.containers, c.allowlist.containers)
	c.containers(s.initContainers, c.allowlist.initContainers)
	c.volumes(s.volumes)
}

// injectedContainer compares a subject that has only that container.
func (c *comparison) injectedContainer(s subject, asked *container, allowed *entry) {
	c.exemptionsAndHost(s)
	c.container(asked, allowed)
	c.volumes(s.volumes)
}

func (c *comparison) exemptionsAndHost(s subject) {
	a, criteria := c.allowlist, &c.allowlist.MatchingCriteria
	for _, v := range s.violations {
		c.unless(a.exempts(v.Constraint), func() Difference { return exemptionDifference(v.Constraint, a) })
	}
	c.unless(a.fitsVersion(c.cluster), func() Difference {
		return Difference{"minGKEVersion", "on version " + c.cluster.String(), quote(a.MinGKEVersion)}
	})
	c.permitted(place{}, "hostIPC", s.settings.HostIPC, criteria.HostIPC)
	c.permitted(place{}, "hostNetwork", s.settings.HostNetwork, criteria.HostNetwork)
	c.permitted(place{}, "hostPID", s.settings.HostPID, criteria.HostPID)
}

func (c *comparison) permitted(at place, field string, asked, allowed bool) {
	c.unless(allowed || !asked, func() Difference { return Difference{at.field(field), "true", "false"} })
}

func allowsProfile(asked, allowed v1.AppArmorProfile) bool {
	anyAllowed := allowed.Type == string(corev1.AppArmorProfileTypeUnconfined)
	bothDefault := allowed.Type == "" && asked.Type == string(corev1.AppArmorProfileTypeRuntimeDefault)
	return asked == allowed || anyAllowed || bothDefault
}

func (c *comparison) appArmor(at place, asked, allowed v1.AppArmorProfile) {
	c.unless(allowsProfile(asked, allowed), func() Difference {
		return Difference{at.field("securityContext.appArmorProfile"), showProfile(asked), showProfile(allowed)}
	})
}

// volumes leaves out those that were added. They are compared if a mount of them stays.
func (c *comparison) volumes(asked []volume) {
	for i := 0; i < len(asked) && c.afford(1); i++ {
		if v := &asked[i]; c.additions.volumes[v.Name] == nil {
			c.volume(v)
		}
	}
}

func (c *comparison) volume(v *volume) {
	c.unless(c.allowlist.allowsVolume(v, c.level, c.work), func() Difference { return volumeDifference(v, c.allowlist, c.level) })
}

// trial returns what setting a container beside an entry would cost, up to limit.
func (c *comparison) trial(asked *container, allowed *entry, limit int) int {
	trial := *c
	trial.cost, trial.limit, trial.explain = 0, limit, false
	trial.container(asked, allowed)
	return trial.cost
}

// containers gives each container an entry of its own, and compares those that get none with the nearest that is left.
func (c *comparison) containers(asked []container, allowed []entry) {
	if len(asked) == 0 || c.done() {
		return
	}
	seats := newSeating(len(allowed), c.work, func(i, j int) bool { return c.trial(&asked[i], &allowed[j], 1) == 0 })
	var unseated []int
	for i := range asked {
		if seats.seat(i) {
			continue
		}
		if unseated = append(unseated, i); c.cost+len(unseated) >= c.limit {
			c.cost += len(unseated)
			return
		}
	}
	// Those that have an entry of their name come first, or a newcomer would take it.
	unseated = slices.DeleteFunc(unseated, func(i int) bool {
		own := seats.vacantFor(func(j int) bool { return allowed[j].Name == asked[i].Name })
		if own >= 0 {
			seats.occupants[own] = i
			c.container(&asked[i], &allowed[own])
		}
		return own >= 0
	})
	for _, i := range unseated {
		if nearest := c.nearestVacant(&asked[i], allowed, seats.occupants); nearest >= 0 {
			seats.occupants[nearest] = i
			c.container(&asked[i], &allowed[nearest])
			continue
		}
		c.differ(imageCost+1, func() Difference {
			return Difference{placeOf(&asked[i]).field(""), "image " + quote(asked[i].Image), "no container left to match it"}
		})
	}
}

// nearestVacant returns the entry that differs least, or -1.
func (c *comparison) nearestVacant(asked *container, allowed []entry, occupants []int) int {
	nearest, least := -1, max(1, c.limit-c.cost)
	for j := range allowed {
		if occupants[j] != vacant {
			continue
		}
		if cost := c.trial(asked, &allowed[j], least); nearest < 0 || cost < least {
			nearest, least = j, max(1, cost)
		}
	}
	return nearest
}

// container makes the cheap tests first.
func (c *comparison) container(asked *container, allowed *entry) {
	if !c.afford(containerSteps) {
		return
	}
	at := placeOf(asked)
	c.unless(!c.byName || asked.Name == allowed.Name, func() Difference {
		return Difference{at.field("name"), quote(asked.Name), quote(allowed.Name)}
	})
	c.command(at, "command", asked.Command, allowed.Command)
	c.permitted(at, "securityContext.privileged", asked.privileged(), allowed.privileged)
	if !c.done() && !allowed.allowsImage(&asked.image, c.work) {
		c.differ(imageCost, func() Difference { return Difference{at.field("image"), quote(asked.Image), quote(allowed.Image)} })
	}
	for i := 0; i < len(asked.Args) && c.afford(1+len(asked.Args[i])/bytesPerStep); i++ {
		c.unless(c.work.matchAny(&allowed.args, asked.Args[i]) == yes, func() Difference {
			return Difference{at.field("args"), quote(asked.Args[i]), quoteAll(allowed.Args)}
		})
	}
	if c.done() {
		return
	}
	c.probesAndHooks(at, asked, allowed)
	c.appArmor(at, asked.appArmor, allowed.appArmor)
	c.capabilities(at, asked, allowed)
	c.mounts(at, asked, allowed)
	c.environment(at, asked, allowed)
}

func (c *comparison) command(at place, field string, asked, allowed []string) {
	steps := 0
	for i := 0; len(asked) == len(allowed) && i < len(allowed); i++ {
		steps += 1 + len(allowed[i])/bytesPerStep
	}
	if c.afford(steps) {
		c.unless(slices.Equal(asked, allowed), func() Difference { return Difference{at.field(field), showCommand(asked), showCommand(allowed)} })
	}
}

func (c *comparison) probesAndHooks(at place, asked *container, allowed *entry) {
	c.command(at, "livenessProbe.exec.command", probeCommand(asked.LivenessProbe), commandOf(allowed.LivenessProbe))
	c.command(at, "readinessProbe.exec.command", probeCommand(asked.ReadinessProbe), commandOf(allowed.ReadinessProbe))
	c.command(at, "startupProbe.exec.command", probeCommand(asked.StartupProbe), commandOf(allowed.StartupProbe))
	hooks := ptr.Deref(allowed.Lifecycle, v1.Lifecycle{})
	postStart, preStop := asked.hookCommands()
	if len(postStart) > 0 {
		c.command(at, "lifecycle.postStart.exec.command", postStart, commandOf(hooks.PostStart))
	}
	if len(preStop) > 0 {
		c.command(at, "lifecycle.preStop.exec.command", preStop, commandOf(hooks.PreStop))
	}
}

func commandOf(h *v1.Handler) []string {
	if h == nil || h.Exec == nil {
		return nil
	}
	return h.Exec.Command
}

func (c *comparison) capabilities(at place, asked *container, allowed *entry) {
	has, limits := asked.capabilities(), allowed.capabilities
	for i := 0; i < len(has.Add) && c.afford(1+len(limits.Add)); i++ {
		c.unless(slices.Contains(limits.Add, string(has.Add[i])), func() Difference {
			return Difference{at.field("securityContext.capabilities.add"), quote(has.Add[i]), quoteAll(limits.Add)}
		})
	}
	if c.afford(len(has.Drop) * len(limits.Drop)) {
		c.unless(every(limits.Drop, asked.drops), func() Difference {
			return Difference{at.field("securityContext.capabilities.drop"), quoteAll(has.Drop), "at least " + quoteAll(limits.Drop)}
		})
	}
}

func (c *comparison) mounts(at place, asked *container, allowed *entry) {
	for i := 0; i < len(asked.VolumeDevices) && c.afford(1+len(allowed.VolumeDevices)); i++ {
		device := v1.VolumeDevice(asked.VolumeDevices[i])
		c.unless(slices.Contains(allowed.VolumeDevices, device), func() Difference {
			return Difference{at.field("volumeDevices"), showDevice(device), showAll(allowed.VolumeDevices, showDevice)}
		})
	}
	for i := 0; i < len(asked.mounts) && c.afford(1+len(allowed.VolumeMounts)); i++ {
		m := &asked.mounts[i]
		if added := c.additions.volumes[m.Name]; added != nil {
			if !allowed.listsMount(m) && c.additions.ofMount(m, c.work) != nil {
				continue
			}
			c.volume(added)
		}
		c.unless(allowed.allowsMount(m, c.work), func() Difference { return mountDifference(at, m, allowed.VolumeMounts) })
	}
}

func (c *comparison) environment(at place, asked *container, allowed *entry) {
	if len(asked.EnvFrom) > 0 && c.afford(len(asked.EnvFrom)*(containerSteps+len(allowed.EnvFrom))) {
		c.envSources(at, asked, allowed)
	}
	for i := 0; i < len(asked.Env) && c.afford(1); i++ {
		env := &asked.Env[i]
		switch rule := allowed.ruleFor(env, c.work); {
		case rule == envAllowed:
		case rule == envUnlisted && c.additions.ofEnv(env, c.work) != nil:
		case rule == envOtherValue:
			c.differ(1, func() Difference { return valueDifference(at, env.Name, "another value") })
		default:
			c.differ(1, func() Difference { return Difference{at.field("env"), quote(env.Name), showAll(allowed.Env, showEnv)} })
		}
	}
}

func (c *comparison) envSources(at place, asked *container, allowed *entry) {
	for _, source := range asked.envSources() {
		c.unless(allowed.allowsSource(source), func() Difference {
			return Difference{at.field("envFrom"), showEnvFrom(source), showAll(allowed.EnvFrom, showEnvFrom)}
		})
	}
	if len(allowed.pins) == 0 || !c.afford(len(allowed.pins)+containerSteps*len(asked.Env)) {
		return
	}
	// A source could give a variable any value, unless env overrides it.
	overridden := sets.New[string]()
	for i := range asked.Env {
		overridden.Insert(asked.Env[i].Name)
	}
	for _, pin := range allowed.pins {
		if pin.name.pattern == nil {
			c.unless(overridden.Has(pin.name.text), func() Difference { return valueDifference(at, pin.name.text, "whatever envFrom holds") })
		}
	}
}
