package scenarios

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/internal/signed"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func (s *scenario) metrics() string {
	body, err := harness.Get(s.ctx, s.manager.Metrics+"/metrics")
	assert.NoError(s, err)
	return body
}

func TestMetrics(t *testing.T) {
	s := prepare(t, "--leader-elect", "--removal-deadline=1h")
	files := map[string]string{"good.yaml": annotated("good", "one", "allowlistsync.io/expires: 2100-01-01"), "old.yaml": harness.Allowlist("old", "old")}
	for name, text := range files {
		s.bucket.Put(name, text)
	}
	s.bucket.Put(signed.ObjectName, s.requireSignatures().Index(s.bucket.Bucket(), time.Now(), files))
	s.enforce()
	s.install("moving", "old.yaml")
	s.setPaths("moving", "new.yaml")
	s.install("good", "good.yaml")
	require.NoError(t, s.try(harness.Pod(enforced, "p", "one")))
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return map[string]harness.Fault{"denied/": {Status: http.StatusForbidden}}[r.Name]
	})
	bad := harness.Synchronizer("bad", "denied/*")
	s.create(bad)
	s.delete(s.allowlist("good"))
	s.gateIs("synchronizers/bad", "NotReady")

	s.eventually(func(t *assert.CollectT) {
		metrics := s.metrics()
		for _, line := range []string{
			`allowlistsync_synchronizer_ready{synchronizer="good"} 1`,
			`allowlistsync_synchronizer_ready{synchronizer="bad"} 0`,
			`allowlistsync_synchronizer_files{phase="Installed",synchronizer="good"} 1`,
			`allowlistsync_synchronizer_files{phase="Failed",synchronizer="bad"} 1`,
			`allowlistsync_synchronizer_last_success_timestamp_seconds{synchronizer="good"} 1.`,
			`allowlistsync_bucket_requests_total{kind="read",result="ok"} 3`,
			`allowlistsync_synchronizer_pending_removals{synchronizer="moving"} 1`,
			`allowlistsync_bucket_requests_total{kind="list",result="denied"}`,
			`allowlistsync_drift_repairs_total 1`,
			`allowlistsync_gate_answers_total{kind="synchronizer",result="closed"}`,
			`allowlistsync_admission_decisions_total{decision="refused",request="pod"}`,
			`allowlistsync_pod_objections_total{decision="refused",namespace="probe"}`,
			`allowlistsync_pod_admissions_total{allowlist="good",namespace="enforced"} 1`,
			`allowlistsync_allowlist_expiry_timestamp_seconds{allowlist="good"} 4.1024448e+09`,
			`leader_election_master_status{name="allowlistsync"} 1`,
		} {
			assert.Contains(t, metrics, "\n"+line)
		}
		assert.NotContains(t, metrics, "allowlistsync_sync_duration_seconds_count 0")
	})

	metrics := s.metrics()
	for _, file := range []string{"charts/allowlistsync/files/dashboard.json", "charts/allowlistsync/files/alerts.yaml", "docs/monitoring.md"} {
		names := regexp.MustCompile(`\b(allowlistsync|leader)_\w+`).FindAllString(harness.ReadFile(t, harness.Path(file)), -1)
		require.NotEmpty(t, names, file)
		for _, name := range names {
			assert.True(t, regexp.MustCompile(`(?m)^(# TYPE )?`+name+`\b`).MatchString(metrics), "%s names %s", file, name)
		}
	}

	s.delete(bad)
	s.eventually(func(t *assert.CollectT) { assert.NotContains(t, s.metrics(), `synchronizer="bad"`) })
	s.stopManager()
}

func TestCredentialsMayGoMissingAndComeBack(t *testing.T) {
	var (
		revoked atomic.Bool
		issued  atomic.Pointer[string]
	)
	issued.Store(new("good"))
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if revoked.Load() {
			http.Error(w, `{"error": "invalid_grant", "error_description": "the key has expired"}`, http.StatusBadRequest)
			return
		}
		_, _ = fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, *issued.Load())
	}))
	defer tokens.Close()
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	key := fmt.Appendf(nil, `{"type": "service_account", "client_email": "reader@example.invalid", "token_uri": %q, "private_key": %q}`,
		tokens.URL, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)}))

	s, keyFile := prepare(t), filepath.Join(t.TempDir(), "key.json")
	s.env = []string{"STORAGE_EMULATOR_HOST=", "GOOGLE_APPLICATION_CREDENTIALS=" + keyFile}
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		if r.Authorization != "Bearer good" || revoked.Load() {
			return harness.Fault{Status: http.StatusUnauthorized}
		}
		return harness.Fault{}
	})
	s.startManager("--storage-endpoint=" + s.bucket.URL)
	s.put("a.yaml", "a", "one")
	s.create(harness.Synchronizer("s", "a.yaml"))
	lastError := entry(s.reports("s", phases{"a.yaml": failed}), "a.yaml").LastError
	assert.Contains(t, lastError, "no usable credentials")
	assert.Contains(t, lastError, "give the manager Workload Identity or a valid key")

	require.NoError(t, os.WriteFile(keyFile, key, 0o600))
	s.ready("s")

	revoked.Store(true)
	assert.Equal(t, stale, entry(s.syncNow("s"), "a.yaml").Phase)
	s.eventually(func(t *assert.CollectT) {
		assert.Contains(t, entry(s.synchronizer("s"), "a.yaml").LastError, "the key has expired")
	})
	revoked.Store(false)
	s.ready("s")

	// The role moves to another account. Until the key is read again, that is a 403.
	issued.Store(new("other"))
	s.bucket.Intercept(func(r harness.Request) harness.Fault {
		return map[bool]harness.Fault{true: {Status: http.StatusForbidden}}[r.Authorization != "Bearer other"]
	})
	s.syncNow("s")
	s.ready("s")

	s.stopManager()
	s.bucket.Intercept(nil)
	s.bucket.TakeRequests()
	s.startManager("--storage-endpoint="+s.bucket.URL, "--anonymous")
	s.syncNow("s")
	assert.Empty(t, s.bucket.TakeRequests()[0].Authorization)
}
