package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	psaapi "k8s.io/pod-security-admission/api"
	psa "k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
)

func pod(t *testing.T, text string) *Pod {
	template := &corev1.PodTemplateSpec{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), template), text)
	return NewPod(template)
}

func compile(t *testing.T, a *v1.WorkloadAllowlist) *Allowlist {
	compiled, err := Compile(a)
	require.NoError(t, err)
	return compiled
}

func parse(t *testing.T, text string) *Allowlist {
	a := &v1.WorkloadAllowlist{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), a), text)
	return compile(t, a)
}

func set(t *testing.T, texts ...string) *Set {
	var allowlists []*Allowlist
	for _, text := range texts {
		allowlists = append(allowlists, parse(t, text))
	}
	return NewSet(allowlists, Cluster{Version: version.MustParseGeneric("v1.32.1-eks-abc")})
}

var (
	// granted is a namespace at the default level that grants everything.
	granted = Namespace{Name: "team", Level: Baseline, Grants: allowlist.Names{"*"}}
	today   = time.Date(2030, 6, 1, 0, 0, 0, 0, time.UTC)
)

func decide(s *Set, p *Pod) Verdict { return s.Decide(p, granted, today) }

// assertVerdict expects admission if cause is empty, and otherwise a refusal that gives that cause.
func assertVerdict(t *testing.T, verdict Verdict, cause string) {
	t.Helper()
	if cause == "" {
		assert.True(t, verdict.Admitted, "%s", strings.Join(verdict.Explain(), "\n"))
	} else if assert.False(t, verdict.Admitted) {
		assert.Contains(t, strings.Join(verdict.Explain(), "\n"), cause)
	}
}

func TestANewContainerTakesNoOthersEntryInARefusal(t *testing.T) {
	s := set(t, `{metadata: {name: a}, exemptions: [`+hostNamespaces+`], matchingCriteria: {hostPID: true, containers: [{name: old, image: "old:1"}]}}`)
	verdict := decide(s, pod(t, `spec: {hostPID: true, containers: [{name: new, image: new}, {name: old, image: "old:2"}]}`))
	assertVerdict(t, verdict, `containers[old].image: pod "old:2", allowlist "old:1"`)
	assertVerdict(t, verdict, `containers[new]: pod image "new", allowlist no container left`)
}

func TestConstraints(t *testing.T) {
	hostPath := func(path string, readOnly bool) string {
		return fmt.Sprintf(`volumes: [{name: v, hostPath: {path: %s}}], containers: [{volumeMounts: [{name: v, readOnly: %t}]}]`, path, readOnly)
	}
	for spec, want := range map[string]string{
		`initContainers: [{securityContext: {privileged: true}}]`:      "autogke-disallow-privilege",
		`ephemeralContainers: [{securityContext: {privileged: true}}]`: "autogke-disallow-privilege",
		`hostIPC: true`: "autogke-disallow-hostnamespaces",
		`initContainers: [{hostCgroupNamespace: true}]`:                            "host-cgroup-namespace",
		`containers: [{hostCgroupNamespace: false}]`:                               "",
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
		for _, v := range pod(t, "spec: {"+spec+"}").Violations(Autopilot) {
			got = append(got, v.Constraint)
		}
		assert.Equal(t, want, strings.Join(got, " "), spec)
	}
}

func TestWhatALevelAdds(t *testing.T) {
	const app = `containers: [{name: c, image: a}]`
	file := func(exemptions, extensions, criteria string) string {
		return `{metadata: {name: x, annotations: {` + extensions + `}}, exemptions: [` + exemptions + `], matchingCriteria: {` + criteria + `}}`
	}
	const (
		logs       = `containers: [{name: c, image: a, volumeMounts: [{name: v, mountPath: /v, readOnly: true}]}], volumes: [{name: v, hostPath: {path: /var/log/pods}}]`
		superType  = `securityContext: {seLinuxOptions: {type: spc_t}}, ` + app
		unconfined = `securityContext: {seccompProfile: {type: Unconfined}}, ` + app
		probeHost  = `containers: [{name: c, image: a, livenessProbe: {httpGet: {host: 10.0.0.1, port: 1}}}]`
		sysctl     = `securityContext: {sysctls: [{name: kernel.msgmax, value: "1"}]}, ` + app
	)
	for name, c := range map[string]struct {
		level             Level
		spec, file, cause string
	}{
		"autopilot allows the node's logs": {Autopilot, logs, "", ""},
		"baseline does not":                {Baseline, logs, "", "violates pod-security-baseline: hostPath volumes"},
		"a match covers that":              {Baseline, logs, file("", "", logs), ""},
		"baseline allows root":             {Baseline, app, "", ""},
		"restricted does not":              {Restricted, app, "", "violates pod-security-restricted: runAsNonRoot"},
		"a match covers that too":          {Restricted, app, file("", "", app), ""},

		"a name allows CSI as on GKE": {Autopilot, `hostPID: true, volumes: [{name: v, csi: {}}], ` + app, file(hostNamespaces, "", `hostPID: true, volumes: [{name: v}], `+app), ""},

		"the pod's host namespaces do not cover a container's": {
			Baseline, `hostPID: true, containers: [{name: c, image: a, hostCgroupNamespace: true}]`,
			file(hostNamespaces, "", `hostPID: true, containers: [{name: c, image: a}]`), "needs host-cgroup-namespace",
		},

		"a match does not cover SELinux":  {Baseline, superType, file(capabilities, "", app), "needs selinux-options"},
		"nor seccomp":                     {Restricted, unconfined, file(hostPorts, "", app), "needs unconfined-seccomp"},
		"nor a probe's host":              {Baseline, probeHost, file("", "", app), "needs probe-host"},
		"its own exemption does":          {Baseline, superType, file("", "allowlistsync.io/exemptions: selinux-options", app), ""},
		"but no other's":                  {Baseline, superType, file("", "allowlistsync.io/exemptions: probe-host", app), "needs selinux-options"},
		"nor one in GKE's field":          {Baseline, superType, file("selinux-options", "", app), "annotations[allowlistsync.io/exemptions]"},
		"privilege covers them":           {Baseline, superType, file(privilege, "", app), ""},
		"so do host namespaces":           {Baseline, unconfined, file(hostNamespaces, "", app), ""},
		"and hostPath":                    {Baseline, probeHost, file(hostPaths, "", app), ""},
		"but not what GKE itself refuses": {Baseline, sysctl, file(privilege, "", app), "needs unsafe-sysctls"},
		"which has an exemption here":     {Autopilot, sysctl, file("", "allowlistsync.io/exemptions: unsafe-sysctls", app), ""},
	} {
		t.Run(name, func(t *testing.T) {
			ns := granted
			ns.Level = c.level
			assertVerdict(t, set(t, cmp.Or(c.file, "{}")).Decide(pod(t, "spec: {"+c.spec+"}"), ns, today), c.cause)
		})
	}
}

// Any matching allowlist covers these. That is right only for what the format bounds, or what restricted adds.
func TestANewCheckOfPodSecurityIsDecidedOn(t *testing.T) {
	var covered []psa.CheckID
	for _, check := range psa.DefaultChecks() {
		own := slices.ContainsFunc(slices.Concat(gkeConstraints, indescribable), func(c constraint) bool { return slices.Contains(c.replaces, check.ID) })
		if !own && check.Level == psaapi.LevelBaseline {
			covered = append(covered, check.ID)
		}
	}
	assert.ElementsMatch(t, []psa.CheckID{"appArmorProfile", "capabilities_baseline", "hostPathVolumes"}, covered)
}

func TestAVolumeTypeFromANewerKubernetesIsNoEmptyDir(t *testing.T) {
	var object corev1.Pod
	require.NoError(t, yaml.Unmarshal([]byte(`spec: {containers: [{}], volumes: [{name: v, future: {}}]}`), &object))
	assertVerdict(t, decide(set(t), NewDefaultedPod(&object)), `volume "v" is of type unknown`)
}

const digest = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

func TestMatchingAContainer(t *testing.T) {
	const (
		hook          = `lifecycle: {preStop: {exec: {command: [x]}}}`
		pinned        = `env: [{name: A, value: x}]`
		source        = `envFrom: [{secretRef: {name: s}}]`
		bidirectional = `volumeMounts: [{name: v, mountPath: /v, readOnly: true, mountPropagation: Bidirectional}]`
	)
	// field is where they differ, if they do.
	for name, c := range map[string]struct{ asked, allowed, field string }{
		"any tag":                     {`image: "r.example:5000/a:1"`, `image: "r.example:5000/a"`, ""},
		"the same tag":                {`image: "a:1"`, `image: "a:1"`, ""},
		"another tag":                 {`image: "a:2"`, `image: "a:1"`, "image"},
		"a digest behind the tag":     {`image: "a:1@sha256:` + strings.Repeat("f", 64) + `"`, `image: "a:1"`, "image"},
		"a listed digest":             {`image: "mirror.example/x@sha256:` + digest + `"`, `image: registry.example/a`, ""},
		"no normalising":              {`image: "docker.io/library/a"`, `image: a`, "image"},
		"a pattern":                   {`image: "a:1"`, `image: "^a$"`, ""},
		"a bare bar, at the start":    {`image: "a-evil"`, `image: "^a|b$"`, "image"},
		"a bare bar, at the end":      {`image: "evil-b"`, `image: "^a|b$"`, "image"},
		"the longer alternative":      {`image: "ab"`, `image: "^a|ab$"`, ""},
		"one anchor is a literal":     {`image: "ab"`, `image: "^a.*"`, "image"},
		"either case":                 {`image: "registry.example/ab"`, `image: "^(?i)REGISTRY.EXAMPLE/AB$"`, ""},
		"no image at all":             {`image: ""`, `args: []`, "image"},
		"some of the arguments":       {`image: a, args: [y1, "$(X)"]`, `image: a, args: ["$(X)", z, "^y[0-9]$"]`, ""},
		"a second line":               {`image: a, args: ["x\nevil"]`, `image: a, args: ["^x.*$"]`, "args"},
		"an omitted list":             {`image: a, args: [x]`, `image: a`, "args"},
		"no command":                  {`image: a`, `image: a, command: [x]`, "command"},
		"no pattern in a command":     {`image: a, command: [x]`, `image: a, command: ["^.*$"]`, "command"},
		"a hook left out":             {`image: a`, `image: a, ` + hook, ""},
		"a hook of its own":           {`image: a, ` + hook, `image: a`, "lifecycle.preStop.exec.command"},
		"any value":                   {`image: a, ` + pinned, `image: a, env: [{name: A}]`, ""},
		"the demanded value":          {`image: a, ` + pinned, `image: a, env: [{name: A, value: z}, {name: A, value: x}]`, ""},
		"another value":               {`image: a, env: [{name: A, value: z}]`, `image: a, ` + pinned, "env[A]"},
		"a value from elsewhere":      {`image: a, env: [{name: A, valueFrom: {secretKeyRef: {key: k}}}]`, `image: a, ` + pinned, "env[A]"},
		"a value set twice":           {`image: a, env: [{name: A, value: x}, {name: A, value: z}]`, `image: a, ` + pinned, "env[A]"},
		"a value beats a pattern":     {`image: a, env: [{name: A, value: z}]`, `image: a, env: [{name: "^.*$"}, {name: A, value: x}]`, "env[A]"},
		"a variable left out":         {`image: a`, `image: a, ` + pinned, ""},
		"left to envFrom":             {`image: a, ` + source, `image: a, ` + pinned + `, ` + source, "env[A]"},
		"set beside envFrom":          {`image: a, ` + pinned + `, ` + source, `image: a, ` + pinned + `, ` + source, ""},
		"a Secret is no ConfigMap":    {`image: a, ` + source, `image: a, envFrom: [{configMapRef: {name: s}}]`, "envFrom"},
		"no pattern in envFrom":       {`image: a, ` + source, `image: a, envFrom: [{secretRef: {name: "^.*$"}}]`, "envFrom"},
		"other probes and ports":      {`image: a, livenessProbe: {httpGet: {port: 1}}, ports: [{containerPort: 1}]`, `image: a`, ""},
		"more drops":                  {`image: a, securityContext: {capabilities: {drop: [A, B]}}`, `image: a, securityContext: {capabilities: {add: [C], drop: [A]}}`, ""},
		"dropping ALL":                {`image: a, securityContext: {capabilities: {drop: [ALL]}}`, `image: a, securityContext: {capabilities: {drop: [A, all]}}`, ""},
		"dropping all":                {`image: a, securityContext: {capabilities: {drop: [all]}}`, `image: a, securityContext: {capabilities: {drop: [A, ALL]}}`, ""},
		"dropping less than ALL":      {`image: a, securityContext: {capabilities: {drop: [A]}}`, `image: a, securityContext: {capabilities: {drop: [ALL]}}`, "securityContext.capabilities.drop"},
		"the default profile":         {`image: a, securityContext: {appArmorProfile: {type: RuntimeDefault}}`, `image: a`, ""},
		"any profile":                 {`image: a, securityContext: {appArmorProfile: {type: Localhost}}`, `image: a, securityContext: {appArmorProfile: {type: Unconfined}}`, ""},
		"no profile":                  {`image: a`, `image: a, securityContext: {appArmorProfile: {type: RuntimeDefault}}`, "securityContext.appArmorProfile"},
		"a narrower mount":            {`image: a, volumeMounts: [{name: v, mountPath: /v, readOnly: true, subPath: s}]`, `image: a, volumeMounts: [{name: v, mountPath: /v}]`, ""},
		"Bidirectional, if writable":  {`image: a, ` + bidirectional, `image: a, volumeMounts: [{name: v, mountPath: /v}]`, ""},
		"Bidirectional, if read-only": {`image: a, ` + bidirectional, `image: a, volumeMounts: [{name: v, mountPath: /v, readOnly: true}]`, "volumeMounts[v]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := set(t, `{metadata: {name: x}, exemptions: [autogke-disallow-hostnamespaces], containerImageDigests: [{containerName: entry, imageDigests: ["`+digest+`"]}],
				matchingCriteria: {hostPID: true, containers: [{name: entry, `+c.allowed+`}]}}`)
			if c.field != "" {
				c.field = "differs in 1 field:\n  containers[c]." + c.field + ":"
			}
			assertVerdict(t, decide(s, pod(t, `spec: {hostPID: true, containers: [{name: c, `+c.asked+`}]}`)), c.field)
		})
	}
}

func TestMatchingAPod(t *testing.T) {
	const (
		one        = `containers: [{name: c, image: a}]`
		unconfined = `annotations: {container.apparmor.security.beta.kubernetes.io/c: unconfined}`
	)
	for name, c := range map[string]struct{ metadata, asked, allowed, top, cause string }{
		"a container moves over":     {"", `containers: [{name: c, image: a}, {name: d, image: b}]`, `containers: [{name: e, image: "^.$"}, {name: f, image: a}]`, "", ""},
		"two share no entry":         {"", `containers: [{name: c, image: a}, {name: d, image: a}]`, one, "", "no container left"},
		"init is its own list":       {"", one + `, initContainers: [{name: d, image: b}]`, `containers: [{name: c, image: a}, {name: d, image: b}]`, "", "initContainers[d]"},
		"label demands names":        {`labels: {cloud.google.com/matching-allowlist: x}`, one, `containers: [{name: other, image: a}]`, "", "containers[c].name"},
		"label of another":           {`labels: {cloud.google.com/matching-allowlist: z}`, one, `containers: [{name: other, image: a}]`, "", ""},
		"AppArmor annotation":        {unconfined, one, one, "", "appArmorProfile"},
		"annotation, pod-wide entry": {unconfined, one, one + `, securityContext: {appArmorProfile: {type: Unconfined}}`, "", ""},
		"old enough":                 {"", one, one, `minGKEVersion: 1.32.1-gke.999`, ""},
		"too new":                    {"", one, one, `minGKEVersion: 1.32.2-gke.0`, "minGKEVersion"},
		"unreadable version":         {"", one, one, `minGKEVersion: latest`, "minGKEVersion"},
		"missing exemption":          {"", `containers: [{name: c, image: a, ports: [{containerPort: 1, hostPort: 1}]}]`, one, "", "needs autogke-no-host-port"},
	} {
		t.Run(name, func(t *testing.T) {
			s := set(t, `{metadata: {name: x}, exemptions: [autogke-disallow-hostnamespaces], matchingCriteria: {hostPID: true, `+c.allowed+`}, `+c.top+`}`)
			assertVerdict(t, decide(s, pod(t, `{metadata: {`+c.metadata+`}, spec: {hostPID: true, `+c.asked+`}}`)), c.cause)
		})
	}
}

func TestMatchingAVolume(t *testing.T) {
	const (
		byName, needsExemption = `{name: v}`, "needs volume-types"
		executable             = `items: [{key: k, path: p, mode: 0755}]`
	)
	token := func(extra string) string {
		return `{name: kube-api-access-x, projected: {sources: [{serviceAccountToken: {path: token}}, {configMap: {name: kube-root-ca.crt}},
			{downwardAPI: {items: [{path: namespace}]}}, ` + extra + `]}}`
	}
	for name, c := range map[string]struct{ asked, allowed, annotations, cause string }{
		"emptyDir by name":            {byName, byName, "", ""},
		"Secret by name":              {`{name: v, secret: {defaultMode: 0400}}`, byName, "", ""},
		"ConfigMap by name":           {`{name: v, configMap: {name: m}}`, byName, "", ""},
		"hostPath by name":            {`{name: v, hostPath: {path: /}}`, byName, "allowlistsync.io/exemptions: volume-types", "volumes[v]: pod hostPath"},
		"emptyDir as hostPath":        {`{name: v, emptyDir: {}}`, `{name: v, hostPath: {path: /}}`, "", "volumes[v]: pod emptyDir"},
		"an image by name":            {`{name: v, image: {reference: evil}}`, byName, "", needsExemption},
		"CSI by name":                 {`{name: v, csi: {driver: d}}`, byName, "", needsExemption},
		"an inline claim by name":     {`{name: v, ephemeral: {}}`, byName, "", needsExemption},
		"CSI with the exemption":      {`{name: v, csi: {driver: d}}`, byName, "allowlistsync.io/exemptions: volume-types", ""},
		"an executable Secret":        {`{name: v, secret: {` + executable + `}}`, byName, "", needsExemption},
		"an executable projection":    {`{name: v, projected: {sources: [{configMap: {` + executable + `}}]}}`, byName, "", needsExemption},
		"an executable annotation":    {`{name: v, downwardAPI: {items: [{path: p, mode: 0500}]}}`, byName, "", needsExemption},
		"an executable item":          {`{name: v, configMap: {` + executable + `}}`, `{name: v, configMap: {}}`, "", "it has executable files"},
		"one that the entry allows":   {`{name: v, configMap: {` + executable + `}}`, `{name: v, configMap: {defaultMode: 0755}}`, "", ""},
		"an item that is only secret": {`{name: v, configMap: {items: [{key: k, path: p, mode: 0400}]}}`, `{name: v, configMap: {}}`, "", ""},

		"the token":                {token(""), "", "", ""},
		"OpenShift's token":        {token(`{configMap: {name: openshift-service-ca.crt, items: [{key: service-ca.crt, path: service-ca.crt}]}}`), "", "", ""},
		"a token with a bundle":    {token(`{clusterTrustBundle: {path: bundle}}`), "", "", ""},
		"a token with a ConfigMap": {token(`{configMap: {name: mine}}`), "", "", "volumes[kube-api-access-x]"},
		"all of OpenShift's name":  {token(`{configMap: {name: openshift-service-ca.crt}}`), "", "", "volumes[kube-api-access-x]"},
		"a token in name only":     {`{name: kube-api-access-x, secret: {}}`, "", "", "volumes[kube-api-access-x]"},
	} {
		t.Run(name, func(t *testing.T) {
			const rest = `hostPID: true, containers: [{name: c, image: a}], volumes: `
			s := set(t, `{metadata: {name: x, annotations: {`+c.annotations+`}}, exemptions: [autogke-disallow-hostnamespaces], matchingCriteria: {`+rest+`[`+c.allowed+`]}}`)
			assertVerdict(t, decide(s, pod(t, `spec: {`+rest+`[`+c.asked+`]}`)), c.cause)
		})
	}
}

func TestMirrors(t *testing.T) {
	mirrors, err := ParseMirrors([]string{"mirror.example/hub/=docker.io", "mirror.example=quay.example", "one.example/agent=quay.example/agent"})
	require.NoError(t, err)
	for name, c := range map[string]struct{ asked, allowed, cause string }{
		"under the prefix":       {"mirror.example/agent:1", "quay.example/agent", ""},
		"with its tag":           {"mirror.example/agent:1", "quay.example/agent:1", ""},
		"with another tag":       {"mirror.example/agent:2", "quay.example/agent:1", "image"},
		"by a pattern":           {"mirror.example/agent:1", `^quay\.example/agent:\d$`, ""},
		"by its own name":        {"mirror.example/agent:1", "mirror.example/agent", ""},
		"the longer prefix":      {"mirror.example/hub/vendor/agent", "docker.io/vendor/agent", ""},
		"and only that":          {"mirror.example/hub/vendor/agent", "quay.example/hub/vendor/agent", "image"},
		"as a chart writes it":   {"mirror.example/hub/library/agent:1", "agent:1", ""},
		"one repository":         {"one.example/agent:1", "quay.example/agent", ""},
		"no part of a segment":   {"one.example/agent-evil", "quay.example/agent-evil", "image"},
		"no part of a host":      {"mirror.example.evil/agent", "^quay.*/agent$", "image"},
		"not on another port":    {"mirror.example:5000/agent", "^quay.*/agent$", "image"},
		"not in the other sense": {"quay.example/agent", "mirror.example/agent", "image"},
	} {
		t.Run(name, func(t *testing.T) {
			a := parse(t, `{metadata: {name: x}, exemptions: [autogke-disallow-hostnamespaces], matchingCriteria: {hostPID: true, containers: [{name: c, image: '`+c.allowed+`'}]}}`)
			assertVerdict(t, decide(NewSet([]*Allowlist{a}, Cluster{Mirrors: mirrors}), pod(t, `spec: {hostPID: true, containers: [{name: c, image: "`+c.asked+`"}]}`)), c.cause)
		})
	}
	for _, value := range []string{"a.example", "=a.example", "https://a.example=b.example", "a.example/*=b.example", "a.example/x:1=b.example"} {
		_, err := ParseMirrors([]string{value})
		assert.ErrorContains(t, err, "write PREFIX=UPSTREAM", value)
	}
}

func TestARefusalExplainsItself(t *testing.T) {
	verdict := decide(set(t,
		`{metadata: {name: a-stranger}, exemptions: [autogke-disallow-privilege], matchingCriteria: {containers: [{name: agent, image: other}]}}`,
		`{metadata: {name: b-older}, matchingCriteria: {containers: [{name: agent, image: agent, command: [old]}]}}`,
		`{metadata: {name: c-newer}, exemptions: [autogke-disallow-privilege], matchingCriteria: {volumes: [{name: v, hostPath: {path: /var/log}}],
		  containers: [{name: agent, image: agent, env: [{name: A, value: hidden}], securityContext: {privileged: true}}]}}`,
	), pod(t, `spec: {volumes: [{name: v, hostPath: {path: /etc}}],
		containers: [{name: agent, image: "agent:2", env: [{name: TOKEN, value: secret}], securityContext: {privileged: true}}]}`))
	assert.Equal(t, []string{
		`violates autogke-disallow-privilege: privileged: container "agent" must not set securityContext.privileged=true`,
		`violates pod-security-baseline: hostPath volumes: volume "v"`,
		`the nearest allowlist, c-newer, differs in 2 fields:`,
		`  containers[agent].env: pod "TOKEN", allowlist ["A"]`,
		`  volumes[v]: pod hostPath "/etc", allowlist [hostPath "/var/log"]`,
	}, verdict.Explain())
}

func TestTwoAllowlistsDoNotAddUp(t *testing.T) {
	assertVerdict(t, decide(set(t,
		`{metadata: {name: a}, exemptions: [autogke-disallow-hostnamespaces], matchingCriteria: {hostPID: true, containers: [{name: c, image: a}]}}`,
		`{metadata: {name: b}, exemptions: [autogke-disallow-hostnamespaces], matchingCriteria: {hostPID: true, containers: [{name: d, image: b}]}}`,
	), pod(t, `spec: {hostPID: true, containers: [{name: c, image: a}, {name: d, image: b}]}`)), "no container left")
}

func TestAStatefulSetsPodsHaveItsClaims(t *testing.T) {
	w, err := ReadWorkload(schema.GroupKind{Group: "apps", Kind: "StatefulSet"}, []byte(`{"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}], "template": {}}}`))
	require.NoError(t, err)
	assert.Equal(t, "persistentVolumeClaim", NewPod(w.Template).volumes[0].kind)
}
