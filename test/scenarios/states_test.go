package scenarios

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

// bothSay checks a gate in the namespace default over HTTP and with the plugin.
func (s *scenario) bothSay(kind, name string, want gate.Reason) {
	s.Helper()
	exitCode := 1
	if s.gateIs(kind+"s/default/"+name, want).Open {
		exitCode = 0
	}
	assert.Contains(s, s.plugin(exitCode, "wait", kind+"/"+name, "--timeout=0", "-o=json"), `"reason": "`+want+`"`)
}

func TestEachStateThatArgoCDLeavesItsObjectsIn(t *testing.T) {
	s := prepare(t)
	s.installArgo()
	s.startManager()
	s.provide("ready")
	s.create(harness.Synchronizer("failing", "missing.yaml"))
	s.reports("failing", phases{"missing.yaml": failed})

	const (
		spec    = local + `, source: {repoURL: "https://git.example/agents", path: agent}`
		syncing = `operation: {sync: {}}`
	)
	comparison := func(result string) string { return `sync: {status: ` + result + `, comparedTo: {` + spec + `}}` }
	failure := func(kind string) string {
		return comparison("Unknown") + `, conditions: [{type: ` + kind + `, message: why}]`
	}
	entry := func(name, fields string) string {
		return `resources: [{group: apps, kind: DaemonSet, name: agent}, {group: auto.gke.io, kind: AllowlistSynchronizer, name: ` + name + `, ` + fields + `}]`
	}
	sync := func(phase, name, fields string) string {
		return `operationState: {phase: ` + phase + `, ` + syncing + `, syncResult: {` + entry(name, fields) + `}}`
	}
	const hook, ranAsHook = `hook: true, requiresPruning: true`, `hookType: PreSync, hookPhase: `
	for name, c := range map[string]struct {
		status []string
		want   gate.Reason
	}{
		"new":                 {nil, gate.NoAnswer},
		"bad-path":            {[]string{failure("ComparisonError")}, gate.NoAnswer},
		"bad-path-later":      {[]string{failure("ComparisonError"), entry("failing", "status: Unknown, requiresPruning: true")}, gate.NoAnswer},
		"unknown-destination": {[]string{failure("InvalidSpecError")}, gate.NoAnswer},
		"never-synced":        {[]string{comparison("OutOfSync"), entry("absent", "status: OutOfSync")}, gate.NotFound},
		"change-not-applied":  {[]string{comparison("OutOfSync"), entry("ready", "status: OutOfSync")}, gate.OutOfSync},

		"hook-being-made-again": {[]string{comparison("OutOfSync"), `operationState: {phase: Running, ` + syncing + `}`}, gate.NoAnswer},
		"hook-deleted":          {[]string{comparison("Synced"), sync("Succeeded", "absent", ranAsHook+"Succeeded")}, gate.NotFound},
		"hook-holds":            {[]string{comparison("OutOfSync"), entry("failing", hook), sync("Running", "failing", ranAsHook+"Running")}, gate.NotReady},
		"hook-done":             {[]string{comparison("Synced"), entry("ready", hook), sync("Succeeded", "ready", ranAsHook+"Succeeded")}, gate.Met},

		"wave-holds":   {[]string{comparison("OutOfSync"), entry("failing", "status: Synced"), sync("Running", "failing", "hookPhase: Running")}, gate.NotReady},
		"wave-done":    {[]string{comparison("Synced"), entry("ready", "status: Synced"), sync("Succeeded", "ready", "hookPhase: Succeeded")}, gate.Met},
		"to-be-pruned": {[]string{comparison("OutOfSync"), entry("failing", "status: OutOfSync, requiresPruning: true")}, gate.NothingNeeded},
	} {
		s.manifest(`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s}, spec: {%s}, status: {%s}}`, name, spec, strings.Join(c.status, ", "))
		s.bothSay("application", name, c.want)
	}

	const generated = `conditions: [{type: ErrorOccurred, status: "False"}, {type: ResourcesUpToDate, status: "True"}]`
	for name, c := range map[string]struct {
		status string
		want   gate.Reason
	}{
		"new":              {"", gate.NoAnswer},
		"generator-failed": {`conditions: [{type: ErrorOccurred, status: "True", message: why}, {type: ResourcesUpToDate, status: "False"}]`, gate.NoAnswer},
		"empty":            {generated, gate.NothingNeeded},
		"one-not-seen-yet": {generated + `, resources: [{name: wave-done}, {name: unseen}]`, gate.NotFound},
		"one-is-new":       {generated + `, resources: [{name: wave-done}, {name: new}]`, gate.NoAnswer},
		"all-done":         {generated + `, resources: [{name: wave-done}, {name: hook-done}]`, gate.Met},
	} {
		s.manifest(`{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: %s}, spec: {template: {spec: {%s}}}, status: {%s}}`, name, spec, c.status)
		s.bothSay("applicationset", name, c.want)
	}
}

func TestConformanceOfArgoStates(t *testing.T) {
	expected := harness.Conformance(t, "argo/states/EXPECTED.tsv")[0]
	s := prepare(t)
	s.installArgo()
	s.startManager()
	for _, row := range strings.Split(strings.TrimSpace(harness.ReadFile(t, expected)), "\n")[1:] {
		columns := strings.Split(row, "\t")
		state, open, ready := columns[0], columns[1] == "open", columns[2]
		require.NoError(t, s.stack.Clear(s.ctx))
		if ready != "-" {
			s.provide(ready)
		}
		object := s.parse(harness.ReadFile(t, filepath.Join(filepath.Dir(expected), state+".yaml")))
		object.Object["metadata"] = map[string]any{"name": state, "namespace": "default"}
		s.create(object)

		kind := strings.ToLower(object.GetKind())
		s.plugin(map[bool]int{true: 0, false: 1}[open], "wait", kind+"/"+state, "--timeout=0")
		s.eventually(func(t *assert.CollectT) {
			_, answer, _ := s.ask("GET", fmt.Sprintf("/v1/gates/%ss/default/%s", kind, state))
			assert.NotContains(t, answer.Message, state+" does not exist")
			assert.Equal(t, open, answer.Open, "%s: %s", state, answer.Message)
		})
	}
}
