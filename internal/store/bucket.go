package store

import (
	"context"
	"io/fs"
	"net/url"
	"path"
	"strings"

	"gocloud.dev/blob"
	_ "gocloud.dev/blob/azureblob" // the schemes of Pulumi's backends
	_ "gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob"
	"gocloud.dev/gcerrors"
)

// Bucket is a Store in S3, Azure Blob Storage or Google Cloud Storage. Several machines can share it.
type Bucket struct {
	bucket *blob.Bucket
	name   string
}

// IsBucket reports whether a URL has a scheme that OpenBucket supports.
func IsBucket(address string) bool {
	scheme, _, _ := strings.Cut(address, "://")
	return scheme == "s3" || scheme == "azblob" || scheme == "gs"
}

// OpenBucket opens a folder under a URL such as s3://bucket/prefix?region=eu-west-1.
func OpenBucket(ctx context.Context, address, folder string) (*Bucket, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	prefix := strings.TrimPrefix(path.Join(u.Path, folder), "/") + "/"
	u.Path = ""
	bucket, err := blob.OpenBucket(ctx, u.String())
	if err != nil {
		return nil, err
	}
	return &Bucket{blob.PrefixedBucket(bucket, prefix), u.Scheme + "://" + u.Host + "/" + prefix}, nil
}

func (b *Bucket) String() string { return b.name }

// Close releases the connections.
func (b *Bucket) Close() error { return b.bucket.Close() }

// Create writes an object, on the condition that its key does not exist.
func (b *Bucket) Create(ctx context.Context, key string, data []byte) error {
	err := b.bucket.WriteAll(ctx, key, data, &blob.WriterOptions{IfNotExist: true, ContentType: "application/json"})
	if code := gcerrors.Code(err); code == gcerrors.FailedPrecondition || code == gcerrors.AlreadyExists {
		return fs.ErrExist
	}
	return err
}

// Get reads an object.
func (b *Bucket) Get(ctx context.Context, key string) ([]byte, error) {
	data, err := b.bucket.ReadAll(ctx, key)
	if gcerrors.Code(err) == gcerrors.NotFound {
		return nil, fs.ErrNotExist
	}
	return data, err
}

// List returns the matching keys from the first page of the bucket's listing.
func (b *Bucket) List(ctx context.Context, prefix string, limit int) (keys []string, err error) {
	objects, _, err := b.bucket.ListPage(ctx, blob.FirstPageToken, limit, &blob.ListOptions{Prefix: prefix})
	for _, object := range objects {
		keys = append(keys, object.Key)
	}
	return keys, err
}
