package scenarios

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

// namespace makes one that no other scenario uses. It is enforced, with those labels and grants.
func (s *scenario) namespace(grants string, labels ...string) string {
	object := &corev1.Namespace{
		GenerateName: "team-", Labels: map[string]string{v1.ModeLabel: "enforce"}, Annotations: map[string]string{v1.GrantsAnnotation: grants},
	}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		object.Labels[v1.KeyPrefix+key] = value
	}
	s.create(object)
	require.NoError(s, s.stack.CreateNamespace(s.ctx, object.Name, "", ""))
	return object.Name
}

func TestAGrantHoldsInOneNamespace(t *testing.T) {
	s := startEnforcing(t)
	s.provide("a")
	ops, tenant := s.namespace("other"), s.namespace("")

	err := s.try(harness.Pod(ops, "p", "one"))
	assertRefused(t, err, "has not been granted it")
	manifest := filepath.Join(t.TempDir(), "workload.yaml")
	require.NoError(t, os.WriteFile(manifest, []byte(workload("apps/v1", "DaemonSet")), 0o600))
	assert.Contains(t, s.plugin(1, "check", "-f", manifest, "-n", ops), "has not been granted it")

	command := regexp.MustCompile(`can run: kubectl (.*)`).FindStringSubmatch(err.Error())[1]
	s.kubectl("", strings.Fields(strings.ReplaceAll(command, "'", ""))...)
	require.NoError(t, s.try(harness.Pod(ops, "p", "one")), "a new grant holds at once")
	s.plugin(0, "check", "-f", manifest, "-n", ops)
	s.refuses(harness.Pod(tenant, "p", "one"), "has not been granted it")

	s.kubectl("", "annotate", "namespace", ops, v1.GrantsAnnotation+"-")
	s.comesToRefuse(harness.Pod(ops, "p", "one"), "has not been granted it")
}

func TestAFilesOwnScope(t *testing.T) {
	s := startEnforcing(t)
	ops := s.namespace("")
	s.bucket.Put("a.yaml", annotated("a", "one", "allowlistsync.io/namespaces: "+ops))
	s.install("s", "a.yaml")
	require.NoError(t, s.try(harness.Pod(ops, "p", "one")))
	s.refuses(harness.Pod(enforced, "p", "one"), "its file limits it to other namespaces")

	s.bucket.Put("a.yaml", annotated("a", "one", "allowlistsync.io/namespace: "+ops))
	assert.Contains(t, entry(s.syncNow("s"), "a.yaml").LastError, `"allowlistsync.io/namespace" is unknown`)
	s.refuses(harness.Pod(enforced, "p", "one"), "its file limits it to other namespaces")

	// The last good version keeps its scope through a restart, and gets it back after an edit.
	s.stopManager()
	s.startManager()
	require.NoError(t, s.manager.WaitUntilSyncing(s.ctx))
	edit(s, s.allowlist("a"), func(a *v1.WorkloadAllowlist) { delete(a.Annotations, v1.NamespacesAnnotation) })
	s.eventually(func(t *assert.CollectT) { assert.Equal(t, ops, s.allowlist("a").Annotations[v1.NamespacesAnnotation]) })
}

func TestAnAllowlistExpiresWithoutASync(t *testing.T) {
	s := startEnforcing(t)
	expires := time.Now().Add(5 * time.Second).UTC().Truncate(time.Second)
	s.bucket.Put("a.yaml", annotated("a", "one", "allowlistsync.io/expires: "+expires.Format(time.RFC3339)))
	object := s.install("s", "a.yaml")
	assert.Equal(t, expires, entry(object, "a.yaml").Expires.UTC())
	assert.Equal(t, "1 file installed, first expiry "+expires.Format(time.RFC3339), condition(object, v1.ConditionReady).Message)

	s.comesToRefuse(harness.Pod(enforced, "p", "one"), "it expired at")
	assert.False(t, time.Now().Before(expires), "it admitted the pod until then")
	assert.Contains(t, s.plugin(0, "status"), "expired at "+expires.Format(time.RFC3339))
}

func TestLevels(t *testing.T) {
	s := startEnforcing(t)
	superType := func(namespace string) *corev1.Pod {
		pod := ordinaryPod(namespace, "p")
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{SELinuxOptions: &corev1.SELinuxOptions{Type: "spc_t"}}
		return pod
	}
	s.refuses(superType(enforced), "violates selinux-options")
	require.NoError(t, s.try(superType(s.namespace("", "level=autopilot"))))
	s.refuses(ordinaryPod(s.namespace("", "level=restricted"), "p"), "violates pod-security-restricted")
	require.NoError(t, s.try(harness.Pod(s.namespace("", "mode=off"), "p", "one")))

	// Labels that are older than the policy on them.
	misspelt := s.namespace("", "mode=Warn", "level=Autopilot")
	s.refuses(ordinaryPod(misspelt, "p"), "violates pod-security-restricted")

	name := metav1.ObjectMeta{Name: "allowlistsync-namespaces"}
	require.NoError(t, s.stack.CheckNamespaceLabels(s.ctx))
	t.Cleanup(func() {
		for _, object := range []client.Object{&registrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name}, &registrationv1.ValidatingAdmissionPolicy{ObjectMeta: name}} {
			require.NoError(t, s.stack.Client.Delete(context.Background(), object))
		}
	})
	for _, label := range []string{"mode=Enforce", "level=privileged", "workloads="} {
		s.eventually(func(t *assert.CollectT) {
			_, err := s.stack.Kubectl("", "label", "namespace", misspelt, v1.KeyPrefix+label, "--overwrite", "--dry-run=server")
			assert.ErrorContains(t, err, "must be one of")
		})
	}
	s.kubectl("", "label", "namespace", misspelt, "allowlistsync.io/level=baseline", "other=label", "--overwrite")
}

func TestInjectedPartsAndMirrors(t *testing.T) {
	s := startEnforcing(t, "--image-mirror=mirror.example=registry.example")
	s.put("all/agent.yaml", "agent", "registry.example/agent")
	s.bucket.Put("all/mesh.yaml", `{apiVersion: auto.gke.io/v1, kind: WorkloadAllowlist, metadata: {name: mesh, annotations: {allowlistsync.io/injected: "true"}},
exemptions: [autogke-default-linux-capabilities], matchingCriteria: {volumes: [{name: token}], containers: [
  {name: proxy, image: registry.example/mesh, securityContext: {capabilities: {add: [NET_ADMIN]}}},
  {name: any, env: [{name: CLOUD_ROLE}], volumeMounts: [{name: token, mountPath: /token}]}]}}`)
	s.install("s", "all/*")
	namespace := s.namespace("*")
	mutated := func(pod *corev1.Pod) *corev1.Pod {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "proxy", Image: "mirror.example/mesh:1", SecurityContext: &corev1.SecurityContext{
			Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"NET_ADMIN"}},
		}})
		for i := range pod.Spec.Containers {
			pod.Spec.Containers[i].Env = []corev1.EnvVar{{Name: "CLOUD_ROLE", Value: "reader"}}
			pod.Spec.Containers[i].VolumeMounts = []corev1.VolumeMount{{Name: "token", MountPath: "/token"}}
		}
		pod.Spec.Volumes = []corev1.Volume{{Name: "token", Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Audience: "cloud", Path: "token"}}},
		}}}
		return pod
	}
	require.NoError(t, s.try(mutated(harness.Pod(namespace, "agent", "mirror.example/agent:1"))))
	s.refuses(mutated(harness.Pod(namespace, "other", "mirror.example/other:1")), "violates autogke-disallow-privilege")

	s.create(mutated(ordinaryPod(namespace, "app")))
	exec := func(container string) error {
		return kubernetes.NewForConfigOrDie(s.stack.Config).CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Name("app").
			SubResource("exec").Param("container", container).Do(s.ctx).Error()
	}
	require.ErrorContains(t, exec("proxy"), "the allowlist mesh admits the container proxy with no-connect")
	require.ErrorContains(t, exec("agent"), letThrough)
}

func TestLabellingANamespaceWarnsOfItsPods(t *testing.T) {
	s := startEnforcing(t)
	s.provide("a")
	namespace := s.namespace("", "mode=off")
	for name, image := range map[string]string{"agent-1": "one", "agent-2": "one", "stranger": "two"} {
		s.create(harness.Pod(namespace, name, image))
	}
	s.create(ordinaryPod(namespace, "app"))
	change := func(verb, pair string) string {
		return s.printed("", verb, "namespace", namespace, pair, "--overwrite")
	}

	out := change("label", "allowlistsync.io/mode=enforce")
	assert.Contains(t, out, "Warning: 3 running pods in the namespace "+namespace+" would be refused if created again at the level baseline")
	assert.Contains(t, out, "Warning: agent-1 and 1 other pod: the allowlist a would match, but this namespace has not been granted it")
	assert.Contains(t, out, "Warning: stranger: violates autogke-disallow-privilege")

	out = change("annotate", "allowlistsync.io/allowlists=a,*-v2")
	assert.Contains(t, out, `an item grants nothing: "*-v2" is no name`)
	assert.Contains(t, out, "Warning: 1 running pod ")
	assert.Contains(t, change("label", "allowlistsync.io/level=restricted"), "Warning: app: violates pod-security-restricted")
	assert.NotContains(t, change("label", "other=label"), "Warning")
	assert.NotContains(t, change("label", "allowlistsync.io/mode=off"), "Warning")
}

func TestAForgedReviewNamesNoPods(t *testing.T) {
	s := startEnforcing(t)
	victim := s.namespace("", "mode=off")
	s.create(harness.Pod(victim, "secret-agent", "one"))
	review := `{"request": {"kind": {"kind": "Namespace"}, "operation": "UPDATE", "object": {"metadata": {"name": "` + victim + `", "uid": "a-guess"}}}}`
	forger := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	answer, err := forger.Post("https://"+s.manager.Webhook+"/warn", "application/json", strings.NewReader(review))
	require.NoError(t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	require.NoError(t, err)
	assert.Contains(t, string(body), "there is no namespace with that name and UID")
	assert.NotContains(t, string(body), "secret-agent")
}
