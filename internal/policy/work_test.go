package policy

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

const costly = `^([\w &;]*\n?){1,1000}$`

// withEntries returns an allowlist for withContainers.
func withEntries(t *testing.T, name string, entries ...v1.Container) *Allowlist {
	a := &v1.WorkloadAllowlist{Exemptions: []string{hostNamespaces}, MatchingCriteria: v1.MatchingCriteria{HostPID: true, Containers: entries}}
	a.Name = name
	return compile(t, a)
}

func withContainers(containers ...corev1.Container) *Pod {
	return NewPod(&corev1.PodTemplateSpec{Spec: corev1.PodSpec{HostPID: true, Containers: containers}})
}

func only(allowlists ...*Allowlist) *Set { return NewSet(allowlists, Cluster{}) }

func script(lines int) string {
	var text strings.Builder
	for i := range lines {
		fmt.Fprintf(&text, "echo step %d of the agent && sleep 1;\n", i)
	}
	return text.String()
}

func TestAPodPastTheLimitIsRefusedWithIt(t *testing.T) {
	const pastLimit = "more than the limit of 50 million steps"
	long := script(1000)
	for name, c := range map[string]struct {
		allowed, asked []string
		cause          string
	}{
		"a costly pattern, short input": {[]string{costly}, []string{script(3)}, ""},
		"the same, long input":          {[]string{costly}, []string{long}, pastLimit},
		"a cheap one beside it":         {[]string{costly, `^(?s)echo .*$`}, []string{long}, ""},
		"a long script as a pattern":    {[]string{`^v[0-9]+ ` + long + `$`}, []string{"v1 " + long}, ""},
		"a text that overlaps itself":   {[]string{`^.*` + strings.Repeat("a", 20000) + `$`}, []string{strings.Repeat("a", 100000)}, pastLimit},
	} {
		t.Run(name, func(t *testing.T) {
			s := only(withEntries(t, "a", v1.Container{Image: "a", Args: c.allowed}))
			assertVerdict(t, decide(s, withContainers(corev1.Container{Image: "a", Args: c.asked})), c.cause)
		})
	}
	t.Run("many sidecars with one long path", func(t *testing.T) {
		sidecar := corev1.Container{Image: "registry.example/tracer", VolumeMounts: []corev1.VolumeMount{{Name: "proc"}}}
		long := corev1.Volume{Name: "proc", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: strings.Repeat("/x", 500_000)}}}
		p := NewPod(&corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: slices.Repeat([]corev1.Container{sidecar}, 5000), Volumes: []corev1.Volume{long}}})
		assertVerdict(t, decide(set(t, tracerFile), p), pastLimit)
	})
	t.Run("containers that keep moving over", func(t *testing.T) {
		s := only(withEntries(t, "a", slices.Repeat([]v1.Container{{Image: "a"}}, 3000)...))
		assertVerdict(t, decide(s, withContainers(slices.Repeat([]corev1.Container{{Image: "a"}}, 3001)...)), pastLimit)
	})
}

func TestWhatCannotBeComparedOpensNothing(t *testing.T) {
	long := strings.Repeat("A", 50000)
	t.Run("a closed allowlist", func(t *testing.T) {
		opens := withEntries(t, "open", v1.Container{Image: "a", Args: []string{"^.*$"}})
		opens.Annotations = map[string]string{v1.NoConnectAnnotation: "false"}
		s := only(opens, withEntries(t, "closed", v1.Container{Image: "a", Args: []string{costly}}))
		assert.Equal(t, tooMuchWork, s.MayConnect(withContainers(corev1.Container{Image: "a", Args: []string{long}}), AllPorts, granted, today))
	})
	t.Run("a demanded value", func(t *testing.T) {
		s := only(withEntries(t, "a", v1.Container{Image: "a", Env: []v1.EnvVar{{Name: "^.*$"}, {Name: costly, Value: "x"}}}))
		assertVerdict(t, decide(s, withContainers(corev1.Container{Image: "a", Env: []corev1.EnvVar{{Name: long, Value: "evil"}}})), "the limit")
	})
}

func TestCompiledPatternsTakeBoundedMemory(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for name, c := range map[string]struct {
		format string
		count  int
	}{
		"counted":      {`^(--host-%d=|-h)[a-z0-9.-]{1,253}$`, 400},
		"one class":    {`^%d-x{1,400}$`, 600},
		"wide classes": {`^%d\pL{1,20}$`, 30},
		"deep groups":  {`^%d` + strings.Repeat("(", 400) + `\pL` + strings.Repeat(")", 400) + `$`, 200},
		"small":        {`^%d[a-z]+$`, 8000},
		"long text":    {`^%d` + strings.Repeat("text", 200) + `$`, 600},
	} {
		t.Run(name, func(t *testing.T) {
			compiled = newPatternCache()
			before := heap()
			for i := range c.count {
				require.False(t, newValue(fmt.Sprintf(c.format, i)).pattern.matches("no"))
			}
			require.Less(t, compiled.recent.Len(), c.count, "the cache was filled")
			assert.Less(t, heap()-before, int64(24<<20))
		})
	}
}

func TestADecisionLooksAtFewOfManyAllowlists(t *testing.T) {
	steps := func(n int, image string) int {
		var allowlists []*Allowlist
		for i := range n {
			allowlists = append(allowlists, withEntries(t, fmt.Sprint("a", i), v1.Container{Image: fmt.Sprintf(`^(eu\.)?registry\.example/vendor-%d/agent(:.+)?$`, 1000+i)}))
		}
		p := withContainers(corev1.Container{Image: image, Args: []string{"--evil"}})
		search := only(allowlists...).newSearch(p, granted, today)
		assert.NotEmpty(t, search.decide(p).Differences)
		return maxSteps - search.work.left
	}
	for _, image := range []string{"registry.example/vendor-1050/agent:1", "elsewhere.example/x"} {
		assert.Less(t, steps(2000, image), 2*steps(100, image), image)
	}
}
