package gcs

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/http"
	"strconv"
	"strings"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

// gzipOverhead is more than gzip adds to the largest file that it cannot shrink.
const gzipOverhead = 512

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Read returns exactly that revision of the object. It holds little more than
// object.Size in memory, so the caller bounds that.
func (c *Client) Read(ctx context.Context, bucket string, object store.Object) (body store.Body, err error) {
	generation, err := strconv.ParseInt(object.Revision, 10, 64)
	if err != nil {
		return body, fmt.Errorf("%q is not a Cloud Storage generation", object.Revision)
	}
	call := c.api.Objects.Get(bucket, object.Name).Context(ctx).Generation(generation)
	err = c.do(ctx, store.Read, bucket, object.Name, func() error {
		response, err := call.Download()
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err = verifiedBody(response, object)
		return err
	})
	return body, err
}

func verifiedBody(response *http.Response, object store.Object) (store.Body, error) {
	if generation := response.Header.Get("X-Goog-Generation"); generation != "" && generation != object.Revision {
		return store.Body{}, store.BadAnswer("it is of another generation than the one listed")
	}
	if object.Checksum == "" {
		object.Checksum = checksumIn(response.Header)
	}
	data, err := store.ReadUpTo(response.Body, object.Size+gzipOverhead)
	if err != nil {
		return store.Body{}, err
	}
	gzipped := response.Header.Get("Content-Encoding") == "gzip"
	if err = verify(data, object); err == nil || !gzipped {
		return store.Body{Bytes: data, Gzipped: gzipped}, err
	}
	// A proxy may have compressed an object that is not stored so.
	if unpacked, unpackErr := (store.Body{Bytes: data, Gzipped: true}).Unpack(object.Size); unpackErr == nil && verify(unpacked, object) == nil {
		return store.Body{Bytes: unpacked}, nil
	}
	return store.Body{}, err
}

func verify(data []byte, object store.Object) error {
	sum := base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.Checksum(data, castagnoli)))
	return object.Verify(data, sum)
}

func checksumIn(header http.Header) string {
	for hash := range strings.SplitSeq(strings.Join(header.Values("X-Goog-Hash"), ","), ",") {
		if sum, found := strings.CutPrefix(strings.TrimSpace(hash), "crc32c="); found {
			return sum
		}
	}
	return ""
}

// asStored asks for downloads as they are stored. Otherwise a gzip-encoded object
// is unpacked on its way, and its size and checksum no longer apply.
type asStored struct{ next http.RoundTripper }

func (a asStored) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Query().Get("alt") == "media" {
		r = r.Clone(r.Context())
		r.Header.Set("Accept-Encoding", "gzip")
	}
	return a.next.RoundTrip(r)
}
