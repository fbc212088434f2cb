package scenarios

import (
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/allowlistsync/allowlistsync/api/v1"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

// storeFor says where a scenario has its bucket.
func storeFor(t *testing.T) store.Kind {
	if strings.HasPrefix(t.Name(), "TestTheSameHoldsInS3/") {
		return store.S3
	}
	return store.GCS
}

// These are the scenarios whose outcome depends on what the store answers.
func TestTheSameHoldsInS3(t *testing.T) {
	t.Parallel()
	for _, scenario := range []func(*testing.T){
		TestInstallUpdateRemove, TestASyncPaysOnlyForWhatChanged, TestOneBadFileHoldsBackNoOther, TestOddObjectNamesStayText,
		TestEveryBadFileKeepsTheLastGoodVersion, TestAFileReplacedBetweenListAndRead, TestADownloadThatEndsEarlyButCleanlyIsNeitherInstalledNorCached,
		TestErrorsRemoveNothing, TestEachKindOfEvidenceRemoves, TestARestartInAnOutageDoesNotLoseARevocation,
		TestASuspendedSynchronizerTakesNothingNewEvenAfterARestart, TestAFileMustBeListedByTheIndex, TestThePublishingRecipe,
	} {
		t.Run(path.Ext(runtime.FuncForPC(reflect.ValueOf(scenario).Pointer()).Name())[1:], scenario)
	}
}

func TestABareNameIsLookedUpInEitherStore(t *testing.T) {
	s := prepare(t, "--allowed-sources=gs://allowlists/*,s3://partner/*")
	other, err := harness.StartStorage(store.S3)
	require.NoError(t, err)
	t.Cleanup(other.Stop)
	other.PutObject(harness.Object{Bucket: "partner", Name: "b.yaml", Content: []byte(harness.Allowlist("b", "one"))})
	s.flags = append(s.flags, "--storage-endpoint="+other.URL)
	s.startManager("--expected-bucket-owner=" + harness.Account)
	s.put("a.yaml", "a", "one")
	s.install("ours", "*")
	object := harness.Synchronizer("theirs", "*")
	object.Spec.BucketName, object.Spec.ProjectNumber = "partner", harness.ProjectNumber
	s.create(object)
	assert.Contains(t, entry(s.reports("theirs", phases{"*": failed}), "*").LastError, "s3://partner is in S3, which has no projects")
	assert.Empty(t, other.TakeRequests())

	edit(s, object, func(o *v1.AllowlistSynchronizer) { o.Spec.ProjectNumber = 0 })
	s.ready("theirs")
	assert.Equal(t, "s3://partner/b.yaml", s.allowlist("b").Annotations[v1.SourceAnnotation])

	s.stopManager()
	s.startManager("--expected-bucket-owner=partner=999999999999")
	assert.Contains(t, entry(s.reports("theirs", phases{"b.yaml": stale}), "b.yaml").LastError, "must belong to the account 999999999999")
}
