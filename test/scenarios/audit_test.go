package scenarios

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

// team returns a namespace whose workloads are deleted afterwards.
func (s *scenario) team(grants string, labels ...string) string {
	name := s.namespace(grants, labels...)
	s.Cleanup(func() { s.kubectl("", "delete", "daemonsets,deployments,replicasets,pods", "--all", "-n", name) })
	return name
}

// replicas makes pods as a controller would have.
func (s *scenario) replicas(namespace, ownerKind, owner, image string, n int) {
	for range n {
		pod := harness.Pod(namespace, "", image)
		pod.GenerateName, pod.Labels = owner+"-", map[string]string{"pod-template-hash": "5d9c"}
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: ownerKind, Name: owner, UID: "uid", Controller: new(true)}}
		s.create(pod)
	}
}

func TestAudit(t *testing.T) {
	s := start(t)
	s.bucket.Put("v/agent.yaml", annotated("agent", "one", "allowlistsync.io/expires: "+time.Now().AddDate(0, 0, 3).Format(time.DateOnly)))
	s.put("v/retired.yaml", "retired", "old")
	s.install("s", "v/*")
	team := s.team("agent,retired", "mode=off")
	// The pods show what the template does not.
	s.kubectl(workload("apps/v1", "DaemonSet"), "apply", "-n", team, "-f", "-")
	s.replicas(team, "DaemonSet", "w", "rewritten", 2)
	s.replicas(team, "ReplicaSet", "web-5d9c", "one", 3)
	s.kubectl(workload("apps/v1", "Deployment"), "apply", "-n", team, "-f", "-")
	s.create(ordinaryPod(team, "plain"))

	out := strings.ReplaceAll(s.plugin(1, "audit", "-n", team), team, "team")
	assert.Regexp(t, `^daemonset/team/w \(2 pods\): refused if the namespace were enforced
(  .*\n)+    containers\[agent\].image: pod "rewritten", allowlist "\w+"
deployment/team/w \(0 pods\): admitted by agent
deployment/team/web \(3 pods\): admitted by agent
allowlist/retired: unused in team
allowlist/agent: expires \S+, and admits 2 workloads
4 workloads: 1 refused, 2 admitted by an allowlist, 1 in need of none
error: 1 of 4 workloads would be refused
$`, out)
	assert.Contains(t, s.plugin(1, "audit", "-n", team, "--level=restricted"), "pod/"+team+"/plain (1 pod): refused")

	// A template that no pod has yet is what a restart would bring.
	s.kubectl("", "delete", "pods", "--all", "-n", team)
	s.replicas(team, "DaemonSet", "w", "one", 1)
	s.kubectl("", "set", "image", "daemonset/w", "agent=next", "-n", team)
	s.plugin(0, "audit", "-n", team)
	s.kubectl("", "patch", "daemonset/w", "-n", team, "--subresource=status", "-p", `{"status": {"currentNumberScheduled": 1}}`)
	assert.Contains(t, s.plugin(1, "audit", "-n", team), `pod "next"`)
}

func TestAnAllowlistThatClosesAPodIsNotUnused(t *testing.T) {
	s := start(t)
	s.bucket.Put("v/a.yaml", annotated("a-open", "one", `autopilot.gke.io/no-connect: "false"`))
	s.put("v/b.yaml", "b-closed", "one")
	s.put("v/c.yaml", "c-spare", "one")
	s.install("s", "v/*")
	team := s.team("*")
	s.replicas(team, "DaemonSet", "w", "one", 1)
	assert.Contains(t, s.plugin(0, "audit", "-n", team, "--suggest"), "allowlists=a-open,b-closed'")
}

func TestAuditNeverReportsWhatItDidNotSee(t *testing.T) {
	s := start(t)
	s.provide("a")
	team := s.team("*")
	s.api.Stop()
	var err error
	s.api, err = harness.StartProxy(s.stack.Config)
	require.NoError(t, err)
	kubeconfig, err := s.stack.WriteKubeconfig(s.api.Config)
	require.NoError(t, err)
	for _, resource := range []string{"pods", "cronjobs", "rollouts", "namespaces", "workloadallowlists"} {
		s.api.Intercept(func(c harness.Call) harness.APIFault {
			return map[string]harness.APIFault{resource: {Status: http.StatusForbidden}}[c.Resource]
		})
		for _, more := range []string{"--suggest", "--suggest=false"} {
			out := s.plugin(2, "audit", "-n", team, "--kubeconfig", kubeconfig, more)
			assert.Contains(t, out, "injected Forbidden")
			assert.NotRegexp(t, "unused|kubectl annotate|(?m)^0 workloads", out)
		}
	}
	assert.Contains(t, s.plugin(2, "audit", "-n", "misspelt"), "not found")
}

func TestAPodWithMalformedTextHidesNoOtherFromAudit(t *testing.T) {
	s := start(t)
	team := s.team("", "mode=off")
	// The client sends protobuf, in which the API server takes any bytes.
	odd := ordinaryPod(team, "odd")
	odd.Spec.Volumes = []corev1.Volume{{Name: "v", CSI: &corev1.CSIVolumeSource{Driver: "d", VolumeAttributes: map[string]string{"\xfe": "a", "\xff": "b"}}}}
	s.create(odd)
	s.create(harness.Pod(team, "privileged", "one"))

	out := s.plugin(2, "audit", "-n", team)
	assert.Contains(t, out, "pod/"+team+"/privileged (1 pod): refused")
	assert.Regexp(t, "pod/"+team+"/odd: .*invalid UTF-8", out)
}

func TestWhatAuditSuggestsKeepsThePodsAdmitted(t *testing.T) {
	s := prepareEmpty(t)
	require.NoError(t, s.stack.Install())
	s.startManager()
	s.put("v/a.yaml", "a", "one")
	s.put("v/b.yaml", "b", "two")
	// Versions with no levels let a name stand for any volume.
	s.bucket.Put("v/c.yaml", harness.Allowlist("c", "three")+"  volumes: [{name: v}]\n")
	s.install("s", "v/*")
	ungranted, wide, lax, idle := s.namespace(""), s.namespace("*"), s.namespace(""), s.namespace("a")
	withDriver := harness.Pod(lax, "p", "three")
	withDriver.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: "d"}}}}
	matched := []*corev1.Pod{harness.Pod(ungranted, "p", "one"), harness.Pod(ungranted, "q", "two"), harness.Pod(wide, "p", "two"), withDriver}
	for _, pod := range matched {
		s.create(pod.DeepCopy())
	}
	s.replicas(wide, "DaemonSet", "new", "unknown", 2)

	script := s.plugin(1, "audit", "-A", "--suggest")
	assert.Contains(t, script, "namespace "+ungranted+" --overwrite 'allowlistsync.io/allowlists=a,b'\n")
	assert.Contains(t, script, "namespace "+wide+" --overwrite 'allowlistsync.io/allowlists=b'\n")
	assert.Contains(t, script, "namespace "+idle+" allowlistsync.io/allowlists-\n")
	shell := func(script string) string {
		cmd := s.stack.Command("sh", "-e", "-c", "PATH="+s.stack.Assets+":$PATH\n"+script)
		out, err := harness.Run(cmd)
		require.NoError(t, err)
		return out
	}
	shell(regexp.MustCompile(`(?m)^error: .*`).ReplaceAllString(script, ""))
	generate := regexp.MustCompile(`# daemonset/` + wide + `/new needs a new file:\n#   (.*)`).FindStringSubmatch(script)
	require.NotNil(t, generate, script)
	s.bucket.Put("v/new.yaml", shell(generate[1]))
	s.syncNow("s")

	assert.Contains(t, s.plugin(0, "audit", "-A", "--suggest"), "as narrow as they can be")
	s.stopManager()
	s.enforce()
	for _, pod := range append(matched, harness.Pod(wide, "p", "unknown")) {
		pod.Name = "again"
		assert.NoError(t, s.try(pod))
	}
}

func TestDiffShowsWhoWouldLoseAdmission(t *testing.T) {
	s := start(t)
	s.provide("a")
	team := s.team("a")
	s.replicas(team, "DaemonSet", "agent", "one:1", 2)
	s.replicas(team, "DaemonSet", "current", "one:2", 1)
	s.replicas(team, "DaemonSet", "refused-already", "other", 1)
	dir := t.TempDir()
	for file, image := range map[string]string{"old.yaml": "one", "new.yaml": "one:2"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(harness.Allowlist("a", image)), 0o600))
	}
	out := s.plugin(0, "diff", filepath.Join(dir, "old.yaml"), filepath.Join(dir, "new.yaml"), "--live", "-n", team)
	assert.Contains(t, out, "daemonset/"+team+"/agent: would be refused")
	assert.Contains(t, out, "This change is not wider. 1 running workload would lose admission.")
}

func TestDepsShowsWorkloads(t *testing.T) {
	s := start(t)
	s.provide("a")
	team := s.team("a")
	s.replicas(team, "ReplicaSet", "web-5d9c", "one", 2)
	s.create(harness.Pod(team, "bare", "one"))
	s.kubectl(strings.ReplaceAll(workload("apps/v1", "DaemonSet"), "app: DaemonSet", "cloud.google.com/matching-allowlist: absent"), "apply", "-n", team, "-f", "-")
	assert.Equal(t, fmt.Sprintf(`synchronizer/a (Ready)
└── allowlist/a  gs://allowlists/a.yaml
    ├── daemonset/%[1]s/w
    ├── deployment/%[1]s/web
    └── pod/%[1]s/bare
allowlist/absent (NotFound)
└── daemonset/%[1]s/w
`, team), s.plugin(0, "deps", "-n", team))
}
