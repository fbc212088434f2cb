package policy

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// excess finds what one allowlist allows beyond another. It follows match.go field by field,
// and where it cannot prove that the other allows something, it says that it is beyond.
type excess struct {
	one, other *Allowlist
	// additions is the injected entries with no image that are installed beside one.
	additions []part
	work      *work
	found     []string
}

// beyond returns nothing only if other, under one's name, would admit every pod that one admits, and take every connection.
func beyond(one, other *Allowlist, additions []part) []string {
	x := excess{one: one, other: other, additions: additions, work: newWork()}
	x.scope()
	x.pod()
	x.entries("init container", one.initContainers, other.initContainers)
	x.entries("container", one.containers, other.containers)
	for _, v := range one.MatchingCriteria.Volumes {
		x.unless(every(widestVolumes(v), func(widest volume) bool { return other.allowsVolume(&widest, Autopilot, x.work) }),
			"the volume %s: %s", quote(v.Name), showVolume(v, "any that needs only a name"))
	}
	if x.work.fellShort {
		x.add("perhaps more, which takes too long to compare")
	}
	return x.found
}

func (x *excess) add(format string, args ...any) {
	x.found = append(x.found, fmt.Sprintf(format, args...))
}

func (x *excess) unless(covered bool, format string, args ...any) {
	if !covered {
		x.add(format, args...)
	}
}

// each has a line for every item that is not covered. A reviewer must see them all.
func each[T any](x *excess, items []T, covered func(T) bool, words func(T) string) {
	for _, item := range items {
		if !covered(item) {
			x.found = append(x.found, words(item))
		}
	}
}

func (x *excess) scope() {
	one, other := x.one.extensions, x.other.extensions
	if one.Namespaces == nil {
		x.unless(other.Namespaces == nil || other.Namespaces.Match("*"), "use in any namespace that grants it")
	}
	each(x, one.Namespaces, other.Namespaces.Match, func(name string) string { return "use in the namespace " + quote(name) })
	if other.ServiceAccounts != nil {
		x.unless(one.ServiceAccounts != nil || other.ServiceAccounts.Match("*"), "use by any service account")
		each(x, one.ServiceAccounts, other.ServiceAccounts.Match, func(name string) string { return "use by the service account " + quote(name) })
	}
	switch {
	case other.Expires.IsZero():
	case one.Expires.IsZero():
		x.add("use after %s, with no end", other.Expires.Format(time.RFC3339))
	case one.Expires.After(other.Expires):
		x.add("use from %s until %s", other.Expires.Format(time.RFC3339), one.Expires.Format(time.RFC3339))
	}
	x.unless(x.coversVersions(), "use on clusters that do not meet the minGKEVersion %s", quote(x.other.MinGKEVersion))
	x.unless(!one.Injected || other.Injected, "adding its parts to any pod, as an injected allowlist")
	x.unless(one.Injected || !other.Injected, "admitting a pod by itself, not as an injected allowlist")
	x.unless(x.one.NoConnect() || !x.other.NoConnect(), "exec, attach, port-forward and debug containers")
}

func (x *excess) coversVersions() bool {
	if x.other.MinGKEVersion == "" || !x.one.fitsVersion(nil) {
		return true
	}
	return x.one.minVersion != nil && x.other.fitsVersion(x.one.minVersion)
}

func (x *excess) pod() {
	one, other := &x.one.MatchingCriteria, &x.other.MatchingCriteria
	each(x, x.one.exemptions, x.other.exempts, func(name string) string {
		if slices.Contains(gkeExemptions, name) || slices.Contains(x.one.extensions.Exemptions, name) {
			return "the exemption " + name
		}
		return "the exemption " + name + ", which comes with another"
	})
	// These mean nothing here, but the same file may go to GKE.
	each(x, x.one.Exemptions, func(name string) bool {
		return slices.Contains(gkeExemptions, name) || slices.Contains(x.other.Exemptions, name)
	},
		func(name string) string { return "the exemption " + quoteWhole(name) + ", on GKE" })
	x.unless(other.HostPID || !one.HostPID, "the node's processes (hostPID)")
	x.unless(other.HostNetwork || !one.HostNetwork, "the node's network (hostNetwork)")
	x.unless(other.HostIPC || !one.HostIPC, "the node's shared memory (hostIPC)")
	x.unless(other.HostUsers || !one.HostUsers, "the node's users (hostUsers)")
	x.unless(allowsProfile(x.one.appArmor, x.other.appArmor), "the pod's AppArmor profile %s", showProfile(x.one.appArmor))
}

// widestVolumes returns a pod's volume for each kind that an entry allows, asking for all that it may.
func widestVolumes(v v1.Volume) (widest []volume) {
	add := func(source corev1.VolumeSource) {
		widest = append(widest, newVolume(&corev1.Volume{Name: v.Name, VolumeSource: source}))
	}
	if v == (v1.Volume{Name: v.Name}) {
		add(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	}
	if v.HostPath != nil {
		add(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: v.HostPath.Path}})
	}
	if v.ConfigMap != nil {
		add(corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{DefaultMode: v.ConfigMap.DefaultMode}})
	}
	if v.NFS != nil {
		add(corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Path: v.NFS.Path, ReadOnly: v.NFS.ReadOnly}})
	}
	if disk := v.GCEPersistentDisk; disk != nil {
		add(corev1.VolumeSource{GCEPersistentDisk: &corev1.GCEPersistentDiskVolumeSource{FSType: disk.FSType, Partition: disk.Partition, ReadOnly: disk.ReadOnly}})
	}
	if claim := v.PersistentVolumeClaim; claim != nil {
		add(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ReadOnly: claim.ReadOnly}})
	}
	return widest
}

// entries gives each of one's an entry of the other's that covers it. That must have its name, which counts for a pod that names its allowlist.
func (x *excess) entries(kind string, one, other []entry) {
	seats := newSeating(len(other), x.work, func(i, j int) bool { return one[i].Name == other[j].Name && len(x.inEntry(&one[i], &other[j])) == 0 })
	var unseated []*entry
	for i := range one {
		if !seats.seat(i) {
			unseated = append(unseated, &one[i])
		}
	}
	for _, e := range unseated {
		namesake := func(o entry) bool { return o.Name == e.Name }
		counterpart := &entry{Container: &v1.Container{}}
		if j := seats.vacantFor(func(j int) bool { return namesake(other[j]) }); j >= 0 {
			counterpart, seats.occupants[j] = &other[j], len(one)
		} else if j := slices.IndexFunc(other, namesake); j >= 0 {
			counterpart = &other[j]
			x.add("a further entry for the %s %s", kind, quote(e.Name))
		} else {
			x.add("the %s %s", kind, quote(e.Name))
		}
		for _, line := range x.inEntry(e, counterpart) {
			x.add("%s %s: %s", kind, quote(e.Name), line)
		}
	}
}

func (x excess) inEntry(one, other *entry) []string {
	x.found = nil
	if x.one.extensions.Injected && !one.hasImage() && other.hasImage() {
		x.add("its variables and mounts in any container, since it has no image")
	}
	switch {
	case one.Image == "" || x.coversImage(other, &one.image):
	case other.Image == "":
		x.add("the image %s", showImage(one.Image))
	default:
		x.add("the image %s, beyond %s", showImage(one.Image), showImage(other.Image))
	}
	each(&x, one.digests, contained(other.digests), func(digest string) string { return "any image with the digest " + quoteWhole(digest) })
	x.unless(other.privileged || !one.privileged, "running privileged")
	each(&x, one.capabilities.Add, contained(other.capabilities.Add), func(name string) string { return "the capability " + quoteWhole(name) })
	each(&x, other.capabilities.Drop, func(name string) bool { return drops(one.capabilities.Drop, name) },
		func(name string) string { return "not dropping the capability " + quoteWhole(name) })
	x.unless(allowsProfile(one.appArmor, other.appArmor), "the AppArmor profile %s", showProfile(one.appArmor))
	x.commands(one, other)
	each(&x, one.Args, func(arg string) bool { return x.covers(&other.args, arg) }, func(arg string) string { return "the argument " + quoteWhole(arg) })
	x.mounts(one, other)
	x.environment(one, other)
	return x.found
}

func contained[T comparable](list []T) func(T) bool {
	return func(item T) bool { return slices.Contains(list, item) }
}

// anyTag is what may follow a repository in a reference.
const anyTag = `(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?`

func isRepository(text string) bool { return parseImage(text).repository == text }

func showImage(text string) string {
	if isRepository(text) {
		return quoteWhole(text) + " with any tag"
	}
	return quoteWhole(text)
}

func (x *excess) coversImage(other *entry, image *value) bool {
	switch {
	case image.pattern == nil:
		return other.allowsImage(new(parseImage(image.text)), x.work)
	case other.image.pattern != nil:
		return x.work.proves(image.pattern.source.Value(), []string{other.Image})
	case other.Image != "" && isRepository(other.Image):
		return x.work.proves(image.pattern.source.Value(), []string{regexp.QuoteMeta(other.Image) + anyTag})
	}
	return other.Image != "" && x.work.proves(image.pattern.source.Value(), []string{regexp.QuoteMeta(other.Image)})
}

// covers reports whether a list allows all that a literal or a pattern does.
func (x *excess) covers(list *values, text string) bool {
	var outer []string
	for _, v := range list.patterns {
		outer = append(outer, v.pattern.source.Value())
	}
	x.work.spend(len(outer))
	if !allowlist.IsPattern(text) {
		return x.work.matchAny(list, text) == yes
	}
	for _, literal := range list.literals {
		outer = append(outer, regexp.QuoteMeta(literal))
	}
	return x.work.proves(text, outer)
}

func (x *excess) commands(one, other *entry) {
	// A pod must have these if the entry does, so to leave one out allows something else.
	exact := func(what string, one, other []string) {
		if len(one) == 0 {
			x.unless(len(other) == 0, "running without the %s %s", what, quoteCommand(other))
		} else {
			x.unless(slices.Equal(one, other), "the %s %s", what, quoteCommand(one))
		}
	}
	exact("command", one.Command, other.Command)
	exact("liveness probe", commandOf(one.LivenessProbe), commandOf(other.LivenessProbe))
	exact("readiness probe", commandOf(one.ReadinessProbe), commandOf(other.ReadinessProbe))
	exact("startup probe", commandOf(one.StartupProbe), commandOf(other.StartupProbe))

	optional := func(what string, one, other []string) {
		if len(one) > 0 {
			exact(what, one, other)
		}
	}
	hooks, otherHooks := ptr.Deref(one.Lifecycle, v1.Lifecycle{}), ptr.Deref(other.Lifecycle, v1.Lifecycle{})
	optional("postStart hook", commandOf(hooks.PostStart), commandOf(otherHooks.PostStart))
	optional("preStop hook", commandOf(hooks.PreStop), commandOf(otherHooks.PreStop))
}

// asMounted is the most that a pod can ask for under an entry's mount. With no subPath that is the whole volume.
func asMounted(m v1.VolumeMount) *corev1.VolumeMount {
	return &corev1.VolumeMount{Name: m.Name, MountPath: m.MountPath, ReadOnly: m.ReadOnly, SubPath: m.SubPath}
}

func (x *excess) mounts(one, other *entry) {
	each(x, one.VolumeMounts, func(m v1.VolumeMount) bool { return other.allowsMount(asMounted(m), x.work) },
		func(m v1.VolumeMount) string {
			return "mounting " + quote(m.Name) + x.sourceOf(m.Name) + " at " + showMount(m)
		})
	each(x, one.VolumeDevices, contained(other.VolumeDevices), func(d v1.VolumeDevice) string { return "the device " + showDevice(d) })
	// An entry has the last word on what it lists, so to list less leaves more to injected allowlists.
	for _, p := range x.additions {
		each(x, p.VolumeMounts, func(m v1.VolumeMount) bool { return one.listsMount(asMounted(m)) || !other.listsMount(asMounted(m)) },
			func(m v1.VolumeMount) string {
				return "mounting " + quote(m.Name) + " as the injected allowlist " + p.file.Name + " allows"
			})
	}
}

func (x *excess) sourceOf(name string) string {
	x.work.spend(len(x.one.MatchingCriteria.Volumes))
	for _, v := range x.one.MatchingCriteria.Volumes {
		if v.Name == name && v.HostPath != nil {
			return ", the node's " + quote(v.HostPath.Path) + ","
		}
	}
	return ""
}

func (x *excess) environment(one, other *entry) {
	for _, from := range one.EnvFrom {
		for _, source := range []v1.EnvFromSource{{ConfigMapRef: from.ConfigMapRef}, {SecretRef: from.SecretRef}} {
			x.unless(source == v1.EnvFromSource{} || other.allowsSource(source), "any variables from the %s", showEnvFrom(source))
		}
	}
	for _, env := range one.Env {
		if env.Value == "" {
			x.unless(x.covers(&other.env, env.Name), "the variable %s with any value", quoteWhole(env.Name))
		} else {
			x.unless(x.coversPin(other, env), "the variable %s with the value %s", quoteWhole(env.Name), quoteWhole(env.Value))
		}
	}
	for _, env := range other.Env {
		stillDemanded := func(own v1.EnvVar) bool { return own.Name == env.Name && own.Value != "" }
		if env.Value != "" && !slices.ContainsFunc(one.Env, stillDemanded) {
			x.unless(x.shutsOut(one, env.Name), "the variable %s with another value than %s", quoteWhole(env.Name), quoteWhole(env.Value))
		}
	}
}

func (x *excess) coversPin(other *entry, env v1.EnvVar) bool {
	if !allowlist.IsPattern(env.Name) {
		return other.ruleFor(&corev1.EnvVar{Name: env.Name, Value: env.Value}, x.work) == envAllowed
	}
	if slices.Contains(other.Env, env) {
		return true
	}
	return len(other.pins) == 0 && x.covers(&other.env, env.Name)
}

// shutsOut reports whether a container under the entry is sure not to have a variable.
func (x *excess) shutsOut(e *entry, name string) bool {
	unlisted := func(e *entry) bool { return e.ruleFor(&corev1.EnvVar{Name: name}, x.work) == envUnlisted }
	if allowlist.IsPattern(name) || len(e.EnvFrom) > 0 || !unlisted(e) {
		return false
	}
	return every(x.additions, func(p part) bool { return unlisted(p.entry) })
}
