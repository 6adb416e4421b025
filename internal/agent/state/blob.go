package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
)

// blobFile is a file in Azure Blob Storage. Its version is its ETag.
type blobFile struct{ client *blockblob.Client }

func openBlob(url string, identity azcore.TokenCredential) (file, error) {
	client, err := blockblob.NewClient(url, identity, &blockblob.ClientOptions{
		ClientOptions: policy.ClientOptions{Retry: policy.RetryOptions{TryTimeout: 15 * time.Second}},
	})
	return blobFile{client}, err
}

func (b blobFile) String() string { return b.client.URL() }

func (b blobFile) read(ctx context.Context) ([]byte, string, error) {
	response, err := b.client.DownloadStream(ctx, nil)
	if bloberror.HasCode(err, bloberror.BlobNotFound) {
		return nil, "", nil
	}
	if err != nil {
		return nil, "", explain(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxDocumentSize))
	return data, string(*response.ETag), err
}

func (b blobFile) write(ctx context.Context, data []byte, version string) error {
	condition := &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(version))}
	if version == "" {
		condition = &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}
	}
	_, err := b.client.Upload(ctx, streaming.NopCloser(bytes.NewReader(data)), &blockblob.UploadOptions{
		AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: condition},
		HTTPHeaders:      &blob.HTTPHeaders{BlobContentType: new("application/json")},
	})
	if bloberror.HasCode(err, bloberror.ConditionNotMet, bloberror.BlobAlreadyExists) {
		return errConflict
	}
	return explain(err)
}

// explain turns one of the SDK's multi-line errors into a single line.
func explain(err error) error {
	response, ok := errors.AsType[*azcore.ResponseError](err)
	switch {
	case !ok:
		return err
	case response.StatusCode == http.StatusNotFound:
		return errors.New("the blob container does not exist; create it")
	case response.StatusCode == http.StatusForbidden:
		return fmt.Errorf("access is denied (%s); give the agent's identity a Storage Blob Data role, and allow the agent through the account's firewall", response.ErrorCode)
	}
	return fmt.Errorf("the storage account answered %d %s", response.StatusCode, response.ErrorCode)
}
