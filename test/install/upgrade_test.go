package install

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

// firstChart is the chart of the first release, commit 0b12b74, as helm package wrote it.
var firstChart = harness.Path("test", "install", "testdata", "first-release.tgz")

func TestAnUpgradeFromTheFirstChartKeepsValuesAndObjects(t *testing.T) {
	s := newSite(t)
	binary, err := harness.Build("manager", s.Dir)
	require.NoError(t, err)
	s.helm("install", "allowlistsync", firstChart, "--create-namespace", "--set", "bucket="+harness.DefaultBucket+",pollInterval=7m,networkPolicy.enabled=true")
	s.kubectl("wait --for=condition=Established crd --all")
	stored := harness.Path("test", "scenarios", "testdata", "format-v1")
	s.kubectl("create --validate=false -f " + stored + "/synchronizers.json")
	s.kubectl("create --validate=false -f " + stored + "/allowlists.json --as=system:serviceaccount:" + harness.Namespace + ":allowlistsync")
	_, err = (&harness.Mirror{Storage: s.storage, Dir: stored + "/bucket"}).Update()
	require.NoError(t, err)
	const identities = "get allowlistsynchronizers,workloadallowlists -o jsonpath={.items[*].metadata.uid}"
	before := strings.Fields(s.kubectl(identities))

	s.helm("upgrade", "allowlistsync", chart, "--reset-then-reuse-values")
	args := s.kubectl("get deployment/allowlistsync -n " + harness.Namespace + " -o jsonpath={..args}")
	assert.Contains(t, args, "--poll-interval=7m")
	assert.Contains(t, args, "--removal-deadline=30s")

	s.kubectl("apply -f config/samples/synchronizer.yaml")
	manager := s.startPod(binary)
	s.kubectl("wait --for=condition=Ready allowlistsynchronizer/example")
	s.kubectl("wait --for=jsonpath={.status.managedAllowlistStatus[0].revision} allowlistsynchronizer/agents")
	s.enforces(manager)
	s.guards()
	assert.Subset(t, strings.Fields(s.kubectl(identities)), before)
}

func TestSigningStaysOnUntilItIsTurnedOffByName(t *testing.T) {
	s := newSite(t)
	upgrade := func(values ...string) (managerArgs string) {
		s.helm(append([]string{"upgrade", "allowlistsync", chart, "--install", "--create-namespace", "--reset-then-reuse-values"}, values...)...)
		return s.kubectl("get deployment/allowlistsync -n " + harness.Namespace + " -o jsonpath={..args}")
	}
	assert.Contains(t, upgrade("--set", "bucket=b", "--set-literal", "trustedKeys="+harness.NewSigner().PEM), "--trusted-keys")
	assert.Contains(t, upgrade("--set", "pollInterval=7m"), "--trusted-keys")
	assert.NotContains(t, upgrade("--set", "trustedKeys=null"), "--trusted-keys")
}
