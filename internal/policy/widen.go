package policy

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

// Widen returns a copy of a that matches the pod too. It appends to lists, and leaves the scope and no-connect alone.
// It cannot reconcile two AppArmor profiles of the pod as a whole, nor a demanded value with valueFrom; the result then refuses the pod.
func Widen(a *Allowlist, p *Pod, level Level, options GenerateOptions) *v1.WorkloadAllowlist {
	wanted, out := Generate(p, a.Name, Namespace{Level: level}, options), a.DeepCopy()
	have, want := &out.MatchingCriteria, &wanted.MatchingCriteria
	have.HostIPC, have.HostNetwork = have.HostIPC || want.HostIPC, have.HostNetwork || want.HostNetwork
	have.HostPID, have.HostUsers = have.HostPID || want.HostPID, have.HostUsers || want.HostUsers

	out.Exemptions = appendUnless(out.Exemptions, wanted.Exemptions, a.exempts)
	needed, _ := allowlist.ReadExtensions(wanted.Annotations)
	implied := exemptionsOf(out, a.extensions)
	if all := appendUnless(slices.Clip(a.extensions.Exemptions), needed.Exemptions, contained(implied)); len(all) > len(a.extensions.Exemptions) {
		metav1.SetMetaDataAnnotation(&out.ObjectMeta, v1.ExemptionsAnnotation, strings.Join(all, ","))
	}

	w := widening{out: out, how: comparison{allowlist: a, level: level, work: newWork(), byName: p.label == a.Name}}
	for i := range p.volumes {
		// Whether it needs an exemption has been seen to.
		if !a.allowsVolume(&p.volumes[i], Autopilot, w.how.work) {
			have.Volumes = append(have.Volumes, p.volumes[i].entry())
		}
	}
	have.InitContainers = w.entries(have.InitContainers, a.initContainers, p.initContainers, want.InitContainers)
	have.Containers = w.entries(have.Containers, a.containers, p.containers, want.Containers)
	return out
}

// Resembles reports whether the allowlist may be for another version of the pod: an entry names a container's
// repository, or has its name and an image like its own. A name such as "main" says nothing by itself.
func (a *Allowlist) Resembles(p *Pod) bool {
	w := newWork()
	return slices.ContainsFunc(p.containers, func(c container) bool {
		return slices.ContainsFunc(a.containers, func(e entry) bool {
			written := strings.Trim(strings.ReplaceAll(e.Image, `\`, ""), "^$")
			if written == c.image.repository || strings.HasPrefix(written, c.image.repository+":") {
				return true
			}
			if e.Name != c.Name {
				return false
			}
			return strings.Contains(written, "/"+path.Base(c.image.repository)) || e.allowsImage(&c.image, w)
		})
	})
}

// SomeNamespace returns a name that the allowlist's own scope matches, if it has one.
func (a *Allowlist) SomeNamespace() string {
	if a.NeedsGrant() {
		return ""
	}
	return a.extensions.Namespaces[0]
}

func appendUnless[T comparable](list, items []T, covered func(T) bool) []T {
	for _, item := range items {
		if !covered(item) && !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

type widening struct {
	out *v1.WorkloadAllowlist
	how comparison
}

// entries widens the entry of a container's name, or adds one if the container runs another command. wanted has each one's narrowest entry.
func (w *widening) entries(out []v1.Container, allowed []entry, asked []container, wanted []v1.Container) []v1.Container {
	seats := newSeating(len(allowed), w.how.work, func(i, j int) bool { return w.how.trial(&asked[i], &allowed[j], 1) == 0 })
	var unseated []int
	for i := range asked {
		if !seats.seat(i) {
			unseated = append(unseated, i)
		}
	}
	for _, i := range unseated {
		c, want := &asked[i], wanted[i]
		if j := w.widenable(c, allowed, seats.occupants); j >= 0 {
			seats.occupants[j] = i
			w.entry(&out[j], &allowed[j], c, &want)
			continue
		}
		if c.appArmor.Type != "" {
			want.SecurityContext = cmp.Or(want.SecurityContext, &v1.SecurityContext{})
			want.SecurityContext.AppArmorProfile = new(c.appArmor)
		}
		// A value that the file demands of this container is demanded in its new entry too.
		for _, e := range allowed {
			if e.Name == c.Name {
				want.Env = appendUnless(want.Env, e.Env, func(env v1.EnvVar) bool { return env.Value == "" })
			}
		}
		out = append(out, want)
	}
	return out
}

// widenable returns a vacant entry of the container's name that agrees with it in all that takes only one value, or -1.
func (w *widening) widenable(c *container, allowed []entry, occupants []int) int {
	for j := range allowed {
		how := w.how
		how.limit = 1
		how.command(place{}, "", c.Command, allowed[j].Command)
		how.probesAndHooks(place{}, c, &allowed[j])
		how.appArmor(place{}, c.appArmor, allowed[j].appArmor)
		if occupants[j] == vacant && allowed[j].Name == c.Name && how.matched() {
			return j
		}
	}
	return -1
}

func (w *widening) entry(out *v1.Container, allowed *entry, c *container, want *v1.Container) {
	work := w.how.work
	if !allowed.allowsImage(&c.image, work) {
		w.image(out, c, want.Image)
	}
	for i, arg := range c.Args {
		out.Args = appendUnless(out.Args, want.Args[i:i+1], func(string) bool { return work.matchAny(&allowed.args, arg) == yes })
	}
	for i := range c.Env {
		out.Env = appendUnless(out.Env, envToAllow(allowed, &c.Env[i], work), contained(out.Env))
	}
	out.EnvFrom = appendUnless(out.EnvFrom, want.EnvFrom, allowed.allowsSource)
	out.VolumeMounts = appendUnless(out.VolumeMounts, want.VolumeMounts, func(m v1.VolumeMount) bool { return allowed.allowsMount(asMounted(m), work) })
	out.VolumeDevices = appendUnless(out.VolumeDevices, want.VolumeDevices, contained(allowed.VolumeDevices))

	security := ptr.Deref(out.SecurityContext, v1.SecurityContext{})
	security.Privileged = security.Privileged || c.privileged()
	capabilities := ptr.Deref(security.Capabilities, v1.Capabilities{})
	capabilities.Add = appendUnless(capabilities.Add, capabilityNames(c.capabilities().Add), contained(capabilities.Add))
	capabilities.Drop = slices.DeleteFunc(capabilities.Drop, func(name string) bool { return !c.drops(name) })
	if security.Capabilities != nil || len(capabilities.Add) > 0 {
		security.Capabilities = &capabilities
	}
	if security != (v1.SecurityContext{}) {
		out.SecurityContext = &security
	}
}

// envToAllow demands a value only where the entry already demands one.
func envToAllow(allowed *entry, env *corev1.EnvVar, w *work) []v1.EnvVar {
	switch rule := allowed.ruleFor(env, w); {
	case rule == envUnlisted:
		return []v1.EnvVar{{Name: literal(env.Name)}}
	case rule == envOtherValue && env.Value != "":
		return []v1.EnvVar{{Name: literal(env.Name), Value: env.Value}}
	}
	return nil
}

func (w *widening) image(out *v1.Container, c *container, wanted string) {
	listed := slices.IndexFunc(w.out.ContainerImageDigests, func(d v1.ContainerImageDigests) bool { return d.ContainerName == out.Name })
	if listed >= 0 && c.image.digest != "" {
		digests := &w.out.ContainerImageDigests[listed].ImageDigests
		*digests = append(*digests, c.image.digest)
		return
	}
	out.Image = eitherImage(out.Image, wanted)
}

// eitherImage returns a value that allows what old does, and a literal too.
func eitherImage(old, wanted string) string {
	was, is := parseImage(old), parseImage(wanted)
	tag, tagged := strings.CutPrefix(is.suffix, ":")
	tags := "^" + regexp.QuoteMeta(is.repository) + ":("
	wantsAnyTag := wanted != "" && was.repository == wanted
	switch {
	case old == "" || wantsAnyTag:
		return wanted
	case tagged && was.repository == is.repository && strings.HasPrefix(was.suffix, ":"):
		return tags + regexp.QuoteMeta(was.suffix[1:]) + "|" + regexp.QuoteMeta(tag) + ")$"
	case tagged && listsTags(old, tags):
		return strings.TrimSuffix(old, ")$") + "|" + regexp.QuoteMeta(tag) + ")$"
	case !allowlist.IsPattern(old):
		old = "^" + regexp.QuoteMeta(old) + "$"
	case strings.Contains(old, "(?"):
		// A flag must not reach the new alternative.
		old = "^(?:" + old + ")$"
	}
	return old + "|^" + regexp.QuoteMeta(wanted) + "$"
}

func listsTags(pattern, start string) bool {
	rest, starts := strings.CutPrefix(pattern, start)
	list, ends := strings.CutSuffix(rest, ")$")
	return starts && ends && !strings.ContainsAny(list, "()[")
}
