package signed

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/json/v2"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/options"

	"github.com/allowlistsync/allowlistsync/internal/document"
)

const (
	bundleType  = "application/vnd.dev.sigstore.bundle"
	payloadType = "application/vnd.in-toto+json"
)

// Keys are the trusted public keys.
type Keys []key

type key struct {
	// id is the Sum of its DER form.
	id string
	// verifiers has one for each way in which releases of cosign sign with such a key.
	verifiers []signature.Verifier
}

// ParseKeys reads PEM public keys. Text between them is ignored, but not a key that cannot be read.
func ParseKeys(data []byte) (Keys, error) {
	data, err := document.Text(data)
	if err != nil {
		return nil, err
	}
	var keys Keys
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		k, err := parseKey(block)
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", len(keys)+1, err)
		}
		keys = append(keys, k)
	}
	// pem.Decode skips what is malformed, which would pass for the removal of a key.
	if blocks := max(bytes.Count(data, []byte("-BEGIN")), bytes.Count(data, []byte("-END"))); blocks != len(keys) {
		return nil, errors.New("a PEM block is cut short, indented or otherwise malformed")
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no PEM public key")
	}
	return keys, nil
}

func parseKey(block *pem.Block) (key, error) {
	if strings.Contains(block.Type, "PRIVATE") {
		return key{}, errors.New("this is a private key; give the public one, such as cosign.pub")
	}
	public, err := cryptoutils.UnmarshalPEMToPublicKey(pem.EncodeToMemory(block))
	if err != nil {
		return key{}, err
	}
	// Sigstore's default hashes by the size of a curve, and before signing with Ed25519.
	current, err := signature.LoadDefaultVerifier(public, options.WithED25519ph())
	if err != nil {
		return key{}, fmt.Errorf("%w; use ECDSA on P-256, P-384 or P-521, Ed25519, or RSA of 2048, 3072 or 4096 bits", err)
	}
	plain, plainErr := signature.LoadVerifier(public, crypto.SHA256)
	der, derErr := x509.MarshalPKIXPublicKey(public)
	return key{Sum(der), []signature.Verifier{current, plain}}, errors.Join(plainErr, derErr)
}

// HasAny reports whether a key with one of the IDs is trusted.
func (keys Keys) HasAny(ids []string) bool {
	return slices.ContainsFunc(keys, func(k key) bool { return slices.Contains(ids, k.id) })
}

// Open verifies a bundle offline, and returns its index. It reads nothing of the statement before that.
func (keys Keys) Open(bundle []byte) (*Index, error) {
	if len(bundle) > MaxBytes {
		return nil, ErrTooLarge
	}
	var b struct {
		MediaType string `json:"mediaType"`
		Envelope  *struct {
			PayloadType string `json:"payloadType"`
			Payload     []byte `json:"payload"`
			// A bundle has exactly one, which also bounds the work that anybody can cause.
			Signatures [1]struct {
				Sig []byte `json:"sig"`
			} `json:"signatures"`
		} `json:"dsseEnvelope"`
	}
	if err := json.Unmarshal(bundle, &b); err != nil {
		return nil, fmt.Errorf("it is not a Sigstore bundle: %.200s", err.Error())
	}
	if !strings.HasPrefix(b.MediaType, bundleType) || b.Envelope == nil {
		return nil, errors.New("it is not a Sigstore bundle with an attestation; make it with cosign attest-blob --bundle")
	}
	id, verified := keys.signerOf(dsse.PAE(b.Envelope.PayloadType, b.Envelope.Payload), b.Envelope.Signatures[0].Sig)
	if !verified {
		return nil, errors.New("its signature is not by a trusted key")
	}
	if b.Envelope.PayloadType != payloadType {
		return nil, fmt.Errorf("it is no index: its payload has the type %.100q", b.Envelope.PayloadType)
	}
	index, err := parseStatement(b.Envelope.Payload)
	if err != nil {
		return nil, err
	}
	index.Key = id
	return index, nil
}

func (keys Keys) signerOf(message, sig []byte) (id string, found bool) {
	for _, k := range keys {
		for _, verifier := range k.verifiers {
			if verifier.VerifySignature(bytes.NewReader(sig), bytes.NewReader(message)) == nil {
				return k.id, true
			}
		}
	}
	return "", false
}
