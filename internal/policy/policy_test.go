package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
)

func pod(t *testing.T, text string) *Pod {
	template := &corev1.PodTemplateSpec{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), template), text)
	return NewPod(template)
}

func set(t *testing.T, texts ...string) *Set {
	var allowlists []*Allowlist
	for _, text := range texts {
		a := &v1.WorkloadAllowlist{}
		require.NoError(t, yaml.UnmarshalStrict([]byte(text), a), text)
		allowlists = append(allowlists, Compile(a))
	}
	return NewSet(allowlists, version.MustParseGeneric("v1.32.1-eks-abc"))
}

func TestConstraints(t *testing.T) {
	hostPath := func(path string, readOnly bool) string {
		return fmt.Sprintf(`volumes: [{name: v, hostPath: {path: %s}}], containers: [{volumeMounts: [{name: v, readOnly: %t}]}]`, path, readOnly)
	}
	for spec, want := range map[string]string{
		`initContainers: [{securityContext: {privileged: true}}]`:      "autogke-disallow-privilege",
		`ephemeralContainers: [{securityContext: {privileged: true}}]`: "autogke-disallow-privilege",
		`hostIPC: true`: "autogke-disallow-hostnamespaces",
		`hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]`:          "autogke-disallow-hostnamespaces autogke-no-host-port",
		`containers: [{securityContext: {capabilities: {add: [NET_ADMIN]}}}]`:      "autogke-default-linux-capabilities",
		`containers: [{securityContext: {capabilities: {add: [SYS_PTRACE]}}}]`:     "",
		`securityContext: {runAsUser: 0, seccompProfile: {type: Unconfined}}`:      "",
		`hostUsers: false, containers: [{securityContext: {procMount: Unmasked}}]`: "unmasked-proc-mount",
		`securityContext: {sysctls: [{name: kernel.msgmax, value: "1"}]}`:          "unsafe-sysctls",
		`securityContext: {windowsOptions: {hostProcess: true}}`:                   "windows-host-process",
		`volumes: [{name: v, gitRepo: {repository: r}}]`:                           "volume-types",
		`volumes: [{name: v}, {name: w, image: {}}]`:                               "",

		`volumes: [{name: kube-api-access-x, hostPath: {path: /}}], containers: [{}]`: "autogke-no-write-mode-hostpath",

		hostPath("/var/log/pods/", true):  "",
		hostPath("/var/log", false):       "autogke-no-write-mode-hostpath",
		hostPath("/var/logs", true):       "autogke-no-write-mode-hostpath",
		hostPath("/var/log/../lib", true): "autogke-no-write-mode-hostpath",
	} {
		var got []string
		for _, v := range pod(t, "spec: {"+spec+"}").Violations {
			got = append(got, v.Constraint)
		}
		assert.Equal(t, want, strings.Join(got, " "), spec)
	}
}

const digest = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

func TestMatchingAContainer(t *testing.T) {
	for _, c := range []struct {
		asked, allowed string
		admitted       bool
	}{
		{`image: "r.example:5000/a:1"`, `image: "r.example:5000/a"`, true},
		{`image: "a:1"`, `image: "a:1"`, true},
		{`image: "a:2"`, `image: "a:1"`, false},
		{`image: "a:1@sha256:` + strings.Repeat("f", 64) + `"`, `image: "a:1"`, false},
		{`image: "mirror.example/x@sha256:` + digest + `"`, `image: a`, true},
		{`image: "docker.io/library/a"`, `image: a`, false},
		{`image: "a:1"`, `image: "^a$"`, true},
		{`image: "a-evil"`, `image: "^a|b$"`, false},
		{`image: "evil-b"`, `image: "^a|b$"`, false},
		{`image: "ab"`, `image: "^a|ab$"`, true},
		{`image: "ab"`, `image: "^a.*"`, false},
		{`image: "ab"`, `image: "^(?i)AB$"`, true},
		{`image: ""`, `args: []`, false},
		{`image: a, args: [y1, "$(X)"]`, `image: a, args: ["$(X)", z, "^y[0-9]$"]`, true},
		{`image: a, args: ["x\nevil"]`, `image: a, args: ["^x.*$"]`, false},
		{`image: a, args: [x]`, `image: a`, false},
		{`image: a`, `image: a, command: [x]`, false},
		{`image: a, command: [x]`, `image: a, command: ["^.*$"]`, false},
		{`image: a, env: [{name: A, value: x}]`, `image: a, env: [{name: A, value: z}]`, true},
		{`image: a, envFrom: [{secretRef: {name: s}}]`, `image: a, envFrom: [{configMapRef: {name: s}}]`, false},
		{`image: a, envFrom: [{secretRef: {name: s}}]`, `image: a, envFrom: [{secretRef: {name: "^.*$"}}]`, false},
		{`image: a, livenessProbe: {httpGet: {port: 1}}, ports: [{containerPort: 1}]`, `image: a`, true},
		{`image: a, securityContext: {capabilities: {drop: [A, B]}}`, `image: a, securityContext: {capabilities: {add: [C], drop: [A]}}`, true},
		{`image: a, securityContext: {appArmorProfile: {type: RuntimeDefault}}`, `image: a`, true},
		{`image: a, securityContext: {appArmorProfile: {type: Localhost}}`, `image: a, securityContext: {appArmorProfile: {type: Unconfined}}`, true},
		{`image: a`, `image: a, securityContext: {appArmorProfile: {type: RuntimeDefault}}`, false},
		{`image: a, volumeMounts: [{name: v, mountPath: /v, readOnly: true, subPath: s}]`, `image: a, volumeMounts: [{name: v, mountPath: /v}]`, true},
	} {
		verdict := set(t, `{metadata: {name: x}, exemptions: [autogke-disallow-hostnamespaces], containerImageDigests: [{containerName: entry, imageDigests: ["`+digest+`"]}],
			matchingCriteria: {hostPID: true, containers: [{name: entry, `+c.allowed+`}]}}`).
			Decide(pod(t, `spec: {hostPID: true, containers: [{name: c, `+c.asked+`}]}`))
		assert.Equal(t, c.admitted, verdict.Admitted, "%s against %s", c.asked, c.allowed)
		assert.Equal(t, c.admitted, len(verdict.Differences) == 0, "%s against %s", c.asked, c.allowed)
	}
}

func TestMatchingAPod(t *testing.T) {
	const (
		one   = `containers: [{name: c, image: a}]`
		token = `projected: {sources: [{serviceAccountToken: {path: token}}, {configMap: {name: kube-root-ca.crt}}, {downwardAPI: {items: [{path: namespace}]}}]}`
		mount = `containers: [{name: c, image: a, volumeMounts: [{name: kube-api-access-x, readOnly: true, mountPath: ` + tokenMountPath + `}]}]`
	)
	for name, c := range map[string]struct {
		metadata, asked, allowed, top string
		admitted                      bool
	}{
		"a container moves over": {"", `containers: [{name: c, image: a}, {name: d, image: b}]`, `containers: [{name: e, image: "^.$"}, {name: f, image: a}]`, "", true},
		"two share no entry":     {"", `containers: [{name: c, image: a}, {name: d, image: a}]`, one, "", false},
		"init is its own list":   {"", one + `, initContainers: [{name: d, image: b}]`, `containers: [{name: c, image: a}, {name: d, image: b}]`, "", false},
		"label demands names":    {`labels: {cloud.google.com/matching-allowlist: x}`, one, `containers: [{name: other, image: a}]`, "", false},
		"label of another":       {`labels: {cloud.google.com/matching-allowlist: z}`, one, `containers: [{name: other, image: a}]`, "", true},
		"AppArmor annotation":    {`annotations: {container.apparmor.security.beta.kubernetes.io/c: unconfined}`, one, one, "", false},
		"annotation, pod-wide entry": {
			`annotations: {container.apparmor.security.beta.kubernetes.io/c: unconfined}`, one, one + `, securityContext: {appArmorProfile: {type: Unconfined}}`, "", true,
		},
		"token volume":         {"", mount + `, volumes: [{name: kube-api-access-x, ` + token + `}]`, one, "", true},
		"false token volume":   {"", mount + `, volumes: [{name: kube-api-access-x, secret: {}}]`, one, "", false},
		"emptyDir by name":     {"", one + `, volumes: [{name: v}]`, one + `, volumes: [{name: v}]`, "", true},
		"configMap by name":    {"", one + `, volumes: [{name: v, configMap: {name: m}}]`, one + `, volumes: [{name: v}]`, "", true},
		"hostPath by name":     {"", one + `, volumes: [{name: v, hostPath: {path: /}}]`, one + `, volumes: [{name: v}]`, "", false},
		"emptyDir as hostPath": {"", one + `, volumes: [{name: v, emptyDir: {}}]`, one + `, volumes: [{name: v, hostPath: {path: /}}]`, "", false},
		"old enough":           {"", one, one, `minGKEVersion: 1.32.1-gke.999`, true},
		"too new":              {"", one, one, `minGKEVersion: 1.32.2-gke.0`, false},
		"unreadable version":   {"", one, one, `minGKEVersion: latest`, false},
		"missing exemption":    {"", `containers: [{name: c, image: a, ports: [{containerPort: 1, hostPort: 1}]}]`, one, "", false},
	} {
		verdict := set(t, `{metadata: {name: x}, exemptions: [autogke-disallow-hostnamespaces], matchingCriteria: {hostPID: true, `+c.allowed+`}, `+c.top+`}`).
			Decide(pod(t, `{metadata: {`+c.metadata+`}, spec: {hostPID: true, `+c.asked+`}}`))
		assert.Equal(t, c.admitted, verdict.Admitted, "%s: %v", name, verdict.Explain())
	}
}

func TestARefusalExplainsItself(t *testing.T) {
	verdict := set(t,
		`{metadata: {name: a-stranger}, exemptions: [autogke-disallow-privilege], matchingCriteria: {containers: [{name: agent, image: other}]}}`,
		`{metadata: {name: b-older}, matchingCriteria: {containers: [{name: agent, image: agent, command: [old]}]}}`,
		`{metadata: {name: c-newer}, exemptions: [autogke-disallow-privilege], matchingCriteria: {volumes: [{name: v, hostPath: {path: /var/log}}],
		  containers: [{name: agent, image: agent, env: [{name: A, value: hidden}], securityContext: {privileged: true}}]}}`,
	).Decide(pod(t, `spec: {volumes: [{name: v, hostPath: {path: /etc}}],
		containers: [{name: agent, image: "agent:2", env: [{name: TOKEN, value: secret}], securityContext: {privileged: true}}]}`))
	assert.Equal(t, []string{
		`violates autogke-disallow-privilege: privileged: container "agent" must not set securityContext.privileged=true`,
		`the nearest allowlist, c-newer, differs in 2 fields:`,
		`  containers[agent].env: pod "TOKEN", allowlist ["A"]`,
		`  volumes[v]: pod hostPath "/etc", allowlist [hostPath "/var/log"]`,
	}, verdict.Explain())
}

func TestTwoAllowlistsDoNotAddUp(t *testing.T) {
	assert.False(t, set(t,
		`{metadata: {name: a}, exemptions: [autogke-disallow-hostnamespaces], matchingCriteria: {hostPID: true, containers: [{name: c, image: a}]}}`,
		`{metadata: {name: b}, exemptions: [autogke-disallow-hostnamespaces], matchingCriteria: {hostPID: true, containers: [{name: d, image: b}]}}`,
	).Decide(pod(t, `spec: {hostPID: true, containers: [{name: c, image: a}, {name: d, image: b}]}`)).Admitted)
}

func TestTheLabelCannotHideANoConnectAllowlist(t *testing.T) {
	const rest = `exemptions: [autogke-disallow-hostnamespaces], matchingCriteria: {hostPID: true, containers: [{name: entry, image: a}]}}`
	open, closed := `{metadata: {name: open, annotations: {autopilot.gke.io/no-connect: "false"}}, `+rest, `{metadata: {name: closed}, `+rest
	p := pod(t, `{metadata: {labels: {cloud.google.com/matching-allowlist: closed}}, spec: {hostPID: true, containers: [{name: c, image: a}]}}`)
	assert.Empty(t, set(t, open).MayConnect(p))
	assert.Contains(t, set(t, open, closed).MayConnect(p), "closed")
}

func TestAStatefulSetsPodsHaveItsClaims(t *testing.T) {
	w, err := ReadWorkload(schema.GroupKind{Group: "apps", Kind: "StatefulSet"}, []byte(`{"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}], "template": {}}}`))
	require.NoError(t, err)
	assert.Equal(t, "persistentVolumeClaim", NewPod(w.Template).volumes[0].kind)
}

func TestLint(t *testing.T) {
	warnings := Lint(set(t, `{minGKEVersion: new, exemptions: [autogke-no-host-port, autogke-pod-limit-constraints, autogke-typo],
		containerImageDigests: [{containerName: nobody, imageDigests: ["sha256:00"]}],
		matchingCriteria: {containers: [{name: c, image: "^.*$", args: ["^--x=.*", "$(VAR)", "^--y=.*$", "ls *.sh"], env: [{name: "APP_.*"}], envFrom: [{secretRef: {name: "^s-.*"}}]}]}}`,
	).allowlists[0].WorkloadAllowlist)
	wants := []string{"autogke-typo", "minGKEVersion", "image: the pattern", `args[0]: "^--x=.*" is missing an anchor`, "env[0].name", "envFrom", "nobody", "sha256:00"}
	require.Len(t, warnings, len(wants), "%q", warnings)
	for i, want := range wants {
		assert.Contains(t, warnings[i], want)
	}
}
