package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/dsse"

	"github.com/allowlistsync/allowlistsync/internal/signed"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

// Signer makes bundles as cosign does, in a millisecond.
type Signer struct {
	signer signature.Signer
	// PEM is its public key.
	PEM string
}

// NewSigner returns one with a new key.
func NewSigner() *Signer {
	signer, private, err := signature.NewDefaultECDSASignerVerifier()
	if err != nil {
		panic(err)
	}
	return &Signer{dsse.WrapSigner(signer, "application/vnd.in-toto+json"), string(written(cryptoutils.MarshalPublicKeyToPEM(private.Public())))}
}

// Sign returns a statement's bundle.
func (s *Signer) Sign(statement []byte) string {
	return fmt.Sprintf(`{"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "dsseEnvelope": %s}`, written(s.signer.SignMessage(bytes.NewReader(statement))))
}

// Index returns the bundle of an index that lists some files, given with their content.
func (s *Signer) Index(bucket store.Bucket, issued time.Time, files map[string]string) string {
	index := signed.Index{Buckets: []store.Bucket{bucket}, Issued: issued, Files: map[string]string{}}
	for path, content := range files {
		index.Files[path] = signed.Sum([]byte(content))
	}
	return s.Sign(written(index.Statement()))
}

// Cosign returns a directory with a program cosign, which runs the real one cut off from Sigstore's servers:
// with a proxy that is not there and, where the kernel allows it, with no network at all.
func Cosign(dir string) (string, error) {
	tools, err := Tool("cosign")
	if err != nil {
		return "", err
	}
	isolate := ""
	if exec.Command("unshare", "--map-root-user", "--net", "true").Run() == nil {
		isolate = "unshare --map-root-user --net"
	}
	script := fmt.Sprintf("#!/bin/sh\nexport HOME=%q COSIGN_PASSWORD= NO_PROXY= no_proxy= HTTPS_PROXY=http://127.0.0.1:1 HTTP_PROXY=http://127.0.0.1:1\nexec %s %q \"$@\"\n",
		dir, isolate, filepath.Join(tools, "cosign"))
	return dir, os.WriteFile(filepath.Join(dir, "cosign"), []byte(script), 0o700)
}
