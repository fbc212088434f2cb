package policy

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	psaapi "k8s.io/pod-security-admission/api"
	psa "k8s.io/pod-security-admission/policy"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/test/pods"
)

func TestNoPodThatPodSecurityRefusesIsAdmittedWithoutAnAllowlist(t *testing.T) {
	samples, err := pods.Samples(3000)
	require.NoError(t, err)
	evaluator, err := psa.NewEvaluator(psa.DefaultChecks(), nil)
	require.NoError(t, err)
	for _, level := range []Level{Baseline, Restricted} {
		ns, refused := Namespace{Name: "n", Level: level}, 0
		for name, object := range samples {
			results := evaluator.EvaluatePod(psaapi.LevelVersion{Level: psaapi.Level(level), Version: psaapi.LatestVersion()}, &object.ObjectMeta, &object.Spec)
			p := NewDefaultedPod(object)
			admitted := only().Decide(p, ns, today).Admitted
			if psa.AggregateCheckResults(results).Allowed {
				// Restricted lets a Windows pod have a seccomp profile that baseline refuses. The API server takes no such pod.
				atBaseline := evaluator.EvaluatePod(psaapi.LevelVersion{Level: psaapi.LevelBaseline, Version: psaapi.LatestVersion()}, &object.ObjectMeta, &object.Spec)
				want := len(p.Violations(Autopilot)) == 0 && psa.AggregateCheckResults(atBaseline).Allowed
				require.Equal(t, want, admitted, "%s at %s: only GKE's constraints come on top", name, level)
				continue
			}
			refused++
			require.False(t, admitted, "%s at %s", name, level)
			verdict := only(compile(t, Generate(p, "generated", ns, GenerateOptions{}))).Decide(p, ns, today)
			require.Equal(t, "generated", verdict.Allowlist, "%s at %s: %q", name, level, verdict.Explain())
		}
		require.Greater(t, refused, 500)
	}
}

// A new field may be a new way to the node. Before changing a number here, decide whether the field needs a
// constraint, teach the webhook's filter about it, and let pods.Random set it.
func TestEveryFieldOfAPodHasBeenConsidered(t *testing.T) {
	for kind, fields := range map[reflect.Type]int{
		reflect.TypeFor[corev1.PodSpec]():            44,
		reflect.TypeFor[corev1.PodSecurityContext](): 13,
		reflect.TypeFor[corev1.Container]():          26,
		reflect.TypeFor[corev1.SecurityContext]():    13,
		reflect.TypeFor[corev1.VolumeMount]():        8,
	} {
		assert.Equal(t, fields, kind.NumField(), kind.Name())
	}
}

// asInjected returns an injected allowlist that describes one container of a pod as widely as it can be meant.
func asInjected(t *testing.T, p *Pod, c *container) *Allowlist {
	a := Generate(p.alone(c), "injected-"+c.Name, Namespace{Level: Baseline}, GenerateOptions{})
	a.Annotations[v1.InjectedAnnotation], a.Annotations[v1.NoConnectAnnotation] = "true", "false"
	a.Exemptions, a.Annotations[v1.ExemptionsAnnotation] = gkeExemptions, allowlist.Names(allowlist.ExtensionExemptions).String()
	a.MatchingCriteria.Containers = append(a.MatchingCriteria.Containers, v1.Container{Name: "any", Env: []v1.EnvVar{{Name: "^.*$"}}})
	for _, name := range c.volumeNames() {
		anyContainer := &a.MatchingCriteria.Containers[len(a.MatchingCriteria.Containers)-1]
		anyContainer.VolumeMounts = append(anyContainer.VolumeMounts, v1.VolumeMount{Name: name, MountPath: "/" + name})
	}
	return compile(t, a)
}

func TestTakingOutInjectedPartsNeverExcusesAnotherContainer(t *testing.T) {
	var admitted, refused int
	for seed := range uint64(3000) {
		object := pods.Random(seed)
		spec := &object.Spec
		spec.EphemeralContainers = nil
		// Both injected containers have privilege, and the application may share whatever they mount.
		injected := []*corev1.Container{&spec.InitContainers[0], &spec.Containers[1]}
		for _, c := range injected {
			c.SecurityContext.Privileged = new(true)
			if seed%2 == 0 {
				spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, c.VolumeMounts...)
			}
		}
		p := NewDefaultedPod(object)
		verdict := decide(only(asInjected(t, p, &p.initContainers[0]), asInjected(t, p, &p.containers[1])), p)

		// The application alone, worked out without the code that takes parts out.
		rest := object.DeepCopy()
		rest.Spec.InitContainers, rest.Spec.Containers = nil, rest.Spec.Containers[:1]
		for _, c := range injected {
			delete(rest.Annotations, appArmorPrefix+c.Name)
			for _, m := range c.VolumeMounts {
				if seed%2 != 0 {
					rest.Spec.Volumes = slices.DeleteFunc(rest.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name })
				}
			}
		}
		violations := NewDefaultedPod(rest).Violations(Baseline)
		require.Equal(t, len(violations) == 0, verdict.Admitted, "seed %d: %v\n%q", seed, violations, verdict.Explain())
		if verdict.Admitted {
			admitted++
		} else {
			refused++
		}
	}
	require.Greater(t, min(admitted, refused), 300)
}

// scoped is a cluster whose scopes can be narrowed.
type scoped struct {
	files     []*v1.WorkloadAllowlist
	namespace Namespace
	now       time.Time
}

func (s scoped) admits(t *testing.T, p *Pod) bool {
	var allowlists []*Allowlist
	for _, a := range s.files {
		allowlists = append(allowlists, compile(t, a))
	}
	return only(allowlists...).Decide(p, s.namespace, s.now).Admitted
}

// narrow takes one random step that makes some allowlist apply to less.
func (s *scoped) narrow(d dice) {
	a := s.files[d.IntN(len(s.files))]
	shrink := func(key string, steps ...string) {
		if i := slices.Index(steps, a.Annotations[key]); i >= 0 && i+1 < len(steps) {
			a.Annotations[key] = steps[i+1]
		}
	}
	switch d.IntN(5) {
	case 0:
		s.namespace.Grants = slices.DeleteFunc(s.namespace.Grants, func(name string) bool { return name == a.Name })
	case 1:
		shrink(v1.NamespacesAnnotation, "*", "te*", "team,other", "other")
	case 2:
		shrink(v1.ServiceAccountsAnnotation, "", "*", "default,other", "other")
	case 3:
		shrink(v1.ExpiresAnnotation, "", "2030-06-03", "2030-06-02", "2030-06-01")
	default:
		s.now = s.now.AddDate(0, 0, 1)
	}
}

func TestNarrowingAScopeNeverAdmitsMore(t *testing.T) {
	closed := 0
	for seed := range uint64(300) {
		d, object := dice{rand.New(rand.NewPCG(seed, 1))}, pods.Random(seed)
		object.Spec.EphemeralContainers, object.Spec.Containers[d.IntN(2)].SecurityContext.Privileged = nil, new(true)
		p := NewDefaultedPod(object)
		// There are many ways to admit the pod: whole, or with any of its containers taken out.
		s := scoped{namespace: Namespace{Name: "team", Level: Baseline}, now: today, files: []*v1.WorkloadAllowlist{Generate(p, "whole", Namespace{Level: Baseline}, GenerateOptions{})}}
		for c := range p.all {
			rest := p.without(func(other *container) bool { return other == c })
			s.files = append(s.files, asInjected(t, p, c).WorkloadAllowlist, Generate(rest, fmt.Sprint("without-", c.Name), Namespace{Level: Baseline}, GenerateOptions{}))
		}
		for _, a := range s.files {
			if s.namespace.Grants = append(s.namespace.Grants, a.Name); d.flip() {
				a.Annotations[v1.NamespacesAnnotation] = "*"
			}
		}
		admitted := s.admits(t, p)
		require.True(t, admitted, "seed %d", seed)
		for step := range 60 {
			s.narrow(d)
			now := s.admits(t, p)
			require.True(t, admitted || !now, "seed %d, step %d", seed, step)
			admitted = now
		}
		if !admitted {
			closed++
		}
	}
	require.Greater(t, closed, 100)
}
