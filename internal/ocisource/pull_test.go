package ocisource

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// archive returns a layer with the given number of files. Each has the given size in its header, and the given
// content.
func archive(t *testing.T, files int, size int64, content []byte) []byte {
	var layer bytes.Buffer
	compressed := gzip.NewWriter(&layer)
	entries := tar.NewWriter(compressed)
	for i := range files {
		require.NoError(t, entries.WriteHeader(&tar.Header{Name: fmt.Sprint(i, ".yaml"), Mode: 0o600, Size: size}))
		_, err := entries.Write(content)
		require.NoError(t, err)
	}
	if size == int64(len(content)) {
		require.NoError(t, entries.Close())
	}
	require.NoError(t, compressed.Close())
	return layer.Bytes()
}

func pull(t *testing.T, layer []byte, dir string) error {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	address := strings.TrimPrefix(server.URL, "http://") + "/manifests"
	artifact, err := mutate.AppendLayers(empty.Image, static.NewLayer(layer, "application/vnd.cncf.flux.content.v1.tar+gzip"))
	require.NoError(t, err)
	tag, err := name.NewTag(address + ":1")
	require.NoError(t, err)
	require.NoError(t, remote.Write(tag, artifact))
	digest, err := artifact.Digest()
	require.NoError(t, err)
	return Repository{URL: "oci://" + address, Insecure: true, Username: "test", Password: "test"}.Pull(t.Context(), digest.String(), "", dir)
}

func TestPullUnpacksTheLayerUnlessItIsTooLarge(t *testing.T) {
	dir := t.TempDir()
	err := pull(t, archive(t, 1, MaxBytes+1, nil), dir)
	assert.ErrorIs(t, err, ErrTooLarge)
	assert.ErrorContains(t, err, "500000 files and folders or 2048 MiB; push only the manifests")
	assert.NoFileExists(t, filepath.Join(dir, "0.yaml"))

	require.NoError(t, pull(t, archive(t, 2, 4, []byte("a: 1")), dir))
	content, err := os.ReadFile(filepath.Join(dir, "1.yaml"))
	require.NoError(t, err)
	assert.Equal(t, "a: 1", string(content))
}

func TestUnpackingStopsAtEachLimit(t *testing.T) {
	const maxEntries, maxBytes = 10, 1 << 20
	noise := make([]byte, maxBytes) // random data grows when it is compressed
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for limit, c := range map[string]struct {
		layer   []byte
		written int
	}{
		"entries":        {archive(t, 1000, 0, nil), maxEntries},
		"unpacked bytes": {archive(t, 5, maxBytes/2, make([]byte, maxBytes/2)), 2},
		"download":       {archive(t, 1, maxBytes, noise), 1},
	} {
		dir := t.TempDir()
		assert.ErrorIs(t, unpack(bytes.NewReader(c.layer), dir, maxEntries, maxBytes), ErrTooLarge, limit)
		written, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Len(t, written, c.written, limit)
	}
}
