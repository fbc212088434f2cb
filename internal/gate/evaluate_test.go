package gate

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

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
		out = append(out, n.String()+string(n.Unjudged))
	}
	return out
}

func TestWhatAnApplicationNeeds(t *testing.T) {
	const (
		label = `commonLabels: {cloud.google.com/matching-allowlist: a}`
		local = `destination: {name: in-cluster}`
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
		"sync without a source":  {`{operation: {sync: {}}, spec: {` + local + `, source: {kustomize: {` + label + `}}}}`, []string{"allowlist/a"}},
		"running rollback": {
			`{spec: {` + local + `}, status: {operationState: {phase: Running, operation: {sync: {sources: [{kustomize: {` + label + `}}]}}}}}`, []string{"allowlist/a"},
		},
		"finished rollback": {
			`{spec: {` + local + `}, status: {operationState: {phase: Succeeded, operation: {sync: {source: {kustomize: {` + label + `}}}}}}}`, nil,
		},
		"to be pruned": {
			`{spec: {` + local + `}, status: {resources: [{group: auto.gke.io, kind: AllowlistSynchronizer, name: s, requiresPruning: true}]}}`, nil,
		},
		"hook": {
			`{spec: {` + local + `}, status: {resources: [{group: auto.gke.io, kind: AllowlistSynchronizer, name: s, requiresPruning: true, hook: true}]}}`,
			[]string{"synchronizer/s"},
		},
		"untidy annotation": {
			`{metadata: {annotations: {allowlistsync.io/requires: " a, ,B,$ARGOCD_APP_NAME,"}}, spec: {` + local + `}}`,
			[]string{"synchronizer/a", "synchronizer/BInvalidName", "synchronizer/$ARGOCD_APP_NAMETemplated"},
		},
		"lookalike destination": {
			`spec: {destination: {server: "https://kubernetes.default.svc.example.com"}, source: {kustomize: {` + label + `}}}`, []string{"allowlist/aOtherCluster"},
		},
	} {
		assert.Equal(t, c.want, words(FromApplication(parse[argo.Application](t, c.application)).Needs), name)
	}
}

func TestNothingFillsInAnApplicationSetsOwnAnnotation(t *testing.T) {
	set := parse[argo.ApplicationSet](t, `metadata: {annotations: {allowlistsync.io/requires: "{{cluster}}"}}`)
	assert.Equal(t, []string{"synchronizer/{{cluster}}InvalidName"}, words(FromApplicationSet(set).Needs))
}

func TestHeldRequestsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := NewCache(t.Context(), nil, CacheOptions{})
		feed, handler := cache.Feed(Allowlist), NewHandler(cache, func(string, string) {})
		ask := func(query string) (*httptest.ResponseRecorder, time.Duration) {
			answer, began := httptest.NewRecorder(), time.Now()
			handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/v1/gates/allowlists/a"+query, nil))
			return answer, time.Since(began)
		}
		answer, _ := ask("")
		assert.Equal(t, http.StatusServiceUnavailable, answer.Code, "before the cache has synced")

		feed.Synced()
		_, held := ask("?wait=24h")
		assert.Equal(t, MaxWait, held)

		var waiters sync.WaitGroup
		for range MaxHeld {
			waiters.Go(func() {
				answer, _ := ask("?wait=1m")
				assert.Contains(t, answer.Body.String(), `"open":true`)
			})
		}
		synctest.Wait()
		answer, held = ask("?wait=1m")
		assert.Zero(t, held)
		assert.Equal(t, http.StatusOK, answer.Code)
		assert.Contains(t, answer.Body.String(), `"open":false`)
		feed.Put(&Object{Ref: Ref{Kind: Allowlist, Name: "a"}})
		waiters.Wait()
	})
}
