package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/internal/gate"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func TestTheHubWaitsForASpoke(t *testing.T) {
	// The shared cluster is the spoke. The hub has only Argo's objects.
	s := start(t)
	hub, err := harness.StartCluster()
	require.NoError(t, err)
	defer hub.Stop()
	require.NoError(t, hub.InstallArgoStandIns())
	for name, destination := range map[string]string{"by-name": "name: edge", "by-url": `server: "` + s.stack.Config.Host + `"`, "unknown": "name: elsewhere"} {
		require.NoError(t, hub.Client.Create(s.ctx, s.reconciled("Application", name, requires("agent"), `spec: {destination: {`+destination+`}}`)))
	}
	spokes := filepath.Join(t.TempDir(), "spokes")
	require.NoError(t, os.WriteFile(spokes, []byte(strings.ReplaceAll(harness.ReadFile(t, s.stack.Kubeconfig), " local\n", " edge\n")), 0o600))
	onHub := func(args ...string) []string {
		return append([]string{"wait", "--kubeconfig", hub.Kubeconfig}, args...)
	}

	assert.Contains(t, s.plugin(1, onHub("application/by-name", "--timeout=0")...), "synchronizer/agent in edge is needed in another cluster")
	waiter, err := harness.Start(s.stack.Dir, s.stack.Command(s.stack.PluginBinary, onHub("--fleet-kubeconfig", spokes, "application/by-name", "application/by-url")...))
	require.NoError(t, err)
	defer waiter.Kill()
	s.eventually(func(t *assert.CollectT) {
		assert.Contains(t, waiter.Log(), "waiting: synchronizer/agent in edge does not exist")
	})
	s.provide("agent")
	<-waiter.Done()
	require.NoError(t, waiter.Stop(), waiter.Log())

	assert.Contains(t, s.plugin(1, onHub("--fleet-kubeconfig", spokes, "application/unknown", "--timeout=0")...), "in elsewhere is needed in another cluster")
	assert.Contains(t, s.plugin(2, onHub("--fleet-kubeconfig", spokes+".absent", "application/by-name")...), "--fleet-kubeconfig")
}

func TestAClusterMayHaveOtherNamesInArgoCD(t *testing.T) {
	const names = "--cluster-names=prod,https://prod.example:443"
	s := prepare(t, names)
	s.installArgo()
	s.startManager()
	remote := s.argo("Application", "remote", requires("s"), `spec: {destination: {name: staging}}`)
	s.gateIs("applications/default/remote", gate.OtherCluster)
	byName := s.argo("Application", "by-name", requires("s"), `spec: {destination: {name: prod}}`)
	s.argo("Application", "by-url", requires("s"), `spec: {destination: {server: "https://prod.example/"}}`)
	s.eventually(func(t *assert.CollectT) { assert.NotEmpty(t, s.events(byName)) })

	s.closedThenOpen("applications/default/by-name", gate.Synchronizer, "s")
	s.gateIs("applications/default/by-url", gate.Met)
	s.plugin(0, "wait", names, "application/by-name", "application/by-url")
	assert.Contains(t, s.plugin(0, "deps", names, "s"), "application/default/by-url")
	assert.Empty(t, s.events(remote), "nothing is said of a cluster that cannot be seen")
}
