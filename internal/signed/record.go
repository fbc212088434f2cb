package signed

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

// clockSkew is how far a publisher's clock may be ahead.
const clockSkew = time.Minute

// Record is what must outlast a restart of the newest index accepted for a bucket. The zero value is that of none.
type Record struct {
	Issued time.Time `json:"issuedAt"`
	// Digest covers its files.
	Digest string `json:"digest"`
	// Keys are the IDs of all that were seen to have signed it.
	Keys []string `json:"keys"`
}

// CheckTime refuses an index from the future, which would block all others until its time.
func (x *Index) CheckTime(now time.Time) error {
	if x.Issued.After(now.Add(clockSkew)) {
		return fmt.Errorf("it is dated %s, which is in the future; set the publisher's clock and sign a new one", stamp(x.Issued))
	}
	return nil
}

// Accept returns the record of an index, if that may follow r in the bucket.
func (r Record) Accept(x *Index, bucket store.Bucket, now time.Time) (Record, error) {
	if !slices.Contains(x.Buckets, bucket) {
		return r, fmt.Errorf("it is for another bucket: %.200s", fmt.Sprint(x.Buckets))
	}
	if x.Issued.Before(r.Issued) {
		return r, fmt.Errorf("it is dated %s, which is older than the newest accepted, of %s; to roll back, sign the old files anew", stamp(x.Issued), stamp(r.Issued))
	}
	next := Record{Issued: x.Issued, Digest: x.digest(), Keys: []string{x.Key}}
	if x.Issued.After(r.Issued) {
		if err := x.CheckTime(now); err != nil {
			return r, err
		}
		return next, nil
	}
	if next.Digest != r.Digest {
		// Either could then be replayed over the other.
		return r, errors.New("it has the time of the newest accepted, but other files; sign a new one")
	}
	next.Keys = slices.Compact(slices.Sorted(slices.Values(append(next.Keys, r.Keys...))))
	return next, nil
}

func (x *Index) digest() string {
	var text []byte
	for _, path := range slices.Sorted(maps.Keys(x.Files)) {
		text = fmt.Appendf(text, "%s %d %s\n", x.Files[path], len(path), path)
	}
	return Sum(text)
}

// Equal reports whether two records say the same.
func (r Record) Equal(other Record) bool {
	return r.Issued.Equal(other.Issued) && r.Digest == other.Digest && slices.Equal(r.Keys, other.Keys)
}
