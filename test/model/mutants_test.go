package model

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

var mutants = flag.Bool("mutants", false, "also run managers with one rule broken on purpose")

// A model that never fails proves nothing. Each of these managers is built with
// one line replaced, and must break an invariant named.
func TestTheModelCatchesABrokenRule(t *testing.T) {
	if !*mutants {
		t.Skip("make soak runs this")
	}
	for name, m := range map[string]struct {
		file, line, broken string
		explore            exploration
		want               []error
	}{
		"a failed listing counts as empty":    {"controllers/scan/listing.go", "done && err == nil {", "done || err == nil {", exploreFaults, []error{errWantedDeleted}},
		"no successor is waited for":          {"controllers/plan/removal.go", "if !now.Before(claim.Withdrawal.Deadline) {", "if true {", exploreFaults, []error{errWantedDeleted}},
		"the wait has no deadline":            {"controllers/plan/assign.go", "a.now.Add(a.RemovalDeadline)", "a.now.Add(time.Hour)", exploreFaults, []error{errNotRevoked}},
		"every source is allowed":             {"internal/allowlist/source.go", "allowed.Bucket == source.Bucket && ", "true || ", exploreFaults, []error{errBadInstall}},
		"a short download is used":            {"gcs/read.go", "err == nil || !gzipped {", "true { err = nil", exploreFaults, []error{errBadInstall, errUnsettled}},
		"the project is not checked":          {"controllers/scan/round.go", "case number != r.Project:", "case number < 0:", exploreFaults, []error{errNotAskedFor, errUnsettled}},
		"a write is taken for granted":        {"controllers/plan/report.go", "if behindErr != nil {", "if false {", exploreFaults, []error{errUntrueReady}},
		"edits are not undone":                {"controllers/plan/installed.go", "allowlist.Intact(a),", "true,", exploreFaults, []error{errUnsettled}},
		"a paused leader writes":              {"controllers/lease.go", "if l == nil {", "if true {", exploreFaults, []error{errReturned}},
		"any content at a listed path passes": {"internal/signed/index.go", "case listed != sum:", "case listed == \"\":", exploreSigning, []error{errUnsigned, errReturned, errNotRevoked}},
		"an older index passes":               {"internal/signed/record.go", "if !slices.Contains(x.Buckets, bucket) {", "if r = (Record{}); !slices.Contains(x.Buckets, bucket) {", exploreSigning, []error{errReturned}},
		"a restart forgets the newest index":  {"controllers/trust/follower.go", "if stored.Issued.After(f.record.Issued) {", "if false {", exploreSigning, []error{errReturned}},
		"an index revokes nothing":            {"controllers/plan/assign.go", "case a.disowned(claim):", "case false:", exploreSigning, []error{errNotRevoked}},
		"a bad index revokes everything":      {"controllers/trust/state.go", "return s.KeyRemoved ||", "return s.Err != nil ||", exploreSigning, []error{errWantedDeleted}},
	} {
		t.Run(name, func(t *testing.T) {
			dir, original := t.TempDir(), harness.Path(m.file)
			source := harness.ReadFile(t, original)
			require.Equal(t, 1, strings.Count(source, m.line), "the line to break has changed")
			mutant, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
			require.NoError(t, os.WriteFile(mutant, []byte(strings.Replace(source, m.line, m.broken, 1)), 0o600))
			require.NoError(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace":{%q:%q}}`, original, mutant), 0o600))
			binary, err := harness.BuildRelease("manager", dir, "-overlay="+overlay)
			require.NoError(t, err)

			err = m.explore(t, store.GCS, binary, 1, 6000)
			require.True(t, slices.ContainsFunc(m.want, func(want error) bool { return errors.Is(err, want) }), "want one of %v, got: %v", m.want, err)
			t.Log(strings.SplitN(err.Error(), "\n", 2)[0])
		})
	}
}
