package scenarios

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/allowlist"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/internal/text"
	"github.com/allowlistsync/allowlistsync/test/forms"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

func gzipped(t *testing.T, name string, content []byte) harness.Object {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return harness.Object{Bucket: harness.DefaultBucket, Name: name, Content: packed.Bytes(), ContentEncoding: "gzip"}
}

func TestEveryFileFormInstallsTheSameAllowlist(t *testing.T) {
	s := start(t)
	want := &v1.WorkloadAllowlist{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(forms.Clean), want))
	s.create(harness.Synchronizer("s", "v/*"))
	check := func(form, revision string) {
		file := entry(s.syncNow("s"), "v/a.YAML")
		require.Equal(t, installed, file.Phase, "%s: %s", form, file.LastError)
		assert.Equal(t, revision, file.Revision, form)
		got := s.allowlist("agent")
		assert.Equal(t, want, allowlist.Content(got), form)
		assert.Equal(t, []string{"s"}, got.Owners(), form)
		assert.Equal(t, s.url("v/a.YAML"), got.Annotations[v1.SourceAnnotation], form)
		assert.Empty(t, got.Finalizers, form)
	}
	for form, file := range forms.Good() {
		check(form, s.bucket.Put("v/a.YAML", file))
	}
	check("gzip", s.bucket.PutObject(gzipped(t, "v/a.YAML", []byte(forms.Clean))))
	check("real kubectl get", s.bucket.Put("v/a.YAML", s.kubectl("", "get", "workloadallowlists", "-o", "yaml", "--show-managed-fields")))

	s.bucket.Put("v/a.YAML", forms.Clean+"---\n"+harness.Allowlist("second", "one"))
	assert.Equal(t, []string{"agent", "second"}, entry(s.syncNow("s"), "v/a.YAML").Allowlists)
}

func TestEveryBadFileKeepsTheLastGoodVersion(t *testing.T) {
	s := start(t)
	revision := s.put("a.yaml", "agent", "good")
	s.install("s", "a.yaml")
	changes := s.watchAllowlists()
	check := func(name, want string) {
		file := entry(s.syncNow("s"), "a.yaml")
		assert.Equal(t, stale, file.Phase, name)
		assert.Equal(t, revision, file.Revision, name)
		assert.Contains(t, file.LastError, want, name)
		assert.Equal(t, text.Printable(file.LastError), file.LastError, name)
	}
	for name, fault := range forms.Bad() {
		s.bucket.Put("a.yaml", fault.File)
		check(name, fault.Error)
	}
	s.bucket.PutObject(gzipped(t, "a.yaml", make([]byte, 20<<20)))
	check("gzip bomb", "limit of 256 KiB")
	corrupt := gzipped(t, "a.yaml", []byte(forms.Clean))
	corrupt.Content = corrupt.Content[:len(corrupt.Content)-6]
	s.bucket.PutObject(corrupt)
	check("corrupt gzip", "gzip encoding is corrupt")
	assert.Empty(t, changes())
}

func TestOddObjectNamesStayText(t *testing.T) {
	s := start(t)
	want := phases{}
	for i, name := range []string{"a b.yaml", "100%s%2F.yaml", "q?alt=json#x.yaml", "ünï/cödé.yml", "a+b&c=d.json", "../up.yaml"} {
		if s.bucket.Kind == store.S3 && name == "../up.yaml" {
			// MinIO stores no such name.
			continue
		}
		s.put("v/"+name, fmt.Sprintf("a%d", i), "one")
		want["v/"+name] = installed
	}
	s.bucket.Put("v/\x1b[31m%d.yaml", "{")
	want["v/\x1b[31m%d.yaml"] = failed
	s.create(harness.Synchronizer("s", "v/*", "v/q?alt=json#x.yaml"))
	object := s.reports("s", want)
	assert.Contains(t, condition(object, v1.ConditionReady).Message, `v/\x1b[31m%d.yaml`)
	s.eventually(func(t *assert.CollectT) {
		assert.Contains(t, strings.Join(s.events(object), "\n"), `v/\x1b[31m%d.yaml`)
	})
}

func TestMalformedPathsAreRefusedAtApply(t *testing.T) {
	s := prepare(t)
	for path, want := range map[string]string{
		"gs://b/a.yaml": "leave out gs://", "s3://b/a.yaml": "leave out s3://", "/a.yaml": "leading /", "dir/": "write dir/*", "a/../b": ".. segment", "..": ".. segment",
		"\u00a0a": "spaces", "a\t": "spaces", "a*": "whole last segment", "*/a": "whole last segment", "a/**": "whole last segment",
		"a/*.yaml": "whole last segment", "": "at least 1",
	} {
		require.ErrorContains(t, s.stack.Client.Create(s.ctx, harness.Synchronizer("s", path)), want, "%q", path)
		require.Error(t, allowlist.Path(path).Validate(), "%q", path)
	}
	require.ErrorContains(t, s.stack.Client.Create(s.ctx, harness.Synchronizer("s", slices.Repeat([]string{"a"}, 257)...)), "at most 256")
	s.create(harness.Synchronizer("s", "*", "a/*", "a..b/c d.yaml"))
}

func TestTooManyFilesRemovesNothing(t *testing.T) {
	s := start(t)
	s.put("v/a.yaml", "a", "one")
	s.install("s", "v/*")
	s.bucket.TakeRequests()
	for i := range allowlist.MaxFiles {
		s.bucket.Put(fmt.Sprintf("v/%d.yaml", i), "")
	}
	object := s.syncNow("s")
	assert.Equal(t, phases{"v/a.yaml": stale}, phasesOf(object))
	assert.Contains(t, entry(object, "v/a.yaml").LastError, "limit of 2000 files")
	assert.Zero(t, s.bucket.TakeRequests().Counts()[harness.Read])
	assert.Equal(t, images{"a": "one"}, s.installed())
}

func TestConformanceOfVendorsAllowlists(t *testing.T) {
	good := slices.Concat(harness.Conformance(t, "corpus/allowlists/*"), harness.Conformance(t, "corpus/multidoc/*"))
	s := start(t)
	s.create(harness.Synchronizer("s", "a.yaml"))
	for _, file := range good {
		s.bucket.Put("a.yaml", harness.ReadFile(t, file))
		got := entry(s.syncNow("s"), "a.yaml")
		require.Equal(t, installed, got.Phase, "%s: %s", file, got.LastError)
		assert.ElementsMatch(t, got.Allowlists, slices.Collect(maps.Keys(s.installed())), file)
		s.kubectl("", "apply", "--server-side", "--force-conflicts", "--dry-run=server", "-f", file)
		documents := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(harness.ReadFile(t, file)))
		for range got.Allowlists {
			want := &v1.WorkloadAllowlist{}
			for want.Name == "" {
				require.NoError(t, documents.Decode(want))
			}
			assert.Equal(t, allowlist.Digest(want), allowlist.Digest(s.allowlist(want.Name)), "kubectl reads %s differently", file)
		}
	}
	for _, file := range harness.Conformance(t, "corpus/invalid/*") {
		s.bucket.Put("a.yaml", harness.ReadFile(t, file))
		assert.Contains(t, entry(s.syncNow("s"), "a.yaml").LastError, "securityContext.seLinuxOptions: unknown field")
	}
}

func TestConformanceOfVendorsSynchronizers(t *testing.T) {
	files := harness.Conformance(t, "corpus/synchronizers/*")
	out := prepare(t).kubectl("", "apply", "-f", strings.Join(files, ","))
	assert.Len(t, strings.Split(strings.TrimSpace(out), "\n"), len(files))
}
