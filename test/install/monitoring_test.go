package install

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

func promtoolTest(t *testing.T, file string) {
	dir, err := harness.Tool("promtool")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("promtool is not to be had:", err)
	}
	require.NoError(t, err)
	assert.Contains(t, run(t, exec.Command(filepath.Join(dir, "promtool"), "test", "rules", file)), "SUCCESS")
}

func TestAlertRules(t *testing.T) { promtoolTest(t, "alerts_test.yaml") }

// Each panel's query becomes a recording rule, with the panel's title as a label.
func TestDashboardQueries(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(harness.ReadFile(t, filepath.Join(chart, "files", "dashboard.json"))), &dashboard))
	rules := []byte("groups:\n- name: dashboard\n  rules:\n")
	for _, panel := range dashboard.Panels {
		rules = fmt.Appendf(rules, "  - {record: panel, expr: %q, labels: {title: %q}}\n", strings.ReplaceAll(panel.Targets[0].Expr, "$__rate_interval", "5m"), panel.Title)
	}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "panels.yaml"), rules, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "test.yaml"), []byte(harness.ReadFile(t, "dashboard_test.yaml")), 0o600))
	promtoolTest(t, filepath.Join(dir, "test.yaml"))
}

func TestEveryAlertAndEveryMetricInUseIsDocumented(t *testing.T) {
	page := harness.ReadFile(t, harness.Path("docs", "monitoring.md"))
	text := harness.ReadFile(t, filepath.Join(chart, "files", "alerts.yaml")) + harness.ReadFile(t, filepath.Join(chart, "files", "dashboard.json"))
	for _, name := range regexp.MustCompile(`allowlistsync_\w+|Allowlist[A-Z]\w+`).FindAllString(text, -1) {
		assert.Contains(t, page, "| `"+strings.TrimSuffix(name, "_bucket")+"` |")
	}
}
