package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/test/forms"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const samples = "../../config/samples/"

// run checks the exit code and returns standard output, then standard error.
func run(t *testing.T, exitCode int, input string, args ...string) (string, string) {
	t.Helper()
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	var out, errOut bytes.Buffer
	got := Run(t.Context(), args, genericiooptions.IOStreams{In: strings.NewReader(input), Out: &out, ErrOut: &errOut})
	assert.Equal(t, exitCode, got, "%v:\n%s%s", args, &out, &errOut)
	return out.String(), errOut.String()
}

func write(t *testing.T, files map[string]string) (dir string) {
	dir = t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

const template = `{spec: {containers: [{name: c, image: "a:1", securityContext: {privileged: true}}]}}`

func object(apiVersion, kind, rest string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: w}, %s}\n", apiVersion, kind, rest)
}

func TestEveryWorkloadKindIsCheckedAndGenerated(t *testing.T) {
	const controller = "spec: {template: " + template + "}"
	input := "# A chart.\n---\n" + object("v1", "Service", "spec: {}") + object("example.com/v1", "Job", controller) +
		object("v1", "Pod", template[1:len(template)-1]) + object("v1", "PodTemplate", "template: "+template) +
		object("v1", "ReplicationController", controller) + object("batch/v1", "Job", controller) +
		object("batch/v1", "CronJob", "spec: {jobTemplate: {"+controller+"}}") +
		object("argoproj.io/v1alpha1", "Rollout", controller) +
		object("argoproj.io/v1alpha1", "Rollout", "spec: {workloadRef: {kind: Deployment, name: w}}") +
		object("v1", "List", "items: ["+object("apps/v1", "DaemonSet", controller)[4:]+"]")
	for _, kind := range []string{"Deployment", "ReplicaSet", "StatefulSet"} {
		input += object("apps/v1", kind, controller)
	}

	out, errOut := run(t, 1, input, "check", "-f", "-", "--allowlist", samples+"bucket")
	assert.Contains(t, out, "cronjob/w: refused\n  violates autogke-disallow-privilege")
	assert.Contains(t, out, "Not evaluated: autogke-node-affinity-selector-limitation, autogke-pod-limit-constraints")
	assert.Contains(t, errOut, "11 of 11 workloads would be refused")

	for _, format := range []string{"yaml", "json"} {
		generated, _ := run(t, 0, input, "generate", "-f", "-", "-o", format)
		dir := write(t, map[string]string{"generated." + format: generated})
		out, _ = run(t, 0, "", "lint", dir)
		assert.Equal(t, "1 file, 0 errors, 0 warnings\n", out)

		saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(input, "\n", "\r\n"))
		require.NoError(t, err)
		out, _ = run(t, 0, saved, "check", "-f", "-", "--allowlist", dir, "-o", "json")
		var result checkResult
		require.NoError(t, json.Unmarshal([]byte(out), &result))
		require.Len(t, result.Workloads, 11)
		assert.Equal(t, "w", result.Workloads[10].Allowlist)
	}
}

func TestInputThatCannotBeReadNeverPasses(t *testing.T) {
	for input, want := range map[string]string{
		"":                                     "no Kubernetes object",
		"Error: chart not found":               "not a Kubernetes object",
		object("v1", "pod", "spec: {}"):        "check kind and apiVersion",
		object("v1", "Deployment", "spec: {}"): "check kind and apiVersion",
		"a: [":                                 "document 1",
		object("v1", "Pod", "spec: {}"):        "has no containers",
		object("v1", "Pod", "spec: {hostPID: maybe}"):                                                 "hostPID",
		object("argoproj.io/v1alpha1", "Rollout", "spec: {workloadRef: {kind: Deployment, name: d}}"): "not in the input",
		`{"apiVersion": "v1", "kind": "Service"}` + "\n" + `{"apiVersion": "v1", "kind": "Pod"}`:      "has no containers",
	} {
		_, errOut := run(t, 2, input, "check", "-f", "-", "--allowlist", samples+"bucket")
		assert.Contains(t, errOut, want)
	}
	_, errOut := run(t, 2, "kind: Secret", "check", "-f", samples+"workload.yaml", "--allowlist", "-")
	assert.Contains(t, errOut, `kind is "Secret"`)
	run(t, 2, "", "lint", "no-such-directory")
}

func TestInputPastALimitIsRefused(t *testing.T) {
	const list = `{"apiVersion": "v1", "kind": "List", "items": [`
	for input, want := range map[string]string{
		object("v1", "ConfigMap", "x: &a "+strings.Repeat("x", 200_000)+", y: ["+strings.Repeat("*a,", 9000)+"]"): "aliases expand the file past the limit",
		object("v1", "ConfigMap", "x: &a [*a]"):                 "nests deeper than the limit",
		strings.Repeat(list, 4000) + strings.Repeat("]}", 4000): "lists nest deeper than the limit of 10",
	} {
		_, errOut := run(t, 2, input, "check", "-f", "-", "--allowlist", samples+"bucket")
		assert.Contains(t, errOut, want)
	}
}

func TestConformanceOfDiff(t *testing.T) {
	versions := harness.Conformance(t, "corpus/allowlists/*-csi-v1.1.*.yaml")
	for i, next := range versions[1:] {
		if filepath.Dir(next) == filepath.Dir(versions[i]) {
			out, _ := run(t, 1, "", "diff", versions[i], next)
			assert.Contains(t, out, "compared with")
		}
	}
	for _, file := range harness.Conformance(t, "corpus/allowlists/*.yaml") {
		out, _ := run(t, 0, "", "diff", file, file)
		assert.Equal(t, "Nothing changes.\n", out)

		// A vendor's file takes another version of its workload, and loses nothing by that.
		merged, _ := run(t, 0, "", "generate", "-f", samples+"workload.yaml", "--merge", file, "--name", name(t, file))
		out, _ = run(t, 1, merged, "diff", file, "-")
		assert.NotContains(t, out, "withdraws")
		for _, comment := range regexp.MustCompile(`(?m)(^| )# .*$`).FindAllString(harness.ReadFile(t, file), -1) {
			assert.Contains(t, merged, strings.TrimSpace(comment), file)
		}
	}
}

func name(t *testing.T, file string) string {
	allowlists, err := allowlist.Decode([]byte(harness.ReadFile(t, file)))
	require.NoError(t, err)
	return allowlists[0].Name
}

func TestLintIsTheOperatorsValidation(t *testing.T) {
	for name, file := range forms.Good() {
		out, _ := run(t, 0, file, "lint", "-")
		assert.Equal(t, "1 file, 0 errors, 0 warnings\n", out, name)
	}
	for name, fault := range forms.Bad() {
		out, _ := run(t, 1, fault.File, "lint", "-")
		assert.Contains(t, out, fault.Error, name)
		assert.NotContains(t, out, "\x1b", name)
	}
	dir := write(t, map[string]string{
		"a.yaml": strings.Replace(forms.Clean, "autogke-no-write", "autogke-no-rite", 1), "sub/b.YML": forms.Clean, "README.md": "", ".git/x.yaml": "",
	})
	out, _ := run(t, 1, "", "lint", dir, filepath.Join(dir, "a.yaml"))
	assert.Equal(t, `a.yaml: warning: agent: line 10: exemptions: "autogke-no-rite-mode-hostpath" is unknown and exempts nothing here
sub/b.YML: error: name conflict: agent is also defined in a.yaml
2 files, 1 error, 1 warning
`, strings.ReplaceAll(out, dir+"/", ""))
}
