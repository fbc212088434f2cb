package scenarios

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const enforced, warned = "enforced", "warned"

func startEnforcing(t *testing.T, flags ...string) *scenario {
	s := prepare(t, flags...)
	s.enforce()
	return s
}

// enforce starts the manager with its webhook in force.
func (s *scenario) enforce() {
	s.webhook = true
	s.startManager()
	for namespace, mode := range map[string]string{enforced: "enforce", warned: "warn", "default": "", harness.Namespace: ""} {
		require.NoError(s, stack.CreateNamespace(s.ctx, namespace, mode))
	}
	s.Cleanup(func() { require.NoError(s, stack.Unenforce(context.Background())) })
	require.NoError(s, stack.Enforce(s.ctx, s.manager.Webhook))
}

// try creates an object as a dry run.
func (s *scenario) try(object client.Object) error {
	return stack.Client.Create(s.ctx, object, client.DryRunAll)
}

// warnings applies a manifest, which must succeed, and returns what kubectl prints.
func (s *scenario) warnings(manifest string, args ...string) string {
	cmd := stack.Command(filepath.Join(stack.Assets, "kubectl"), append([]string{"apply", "-f", "-"}, args...)...)
	cmd.Stdin = strings.NewReader(manifest)
	out, err := cmd.CombinedOutput()
	require.NoError(s, err, "%s", out)
	return string(out)
}

const privilegedSpec = `spec: {tolerations: [{operator: Exists}], containers: [{name: agent, image: one, securityContext: {privileged: true}}]}`

func workload(apiVersion, kind string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: w}, spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, %s}}}`,
		apiVersion, kind, privilegedSpec)
}

func TestModes(t *testing.T) {
	s := startEnforcing(t)
	s.installArgo()
	s.provide("a")
	require.NoError(t, s.try(harness.Pod(enforced, "p", "one:1.0")))
	err := s.try(harness.Pod(enforced, "p", "two"))
	require.ErrorContains(t, err, "violates autogke-disallow-privilege")
	require.ErrorContains(t, err, `containers[agent].image: pod "two", allowlist "one"`)
	plain := harness.Pod(enforced, "p", "two")
	plain.Spec.Containers[0].SecurityContext = nil
	require.NoError(t, s.try(plain))

	s.kubectl("", "label", "namespace", harness.Namespace, "allowlistsync.io/mode=enforce", "--overwrite")
	for _, namespace := range []string{warned, "default", harness.Namespace} {
		require.NoError(t, s.try(harness.Pod(namespace, "p", "two")))
	}
	unknown := strings.NewReplacer("image: one", "image: two")
	assert.Contains(t, s.warnings(unknown.Replace(`{apiVersion: v1, kind: Pod, metadata: {name: p}, `+privilegedSpec+`}`), "-n", warned, "--dry-run=server"),
		"Warning: no allowlist admits this pod")
	for _, manifest := range []string{workload("apps/v1", "StatefulSet"), workload("argoproj.io/v1alpha1", "Rollout")} {
		assert.Contains(t, s.warnings(unknown.Replace(manifest), "-n", enforced, "--dry-run=server"), `pod "two", allowlist "one"`)
		assert.NotContains(t, s.warnings(manifest, "-n", enforced, "--dry-run=server"), "Warning")
	}

	// Neither a hand-made allowlist nor one with copied marks counts.
	s.kubectl(harness.Allowlist("by-hand", "two"), "apply", "-f", "-")
	copied := s.allowlist("a")
	copied.Name, copied.ResourceVersion, copied.Labels = "copied", "", map[string]string{v1.ManagedByLabel("nobody"): "true"}
	copied.Annotations[v1.SourceAnnotation] = "gs://allowlists/copied.yaml"
	copied.MatchingCriteria.Containers[0].Image = "two"
	s.create(copied)
	require.Error(t, s.try(harness.Pod(enforced, "p", "two")))
	file := filepath.Join(t.TempDir(), "workload.yaml")
	require.NoError(t, os.WriteFile(file, []byte(unknown.Replace(workload("apps/v1", "Deployment"))), 0o600))
	assert.Contains(t, s.plugin(1, "check", "-f", file), "leaving out 2 allowlists that the operator did not install")

	s.stopManager()
	require.ErrorContains(t, s.try(harness.Pod(enforced, "p", "one")), "failed calling webhook")
	require.NoError(t, s.try(harness.Pod(warned, "p", "two")))
}

func TestUpdatesAndConnections(t *testing.T) {
	s := startEnforcing(t)
	s.provide("closed")
	s.bucket.Put("open.yaml", strings.Replace(harness.Allowlist("open", "two"), "metadata:", "metadata:\n  annotations: {autopilot.gke.io/no-connect: \"false\"}", 1))
	s.install("open", "open.yaml")
	closed, open, plain := harness.Pod(enforced, "closed", "one"), harness.Pod(enforced, "open", "two"), harness.Pod(enforced, "plain", "three")
	plain.Spec.Containers[0].SecurityContext = nil
	closed.Finalizers = []string{"example.com/a", "example.com/b"}
	for _, pod := range []*corev1.Pod{closed, open, plain} {
		s.create(pod)
	}
	pods := kubernetes.NewForConfigOrDie(stack.Config).CoreV1()
	connects := func(pod, want string) {
		t.Helper()
		for _, way := range []string{"exec", "attach", "portforward"} {
			assert.ErrorContains(t, pods.RESTClient().Post().Namespace(enforced).Resource("pods").Name(pod).SubResource(way).Do(s.ctx).Error(), want)
		}
	}
	// With no node, a connection that admission lets through ends here.
	const letThrough = "does not have a host assigned"
	connects("open", letThrough)
	connects("plain", letThrough)
	s.patch(closed, `metadata: {annotations: {autopilot.gke.io/no-connect: "false"}, labels: `+matching("open")+`}`)
	connects("closed", "the allowlist closed admits this pod with no-connect")
	s.kubectl("", "logs", "-n", enforced, "closed")

	_, err := stack.Kubectl("", "set", "image", "-n", enforced, "pod/closed", "agent=evil")
	require.ErrorContains(t, err, `pod "evil"`)
	s.kubectl("", "set", "image", "-n", enforced, "pod/closed", "agent=one:2")
	for _, pod := range []*corev1.Pod{open, plain} {
		debugger := corev1.EphemeralContainerCommon{Name: "debug", Image: "shell", SecurityContext: &corev1.SecurityContext{Privileged: new(pod == plain)}}
		pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: debugger}}
		require.ErrorContains(t, stack.Client.SubResource("ephemeralcontainers").Update(s.ctx, pod), "ephemeralContainers[debug]")
	}

	s.setPaths("closed")
	s.ready("closed")
	s.eventually(func(t *assert.CollectT) { assert.Error(t, s.try(harness.Pod(enforced, "p", "one"))) })
	connects("closed", "none that allows connections admits it")
	s.patch(closed, `{metadata: {finalizers: [example.com/a]}, spec: {activeDeadlineSeconds: 60}}`)
	s.stopManager()
	s.delete(closed)
	s.patch(closed, `metadata: {finalizers: null}`)
	require.NoError(t, stack.Client.DeleteAllOf(s.ctx, &corev1.Pod{}, client.InNamespace(enforced)))
}

func TestAReplicaThatLagsAdmitsAPodTheMomentItIsReady(t *testing.T) {
	s := startEnforcing(t, "--leader-elect")
	s.provide("first")
	leader := s.manager
	var err error
	leadersAPI := s.api
	s.api, err = harness.StartProxy(stack.ManagerConfig)
	require.NoError(t, err)
	standbysAPI := s.api
	t.Cleanup(standbysAPI.Stop)
	standby := s.startManager()
	s.api = leadersAPI
	require.NoError(t, stack.Unenforce(s.ctx))
	require.NoError(t, stack.Enforce(s.ctx, standby.Webhook))

	t.Cleanup(standbysAPI.Freeze("workloadallowlists"))
	for _, name := range []string{"a", "b"} {
		require.Error(t, s.try(harness.Pod(enforced, "p", name)))
		s.put(name+".yaml", name, name)
		s.install(name, name+".yaml")
		require.NoError(t, s.try(harness.Pod(enforced, "p", name)))
	}
	s.stopManager()
	require.NoError(t, leader.Stop())
}

func TestWorkloadsCreatedFirstGetTheirPodsAfterTheSync(t *testing.T) {
	binary := filepath.Join(stack.Assets, "kube-controller-manager")
	if _, err := os.Stat(binary); err != nil {
		t.Skip("these control-plane binaries have no kube-controller-manager; conda-forge's do")
	}
	s := startEnforcing(t)
	require.NoError(t, stack.CreateNamespace(s.ctx, "workloads", "enforce"))
	controllers, err := harness.Start(stack.Dir, stack.Command(binary,
		"--kubeconfig="+stack.Kubeconfig, "--secure-port=0", "--bind-address=127.0.0.1", "--leader-elect=false", "--controllers=deployment,replicaset,daemonset"))
	require.NoError(t, err)
	defer controllers.Kill()
	defer s.delete(s.manifest(`{apiVersion: v1, kind: Node, metadata: {name: node}}`))

	for _, kind := range []string{"Deployment", "DaemonSet"} {
		assert.Contains(t, s.warnings(workload("apps/v1", kind), "-n", "workloads"), "Warning: no allowlist admits the pods of this "+kind)
	}
	s.eventually(func(t *assert.CollectT) {
		refusals := s.kubectl("", "get", "events", "-n", "workloads", "--field-selector=reason=FailedCreate")
		assert.Contains(t, refusals, "daemonset/w")
		assert.Contains(t, refusals, "replicaset/w")
	})
	assert.Empty(t, s.kubectl("", "get", "pods", "-n", "workloads", "-o", "name"))

	s.provide("a")
	s.eventually(func(t *assert.CollectT) {
		assert.ElementsMatch(t, []string{"Deployment", "DaemonSet"},
			strings.Fields(s.kubectl("", "get", "pods", "-n", "workloads", "-o", "jsonpath={.items[*].metadata.labels.app}")))
	})
}

func TestConformanceOfVerdicts(t *testing.T) {
	expected := harness.Conformance(t, "corpus/pairs/EXPECTED.tsv")[0]
	s := startEnforcing(t)
	s.create(harness.Synchronizer("s", "a.yaml"))
	for _, row := range strings.Split(strings.TrimSpace(harness.ReadFile(t, expected)), "\n")[1:] {
		columns := strings.Split(row, "\t")
		dir, exitCode := filepath.Join(filepath.Dir(expected), columns[0]), map[string]int{"admit": 0, "deny": 1}[columns[1]]
		allowlist, manifest := filepath.Join(dir, "allowlist.yaml"), filepath.Join(dir, "workload.yaml")
		offline := s.plugin(exitCode, "check", "-f", manifest, "--allowlist", allowlist)

		s.bucket.Put("a.yaml", harness.ReadFile(t, allowlist))
		require.True(t, harness.Ready(s.syncNow("s")))
		s.plugin(exitCode, "check", "-f", manifest)

		template, _, err := unstructured.NestedMap(s.parse(harness.ReadFile(t, manifest)).Object, "spec", "template")
		require.NoError(t, err)
		pod := &unstructured.Unstructured{Object: template}
		pod.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
		pod.SetNamespace(enforced)
		pod.SetName("p")
		for _, field := range []string{"serviceAccountName", "priorityClassName"} {
			unstructured.RemoveNestedField(pod.Object, "spec", field)
		}
		if err := s.try(pod); exitCode == 0 {
			require.NoError(t, err, columns[0])
			assert.Contains(t, fmt.Sprint(pod.Object["spec"]), "kube-api-access-", "a token was injected")
		} else {
			lines := strings.Split(offline, "\n")
			require.ErrorContains(t, err, strings.Join(lines[1:len(lines)-3], "\n"), "the webhook explains it in the same words")
			t.Log(offline)
		}
	}
}
