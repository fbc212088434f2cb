package gate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	argo "github.com/allowlistsync/allowlistsync/api/argo/v1alpha1"
)

func parse[T any](t *testing.T, text string) *T {
	value := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), value))
	return value
}

func words(needs []Need) (out []string) {
	for _, n := range needs {
		n.Cluster = n.Destination
		out = append(out, n.String()+string(n.Unjudged))
	}
	return out
}

const local = `destination: {name: in-cluster}`

func TestWhatAnApplicationNeeds(t *testing.T) {
	const (
		label        = `commonLabels: {cloud.google.com/matching-allowlist: a}`
		synchronizer = `group: auto.gke.io, kind: AllowlistSynchronizer, name: s`
	)
	for name, c := range map[string]struct {
		application string
		want        []string
	}{
		"label without selector": {`spec: {` + local + `, source: {kustomize: {` + label + `, labelWithoutSelector: true}}}`, nil},
		"label in templates": {
			`spec: {` + local + `, source: {kustomize: {` + label + `, labelWithoutSelector: true, labelIncludeTemplates: true}}}`, []string{"allowlist/a"},
		},
		"sources replace source": {`spec: {` + local + `, source: {kustomize: {` + label + `}}, sources: [{path: x}]}`, nil},
		"hydrator":               {`spec: {` + local + `, sourceHydrator: {drySource: {kustomize: {` + label + `}}}}`, []string{"allowlist/a"}},
		"sync of a hydrated source": {
			`{operation: {sync: {source: {path: x}}}, spec: {` + local + `, sourceHydrator: {drySource: {kustomize: {` + label + `}}}}}`, []string{"allowlist/a"},
		},
		"sync without a source": {`{operation: {sync: {}}, spec: {` + local + `, source: {kustomize: {` + label + `}}}}`, []string{"allowlist/a"}},
		"running rollback": {
			`{spec: {` + local + `}, status: {operationState: {phase: Running, operation: {sync: {sources: [{kustomize: {` + label + `}}]}}}}}`, []string{"allowlist/a"},
		},
		"finished rollback": {
			`{spec: {` + local + `}, status: {operationState: {phase: Succeeded, operation: {sync: {source: {kustomize: {` + label + `}}}}}}}`, nil,
		},
		"to be pruned": {`{spec: {` + local + `}, status: {resources: [{` + synchronizer + `, status: OutOfSync, requiresPruning: true}]}}`, nil},
		"seems to be pruned while Argo CD cannot compare": {
			`{spec: {` + local + `}, status: {resources: [{` + synchronizer + `, status: Unknown, requiresPruning: true}]}}`, []string{"synchronizer/s"},
		},
		"hook": {`{spec: {` + local + `}, status: {resources: [{` + synchronizer + `, requiresPruning: true, hook: true}]}}`, []string{"synchronizer/s"}},
		"hook of the last sync": {
			`{spec: {` + local + `}, status: {operationState: {phase: Succeeded, syncResult: {resources: [{` + synchronizer + `, hookType: PreSync}]}}}}`,
			[]string{"synchronizer/s"},
		},
		"pruned by the last sync": {`{spec: {` + local + `}, status: {operationState: {phase: Succeeded, syncResult: {resources: [{` + synchronizer + `}]}}}}`, nil},
		"applied by a sync of another revision": {
			`{spec: {` + local + `}, status: {operationState: {phase: Running, syncResult: {resources: [{` + synchronizer + `, status: Synced}]}}}}`, []string{"synchronizer/s"},
		},
		"being pruned": {`{spec: {` + local + `}, status: {operationState: {phase: Running, syncResult: {resources: [{` + synchronizer + `, status: Pruned}]}}}}`, nil},
		"untidy annotation": {
			`{metadata: {annotations: {allowlistsync.io/requires: " a, ,B,$ARGOCD_APP_NAME,"}}, spec: {` + local + `}}`,
			[]string{"synchronizer/a", "synchronizer/BInvalidName", "synchronizer/$ARGOCD_APP_NAMETemplated"},
		},
		"lookalike destination": {
			`spec: {destination: {server: "https://kubernetes.default.svc.example.com"}, source: {kustomize: {` + label + `}}}`,
			[]string{"allowlist/a in https://kubernetes.default.svc.example.com"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.want, words(FromApplication(parse[argo.Application](t, c.application)).Needs))
		})
	}
}

func TestWhenArgoCDHasNoAnswer(t *testing.T) {
	const (
		plain    = local + `, source: {path: a}`
		hydrator = `sourceHydrator: {drySource: {repoURL: r, path: dry}, syncSource: {targetBranch: b, path: a}}`
		hydrated = local + `, source: {repoURL: r, path: a, targetRevision: b}`

		notCompared, notHydrated, noStep = "it has not been compared at its current spec", "its current spec has not been hydrated", "its sync has yet to show the next step"
	)
	running := func(hookPhase string) string {
		return `operationState: {phase: Running, operation: {sync: {}}, syncResult: {resources: [{kind: Job, name: wait, hookType: PreSync, hookPhase: ` + hookPhase + `}]}}`
	}
	for name, c := range map[string]struct{ spec, comparedTo, status, want string }{
		"compared":            {plain, plain, "", ""},
		"new path":            {local + `, source: {path: b}`, plain, "", notCompared},
		"new destination":     {`destination: {name: in-cluster, namespace: n2}, source: {path: a}`, plain, "", notCompared},
		"one more source":     {local + `, sources: [{path: a}, {path: b}]`, local + `, sources: [{path: a}]`, "", notCompared},
		"new Helm value":      {local + `, source: {helm: {valuesObject: {x: 2}}}`, local + `, source: {helm: {valuesObject: {x: 1}}}`, "", notCompared},
		"Helm value made off": {local + `, source: {helm: {valuesObject: {x: false}}}`, local + `, source: {helm: {valuesObject: {}}}`, "", notCompared},
		"defaults spelt out":  {local + `, source: {path: a, directory: {recurse: false, jsonnet: {}}, helm: {valueFiles: []}}`, plain, "", ""},
		"a warning":           {plain, plain, `conditions: [{type: SharedResourceWarning}]`, ""},
		"an error":            {plain, plain, `conditions: [{type: ComparisonError, message: why}]`, "ComparisonError: why"},
		"hydrated":            {local + `, ` + hydrator, hydrated, `sourceHydrator: {currentOperation: {phase: Hydrated, ` + hydrator + `}}`, ""},
		"never hydrated":      {local + `, ` + hydrator, hydrated, "", notHydrated},
		"hydrating":           {local + `, ` + hydrator, hydrated, `sourceHydrator: {currentOperation: {phase: Hydrating, ` + hydrator + `}}`, notHydrated},
		"between two steps":   {plain, plain, running("Succeeded"), noStep},
		// Otherwise a hook that waits on its own Application would wait for ever.
		"a hook runs": {plain, plain, running("Running"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := FromApplication(parse[argo.Application](t, `{spec: {`+c.spec+`}, status: {sync: {status: Synced, comparedTo: {`+c.comparedTo+`}}, `+c.status+`}}`))
			assert.Equal(t, c.want, o.Detail)
			assert.Equal(t, c.want != "", o.Unmet == NoAnswer)
		})
	}
}

func TestARefreshThatWasAskedForIsWaitedFor(t *testing.T) {
	application := parse[argo.Application](t, `{metadata: {annotations: {argocd.argoproj.io/refresh: hard}}, spec: {`+local+`}, status: {sync: {comparedTo: {`+local+`}}}}`)
	assert.Equal(t, refreshPending, FromApplication(application).Detail)
	set := parse[argo.ApplicationSet](t, `{metadata: {annotations: {argocd.argoproj.io/application-set-refresh: "true"}}, status: {conditions: [{type: ResourcesUpToDate, status: "True"}]}}`)
	assert.Equal(t, refreshPending, FromApplicationSet(set).Detail)
}

func TestWhatIsKeptOfARolloutIsSmall(t *testing.T) {
	rollout := func(needs int) *Object {
		whole, err := yaml.YAMLToJSON([]byte(`{kind: Rollout, metadata: {name: r, annotations: {allowlistsync.io/requires: "` + strings.Repeat("a,", needs) + `"}},
spec: {template: {spec: {hostPID: true}}}}`))
		require.NoError(t, err)
		return resources[Rollout].reduce(whole).object
	}
	assert.Len(t, rollout(100).Needs, 100)
	assert.Nil(t, rollout(100).pods.template)
	assert.Empty(t, rollout(101).Needs)
	assert.Equal(t, TooManyNeeds, rollout(101).Unmet)
}

func TestNothingFillsInAnApplicationSetsOwnAnnotation(t *testing.T) {
	set := parse[argo.ApplicationSet](t, `metadata: {annotations: {allowlistsync.io/requires: "{{cluster}}"}}`)
	assert.Equal(t, []string{"synchronizer/{{cluster}}InvalidName"}, words(FromApplicationSet(set).Needs))
}
