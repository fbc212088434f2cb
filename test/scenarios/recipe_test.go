package scenarios

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

// The commands are those of the page, with the real cosign. Only the upload is the harness's.
func TestThePublishingRecipe(t *testing.T) {
	s := prepare(t)
	p := s.requireSignatures()
	dir, err := harness.Cosign(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(filepath.Join(dir, "allowlists"), os.DirFS(harness.Path("config", "samples", "bucket"))))
	shell := func(script string) (string, error) {
		cmd := s.stack.Command("sh", "-ec", `PATH=$0:$1:$PATH; rclone() { :; }; `+script, dir, s.stack.Assets)
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "BUCKET="+string(s.bucket.Bucket()))
		return harness.Run(cmd)
	}
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(harness.ReadFile(t, harness.Path("docs", "signing.md")), -1)
	for _, block := range blocks[:2] {
		_, err := shell(block[1])
		require.NoError(t, err)
	}
	_, err = (&harness.Mirror{Storage: s.bucket, Dir: filepath.Join(dir, "allowlists")}).Update()
	require.NoError(t, err)
	p.trust(harness.ReadFile(t, filepath.Join(dir, "cosign.pub")))
	s.startManager()
	assert.Equal(t, "2/2", s.install("s", "*").Status.Installed)

	out, err := shell(`cd allowlists/example; echo >>node-monitor/node-monitor.yaml; mv log-shipper moved; kubectl allowlist lint --trusted-keys ../../cosign.pub ..`)
	require.ErrorContains(t, err, "exit status 1")
	assert.Equal(t, 3, strings.Count(out, ": error: "), out)
	for _, want := range []string{"node-monitor.yaml: error: not signed: its SHA-256 is", "does not list this path", "lists example/log-shipper/v1/log-shipper.yaml, which is not in"} {
		assert.Contains(t, out, want)
	}
}
