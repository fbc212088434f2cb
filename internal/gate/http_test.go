package gate

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestHeldRequestsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := NewCache(t.Context(), nil, CacheOptions{})
		feed, handler := cache.Feed(Synchronizer), NewHandler(cache, false, func(string, string) {})
		ask := func(query string) (*httptest.ResponseRecorder, time.Duration) {
			answer, began := httptest.NewRecorder(), time.Now()
			handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/v1/gates/synchronizers/s"+query, nil))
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
				_, held := ask("?wait=1m")
				assert.Equal(t, time.Minute, held)
			})
		}
		synctest.Wait()
		answer, held = ask("?wait=1m")
		assert.Zero(t, held)
		assert.Equal(t, http.StatusOK, answer.Code)
		assert.JSONEq(t, `{"open": false, "reason": "NotMet"}`, answer.Body.String())
		waiters.Wait()
		assert.Empty(t, cache.watchers)
	})
}
