package install

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

var (
	codeBlock = regexp.MustCompile("(?s)```(sh|console)\n(.*?)```")
	// command is a line after a prompt, with its here-document if it has one.
	command = regexp.MustCompile(`(?m)^\$ (.*<<END\n(?s:.*?)\nEND|.*)\n`)
	// varying is all that may differ between the page and a run.
	varying = regexp.MustCompile(`last sync \d+s ago`)
)

func TestTheTutorialWorksWordForWord(t *testing.T) {
	dir := t.TempDir()
	// Only the files under bin/ move, so that a sandbox of your own is not disturbed.
	relocate := strings.NewReplacer("bin/tutorial", filepath.Join(dir, "bucket"), "bin/sandbox.env", filepath.Join(dir, "env"))
	var setup, page string
	for _, block := range codeBlock.FindAllStringSubmatch(harness.ReadFile(t, harness.Path("docs", "tutorial.md")), -1) {
		if block[1] == "sh" {
			setup += relocate.Replace(block[2])
		} else {
			page += relocate.Replace(block[2])
		}
	}
	shell := func(script string) *exec.Cmd {
		cmd := exec.Command("sh", "-c", script)
		cmd.Dir, cmd.Env = harness.Path(), append(os.Environ(), "SANDBOX_ENV="+filepath.Join(dir, "env"))
		return cmd
	}
	// With exec, the signal that stops the process reaches make.
	sandbox, err := harness.Start(dir, shell(strings.Replace(setup, "make ", "exec make ", 1)))
	require.NoError(t, err)
	t.Cleanup(func() { _ = sandbox.Stop() })
	require.NoError(t, harness.Poll(t.Context(), 20*time.Minute, func() error {
		select {
		case <-sandbox.Done():
			return harness.Permanent(errors.New(sandbox.Log()))
		default:
			_, err := os.Stat(filepath.Join(dir, "env"))
			return err
		}
	}))

	var script strings.Builder
	for _, found := range command.FindAllStringSubmatch(page, -1) {
		fmt.Fprintf(&script, "cat <<'PROMPT'\n%sPROMPT\n%s\n", found[0], found[1])
	}
	// The last command is meant to fail.
	session, _ := shell(script.String()).CombinedOutput()
	assert.Equal(t, varying.ReplaceAllString(page, ""), varying.ReplaceAllString(string(session), ""))
	assert.Contains(t, page, readmeRefusal(t), "the README quotes the tutorial")
}

func readmeRefusal(t *testing.T) string {
	for _, block := range codeBlock.FindAllStringSubmatch(harness.ReadFile(t, harness.Path("README.md")), -1) {
		if block[1] == "console" {
			return block[2]
		}
	}
	require.Fail(t, "the README shows no refusal")
	return ""
}
