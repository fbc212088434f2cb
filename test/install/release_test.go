package install

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

func goCommand(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	return cmd
}

// unpackAsKrewDoes returns the plugin that the manifest leads to.
func unpackAsKrewDoes(t *testing.T, dist string) string {
	var manifest struct {
		Spec struct {
			Version   string
			Platforms []struct{ URI, SHA256, Bin string }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(harness.ReadFile(t, filepath.Join(dist, "allowlist.yaml"))), &manifest))
	assert.Equal(t, "v9.9.9", manifest.Spec.Version)
	platform, dir := manifest.Spec.Platforms[0], t.TempDir()
	archive := filepath.Join(dist, filepath.Base(platform.URI))
	assert.Equal(t, platform.SHA256, fmt.Sprintf("%x", sha256.Sum256([]byte(harness.ReadFile(t, archive)))))
	run(t, exec.Command("tar", "-xzf", archive, "-C", dir))
	return filepath.Join(dir, platform.Bin)
}

func TestReleaseFilesWorkOutsideTheCheckout(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("a release has the manager only for Linux")
	}
	dist := t.TempDir()
	run(t, exec.Command("make", "-C", harness.Path(), "dist", "DIST="+dist, "VERSION=v9.9.9", "PLATFORMS=linux/"+runtime.GOARCH))
	sums := strings.Split(strings.TrimSpace(harness.ReadFile(t, filepath.Join(dist, "SHA256SUMS"))), "\n")
	assert.Len(t, sums, 7)
	for _, line := range sums {
		sum, name, _ := strings.Cut(line, "  ")
		assert.Equal(t, sum, fmt.Sprintf("%x", sha256.Sum256([]byte(harness.ReadFile(t, filepath.Join(dist, name))))))
	}
	manager, plugin := filepath.Join(dist, "manager-linux-"+runtime.GOARCH), unpackAsKrewDoes(t, dist)
	assert.Equal(t, "allowlistsync v9.9.9\n", run(t, exec.Command(manager, "--version")))

	s := newSite(t)
	manifests := strings.NewReplacer("BUCKET_NAME", harness.DefaultBucket, "IMAGE_NAME", "registry.example/a:1").Replace(harness.ReadFile(t, filepath.Join(dist, "install.yaml")))
	s.kubectl("apply -f " + filepath.Join(dist, "crds.yaml"))
	_, err := s.Kubectl(manifests, "apply", "-f", "-")
	require.NoError(t, err)
	s.kubectl("wait --for=condition=Established crd --all")
	s.syncsWith(manager, plugin)
	assert.NotContains(t, manifests, "kind: CustomResourceDefinition", "deleting the install must leave the allowlists")

	packaged := newSite(t)
	packaged.helm("install", "allowlistsync", filepath.Join(dist, "allowlistsync-0.1.0.tgz"), "--create-namespace", "--set", "bucket="+harness.DefaultBucket)
	packaged.kubectl("wait --for=condition=Established crd --all")
	packaged.syncsWith(manager, plugin)

	// This clones what is committed, so it also finds a file that was never added.
	clone, bin := t.TempDir(), t.TempDir()
	run(t, exec.Command("git", "clone", "--quiet", "file://"+harness.Path(), clone))
	install := goCommand(clone, "install", "./cmd/...")
	install.Env = append(install.Env, "GOBIN="+bin)
	run(t, install)
	require.NoError(t, os.RemoveAll(clone))
	s.syncsWith(filepath.Join(bin, "manager"), filepath.Join(bin, "kubectl-allowlist"))
}

func TestTheDockerfileCopiesAllThatTheProgramsNeed(t *testing.T) {
	dockerfile := harness.ReadFile(t, harness.Path("Dockerfile"))
	for dir := range strings.Lines(run(t, goCommand(harness.Path(), "list", "-deps", "-f", "{{with .Module}}{{if .Main}}{{$.Dir}}{{end}}{{end}}", "./cmd/..."))) {
		relative, err := filepath.Rel(harness.Path(), strings.TrimSpace(dir))
		require.NoError(t, err)
		top, _, _ := strings.Cut(filepath.ToSlash(relative), "/")
		assert.Contains(t, dockerfile, fmt.Sprintf("\nCOPY %s %[1]s\n", top))
	}
}

func TestAnotherModuleCanImportTheAPIs(t *testing.T) {
	const module = "github.com/allowlistsync/allowlistsync"
	dir := t.TempDir()
	for name, content := range map[string]string{
		"go.mod": fmt.Sprintf("module example.com/user\n\ngo 1.27.0\n\nrequire %s v0.0.0\n\nreplace %[1]s => %q\n", module, harness.Path()),
		"go.sum": harness.ReadFile(t, harness.Path("go.sum")),
		"main.go": fmt.Sprintf(`package main

import (
	"fmt"

	argo "%s/api/argo/v1alpha1"
	v1 "%[1]s/api/v1"
)

func main() { fmt.Printf("%%T %%T", v1.AllowlistSynchronizer{}, argo.Rollout{}) }
`, module),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	assert.Equal(t, "v1.AllowlistSynchronizer v1alpha1.Rollout", run(t, goCommand(dir, "run", "-mod=mod", ".")))
	assert.NotRegexp(t, "client-go|controller-runtime|cloud.google", run(t, goCommand(dir, "list", "-deps", ".")))
	assert.NotRegexp(t, "envtest|fake-gcs|pstest", run(t, goCommand(harness.Path(), "list", "-deps", "./cmd/...")))
}
