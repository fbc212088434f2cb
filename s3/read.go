package s3

import (
	"bytes"
	"context"
	"crypto/md5" //nolint:gosec // It is the checksum that S3 lists.
	"encoding/hex"
	"strings"

	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/allowlistsync/allowlistsync/internal/store"
)

var gzipMagic = []byte{0x1f, 0x8b}

// Read returns exactly that revision of the object. It holds little more than
// object.Size in memory, so the caller bounds that.
func (c *Client) Read(ctx context.Context, bucket string, object store.Object) (body store.Body, err error) {
	input := &api.GetObjectInput{Bucket: &bucket, ExpectedBucketOwner: c.owner(bucket), Key: &object.Name, IfMatch: new(`"` + object.Revision + `"`)}
	err = c.do(ctx, store.Read, bucket, object.Name, func(inRegion func(*api.Options)) error {
		answer, err := c.api.GetObject(ctx, input, inRegion)
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		body, err = verifiedBody(answer, object)
		return err
	})
	return body, err
}

func verifiedBody(answer *api.GetObjectOutput, object store.Object) (store.Body, error) {
	if answer.ETag != nil && revisionOf(answer.ETag) != object.Revision {
		return store.Body{}, store.BadAnswer("it has another ETag than the one listed")
	}
	// The SDK checks a checksum that the object was uploaded with, as the body ends.
	data, err := store.ReadUpTo(answer.Body, object.Size+1)
	if err != nil {
		return store.Body{}, err
	}
	if isMD5(object.Revision, answer.ServerSideEncryption) {
		object.Checksum = strings.ToLower(object.Revision)
	}
	sum := md5.Sum(data) //nolint:gosec // As above.
	if err := object.Verify(data, hex.EncodeToString(sum[:])); err != nil {
		return store.Body{}, err
	}
	// Not by Content-Encoding: that can change while the ETag stays, and one revision must have one content.
	return store.Body{Bytes: data, Gzipped: bytes.HasPrefix(data, gzipMagic)}, nil
}

// isMD5 reports whether an ETag is that of the content. It is not for an object
// that was uploaded in parts, or is encrypted with a KMS key.
func isMD5(etag string, encryption types.ServerSideEncryption) bool {
	if sum, err := hex.DecodeString(etag); err != nil || len(sum) != md5.Size {
		return false
	}
	return encryption == "" || encryption == types.ServerSideEncryptionAes256
}
