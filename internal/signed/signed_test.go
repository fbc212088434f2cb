package signed_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allowlistsync/allowlistsync/internal/signed"
	"github.com/allowlistsync/allowlistsync/internal/store"
	"github.com/allowlistsync/allowlistsync/test/harness"
)

const bucket store.Bucket = "gs://b"

var (
	now   = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	index = signed.Index{Buckets: []store.Bucket{bucket}, Issued: now, Files: map[string]string{"a <ü>.yaml": signed.Sum(nil)}}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestWhatCosignSignsOpensWithEachKindOfKey(t *testing.T) {
	cosign := filepath.Join(must(harness.Cosign(t.TempDir())), "cosign")
	for name, private := range map[string]crypto.PrivateKey{
		"P-256":   must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
		"P-384":   must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
		"Ed25519": ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
		"RSA":     must(rsa.GenerateKey(rand.Reader, 2048)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			require.NoError(t, os.WriteFile("key.pem", must(cryptoutils.MarshalPrivateKeyToPEM(private)), 0o600))
			require.NoError(t, os.WriteFile("index.json", must(index.Statement()), 0o600))
			for _, args := range []string{
				"import-key-pair --key key.pem --output-key-prefix cosign",
				"attest-blob --yes --key cosign.key --statement index.json --use-signing-config=false --tlog-upload=false --bundle bundle",
			} {
				must(harness.Run(exec.Command(cosign, strings.Fields(args)...)))
			}
			other, bundle := harness.NewSigner().PEM, must(os.ReadFile("bundle"))
			opened, err := must(signed.ParseKeys([]byte(other + harness.ReadFile(t, "cosign.pub")))).Open(bundle)
			require.NoError(t, err)
			assert.Equal(t, index.Files, opened.Files)
			_, err = must(signed.ParseKeys([]byte(other))).Open(bundle)
			require.ErrorContains(t, err, "not by a trusted key")
		})
	}
}

func TestAKeyFileGivesAllOfItsKeysOrAnError(t *testing.T) {
	a, b := harness.NewSigner().PEM, harness.NewSigner().PEM
	weak := must(cryptoutils.MarshalPublicKeyToPEM(must(rsa.GenerateKey(rand.Reader, 1024)).Public()))
	for name, c := range map[string]struct{ text, want string }{
		"comments":           {"# Old\n" + a + "\n# New\n" + b, ""},
		"from Windows":       {"\ufeff" + strings.ReplaceAll(a+b, "\n", "\r\n"), ""},
		"no last line end":   {a + strings.TrimSpace(b), ""},
		"empty":              {"", "no PEM public key"},
		"cut short":          {a + b[:80], "cut short"},
		"without its start":  {a + b[40:], "cut short"},
		"indented":           {a + " " + b, "indented"},
		"joined on one line": {strings.TrimSpace(a) + b, "malformed"},
		"a private key":      {a + strings.ReplaceAll(b, "PUBLIC", "ENCRYPTED SIGSTORE PRIVATE"), "key 2: this is a private key"},
		"a key that is weak": {string(weak), "RSA of 2048"},
	} {
		t.Run(name, func(t *testing.T) {
			keys, err := signed.ParseKeys([]byte(c.text))
			if c.want != "" {
				require.ErrorContains(t, err, c.want)
				return
			}
			require.NoError(t, err)
			assert.Len(t, keys, 2)
		})
	}
}

func TestOnlyAnIndexOpens(t *testing.T) {
	signer, statement := harness.NewSigner(), string(must(index.Statement()))
	edited := func(old, replacement string) string {
		require.Contains(t, statement, old)
		return signer.Sign([]byte(strings.Replace(statement, old, replacement, 1)))
	}
	good := signer.Sign([]byte(statement))
	for name, c := range map[string]struct{ bundle, want string }{
		"an unsigned statement": {statement, "not a Sigstore bundle"},
		"a signed blob":         {`{"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "messageSignature": {}}`, "cosign attest-blob"},
		"two signatures":        {strings.Replace(good, `"signatures":[`, `"signatures":[{},`, 1), "not a Sigstore bundle"},
		"two payloads":          {strings.Replace(good, `"payload":`, `"payload":"","payload":`, 1), "not a Sigstore bundle"},
		"another payload type":  {strings.Replace(good, "in-toto", "other", 1), "not by a trusted key"},
		"another predicate":     {edited(signed.PredicateType, "https://slsa.dev/provenance/v1"), "it is no index"},
		"one of another shape":  {signer.Sign([]byte(`{"predicate": 1, "predicateType": "other"}`)), "it is no index"},
		"another statement":     {edited("Statement/v1", "Statement/v9"), "Statement/v9"},
		"no time":               {edited("issuedAt", "other"), "no time of issue"},
		"another digest":        {edited("sha256", "sha1"), "no SHA-256"},
		"a path twice":          {edited(`}}]`, `}},{"name":"a <ü>.yaml"}]`), "twice"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := must(signed.ParseKeys([]byte(signer.PEM))).Open([]byte(c.bundle))
			require.ErrorContains(t, err, c.want)
		})
	}
}

func TestNoChangeToABundleChangesWhatItVouchesFor(t *testing.T) {
	signer, random := harness.NewSigner(), mathrand.New(mathrand.NewPCG(1, 0))
	keys, bundle := must(signed.ParseKeys([]byte(signer.PEM))), signer.Sign(must(index.Statement()))
	want := must(keys.Open([]byte(bundle)))
	for range 1000 {
		changed := []byte(bundle)
		changed[random.IntN(len(changed))] = byte(' ' + random.IntN(95))
		if got, err := keys.Open(changed); err == nil {
			require.Equal(t, want, got)
		}
	}
}

func TestTheLargestStatementGivesABundleThatOpens(t *testing.T) {
	large := signed.Index{Issued: now, Files: map[string]string{}}
	for i := range 5590 {
		large.Files[fmt.Sprintf("%01023d", i)] = signed.Sum(nil)
	}
	signer := harness.NewSigner()
	_, err := must(signed.ParseKeys([]byte(signer.PEM))).Open([]byte(signer.Sign(must(large.Statement()))))
	require.NoError(t, err)
	large.Files[strings.Repeat("x", 30<<10)] = signed.Sum(nil)
	_, err = large.Statement()
	require.ErrorIs(t, err, signed.ErrTooLarge)
}

func TestWhichIndexMayFollow(t *testing.T) {
	first := index
	first.Key = "old"
	record := must(signed.Record{}.Accept(&first, bucket, now))
	for name, c := range map[string]struct {
		change func(*signed.Index)
		keys   []string
		want   string
	}{
		"the same by another key":     {func(*signed.Index) {}, []string{"new", "old"}, ""},
		"a later one":                 {func(x *signed.Index) { x.Issued = now.Add(time.Nanosecond) }, []string{"new"}, ""},
		"one from a clock that leads": {func(x *signed.Index) { x.Issued = now.Add(time.Minute) }, []string{"new"}, ""},
		"one from the future":         {func(x *signed.Index) { x.Issued = now.Add(2 * time.Minute) }, nil, "in the future"},
		"an older one":                {func(x *signed.Index) { x.Issued = now.Add(-time.Nanosecond) }, nil, "older than"},
		"another of the same time":    {func(x *signed.Index) { x.Files = nil }, nil, "other files"},
		"one for the other store":     {func(x *signed.Index) { x.Buckets = []store.Bucket{"s3://b"} }, nil, "another bucket"},
	} {
		t.Run(name, func(t *testing.T) {
			next := index
			next.Key = "new"
			c.change(&next)
			got, err := record.Accept(&next, bucket, now)
			if c.want != "" {
				require.ErrorContains(t, err, c.want)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.keys, got.Keys)
		})
	}
}
