package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func TestTheInstalledFileKeepsAContestedName(t *testing.T) {
	s := start(t)
	s.put("v/c.yaml", "a", "c")
	s.put("v/b.yaml", "a", "b")
	s.create(harness.Synchronizer("s", "v/*"))
	object := s.reports("s", phases{"v/b.yaml": installed, "v/c.yaml": failed})
	assert.Contains(t, entry(object, "v/c.yaml").LastError, s.url("v/b.yaml"))

	// An earlier path does not displace the installed file, and installs none of its other documents.
	s.bucket.Put("u/a.yaml", harness.Allowlist("a", "u")+"---\n"+harness.Allowlist("extra", "u"))
	s.create(harness.Synchronizer("rival", "u/*"))
	s.reports("rival", phases{"u/a.yaml": failed})
	assert.Equal(t, images{"a": "b"}, s.installed())

	changes := s.watchAllowlists()
	s.setPaths("s")
	s.reports("rival", phases{"u/a.yaml": installed})
	assert.ElementsMatch(t, []string{"MODIFIED a", "ADDED extra"}, changes())
}

func TestAForeignAllowlistIsLeftAlone(t *testing.T) {
	s := start(t)
	foreign := &v1.WorkloadAllowlist{Name: "a"}
	s.create(foreign)
	s.put("a.yaml", "a", "one")
	s.create(harness.Synchronizer("s", "a.yaml"))
	assert.Contains(t, entry(s.reports("s", phases{"a.yaml": failed}), "a.yaml").LastError, "did not install")
	s.setPaths("s")
	s.ready("s")
	assert.Equal(t, foreign.ResourceVersion, s.allowlist("a").ResourceVersion)

	s.setPaths("s", "a.yaml")
	s.reports("s", phases{"a.yaml": failed})
	s.delete(foreign)
	s.reports("s", phases{"a.yaml": installed})
}

func TestARenamedCopyIsLeftAlone(t *testing.T) {
	s := start(t)
	s.provide("a")
	copied := s.allowlist("a")
	copied.Name, copied.ResourceVersion = "copy", ""
	s.create(copied)
	s.syncNow("a")
	s.setPaths("a")
	s.ready("a")
	assert.Equal(t, images{"copy": "one"}, s.installed())
}
