// Package signed writes and verifies the index by which a publisher vouches for
// the files of a bucket. It does no I/O.
//
// An Index (index.go) is an in-toto statement. Keys.Open (keys.go) takes one out of
// a Sigstore bundle, and a Record (record.go) says whether it may come into force.
package signed

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

const (
	// ObjectName is that of the bundle, at the root of a bucket.
	ObjectName = "allowlists.sigstore"
	// MaxBytes bounds a bundle. It holds about 40,000 files.
	MaxBytes = 8 << 20
	// maxStatementBytes leaves room for base64 and the rest of the bundle.
	maxStatementBytes = MaxBytes/4*3 - 16<<10

	statementType = "https://in-toto.io/Statement/v1"
	// PredicateType tells an index from any other attestation by the same key.
	PredicateType = "https://allowlistsync.io/index/v1"
)

// ErrTooLarge is the error of a bundle over MaxBytes.
var ErrTooLarge = fmt.Errorf("it is larger than the limit of %d MiB; split the files over several buckets", MaxBytes>>20)

// Index lists the files that may be installed from some buckets. It never changes.
type Index struct {
	Buckets []store.Bucket
	Issued  time.Time
	// Files has the Sum of each file, by its path in the bucket.
	Files map[string]string
	// Key is the ID of the key that signed it, if it came from Open.
	Key string
}

// Sum is the SHA-256 of a file, in hex.
func Sum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Lists reports whether the index has that content at that path.
func (x *Index) Lists(path, sum string) bool { return sum != "" && x.Files[path] == sum }

// Check says why the index does not vouch for a file, or is nil.
func (x *Index) Check(path, sum string) error {
	switch listed, has := x.Files[path]; {
	case !has:
		return fmt.Errorf("not signed: the index of %s does not list this path", stamp(x.Issued))
	case listed != sum:
		return fmt.Errorf("not signed: its SHA-256 is %.12s, but the index of %s lists %.12s", sum, stamp(x.Issued), listed)
	}
	return nil
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

type statement struct {
	statementHeader
	Predicate predicate `json:"predicate"`
	Subjects  []subject `json:"subject"`
}

type statementHeader struct {
	Type          string `json:"_type"`
	PredicateType string `json:"predicateType"`
}

type predicate struct {
	Buckets  []store.Bucket `json:"buckets"`
	IssuedAt time.Time      `json:"issuedAt"`
}

type subject struct {
	Name   string `json:"name"`
	Digest digest `json:"digest"`
}

type digest struct {
	SHA256 string `json:"sha256"`
}

// Statement returns the text to sign.
func (x *Index) Statement() ([]byte, error) {
	s := statement{statementHeader{statementType, PredicateType}, predicate{x.Buckets, x.Issued.UTC()}, nil}
	for _, path := range slices.Sorted(maps.Keys(x.Files)) {
		s.Subjects = append(s.Subjects, subject{path, digest{x.Files[path]}})
	}
	data, err := json.Marshal(s)
	if len(data) > maxStatementBytes {
		return nil, ErrTooLarge
	}
	return append(data, '\n'), err
}

func parseStatement(data []byte) (*Index, error) {
	var s statement
	// Another attestation need not have our shape, so its type is what to complain of.
	err := json.Unmarshal(data, &s)
	if err != nil {
		_ = json.Unmarshal(data, &s.statementHeader)
	}
	switch {
	case s.PredicateType != PredicateType:
		return nil, fmt.Errorf("it is no index: its predicate type is %.100q, not %s; sign the output of kubectl allowlist index", s.PredicateType, PredicateType)
	case err != nil:
		return nil, fmt.Errorf("its statement is malformed: %w", err)
	case s.Type != statementType:
		return nil, fmt.Errorf("its statement has the type %.100q, not %s", s.Type, statementType)
	case s.Predicate.IssuedAt.IsZero():
		return nil, errors.New("its statement has no time of issue")
	}
	x := &Index{Buckets: s.Predicate.Buckets, Issued: s.Predicate.IssuedAt, Files: make(map[string]string, len(s.Subjects))}
	for _, file := range s.Subjects {
		if _, twice := x.Files[file.Name]; twice {
			return nil, fmt.Errorf("it lists %.200q twice", file.Name)
		}
		if sum, err := hex.DecodeString(file.Digest.SHA256); err != nil || len(sum) != sha256.Size {
			return nil, fmt.Errorf("it gives no SHA-256 for %.200q", file.Name)
		}
		x.Files[file.Name] = strings.ToLower(file.Digest.SHA256)
	}
	return x, nil
}
