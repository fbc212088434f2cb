package main

import (
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

// The policy engines refuse privileged pods except for the allowlists' images, which is less than an allowlist checks.
// Neither makes reports or Events, and each listens on loopback alone.

func imageGlobs(images []string) []byte {
	globs := make([]string, len(images))
	for i, image := range images {
		globs[i] = "registry.example/" + image + ":*"
	}
	return must(json.Marshal(globs))
}

// apply retries, since an engine's kinds and webhooks come up in their own time.
func (b *bench) apply(format string, args ...any) {
	check(harness.Poll(b.ctx, time.Minute, func() error {
		_, err := b.Kubectl(fmt.Sprintf(format, args...), "apply", "--server-side", "-f", "-")
		return err
	}))
}

// startKyverno runs the admission controller in dir, with the CRDs there. It registers its own webhooks.
func (b *bench) startKyverno(dir string, images []string) *harness.Process {
	check(b.InstallCRDs(dir))
	check(b.CreateNamespace(b.ctx, "kyverno", "", ""))
	b.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: kyverno, namespace: kyverno},
data: {webhooks: '{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "%s"}}}'}}`, kyverno)
	b.apply(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: baseline, annotations: {pod-policies.kyverno.io/autogen-controllers: none}},
spec: {background: false, rules: [{name: baseline, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {failureAction: Enforce,
  podSecurity: {level: baseline, version: latest, exclude: [{controlName: HostPath Volumes}, {controlName: Privileged Containers, images: %s}]}}}]}}`, imageGlobs(images))

	address := harness.FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	cmd := b.Command(filepath.Join(dir, "kyverno"), "--kubeconfig="+b.Kubeconfig, "--serverIP="+address, "--webhookServerHost="+host, "--webhookServerPort="+port,
		"--caSecretName=ca", "--tlsSecretName=tls", "--backgroundServiceAccountName=none", "--reportsServiceAccountName=none",
		"--disableMetrics", "--controllerRuntimeMetricsAddress=0", "--admissionReports=false", "--enableReporting=",
		"--omitEvents=PolicyViolation,PolicyApplied,PolicyError,PolicySkipped", "--v=0")
	for _, name := range []string{"KYVERNO_NAMESPACE", "KYVERNO_SERVICEACCOUNT_NAME", "KYVERNO_DEPLOYMENT", "KYVERNO_POD_NAME", "INIT_CONFIG", "METRICS_CONFIG"} {
		cmd.Env = append(cmd.Env, name+"=kyverno")
	}
	return must(harness.Start(b.Dir, cmd))
}

// startGatekeeper runs the program in dir, with the CRDs there and five templates of its library in dir/templates.
func (b *bench) startGatekeeper(dir string, images []string) (process *harness.Process) {
	check(b.InstallCRDs(dir))
	check(b.CreateNamespace(b.ctx, "gatekeeper-system", "", ""))
	must(b.Kubectl("", "apply", "--server-side", "-f", filepath.Join(dir, "templates")))

	address := harness.FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	// Its Prometheus exporter would listen on every address, so the metrics go to a closed port.
	cmd := b.Command(filepath.Join(dir, "gatekeeper"), "--host="+host, "--port="+port, "--cert-dir="+must(b.CertDir()), "--disable-cert-rotation",
		"--operation=webhook", "--operation=status", "--operation=generate", "--debug-use-fake-pod", "--health-addr="+harness.FreeAddress(),
		"--metrics-backend=opentelemetry", "--otlp-endpoint="+harness.FreeAddress(),
		"--default-create-vap-for-templates=false", "--default-create-vap-binding-for-constraints=false")
	cmd.Env = append(cmd.Env, "POD_NAME=gatekeeper", "POD_NAMESPACE=gatekeeper-system")
	process = must(harness.Start(b.Dir, cmd))
	started := false
	defer func() {
		if !started {
			process.Kill()
		}
	}()
	exempt := fmt.Sprintf("exemptImages: %s", imageGlobs(images))
	for kind, parameters := range map[string]string{
		"K8sPSPPrivilegedContainer": exempt, "K8sPSPCapabilities": exempt, "K8sPSPHostNetworkingPorts": exempt,
		"K8sPSPHostNamespace": "", "K8sPSPHostFilesystem": "allowedHostPaths: [{pathPrefix: /var/lib/agent, readOnly: true}]",
	} {
		b.apply(`{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: %s, metadata: {name: baseline},
spec: {match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}, parameters: {%s}}}`, kind, parameters)
	}
	b.guard(gatekeeper, address, "/v1/admit")
	started = true
	return process
}
