// Package install tests the ways in which the operator reaches a cluster: the
// chart, the release files and go install.
package install

import (
	"encoding/json"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"
	psaapi "k8s.io/pod-security-admission/api"
	psa "k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

var chart = harness.Path("charts", "allowlistsync")

func tool(t *testing.T, name string) string {
	dir, err := harness.Tool(name)
	require.NoError(t, err)
	return filepath.Join(dir, name)
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := harness.Run(cmd)
	require.NoError(t, err, out)
	return out
}

func template(t *testing.T, values string) *exec.Cmd {
	return exec.Command(tool(t, "helm"), "template", "allowlistsync", chart, "--namespace", harness.Namespace, "--set", values)
}

// find returns the object of a kind and name among manifests.
func find[T any](t *testing.T, manifests, kind, name string) *T {
	for decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var (
			raw    json.RawMessage
			header metav1.PartialObjectMetadata
		)
		require.NotErrorIs(t, decoder.Decode(&raw), io.EOF, "there is no %s %s", kind, name)
		if json.Unmarshal(raw, &header) == nil && header.Kind == kind && header.Name == name {
			object := new(T)
			require.NoError(t, yaml.UnmarshalStrict(raw, object))
			return object
		}
	}
}

const everything = "bucket=b,networkPolicy.enabled=true,monitoring.serviceMonitor=true,monitoring.prometheusRule=true,monitoring.dashboard=true," +
	"monitoring.labels.release=x,podLabels.a=b,nodeSelector.a=b,priorityClassName=p,subscription=projects/p/subscriptions/s,allowedSources={gs://b/*,gs://c/x}"

func TestEveryRenderIsStableAndRestricted(t *testing.T) {
	evaluator, err := psa.NewEvaluator(psa.DefaultChecks(), nil)
	require.NoError(t, err)
	for values, want := range map[string]string{
		"bucket=b":                              "--bucket=b",
		everything:                              "--allowed-sources=gs://b/*,gs://c/x",
		"bucket=b,enforcement.certManager=true": "cert-manager.io/inject-ca-from",
		"bucket=b,enforcement.enabled=false,credentials.secretName=key":         "credentials.json",
		"bucket=b,enforcement.imageMirrors={m.example=docker.io}":               "--image-mirror=m.example=docker.io",
		"bucket=b,gate.enabled=false,networkPolicy.enabled=true":                "--gate-bind-address=0",
		"bucket=b,gate.details=true":                                            "--gate-details",
		"bucket=b,gate.clusterNames={prod,https://p}":                           "--cluster-names=prod,https://p",
		"bucket=s3://b,enforcement.enabled=false,credentials.awsSecretName=key": "/var/run/aws/credentials",
		"allowedSources={s3://b/*},storageCA=-----BEGIN CERTIFICATE":            "AWS_CA_BUNDLE",
		"bucket=s3://b,expectedBucketOwner=b=123456789012":                      "--expected-bucket-owner=b=123456789012",
		"observeOnly=true":                    "--observe-only",
		"bucket=b,credentials.anonymous=true": "--anonymous=true",
		"bucket=b,credentials.secretName=key": `secretName: "key"`,
		"bucket=b,emulator.storageHost=gcs:1": "STORAGE_EMULATOR_HOST",
		"bucket=b,credentials.federation.audience=//iam.googleapis.com/p,credentials.federation.serviceAccount=a@b": "a@b:generateAccessToken",
	} {
		manifests := run(t, template(t, values))
		assert.Equal(t, manifests, run(t, template(t, values)), values)
		assert.Contains(t, manifests, want)
		pod := find[appsv1.Deployment](t, manifests, "Deployment", "allowlistsync").Spec.Template
		result := psa.AggregateCheckResults(evaluator.EvaluatePod(psaapi.LevelVersion{Level: psaapi.LevelRestricted, Version: psaapi.LatestVersion()}, &pod.ObjectMeta, &pod.Spec))
		assert.True(t, result.Allowed, result.ForbiddenDetail())
	}
	run(t, exec.Command(tool(t, "helm"), "lint", "--strict", chart, "--set", everything))
	dashboard := find[corev1.ConfigMap](t, run(t, template(t, everything)), "ConfigMap", "allowlistsync-dashboard")
	assert.True(t, json.Valid([]byte(dashboard.Data["allowlistsync.json"])))
}

func TestAGateThatIsOffHasNoPort(t *testing.T) {
	assert.NotRegexp(t, "8082|(name|port): gate", run(t, template(t, everything+",gate.enabled=false")))
}

func TestTheManagerCanStartBeforeTheNetwork(t *testing.T) {
	manifests := run(t, template(t, "bucket=b,hostNetwork=true,enforcement.port=10260,tolerations[0].key=mine"))
	deployment := find[appsv1.Deployment](t, manifests, "Deployment", "allowlistsync")
	pod := deployment.Spec.Template.Spec
	assert.True(t, pod.HostNetwork)
	assert.Equal(t, corev1.DNSDefault, pod.DNSPolicy)
	assert.Len(t, pod.Tolerations, 3)
	assert.Zero(t, deployment.Spec.Strategy.RollingUpdate.MaxSurge.IntValue())
	assert.Contains(t, pod.Containers[0].Args, "--webhook-bind-address=:10260")
	assert.Contains(t, pod.Containers[0].Ports, corev1.ContainerPort{Name: "webhook", ContainerPort: 10260})

	assert.Equal(t, "system-cluster-critical", pod.PriorityClassName)
	quota := find[corev1.ResourceQuota](t, manifests, "ResourceQuota", "allowlistsync")
	assert.Equal(t, []string{pod.PriorityClassName}, quota.Spec.ScopeSelector.MatchExpressions[0].Values)
	assert.NotRegexp(t, "priorityClassName|ResourceQuota", run(t, template(t, "observeOnly=true")))
}

// The other tests render the webhooks without Helm.
func TestTheChartHasTheWebhooksThatAreTested(t *testing.T) {
	manifests := run(t, template(t, "bucket=b"))
	for name, restricted := range map[string]bool{"allowlistsync-webhook": false, "allowlistsync-webhook-restricted": true} {
		want, err := harness.Webhooks(restricted)
		require.NoError(t, err)
		configuration := find[admissionv1.ValidatingWebhookConfiguration](t, manifests, "ValidatingWebhookConfiguration", name)
		assert.Equal(t, want, configuration.Webhooks)
		assert.Equal(t, "enforce.allowlistsync.io", configuration.Webhooks[0].Name, "it is the key of the audit annotation")
		assert.Equal(t, "true", configuration.Annotations["admissions.enforcer/disabled"])
	}
}

func TestWrongValuesAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"replicas=2":        "set bucket or allowedSources",
		"bucket=b,buckit=b": "buckit",
		"bucket=b,hostNetwork=true,enforcement.port=10250": "the kubelet's",
		"bucket=gs://b/dir":                                              "bucket",
		"bucket=b,expectedBucketOwner=":                                  "expectedBucketOwner",
		"bucket=b,trustedKeys=":                                          "trustedKeys",
		"bucket=b,trustedKeys=cosign.pub":                                "trustedKeys",
		"bucket=b,trustedKeys=-----BEGIN PRIVATE KEY":                    "no private key",
		"bucket=b,pollInterval=60":                                       "pollInterval",
		"allowedSources={gs://b/dir/}":                                   "allowedSources",
		"bucket=b,credentials.anonymous=true,credentials.secretName=key": "only one of",
	} {
		_, err := harness.Run(template(t, values))
		assert.ErrorContains(t, err, want, values)
	}
}

func TestTheChartGrantsWhatTheCodeAsksFor(t *testing.T) {
	generated, manifests := harness.ReadFile(t, harness.Path("config", "rbac", "role.yaml")), run(t, template(t, "bucket=b"))
	for _, kind := range []string{"ClusterRole", "Role"} {
		asked, granted := find[rbacv1.Role](t, generated, kind, "allowlistsync").Rules, find[rbacv1.Role](t, manifests, kind, "allowlistsync").Rules
		_, missing := rbacvalidation.Covers(granted, asked)
		_, extra := rbacvalidation.Covers(asked, granted)
		assert.Empty(t, missing, kind)
		assert.Empty(t, extra, kind)
	}
	assert.Contains(t, manifests, "aggregate-to-view")
	assert.NotRegexp(t, "aggregate-to-(edit|admin)", manifests)
	assert.NotRegexp(t, "kind: (CustomResourceDefinition|Validating|Secret)", run(t, template(t, "observeOnly=true")))
}

// The page is generated, so an empty cell is a value without a comment.
func TestEveryValueIsDescribed(t *testing.T) {
	page := harness.ReadFile(t, filepath.Join(chart, "README.md"))
	assert.Contains(t, page, "| `bucket` |")
	assert.Empty(t, regexp.MustCompile(`(?m)^.*\| *\|$`).FindAllString(page, -1))
}

func TestTrustedKeysReachTheManagerAndAChangeRestartsNothing(t *testing.T) {
	render := func(pem string) (*appsv1.Deployment, *corev1.ConfigMap) {
		cmd := template(t, "bucket=b")
		cmd.Args = append(cmd.Args, "--set-literal", "trustedKeys="+pem)
		manifests := run(t, cmd)
		return find[appsv1.Deployment](t, manifests, "Deployment", "allowlistsync"), find[corev1.ConfigMap](t, manifests, "ConfigMap", "allowlistsync-trust")
	}
	pem := harness.NewSigner().PEM
	deployment, keys := render(pem)
	assert.Equal(t, map[string]string{"keys.pem": pem}, keys.Data)
	manager := deployment.Spec.Template.Spec.Containers[0]
	assert.Contains(t, manager.Args, "--trusted-keys=/var/run/trust/keys.pem")
	assert.Contains(t, manager.VolumeMounts, corev1.VolumeMount{Name: "trust", MountPath: "/var/run/trust", ReadOnly: true})
	rotated, _ := render(harness.NewSigner().PEM)
	assert.Equal(t, deployment, rotated)
}
