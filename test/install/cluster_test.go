package install

import (
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

// site is an empty cluster and a bucket with one file.
type site struct {
	*testing.T
	*harness.Stack
	storage *harness.Storage
}

func newSite(t *testing.T) *site {
	cluster, err := harness.StartCluster()
	require.NoError(t, err)
	t.Cleanup(cluster.Stop)
	storage, err := harness.StartStorage(store.GCS)
	require.NoError(t, err)
	t.Cleanup(storage.Stop)
	storage.Put("example/a.yaml", harness.Allowlist("a", "one"))
	return &site{t, &harness.Stack{Cluster: cluster}, storage}
}

func (s *site) kubectl(args string) string {
	s.Helper()
	out, err := s.Kubectl("", strings.Fields(args)...)
	require.NoError(s, err)
	return strings.TrimSpace(out)
}

func (s *site) helm(args ...string) {
	s.Helper()
	run(s.T, s.Command(tool(s.T, "helm"), append(args, "--namespace", harness.Namespace)...))
}

func (s *site) can(request string) bool {
	out, _ := s.Kubectl("", strings.Fields("auth can-i --as=system:serviceaccount:"+harness.Namespace+":allowlistsync "+request)...)
	return strings.TrimSpace(out) == "yes"
}

// startPod stands in for the kubelet: it runs the manager with the Deployment's
// arguments and its service account's token. Only the addresses differ.
func (s *site) startPod(binary string) *harness.Manager {
	var deployment appsv1.Deployment
	require.NoError(s, s.Client.Get(s.Context(), client.ObjectKey{Namespace: harness.Namespace, Name: "allowlistsync"}, &deployment))
	pod := deployment.Spec.Template.Spec
	config := rest.AnonymousClientConfig(s.Config)
	config.BearerToken = s.kubectl("create token -n " + harness.Namespace + " " + pod.ServiceAccountName)
	manager, err := s.StartManager(s.Context(), harness.ManagerOptions{
		Storage: s.storage, Config: config, Command: []string{binary}, AsDeployed: pod.Containers[0].Args,
		Webhook: slices.Contains(pod.Containers[0].Args, "--webhook-bind-address=:9443"),
	})
	require.NoError(s, err)
	s.Cleanup(func() {
		manager.Kill()
		assert.NotRegexp(s, `(?i)forbidden|DATA RACE`, manager.Log())
	})
	return manager
}

func (s *site) scrape(manager *harness.Manager, token string) (int, string) {
	request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, strings.Replace(manager.Metrics, "http", "https", 1)+"/metrics", nil)
	require.NoError(s, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s, err)
	return response.StatusCode, string(body)
}

// serves checks the leader, the gate and the metrics.
func (s *site) serves(manager *harness.Manager) {
	body, err := harness.Get(s.Context(), manager.Gate+"/v1/gates/synchronizers/example?wait=30s")
	require.NoError(s, err)
	assert.Contains(s, body, `"open":true`)

	token := s.kubectl("create token prometheus")
	require.EventuallyWithT(s, func(t *assert.CollectT) {
		_, metrics := s.scrape(manager, token)
		assert.Contains(t, metrics, `leader_election_master_status{name="allowlistsync"} 1`)
	}, 30*time.Second, 100*time.Millisecond)
	status, _ := s.scrape(manager, "")
	assert.Equal(s, http.StatusUnauthorized, status)
}

// enforces checks the webhook with the certificate that the manager made for itself.
func (s *site) enforces(manager *harness.Manager) {
	// There is no cluster network, so the Service is led to loopback.
	_, port, _ := strings.Cut(manager.Webhook, ":")
	s.kubectl(`patch -n ` + harness.Namespace + ` service/allowlistsync-webhook -p {"spec":{"type":"ExternalName","externalName":"localhost"}}`)
	setPort := func(port string) {
		for _, name := range []string{"allowlistsync-webhook-restricted", "allowlistsync-webhook"} {
			s.kubectl(`patch validatingwebhookconfiguration/` + name + ` --type=json -p [{"op":"replace","path":"/webhooks/0/clientConfig/service/port","value":` + port + `}]`)
		}
	}
	setPort(port)
	require.NoError(s, s.WaitForEnforcement(s.Context(), true))
	require.NoError(s, s.CreateNamespace(s.Context(), "strict", "enforce", "a"))
	s.kubectl("label namespace strict allowlistsync.io/level=restricted")
	admits := func(t *assert.CollectT) {
		for _, namespace := range []string{"probe", "strict"} {
			assert.NoError(t, s.Client.Create(s.Context(), harness.Pod(namespace, "admitted", "one"), client.DryRunAll))
		}
	}
	require.EventuallyWithT(s, admits, time.Minute, 100*time.Millisecond)

	const authority = "get validatingwebhookconfiguration/allowlistsync-webhook -o jsonpath={.webhooks[0].clientConfig.caBundle}"
	before := s.kubectl(authority)
	s.kubectl("delete secret allowlistsync-webhook -n " + harness.Namespace)
	require.EventuallyWithT(s, func(t *assert.CollectT) {
		require.NotEqual(t, before, s.kubectl(authority), "the Secret comes back with a new key")
		admits(t)
	}, time.Minute, 100*time.Millisecond)
	setPort("443")
}

// guards checks the chart's policies.
func (s *site) guards() {
	_, err := s.Kubectl(harness.Allowlist("by-hand", "one"), "apply", "-f", "-")
	require.ErrorContains(s, err, "only the operator may")
	_, err = s.Kubectl("", "label", "workloadallowlist/a", "x=y")
	require.ErrorContains(s, err, "only the operator may")
	_, err = s.Kubectl("", "patch", "workloadallowlist/a", "--type=merge", "-p", `{"metadata":{"finalizers":["example.com/keep"]}}`)
	require.ErrorContains(s, err, "only the operator may")
	_, err = s.Kubectl("", "label", "namespace/default", "allowlistsync.io/mode=Enforce")
	require.ErrorContains(s, err, "the label allowlistsync.io/mode must be one of enforce, warn, off")
}

// letsADeletionFinish plays the garbage collector, while no manager runs.
func (s *site) letsADeletionFinish() {
	operator := "--as=system:serviceaccount:" + harness.Namespace + ":allowlistsync"
	_, err := s.Kubectl(harness.Allowlist("doomed", "one"), "create", "-f", "-", operator)
	require.NoError(s, err)
	s.kubectl("delete workloadallowlist/doomed --cascade=foreground --wait=false")
	_, err = s.Kubectl("", "patch", "workloadallowlist/doomed", "--type=merge", "-p", `{"metadata":{"finalizers":null},"exemptions":["autogke-no-host-port"]}`)
	require.ErrorContains(s, err, "only the operator may")
	s.kubectl(`patch workloadallowlist/doomed --type=merge -p {"metadata":{"finalizers":null}}`)
	assert.Empty(s, s.kubectl("get workloadallowlist/doomed --ignore-not-found"))
}

func TestTheChartFromInstallToUninstall(t *testing.T) {
	s := newSite(t)
	binary, err := harness.Build("manager", s.Dir)
	require.NoError(t, err)
	s.helm("install", "allowlistsync", chart, "--create-namespace", "--set", "bucket="+harness.DefaultBucket)
	s.kubectl("create serviceaccount prometheus")
	s.kubectl("create clusterrolebinding prometheus --clusterrole=allowlistsync-metrics-reader --serviceaccount=default:prometheus")
	s.kubectl("wait --for=condition=Established crd --all")
	require.NoError(t, s.InstallArgoStandIns())
	s.kubectl("apply -f config/samples/synchronizer.yaml")
	manager := s.startPod(binary)
	s.serves(manager)
	assert.False(t, s.can("patch applications.argoproj.io"))
	assert.False(t, s.can("get secrets -n default"))

	s.enforces(manager)
	s.guards()

	const identities = "get allowlistsynchronizers,workloadallowlists -o jsonpath={.items[*].metadata.uid}"
	objects := s.kubectl(identities)
	require.Len(t, strings.Fields(objects), 2)

	// The next version of the chart has a changed CRD.
	next := t.TempDir()
	require.NoError(t, os.CopyFS(next, os.DirFS(chart)))
	crd := filepath.Join(next, "files", "crds", "auto.gke.io_workloadallowlists.yaml")
	require.NoError(t, os.WriteFile(crd, []byte(strings.Replace(harness.ReadFile(t, crd), "name: Source", "name: Origin", 1)), 0o600))
	s.helm("upgrade", "allowlistsync", next, "--reuse-values")
	assert.Contains(t, s.kubectl("get crd workloadallowlists.auto.gke.io -o yaml"), "name: Origin")
	assert.Equal(t, objects, s.kubectl(identities))
	assert.NotEmpty(t, s.kubectl("get validatingwebhookconfiguration/allowlistsync-webhook -o jsonpath={.webhooks[0].clientConfig.caBundle}"))
	assert.NotEmpty(t, s.kubectl("get -n "+harness.Namespace+" secret/allowlistsync-webhook -o jsonpath={.data}"))

	require.NoError(t, manager.Stop())
	s.letsADeletionFinish()
	s.kubectl("delete secret allowlistsync-webhook -n " + harness.Namespace)
	require.NoError(t, s.startPod(binary).Stop(), "it starts without its Secret")
	s.helm("upgrade", "allowlistsync", next, "--reuse-values")

	s.helm("uninstall", "allowlistsync")
	assert.Equal(t, objects, s.kubectl(identities))
	require.NoError(t, s.WaitForEnforcement(t.Context(), false))

	// What is left now plays the part of GKE.
	s.helm("install", "allowlistsync", chart, "--set", "observeOnly=true")
	manager = s.startPod(binary)
	s.serves(manager)
	for _, request := range []string{"create workloadallowlists", "delete workloadallowlists", "update allowlistsynchronizers --subresource=status"} {
		assert.False(t, s.can(request), request)
	}
	require.NoError(t, manager.Stop())
	s.helm("uninstall", "allowlistsync")
	assert.Equal(t, objects, s.kubectl(identities))
}

// syncsWith runs a real sync with programs that were built elsewhere.
func (s *site) syncsWith(manager, plugin string) {
	require.NoError(s, s.Clear(s.Context()))
	running := s.startPod(manager)
	s.kubectl("apply -f config/samples/synchronizer.yaml")
	wait := s.Command(plugin, "wait", "example", "--timeout=30s")
	wait.Dir = s.TempDir()
	run(s.T, wait)
	require.NoError(s, s.Client.Get(s.Context(), client.ObjectKey{Name: "a"}, &v1.WorkloadAllowlist{}))
	require.NoError(s, running.Stop())
}
