package policy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

const agentSpec = `hostPID: true, containers: [{name: agent, image: registry.example/agent}]`

// agentFile returns an allowlist for agentSpec.
func agentFile(name, annotations string) string {
	return `{metadata: {name: ` + name + `, annotations: {` + annotations + `}}, exemptions: [autogke-disallow-hostnamespaces], matchingCriteria: {` + agentSpec + `}}`
}

func namespace(grants string) Namespace {
	return ReadNamespace(&metav1.ObjectMeta{Name: "team-a", Annotations: map[string]string{v1.GrantsAnnotation: grants}})
}

func TestScope(t *testing.T) {
	for name, c := range map[string]struct{ annotations, grants, account, cause string }{
		"granted by name":           {"", "other, agent-v1", "", ""},
		"granted by prefix":         {"", "agent-*", "", ""},
		"not granted":               {"", "", "", "an administrator can run: kubectl annotate namespace team-a --overwrite 'allowlistsync.io/allowlists=agent-v1'"},
		"the command keeps grants":  {"", "agent, x-*, ';reboot", "", "'allowlistsync.io/allowlists=agent,x-*,agent-v1'"},
		"scoped by its file":        {`allowlistsync.io/namespaces: "ops,team-*"`, "", "", ""},
		"no grant widens that":      {`allowlistsync.io/namespaces: ops`, "*", "", `its file limits it to other namespaces; add "team-a"`},
		"its service account":       {`allowlistsync.io/service-accounts: agent`, "*", "serviceAccountName: agent", ""},
		"by the old field":          {`allowlistsync.io/service-accounts: agent`, "*", "serviceAccount: agent", ""},
		"the default one":           {`allowlistsync.io/service-accounts: agent`, "*", "", `other service accounts; add "default"`},
		"an account is no grant":    {`allowlistsync.io/service-accounts: default`, "", "", "has not been granted it"},
		"a second before it ends":   {`allowlistsync.io/expires: "2030-06-01T00:00:01Z"`, "*", "", ""},
		"on the day that it states": {`allowlistsync.io/expires: "2030-06-01"`, "*", "", "it expired at 2030-06-01T00:00:00Z"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, metadata := range []string{"", "labels: {cloud.google.com/matching-allowlist: agent-v1}"} {
				p := pod(t, `{metadata: {`+metadata+`}, spec: {`+agentSpec+`, `+c.account+`}}`)
				assertVerdict(t, set(t, agentFile("agent-v1", c.annotations)).Decide(p, namespace(c.grants), today), c.cause)
			}
		})
	}
}

func TestARefusalTellsNothingOfAllowlistsElsewhere(t *testing.T) {
	s := set(t, agentFile("secret-agent", "allowlistsync.io/namespaces: secret-team"), agentFile("secret-too", ""))
	nearMiss := `spec: {hostPID: true, containers: [{name: agent, image: registry.example/agent, args: [x]}]}`
	lines := s.Decide(pod(t, nearMiss), namespace(""), today).Explain()
	assert.Equal(t, "no allowlist applies in this namespace", lines[len(lines)-1])
	assert.NotContains(t, strings.Join(lines, "\n"), "secret")

	naming := func(name string) string {
		verdict := s.Decide(pod(t, `{metadata: {labels: {cloud.google.com/matching-allowlist: `+name+`}}, `+nearMiss+`}`), namespace(""), today)
		return strings.ReplaceAll(strings.Join(verdict.Explain(), "\n"), name, "NAME")
	}
	assert.Equal(t, naming("no-such-one"), naming("secret-agent"))
	assert.NotContains(t, s.Decide(pod(t, `spec: {`+agentSpec+`}`), namespace(""), today).OutOfScope[0], "secret-team")
}

func TestALevelThatIsNotKnownIsTheStrictest(t *testing.T) {
	assert.Equal(t, Namespace{Name: "team-a", Level: Baseline, Grants: allowlist.Names{"a"}}, namespace("a"))
	for label, want := range map[string]Level{"autopilot": Autopilot, "baseline": Baseline, "Baseline": Restricted, "privileged": Restricted, "": Restricted} {
		assert.Equal(t, want, ReadNamespace(&metav1.ObjectMeta{Labels: map[string]string{v1.LevelLabel: label}}).Level, label)
	}
}
