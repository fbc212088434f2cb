package scenarios

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/allowlistsync/allowlistsync/test/harness"
)

// refusal runs the manager, and returns the one line with which it gives up.
func (s *scenario) refusal(flags ...string) string {
	cmd := s.stack.Command(s.stack.ManagerBinary, append([]string{"--health-probe-bind-address=0", "--metrics-bind-address=0", "--gate-bind-address=0"}, flags...)...)
	cmd.Env = append(cmd.Env, s.bucket.Env()...)
	out, err := cmd.CombinedOutput()
	require.Error(s, err)
	assert.Equal(s, 1, strings.Count(string(out), "\n"), "%s", out)
	return string(out)
}

func TestAWrongStartGivesOneClearLine(t *testing.T) {
	s := prepare(t)
	for flags, want := range map[string]string{
		"--buckit=b":                                                "unknown flag: --buckit",
		"--anonymous":                                               "set --bucket or --allowed-sources",
		"--bucket=gs://b/dir":                                       "--bucket: ",
		"--bucket=az://b":                                           "--bucket: ",
		"--allowed-sources=gs://b/*,s3://b/v/*":                     "gs://b and s3://b have one name",
		"--bucket=b --allowed-sources=s3://b/*":                     "a bare name is in Cloud Storage",
		"--bucket=b --expected-bucket-owner=123456789012":           "is for S3",
		"--bucket=s3://b --expected-bucket-owner=1234":              "12 digits",
		"--bucket=s3://b --expected-bucket-owner=c=123456789012":    "s3://c is not an allowed source",
		"--bucket=s3://b --subscription=projects/p/subscriptions/s": "is for Cloud Storage",
		"--bucket=b --allowed-sources=":                             "--allowed-sources is empty",
		"--bucket=b --trusted-keys=":                                "--trusted-keys is empty",
		"--bucket=s3://b --expected-bucket-owner=":                  "--expected-bucket-owner is empty",
		"--bucket=b --trusted-keys=README.md":                       "holds no PEM public key",
		"--allowed-sources=gs://b/dir/":                             "write dir/*",
		"--bucket=b --poll-interval=5":                              "--poll-interval",
		"--bucket=b --poll-interval=0s":                             "--poll-interval",
		"--bucket=b --leader-elect false":                           "unexpected argument",
		"--bucket=b --metrics-bind-address=80":                      "--metrics-bind-address",
		"--bucket=b --image-mirror=a.example":                       "--image-mirror: write PREFIX=UPSTREAM",
		"--bucket=b --kubeconfig=/no/such/file":                     "kubeconfig",
	} {
		assert.Contains(t, s.refusal(strings.Fields(flags)...), want)
	}

	kubeconfig, err := s.stack.WriteKubeconfig(&rest.Config{Host: "http://" + harness.FreeAddress()})
	require.NoError(t, err)
	assert.Contains(t, s.refusal("--bucket=b", "--kubeconfig="+kubeconfig), "cannot reach the API server")

	out, err := harness.Run(s.stack.Command(s.stack.ManagerBinary, "--version"))
	require.NoError(t, err)
	assert.Regexp(t, `^allowlistsync \S+\n$`, out)
}

func TestAHangingBucketFailsNoProbeAndDelaysNoStop(t *testing.T) {
	s := start(t, "--leader-elect")
	s.bucket.FailAll(harness.Fault{Hang: true})
	s.create(harness.Synchronizer("s", "v/*"))
	s.reports("s", phases{"v/*": failed})
	for _, probe := range []string{"/healthz", "/readyz"} {
		_, err := harness.Get(s.ctx, s.manager.Probes+probe)
		require.NoError(t, err)
	}
	s.stopManager()
	for line := range strings.Lines(s.manager.Log()) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
}
