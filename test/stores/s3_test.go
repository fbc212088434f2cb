package stores

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/s3"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

// serve stands in for what Amazon documents and MinIO does not do.
func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestS3(t *testing.T) {
	storage := start(t, store.S3)
	storage.Put("v/a", "x")
	for name, rule := range map[string]func(*testing.T, *harness.Storage){
		"the bucket's region is found":                  theBucketsRegionIsFound,
		"a redirect names the region":                   aRedirectNamesTheRegion,
		"throttling is retried and counted":             throttlingIsRetriedAndCounted,
		"a 403 for a missing object is seen through":    aForbiddenLookUpIsSettledByAListing,
		"every request names the expected owner":        everyRequestNamesTheExpectedOwner,
		"an ETag that is no checksum is not held to be": anETagNeedNotBeAChecksum,
		"credentials may come late":                     credentialsMayComeLate,
		"the roles of EKS work":                         theRolesOfEKSWork,
		"an anonymous request is not signed":            anAnonymousRequestIsNotSigned,
	} {
		t.Run(name, func(t *testing.T) {
			storage.Intercept(nil)
			storage.TakeRequests()
			rule(t, storage)
		})
	}
}

func theBucketsRegionIsFound(t *testing.T, storage *harness.Storage) {
	t.Setenv("AWS_REGION", "")
	client := s3Client(t, s3.Options{})
	_, err := client.Stat(t.Context(), bucket, "v/a")
	require.NoError(t, err)
	assert.Greater(t, len(storage.TakeRequests()), 1)
	_, err = client.Stat(t.Context(), bucket, "v/a")
	require.NoError(t, err)
	assert.Len(t, storage.TakeRequests(), 1, "the region is remembered")
}

func aRedirectNamesTheRegion(t *testing.T, _ *harness.Storage) {
	for _, status := range []int{http.StatusMovedPermanently, http.StatusTemporaryRedirect} {
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if !strings.Contains(r.Header.Get("Authorization"), "/ap-south-1/") {
				w.Header().Set("X-Amz-Bucket-Region", "ap-south-1")
				w.WriteHeader(status)
				return
			}
			_, _ = fmt.Fprint(w, "<ListBucketResult><Name>allowlists</Name><IsTruncated>false</IsTruncated></ListBucketResult>")
		})
		_, err := names(t.Context(), s3Client(t, s3.Options{Endpoint: url}), "")
		require.NoError(t, err)
	}
}

func throttlingIsRetriedAndCounted(t *testing.T, _ *harness.Storage) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = fmt.Fprint(w, "<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>")
	})
	var seen []string
	observe := func(operation, result string) { seen = append(seen, operation+" "+result) }
	_, err := names(t.Context(), s3Client(t, s3.Options{Endpoint: url, Observe: observe}), "")
	require.ErrorIs(t, err, store.ErrUnreachable)
	assert.Equal(t, []string{"list throttled", "list throttled", "list throttled"}, seen)
}

func aForbiddenLookUpIsSettledByAListing(t *testing.T, storage *harness.Storage) {
	client := s3Client(t, s3.Options{})
	storage.Intercept(func(r harness.Request) harness.Fault {
		return map[harness.Kind]harness.Fault{harness.Stat: {Status: http.StatusForbidden}}[r.Kind]
	})
	_, err := client.Stat(t.Context(), bucket, "v/absent")
	require.ErrorIs(t, err, store.ErrNotFound)

	storage.FailAll(harness.Fault{Status: http.StatusForbidden})
	_, err = client.Stat(t.Context(), bucket, "v/absent")
	require.ErrorIs(t, err, store.ErrDenied)
	require.ErrorContains(t, err, "s3:ListBucket")
}

func everyRequestNamesTheExpectedOwner(t *testing.T, _ *harness.Storage) {
	const stranger = "999999999999"
	object, err := s3Client(t, s3.Options{Owners: map[string]string{"": stranger, bucket: harness.Account}}).Stat(t.Context(), bucket, "v/a")
	require.NoError(t, err)

	client := s3Client(t, s3.Options{Owners: map[string]string{"": stranger}})
	_, listErr := names(t.Context(), client, "v/")
	_, statErr := client.Stat(t.Context(), bucket, "v/a")
	_, readErr := client.Read(t.Context(), bucket, object)
	for _, err := range []error{listErr, statErr, readErr} {
		require.ErrorIs(t, err, store.ErrDenied)
		require.ErrorContains(t, err, "must belong to the account "+stranger)
	}
}

func anETagNeedNotBeAChecksum(t *testing.T, _ *harness.Storage) {
	const random = "0123456789abcdef0123456789abcdef"
	for name, c := range map[string]struct {
		etag, encryption string
		want             error
	}{
		"uploaded in parts":        {random + "-2", "", nil},
		"encrypted with a KMS key": {random, "aws:kms", nil},
		"encrypted with S3's key":  {random, "AES256", store.ErrBadAnswer},
	} {
		t.Run(name, func(t *testing.T) {
			url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("X-Amz-Server-Side-Encryption", c.encryption)
				_, _ = fmt.Fprint(w, "x")
			})
			_, err := s3Client(t, s3.Options{Endpoint: url}).Read(t.Context(), bucket, store.Object{Name: "a", Revision: c.etag, Size: 1})
			require.ErrorIs(t, err, c.want)
		})
	}
}

func withoutAKey(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
}

func credentialsMayComeLate(t *testing.T, _ *harness.Storage) {
	withoutAKey(t)
	file := filepath.Join(t.TempDir(), "credentials")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	client := s3Client(t, s3.Options{})
	_, err := names(t.Context(), client, "v/")
	require.ErrorIs(t, err, store.ErrCredentials)

	for _, step := range []struct{ secret, want string }{{"wrong", "signature"}, {harness.SecretKey, "<nil>"}} {
		require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "[default]\naws_access_key_id=%s\naws_secret_access_key=%s\n", harness.AccessKey, step.secret), 0o600))
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			_, err := client.Stat(t.Context(), bucket, "v/a")
			assert.Contains(c, fmt.Sprint(err), step.want)
		}, time.Minute, 50*time.Millisecond)
	}
}

func theRolesOfEKSWork(t *testing.T, _ *harness.Storage) {
	withoutAKey(t)
	token, expiry := filepath.Join(t.TempDir(), "token"), time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	require.NoError(t, os.WriteFile(token, []byte("the pod's"), 0o600))
	issuer := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch "the pod's" {
		case r.Header.Get("Authorization"):
			_, _ = fmt.Fprintf(w, `{"AccessKeyId": %q, "SecretAccessKey": %q, "Expiration": %q}`, harness.AccessKey, harness.SecretKey, expiry)
		case r.FormValue("WebIdentityToken"):
			_, _ = fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken></SessionToken><Expiration>%s</Expiration>
</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, harness.AccessKey, harness.SecretKey, expiry)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	})
	for name, env := range map[string]map[string]string{
		"Pod Identity": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": issuer, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": token},
		"IRSA":         {"AWS_ENDPOINT_URL_STS": issuer, "AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/reader"},
	} {
		t.Run(name, func(t *testing.T) {
			for variable, value := range env {
				t.Setenv(variable, value)
			}
			found, err := names(t.Context(), s3Client(t, s3.Options{}), "v/")
			require.NoError(t, err)
			assert.Equal(t, []string{"v/a"}, found)
		})
	}
}

func anAnonymousRequestIsNotSigned(t *testing.T, storage *harness.Storage) {
	_, err := names(t.Context(), s3Client(t, s3.Options{Anonymous: true}), "v/")
	require.ErrorIs(t, err, store.ErrDenied)
	assert.Empty(t, storage.TakeRequests()[0].Authorization)
}
