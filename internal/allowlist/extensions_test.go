package allowlist

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/forms"
)

const everyExtension = `  annotations:
    allowlistsync.io/namespaces: |
      monitoring,
      team-*,
    allowlistsync.io/service-accounts: agent
    allowlistsync.io/expires: 2030-12-31
    allowlistsync.io/exemptions: probe-host, volume-types
    allowlistsync.io/injected: true
`

func withEveryExtension(t *testing.T) *v1.WorkloadAllowlist {
	decoded, err := Decode([]byte(strings.Replace(forms.Clean, "  annotations:\n", everyExtension, 1)))
	require.NoError(t, err)
	return decoded[0]
}

func TestExtensionsAreReadAsPeopleWriteThem(t *testing.T) {
	got, err := ReadExtensions(withEveryExtension(t).Annotations)
	require.NoError(t, err)
	assert.Equal(t, Extensions{
		Namespaces: Names{"monitoring", "team-*"}, ServiceAccounts: Names{"agent"},
		Expires: time.Date(2030, 12, 31, 0, 0, 0, 0, time.UTC), Exemptions: []string{ProbeHost, VolumeTypes}, Injected: true,
	}, got)

	got, err = ReadExtensions(map[string]string{v1.ExpiresAnnotation: "2030-12-31T01:00:00+02:00"})
	require.NoError(t, err)
	assert.Equal(t, time.Date(2030, 12, 30, 23, 0, 0, 0, time.UTC), got.Expires)
}

func TestNames(t *testing.T) {
	names, err := ParseNames("exact, team-*, *-prod, x*y")
	require.ErrorContains(t, err, `"*-prod"`)
	for name, want := range map[string]bool{"exact": true, "exactly": false, "team-": true, "team-a": true, "team": false, "a-prod": false, "xy": false, "": false} {
		assert.Equal(t, want, names.Match(name), name)
	}
}

func TestTheDigestProtectsEveryExtension(t *testing.T) {
	for _, key := range ExtensionKeys {
		t.Run(key, func(t *testing.T) {
			a := withEveryExtension(t)
			a.Annotations[v1.DigestAnnotation] = Digest(a)
			require.True(t, Intact(a))
			a.Annotations[key] = "*"
			assert.False(t, Intact(a), "changed")
			delete(a.Annotations, key)
			assert.False(t, Intact(a), "removed")

			a.Annotations[v1.DigestAnnotation] = Digest(a)
			a.Annotations[key] = ""
			assert.False(t, Intact(a), "added")
		})
	}
}
