package scenarios

import (
	"cmp"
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

// These namespaces grant every allowlist.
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
		require.NoError(s, s.stack.CreateNamespace(s.ctx, namespace, mode, "*"))
	}
	s.Cleanup(func() { require.NoError(s, s.stack.Unenforce(context.Background())) })
	require.NoError(s, s.stack.Enforce(s.ctx, s.manager.Webhook))
}

// try creates an object as a dry run.
func (s *scenario) try(object client.Object) error {
	return s.stack.Client.Create(s.ctx, object, client.DryRunAll)
}

// refuses checks that the webhook refuses a pod, and why.
func (s *scenario) refuses(pod *corev1.Pod, cause string) {
	s.Helper()
	assertRefused(s, s.try(pod), cause)
}

// comesToRefuse allows for the time that a replica may go by what it knew before.
func (s *scenario) comesToRefuse(pod *corev1.Pod, cause string) {
	s.Helper()
	s.eventually(func(t *assert.CollectT) { assertRefused(t, s.try(pod.DeepCopy()), cause) })
}

func assertRefused(t require.TestingT, err error, cause string) {
	require.ErrorContains(t, err, "denied the request: no allowlist admits this pod")
	require.ErrorContains(t, err, cause)
}

func ordinaryPod(namespace, name string) *corev1.Pod {
	pod := harness.Pod(namespace, name, "app")
	pod.Spec.Containers[0].SecurityContext = nil
	return pod
}

// annotated returns the file of harness.Allowlist with annotations.
func annotated(name, image, annotations string) string {
	return strings.Replace(harness.Allowlist(name, image), "metadata:", "metadata:\n  annotations: {"+annotations+"}", 1)
}

// printed runs kubectl, which must succeed, and returns its warnings too.
func (s *scenario) printed(stdin string, args ...string) string {
	cmd := s.stack.Command(filepath.Join(s.stack.Assets, "kubectl"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	require.NoError(s, err, "%s", out)
	return string(out)
}

// warnings applies a manifest, which must succeed, and returns what kubectl prints.
func (s *scenario) warnings(manifest string, args ...string) string {
	return s.printed(manifest, append([]string{"apply", "-f", "-"}, args...)...)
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
	s.refuses(harness.Pod(enforced, "p", "two"), "violates autogke-disallow-privilege")
	s.refuses(harness.Pod(enforced, "p", "two"), `containers[agent].image: pod "two", allowlist "one"`)
	require.NoError(t, s.try(ordinaryPod(enforced, "p")))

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
	s.refuses(harness.Pod(enforced, "p", "two"), "the nearest allowlist, a,")
	file := filepath.Join(t.TempDir(), "workload.yaml")
	require.NoError(t, os.WriteFile(file, []byte(unknown.Replace(workload("apps/v1", "Deployment"))), 0o600))
	assert.Contains(t, s.plugin(1, "check", "-f", file), "leaving out 2 allowlists that the operator did not install")

	s.stopManager()
	require.ErrorContains(t, s.try(harness.Pod(enforced, "p", "one")), "failed calling webhook")
	require.NoError(t, s.try(harness.Pod(warned, "p", "two")))
}

// With no node, a connection that admission lets through ends with this.
const letThrough = "does not have a host assigned"

func TestUpdatesAndConnections(t *testing.T) {
	s := startEnforcing(t)
	s.provide("closed")
	s.bucket.Put("open.yaml", annotated("open", "two", `autopilot.gke.io/no-connect: "false"`))
	s.install("open", "open.yaml")
	closed, open, plain := harness.Pod(enforced, "closed", "one"), harness.Pod(enforced, "open", "two"), ordinaryPod(enforced, "plain")
	closed.Finalizers = []string{"example.com/a", "example.com/b"}
	for _, pod := range []*corev1.Pod{closed, open, plain} {
		s.create(pod)
	}
	pods := kubernetes.NewForConfigOrDie(s.stack.Config).CoreV1()
	connects := func(pod, want string) {
		t.Helper()
		for _, way := range []string{"exec", "attach", "portforward"} {
			assert.ErrorContains(t, pods.RESTClient().Post().Namespace(enforced).Resource("pods").Name(pod).SubResource(way).Param("container", "agent").Do(s.ctx).Error(), want)
		}
	}
	connects("open", letThrough)
	connects("plain", letThrough)
	s.patch(closed, `metadata: {annotations: {autopilot.gke.io/no-connect: "false"}, labels: `+matching("open")+`}`)
	connects("closed", "the allowlist closed admits this pod with no-connect")
	for _, name := range []string{"closed", "closed:8080", "https:closed:8080"} {
		err := pods.RESTClient().Get().Namespace(enforced).Resource("pods").Name(name).SubResource("proxy").Do(s.ctx).Error()
		assert.ErrorContains(t, err, "proxy is not allowed: the allowlist closed")
	}
	s.kubectl("", "logs", "-n", enforced, "closed")

	_, err := s.stack.Kubectl("", "set", "image", "-n", enforced, "pod/closed", "agent=evil")
	require.ErrorContains(t, err, `pod "evil"`)
	s.kubectl("", "set", "image", "-n", enforced, "pod/closed", "agent=one:2")
	debug := func(pod string, profile string) error {
		_, err := s.stack.Kubectl("", "debug", "-n", enforced, pod, "--image=shell", "--profile="+profile)
		return err
	}
	for range 2 {
		require.NoError(t, debug("open", "restricted"))
	}
	connects("open", letThrough)
	require.ErrorContains(t, debug("closed", "restricted"), "a debug container is not allowed: the allowlist closed")
	for _, pod := range []string{"open", "plain"} {
		require.ErrorContains(t, debug(pod, "sysadmin"), "violates autogke-disallow-privilege")
	}

	s.setPaths("closed")
	s.ready("closed")
	s.comesToRefuse(harness.Pod(enforced, "p", "one"), `pod "one", allowlist "two"`)
	connects("closed", "none that allows connections admits it")
	s.patch(closed, `{metadata: {finalizers: [example.com/a]}, spec: {activeDeadlineSeconds: 60}}`)
	s.stopManager()
	s.delete(closed)
	s.patch(closed, `metadata: {finalizers: null}`)
	require.NoError(t, s.stack.Client.DeleteAllOf(s.ctx, &corev1.Pod{}, client.InNamespace(enforced)))
}

func TestConformanceOfVerdicts(t *testing.T) {
	s := startEnforcing(t)
	s.create(harness.Synchronizer("s", "a.yaml"))
	for _, expected := range harness.Conformance(t, "corpus/pairs/EXPECTED.tsv") {
		s.judgePairs(expected)
	}
}

// judgePairs has the plugin and the webhook give each verdict of a table.
func (s *scenario) judgePairs(expected string) {
	t := s.T
	for _, row := range strings.Split(strings.TrimSpace(harness.ReadFile(t, expected)), "\n")[1:] {
		columns := strings.Split(row, "\t")
		dir, exitCode := filepath.Join(filepath.Dir(expected), columns[0]), map[string]int{"admit": 0, "deny": 1}[columns[1]]
		allowlist, manifest := filepath.Join(dir, "allowlist.yaml"), filepath.Join(dir, "workload.yaml")
		offline := s.plugin(exitCode, "check", "-f", manifest, "--allowlist", allowlist)

		s.bucket.Put("a.yaml", harness.ReadFile(t, allowlist))
		require.True(t, harness.Ready(s.syncNow("s")))
		object := s.parse(harness.ReadFile(t, manifest))
		require.NoError(t, s.stack.CreateNamespace(s.ctx, cmp.Or(object.GetNamespace(), enforced), "", "*"))
		s.plugin(exitCode, "check", "-f", manifest, "-n", enforced)

		template, _, err := unstructured.NestedMap(object.Object, "spec", "template")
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
