package policy

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

func grantsOf(changes []Change) (grants []string) {
	for _, c := range changes {
		grants = append(grants, c.Grants...)
	}
	return grants
}

func TestWhatAChangeGrants(t *testing.T) {
	file := func(name, annotations, container string) string {
		return `{metadata: {name: ` + name + `, annotations: {` + annotations + `}}, matchingCriteria: {containers: [{name: c, ` + container + `}]}}`
	}
	entry := func(fields string) []string { return []string{file("a", "", fields)} }
	annotated := func(key, value string) []string { return []string{file("a", key+`: "`+value+`"`, "")} }
	const open, injected = v1.NoConnectAnnotation + `: "false"`, v1.InjectedAnnotation + `: "true"`
	anyLoader := file("i", injected, `env: [{name: LD_PRELOAD}]`)
	for name, c := range map[string]struct {
		before, after []string
		grants        string
	}{
		"another order":             {entry(`args: [a, b]`), entry(`args: [b, a]`), ""},
		"one tag of any":            {entry(`image: r/a`), entry(`image: "r/a:1"`), ""},
		"some tags of any":          {entry(`image: r/a`), entry(`image: '^r/a:v[0-9.]+$'`), ""},
		"any tag":                   {entry(`image: "r/a:1"`), entry(`image: r/a`), `the image "r/a" with any tag`},
		"a narrower pattern":        {entry(`args: ['^--x=.*$']`), entry(`args: ['^--x=(a|[0-9]+)$']`), ""},
		"a wider one":               {entry(`args: ['^--x=[0-9]+$']`), entry(`args: ['^--x=[0-9]*$']`), "the argument"},
		"one that ignores case":     {entry(`args: ['^k$', K]`), entry(`args: ['^(?i)k$']`), "the argument"},
		"no command":                {entry(`command: [a]`), entry(``), `running without the command ["a"]`},
		"no hook":                   {entry(`lifecycle: {preStop: {exec: {command: [a]}}}`), entry(``), ""},
		"no drop":                   {entry(`securityContext: {capabilities: {drop: [ALL]}}`), entry(``), "not dropping"},
		"a value demanded":          {entry(`env: [{name: A}]`), entry(`env: [{name: A, value: v}]`), ""},
		"a demand taken out":        {entry(`env: [{name: A, value: v}, {name: '^A.*$'}]`), entry(`env: [{name: '^A.*$'}]`), "another value"},
		"left to an injected":       {append(entry(`env: [{name: LD_PRELOAD, value: v}]`), anyLoader), append(entry(``), anyLoader), "another value"},
		"an injected entry for all": {[]string{file("i", injected, `image: r/a, env: [{name: LD_PRELOAD}]`)}, []string{anyLoader}, "in any container"},
		"less for a closed sidecar": {[]string{file("m", injected, `image: r/m`), anyLoader}, []string{file("m", injected, `image: r/m`)}, "m no longer describes"},
		"less of one":               {[]string{file("m", injected, `image: r/m, args: [a]`)}, []string{file("m", injected, `image: r/m`)}, "m no longer describes"},
		"less for any container":    {[]string{anyLoader}, nil, ""},
		"a scope for a grant":       {entry(``), annotated(v1.NamespacesAnnotation, "ops"), `use in the namespace "ops"`},
		"a grant for a scope":       {annotated(v1.NamespacesAnnotation, "ops"), entry(``), "any namespace that grants it"},
		"fewer namespaces":          {annotated(v1.NamespacesAnnotation, "o*"), annotated(v1.NamespacesAnnotation, "ops-*,o"), ""},
		"a later expiry":            {annotated(v1.ExpiresAnnotation, "2030-01-01"), annotated(v1.ExpiresAnnotation, "2031-01-01"), "until 2031"},
		"connections":               {entry(``), annotated(v1.NoConnectAnnotation, "false"), "exec"},
		"a new name":                {entry(`image: r/a`), []string{file("b", "", `image: r/a`)}, "in common with a, under a new name"},
		"a removal":                 {append(entry(`image: r/a`), file("b", open, `image: r/b`)), []string{file("b", open, `image: r/b`)}, ""},
		"one that ends a closing":   {append(entry(`image: r/a`), file("b", open, `image: '^r/.*$'`)), []string{file("b", open, `image: '^r/.*$'`)}, "a no longer closes and b admits"},
	} {
		t.Run(name, func(t *testing.T) {
			compiled := func(files []string) (all []*Allowlist) {
				for _, file := range files {
					all = append(all, parse(t, file))
				}
				return all
			}
			grants := strings.Join(grantsOf(Diff(compiled(c.before), compiled(c.after))), "\n")
			assert.Contains(t, grants, c.grants)
			assert.Equal(t, c.grants == "", grants == "", grants)
		})
	}
}

func TestInclusionOfPatternsAgreesWithTryingEveryShortString(t *testing.T) {
	inputs := []string{""}
	for i := 0; len(inputs[i]) < 5; i++ {
		inputs = append(inputs, inputs[i]+"a", inputs[i]+"B", inputs[i]+"b", inputs[i]+"\n")
	}
	proved := 0
	for seed := range uint64(1500) {
		d := dice{rand.New(rand.NewPCG(seed, 2))}
		pattern := func() string {
			part := func() string {
				return pick(d, "a", "b", ".", "[ab]", "(a|b)", "(?i:b)", "[^a]", "(ab)", "(a|$)") + pick(d, "", "", "*", "?", "+")
			}
			return "^" + part() + pick(d, "", "", "", "|", "$|^") + part() + "$"
		}
		inner, outer := pattern(), []string{pattern(), pattern()}
		in, out := regexp.MustCompile(`\A(`+inner+`)\z`), regexp.MustCompile(`\A((`+outer[0]+`)|(`+outer[1]+`))\z`)
		included := !slices.ContainsFunc(inputs, func(s string) bool { return in.MatchString(s) && !out.MatchString(s) })
		if provesIncluded(inner, outer) {
			proved++
			require.True(t, included, "%s in %s", inner, outer)
		}
	}
	require.Greater(t, proved, 200)
}

func pick[T any](d dice, items ...T) T { return items[d.IntN(len(items))] }

func subset[T any](d dice, items ...T) []T {
	return slices.DeleteFunc(items, func(T) bool { return d.IntN(3) == 0 })
}

// edits each set one field of an allowlist anew, from so few values that random pods often match.
func (d dice) edits(a *v1.WorkloadAllowlist, c *v1.Container) []func() {
	annotate := func(key string, values ...string) func() {
		return func() {
			if a.Annotations[key] = pick(d, values...); a.Annotations[key] == "" {
				delete(a.Annotations, key)
			}
		}
	}
	handler := func() *v1.Handler { return pick(d, nil, nil, nil, running([]string{"x"})) }
	profile := func() *v1.AppArmorProfile {
		return pick(d, nil, nil, &v1.AppArmorProfile{Type: "Unconfined"}, &v1.AppArmorProfile{Type: "RuntimeDefault"})
	}
	return []func(){
		annotate(v1.NamespacesAnnotation, "", "", "team", "t*", "*", "other"),
		annotate(v1.ServiceAccountsAnnotation, "", "", "default", "*"),
		annotate(v1.ExpiresAnnotation, "", "", "2030-06-02", "2030-06-03"),
		annotate(v1.NoConnectAnnotation, "", "false"),
		annotate(v1.InjectedAnnotation, "", "true"),
		annotate(v1.ExemptionsAnnotation, "", allowlist.VolumeTypes),
		func() { a.MinGKEVersion = pick(d, "", "", "", "1.31", "1.33.0-gke.1", "soon") },
		func() { a.Exemptions = append(subset(d, hostPaths, hostNamespaces, capabilities), privilege) },
		func() { a.MatchingCriteria.HostPID = d.flip() },
		func() { a.MatchingCriteria.SecurityContext = &v1.PodSecurityContext{AppArmorProfile: profile()} },
		func() {
			a.ContainerImageDigests = pick(d, nil, nil, []v1.ContainerImageDigests{{ContainerName: "x", ImageDigests: []string{strings.Repeat("a", 64)}}})
		},
		func() {
			a.MatchingCriteria.Volumes = subset(d, v1.Volume{Name: "v"}, v1.Volume{Name: "v", HostPath: &v1.HostPathVolume{Path: "/"}},
				v1.Volume{Name: "v", ConfigMap: &v1.ConfigMapVolume{}}, v1.Volume{Name: "v", PersistentVolumeClaim: &v1.PersistentVolumeClaimVolume{ReadOnly: d.flip()}})
		},
		func() { c.Name = pick(d, "x", "y") },
		func() {
			c.Image = pick(d, "", "r/a", "r/a", "r/a:1", "r/b", "^r/.*$", "^r/.*$", "^r/a:[12]$", "^r/(a|b)$")
		},
		func() { c.Args = subset(d, "-a", "^-[ab]$") },
		func() { c.Command = pick(d, nil, nil, nil, nil, []string{"x"}) },
		func() { c.Lifecycle = &v1.Lifecycle{PreStop: handler()} },
		func() {
			c.Env = subset(d, v1.EnvVar{Name: "A"}, v1.EnvVar{Name: "^[AB]$"}, v1.EnvVar{Name: pick(d, "A", "B", "^[AB]$"), Value: pick(d, "", "1", "2")})
		},
		func() { c.Env = subset(d, c.Env...) },
		func() { c.EnvFrom = subset(d, v1.EnvFromSource{SecretRef: &v1.NameReference{Name: "s"}}) },
		func() {
			c.VolumeMounts = subset(d, v1.VolumeMount{Name: "v", MountPath: pick(d, "/v", "/v", "/w"), ReadOnly: d.flip(), SubPath: pick(d, "", "", "s")})
		},
		func() {
			c.SecurityContext = &v1.SecurityContext{Privileged: d.IntN(4) > 0, AppArmorProfile: profile(),
				Capabilities: &v1.Capabilities{Add: subset(d, "NET_ADMIN"), Drop: pick(d, nil, nil, nil, []string{"KILL"}, []string{"all"})}}
		},
	}
}

func (d dice) smallAllowlist(name string) *v1.WorkloadAllowlist {
	a := &v1.WorkloadAllowlist{}
	a.Name, a.Annotations, a.MatchingCriteria.Containers = name, map[string]string{}, make([]v1.Container, 1+d.IntN(2))
	for i := range a.MatchingCriteria.Containers {
		for _, edit := range d.edits(a, &a.MatchingCriteria.Containers[i]) {
			edit()
		}
	}
	return a
}

func (d dice) smallPod() *corev1.PodTemplateSpec {
	rarely := func() bool { return d.IntN(7) == 0 }
	p := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{HostPID: rarely(), ServiceAccountName: pick(d, "", "", "", "other")}}
	p.Labels = map[string]string{v1.MatchingAllowlistLabel: pick(d, "", "", "a0", "a1")}
	for _, name := range []string{"x", "y", "z"}[:pick(d, 1, 1, 2, 2, 3)] {
		c := corev1.Container{Name: name, Image: pick(d, "r/a:1", "r/a:1", "r/a:2", "r/a:3", "r/b", "q/c@sha256:"+strings.Repeat("a", 64))}
		c.SecurityContext = &corev1.SecurityContext{Privileged: new(d.IntN(3) > 0), Capabilities: &corev1.Capabilities{}}
		for range d.IntN(3) {
			pick(d,
				func() { c.Args = []string{pick(d, "-a", "-b")} },
				func() { c.Command = []string{"x"} },
				func() { c.Env = append(c.Env, corev1.EnvVar{Name: pick(d, "A", "B"), Value: pick(d, "1", "2", "3")}) },
				func() { c.Env = append(c.Env, corev1.EnvVar{Name: "A", Value: pick(d, "1", "2", "3")}) },
				func() {
					c.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "s"}}}}
				},
				func() { c.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_ADMIN"} },
				func() {
					c.SecurityContext.Capabilities.Drop = []corev1.Capability{pick[corev1.Capability](d, "KILL", "ALL")}
				},
				func() {
					c.SecurityContext.AppArmorProfile = &corev1.AppArmorProfile{Type: pick[corev1.AppArmorProfileType](d, "Unconfined", "RuntimeDefault")}
				},
				func() {
					c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"x"}}}}
				},
				func() {
					c.VolumeMounts = []corev1.VolumeMount{{Name: "v", MountPath: pick(d, "/v", "/w"), ReadOnly: d.flip(), SubPath: pick(d, "", "s")}}
					p.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: pick(d, corev1.VolumeSource{}, corev1.VolumeSource{}, corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{}},
						corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{}},
						corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ReadOnly: d.flip()}})}}
				},
			)()
		}
		p.Spec.Containers = append(p.Spec.Containers, c)
	}
	if d.IntN(3) == 0 {
		p.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: "d", Image: "shell"}, TargetContainerName: pick(d, "", "x", "y")}}
	}
	return p
}

func TestWhatDiffCallsNotWiderAdmitsNothingNew(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(1, 3))}
	var templates []*corev1.PodTemplateSpec
	var pods []*Pod
	for range 400 {
		templates = append(templates, d.smallPod())
		pods = append(pods, NewPod(templates[len(templates)-1]))
	}
	narrower, admitted := 0, 0
	for round := range diffRounds {
		var before, after []*Allowlist
		for i := range 3 {
			a := d.smallAllowlist(fmt.Sprint("a", i))
			before = append(before, compile(t, a))
			if a = a.DeepCopy(); i == 0 && d.IntN(8) == 0 {
				continue
			}
			if entries := &a.MatchingCriteria.Containers; i == 0 {
				pick(d, append(d.edits(a, &(*entries)[0]), func() { *entries = (*entries)[1:] }, func() { slices.Reverse(*entries) })...)()
			}
			after = append(after, compile(t, a))
		}
		changes := Diff(before, after)
		if len(grantsOf(changes)) > 0 || (len(changes) == 0 && round%8 != 0) {
			continue
		}
		narrower++
		cluster := Cluster{Version: version.MustParseGeneric(pick(d, "1.30", "1.32", "1.34", "1.34"))}
		old, current := NewSet(slices.Clone(before), cluster), NewSet(slices.Clone(after), cluster)
		ns, now := Namespace{Name: pick(d, "team", "team", "two"), Level: pick(d, Baseline, Autopilot), Grants: subset(d, "a0", "a*")}, today.AddDate(0, 0, d.IntN(3))
		for i, p := range pods {
			if verdict := current.Decide(p, ns, now); !verdict.Admitted || len(verdict.Violations) == 0 {
				continue
			}
			admitted++
			container := pick(d, "x", "y", AllPorts)
			opened := current.MayConnect(p, container, ns, now) == "" && old.MayConnect(p, container, ns, now) != ""
			if opened || !old.Decide(p, ns, now).Admitted {
				shown, _ := yaml.Marshal([]any{ns, before, after[0], templates[i]})
				t.Fatalf("round %d, opened %t:\n%s", round, opened, shown)
			}
		}
	}
	require.Greater(t, narrower, diffRounds/10)
	require.Greater(t, admitted, diffRounds)
}

const diffRounds = 1500

func TestAWidenedAllowlistAdmitsTheNewPodAndAllThatItDid(t *testing.T) {
	for seed := range uint64(400) {
		d := dice{rand.New(rand.NewPCG(seed, 4))}
		first := d.pod()
		a := compile(t, Generate(NewPod(first), "a", granted, GenerateOptions{}))
		versions := []*corev1.PodTemplateSpec{first}
		for range 3 {
			next := versions[len(versions)-1].DeepCopy()
			for name, widen := range widenings(&next.Spec, &next.Spec.Containers[0]) {
				if rand.New(rand.NewPCG(seed, uint64(len(name)*len(versions)+int(name[0])))).IntN(6) == 0 && name != "pod AppArmor" {
					widen()
				}
			}
			versions = append(versions, next)
			a = compile(t, Widen(a, NewPod(next), Baseline, GenerateOptions{}))
			for _, version := range versions {
				assertVerdict(t, decide(only(a), NewPod(version)), "")
			}
			again := compile(t, Widen(a, NewPod(next), Baseline, GenerateOptions{}))
			require.Empty(t, Diff([]*Allowlist{a}, []*Allowlist{again}), "seed %d: nothing more is needed", seed)
		}
	}
}

func TestWideningAnImage(t *testing.T) {
	for _, c := range [][3]string{
		{"r.io/a:1.0", "r.io/a:1.1", `^r\.io/a:(1\.0|1\.1)$`},
		{`^r\.io/a:(1\.0|1\.1)$`, "r.io/a:2", `^r\.io/a:(1\.0|1\.1|2)$`},
		{"r.io/a:1", "r.io/a", "r.io/a"},
		{"r.io/a", "q.io/a:1", `^r\.io/a$|^q\.io/a:1$`},
		{"^(?i)a$", "b:x", `^(?:^(?i)a$)$|^b:x$`},
	} {
		assert.Equal(t, c[2], eitherImage(c[0], c[1]))
	}
}

func TestTheOrderOfContainersDoesNotDecideWhichIsInjected(t *testing.T) {
	mesh := set(t, `{metadata: {name: mesh, annotations: {allowlistsync.io/injected: "true"}}, exemptions: [`+privilege+`],
matchingCriteria: {initContainers: [{name: m, image: mesh, securityContext: {privileged: true}}]}}`)
	const plain, privileged = `{name: a, image: mesh}`, `{name: b, image: mesh, securityContext: {privileged: true}}`
	for _, order := range []string{plain + "," + privileged, privileged + "," + plain} {
		assertVerdict(t, decide(mesh, pod(t, `spec: {containers: [{name: app}], initContainers: [`+order+`]}`)), "")
	}
}
