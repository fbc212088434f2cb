package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	meshInit = `{name: mesh-init, image: registry.example/mesh, securityContext: {capabilities: {add: [NET_ADMIN]}}}`
	// tracer is a sidecar that reads the node.
	tracer     = `{name: tracer, image: registry.example/tracer, volumeMounts: [{name: proc, mountPath: /proc, readOnly: true}]}`
	procVolume = `{name: proc, hostPath: {path: /proc}}`
	app        = `{name: app, image: registry.example/app}`

	tokenMount  = `{name: token, mountPath: /token, readOnly: true}`
	tokenVolume = `{name: token, projected: {sources: [{serviceAccountToken: {audience: cloud, path: token}}]}}`
)

func injectedFile(name, annotations, exemptions, criteria string) string {
	return `{metadata: {name: ` + name + `, annotations: {allowlistsync.io/injected: "true", ` + annotations + `}}, exemptions: [` + exemptions + `], matchingCriteria: {` + criteria + `}}`
}

var (
	meshFile     = injectedFile("mesh", "", capabilities, `initContainers: [`+meshInit+`]`)
	tracerFile   = injectedFile("tracer", "", hostPaths, `containers: [`+tracer+`], volumes: [`+procVolume+`]`)
	identityFile = injectedFile("identity", "", "", `volumes: [{name: token}],
		containers: [{name: any, env: [{name: "^CLOUD_[A-Z]+$"}, {name: LD_PRELOAD, value: /trace.so}], volumeMounts: [`+tokenMount+`]}]`)
)

func TestInjectedContainers(t *testing.T) {
	const privileged = `{name: agent, image: registry.example/agent, securityContext: {privileged: true}}`
	s := set(t, meshFile, tracerFile, identityFile,
		`{metadata: {name: agent}, exemptions: [`+privilege+`, `+hostNamespaces+`], matchingCriteria: {hostNetwork: true, containers: [`+privileged+`]}}`)
	for name, c := range map[string]struct {
		spec, cause string
		used        []string
	}{
		"beside any application": {`initContainers: [` + meshInit + `], containers: [` + app + `]`, "", []string{"mesh"}},
		"beside an agent":        {`initContainers: [` + meshInit + `], containers: [` + privileged + `]`, "", []string{"agent", "mesh"}},
		"with its volume":        {`containers: [` + tracer + `, ` + app + `], volumes: [` + procVolume + `]`, "", []string{"tracer"}},
		"with additions of its own": {
			`containers: [` + app + `], volumes: [` + tokenVolume + `], initContainers: [{name: i, image: registry.example/mesh,
				securityContext: {capabilities: {add: [NET_ADMIN]}}, env: [{name: CLOUD_ROLE}], volumeMounts: [` + tokenMount + `]}]`, "", []string{"mesh", "identity"},
		},

		"not by itself":         {`containers: [` + tracer + `], volumes: [` + procVolume + `]`, "pod only injected ones", nil},
		"not twice":             {`initContainers: [` + meshInit + `, ` + meshInit + `], containers: [` + app + `]`, "a second such container", nil},
		"not in the wrong list": {`containers: [` + meshInit + `, ` + app + `]`, "violates " + capabilities, nil},
		"not as a debugger":     {`containers: [` + app + `], ephemeralContainers: [` + tracer + `], volumes: [` + procVolume + `]`, "violates " + hostPaths, nil},
		"not with a command": {
			`initContainers: [{name: i, image: registry.example/mesh, command: [sh], securityContext: {capabilities: {add: [NET_ADMIN]}}}], containers: [` + app + `]`,
			"the injected allowlist mesh differs in 1 field:\n  initContainers[i].command", nil,
		},
		"not in the agent's host network": {
			`hostNetwork: true, initContainers: [` + meshInit + `], containers: [` + privileged + `]`, "mesh differs in 2 fields:\n  exemptions: pod needs " + hostNamespaces, nil,
		},
		"not under the agent's SELinux type": {
			`securityContext: {seLinuxOptions: {type: spc_t}}, initContainers: [` + meshInit + `], containers: [` + privileged + `]`, "needs selinux-options", nil,
		},
		"not with another volume of that name": {`containers: [` + tracer + `, ` + app + `], volumes: [{name: proc, hostPath: {path: /}}]`, `volumes[proc]: pod hostPath "/"`, nil},
		"not where others see its processes": {
			`shareProcessNamespace: true, containers: [` + tracer + `, ` + app + `], volumes: [` + procVolume + `]`, "shareProcessNamespace: pod true", nil,
		},
		"which they do not before they start": {`shareProcessNamespace: true, initContainers: [` + meshInit + `], containers: [` + app + `]`, "", []string{"mesh"}},
		"unless one is a sidecar": {
			`shareProcessNamespace: true, initContainers: [{name: spy, image: a, restartPolicy: Always}, ` + meshInit + `], containers: [` + app + `]`, "shareProcessNamespace", nil,
		},
		"not with a library that the application wrote": {
			`volumes: [{name: token, emptyDir: {}}], containers: [{name: app, image: a, volumeMounts: [{name: token, mountPath: /out}]}],
			initContainers: [{name: i, image: registry.example/mesh, securityContext: {capabilities: {add: [NET_ADMIN]}}, volumeMounts: [` + tokenMount + `]}]`,
			"initContainers[i].volumeMounts[token]", nil,
		},
		"it lends no capability": {
			`initContainers: [` + meshInit + `], containers: [{name: app, image: a, securityContext: {capabilities: {add: [NET_ADMIN]}}}]`,
			`violates ` + capabilities + `: container "app" adds [NET_ADMIN]` + "\n", nil,
		},
		"nor its volume": {
			`containers: [` + tracer + `, {name: app, image: a, volumeMounts: [{name: proc, mountPath: /proc, readOnly: true}]}], volumes: [` + procVolume + `]`,
			"it mounts the node's /proc", nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			verdict := decide(s, pod(t, "spec: {"+c.spec+"}"))
			assertVerdict(t, verdict, c.cause)
			assert.Equal(t, c.used, verdict.Used())
		})
	}
}

func TestInjectedVariablesAndMounts(t *testing.T) {
	const mounted = `volumeMounts: [` + tokenMount + `]`
	for name, c := range map[string]struct{ asked, volume, listed, cause string }{
		"a variable and a token":     {`env: [{name: CLOUD_ROLE, value: r}], ` + mounted, tokenVolume, "", ""},
		"an emptyDir":                {mounted, `{name: token, emptyDir: {}}`, "", ""},
		"a volume that none mounts":  {"", tokenVolume, "", ""},
		"a loader with its value":    {`env: [{name: LD_PRELOAD, value: /trace.so}]`, "", "", ""},
		"a loader with another":      {`env: [{name: LD_PRELOAD, value: /evil.so}]`, "", "", `env: pod "LD_PRELOAD"`},
		"a Secret under that name":   {mounted, `{name: token, secret: {}}`, "", "volumes[token]: pod secret"},
		"a ConfigMap with the token": {mounted, `{name: token, projected: {sources: [{serviceAccountToken: {path: t}}, {configMap: {name: m}}]}}`, "", "volumes[token]"},
		"the token at another path":  {`volumeMounts: [{name: token, mountPath: /etc, readOnly: true}]`, tokenVolume, "", "volumeMounts[token]"},

		"the agent's value holds":  {`env: [{name: CLOUD_ROLE, value: r}]`, "", `env: [{name: CLOUD_ROLE, value: agent}]`, "env[CLOUD_ROLE]: pod another value"},
		"and its mount":            {mounted, tokenVolume, `volumeMounts: [{name: token, mountPath: /token, subPath: s}]`, "volumeMounts[token]"},
		"and its path":             {mounted, tokenVolume, `volumeMounts: [{name: config, mountPath: /token}]`, "volumeMounts[token]"},
		"its mount keeps a volume": {mounted, tokenVolume, mounted, "volumes[token]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := set(t, identityFile, `{metadata: {name: agent}, exemptions: [`+hostNamespaces+`], matchingCriteria: {hostPID: true, containers: [{name: c, image: a, `+c.listed+`}]}}`)
			assertVerdict(t, decide(s, pod(t, `spec: {hostPID: true, containers: [{name: c, image: a, `+c.asked+`}], volumes: [`+c.volume+`]}`)), c.cause)
		})
	}
}

func TestAnInjectedAllowlistNeedsItsScopeToo(t *testing.T) {
	s, p := set(t, meshFile, tracerFile), pod(t, `spec: {initContainers: [`+meshInit+`], containers: [`+tracer+`, `+app+`], volumes: [`+procVolume+`]}`)
	assertVerdict(t, s.Decide(p, namespace("tracer"), today), "the allowlist mesh would match, but this namespace has not been granted it")
	assertVerdict(t, s.Decide(p, namespace(""), today), "'allowlistsync.io/allowlists=mesh,tracer'")
}

func TestAnInjectedAllowlistThatWasNotNeededIsNotNamed(t *testing.T) {
	const spec = `hostPID: true, containers: [{name: c, image: a, env: [{name: CLOUD_ROLE}]}]`
	s, p := set(t, identityFile, `{metadata: {name: agent}, exemptions: [`+hostNamespaces+`], matchingCriteria: {`+spec+`}}`), pod(t, `spec: {`+spec+`}`)
	assert.Equal(t, []string{"agent"}, decide(s, p).Used())
	assert.Len(t, s.Decide(p, namespace(""), today).OutOfScope, 1)
}

func TestAnAdditionIsUsedEvenIfAnotherEntryListsIt(t *testing.T) {
	s := set(t, `{metadata: {name: identity, annotations: {allowlistsync.io/injected: "true"}}, matchingCriteria: {containers: [{name: any, env: [{name: REGION}]}]}}`,
		`{metadata: {name: agent}, exemptions: [`+hostNamespaces+`], matchingCriteria: {hostPID: true,
containers: [{name: a, image: i, env: [{name: REGION}]}, {name: b, image: i, command: [trace]}]}}`)
	verdict := decide(s, pod(t, `spec: {hostPID: true, containers: [{name: b, image: i, command: [trace], env: [{name: REGION}]}]}`))
	assert.Equal(t, []string{"agent", "identity"}, verdict.Used())
}
