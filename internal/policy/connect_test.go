package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const open = `autopilot.gke.io/no-connect: "false"`

func TestNoConnect(t *testing.T) {
	const (
		meshed = `initContainers: [` + meshInit + `], containers: [` + app + `]`
		traced = `containers: [` + app + `, ` + tracer + `], volumes: [` + procVolume + `]`
	)
	for name, c := range map[string]struct {
		files                    []string
		spec, container, refusal string
	}{
		"an ordinary pod":           {nil, `containers: [` + app + `]`, "app", ""},
		"an open allowlist":         {[]string{agentFile("a", open)}, agentSpec, "agent", ""},
		"one that does not say":     {[]string{agentFile("a", "")}, agentSpec, AllPorts, "the allowlist a admits this pod with no-connect"},
		"one closed is enough":      {[]string{agentFile("a", open), agentFile("b", "")}, agentSpec, "agent", "the allowlist b"},
		"unless it is out of scope": {[]string{agentFile("a", open), agentFile("b", "allowlistsync.io/namespaces: other")}, agentSpec, "agent", ""},
		"an open one that expired":  {[]string{agentFile("a", open+`, allowlistsync.io/expires: "2020-01-01"`)}, agentSpec, "agent", "none that allows connections"},
		"injection opens nothing":   {[]string{agentFile("a", open), agentFile("b", ""), identityFile}, `hostPID: true, containers: [{name: agent, image: registry.example/agent, env: [{name: CLOUD_ROLE}]}]`, "agent", "the allowlist b"},

		"a closed sidecar":            {[]string{tracerFile}, traced, "tracer", "the allowlist tracer admits the container tracer with no-connect"},
		"a debugger inside it":        {[]string{tracerFile}, traced + `, ephemeralContainers: [{name: d, image: shell, targetContainerName: tracer}]`, "d", "the container tracer"},
		"the application beside it":   {[]string{tracerFile}, traced, "app", ""},
		"the ports that they share":   {[]string{tracerFile}, traced, AllPorts, "the container tracer"},
		"a closed init container":     {[]string{meshFile}, meshed, "mesh-init", "the allowlist mesh"},
		"the ports once it has ended": {[]string{meshFile}, meshed, AllPorts, ""},
	} {
		t.Run(name, func(t *testing.T) {
			refusal := set(t, c.files...).MayConnect(pod(t, "spec: {"+c.spec+"}"), c.container, granted, today)
			assert.Contains(t, refusal, c.refusal)
			assert.Equal(t, c.refusal == "", refusal == "", refusal)
		})
	}
}

func TestTheLabelCannotHideANoConnectAllowlist(t *testing.T) {
	p := pod(t, `{metadata: {labels: {cloud.google.com/matching-allowlist: closed}}, spec: {hostPID: true, containers: [{name: renamed, image: registry.example/agent}]}}`)
	assert.Empty(t, set(t, agentFile("open", open)).MayConnect(p, "renamed", granted, today))
	assert.Contains(t, set(t, agentFile("open", open), agentFile("closed", "")).MayConnect(p, "renamed", granted, today), "closed")
}

func TestDebugContainers(t *testing.T) {
	const (
		confined = `securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`
		nonRoot  = `securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, `
		traced   = `containers: [` + app + `, ` + tracer + `], volumes: [` + procVolume + `]`
	)
	for name, c := range map[string]struct {
		file                   string
		level                  Level
		spec, debuggers, cause string
	}{
		"any number":            {agentFile("a", open), Baseline, agentSpec, `{name: d, image: shell, command: [sh]}, {name: e, image: shell, targetContainerName: agent}`, ""},
		"none under no-connect": {agentFile("a", ""), Baseline, agentSpec, `{name: d, image: shell}`, "a debug container is not allowed: the allowlist a admits"},
		"none with privilege":   {agentFile("a", open), Baseline, agentSpec, `{name: d, image: shell, securityContext: {privileged: true}}`, "ephemeralContainers[d]"},
		"none with a mount":     {agentFile("a", open), Baseline, agentSpec, `{name: d, image: shell, volumeMounts: [{name: v, mountPath: /v}]}`, "ephemeralContainers[d]"},
		"none above the level":  {agentFile("a", open), Restricted, agentSpec, `{name: d, image: shell}`, "ephemeralContainers[d]"},
		"the pod's confinement": {agentFile("a", open), Restricted, nonRoot + agentSpec, `{name: d, image: shell, ` + confined + `}`, ""},
		"the pod's own profile": {agentFile("a", open), Baseline, `securityContext: {seccompProfile: {type: OCI}}, ` + agentSpec, `{name: d, image: shell}`, ""},
		"beside a sidecar":      {tracerFile, Baseline, traced, `{name: d, image: shell, targetContainerName: app}`, ""},
		"not inside a closed one": {
			tracerFile, Baseline, traced, `{name: d, image: shell, targetContainerName: tracer}`, "a debug container is not allowed: the allowlist tracer",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, p, ns := set(t, c.file), pod(t, "spec: {"+c.spec+", ephemeralContainers: ["+c.debuggers+"]}"), granted
			ns.Level = c.level
			assertVerdict(t, s.Decide(p, ns, today), c.cause)
			if c.cause == "" {
				assert.Empty(t, s.MayConnect(p, "d", ns, today))
			}
		})
	}
}
