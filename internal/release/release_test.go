package release

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
)

func serveRelease(t *testing.T, bundle, checksummed string) *httptest.Server {
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{
		"download/v2.9.5/manifests.tar.gz":         {Data: []byte(bundle)},
		"download/v2.9.5/flux_2.9.5_checksums.txt": {Data: fmt.Appendf(nil, "00  flux.zip\n%x  manifests.tar.gz\n", sha256.Sum256([]byte(checksummed)))},
	}))
	t.Cleanup(server.Close)
	t.Setenv(URLVariable, server.URL+"/")
	t.Setenv(scratch.CacheVariable, t.TempDir())
	return server
}

func TestAReleaseIsDownloadedOnceUnlessItsCopyIsDamaged(t *testing.T) {
	server := serveRelease(t, "bundle", "bundle")
	_, err := Bundle(t.Context(), "2.9.5")
	require.NoError(t, err)
	copies, err := filepath.Glob(filepath.Join(os.Getenv(scratch.CacheVariable), "releases", strings.Repeat("?", 64)))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(copies[0], []byte("bund"), 0o600))
	_, err = Bundle(t.Context(), "2.9.5")
	require.NoError(t, err)

	server.Close()
	bundle, err := Bundle(t.Context(), "2.9.5")
	require.NoError(t, err)
	assert.Equal(t, "bundle", string(bundle))
}

func TestAWrongChecksumIsBadInput(t *testing.T) {
	serveRelease(t, "altered", "bundle")
	_, err := Bundle(t.Context(), "2.9.5")
	assert.ErrorIs(t, err, problem.ErrInvalid)
	assert.ErrorContains(t, err, "checksum")
}

func TestAMissingReleaseNamesTheMirrorVariable(t *testing.T) {
	serveRelease(t, "bundle", "bundle")
	_, err := Bundle(t.Context(), "2.9.99")
	assert.ErrorIs(t, err, ErrUnavailable)
	assert.ErrorContains(t, err, URLVariable)
}

func TestAReleaseIsReturnedWithoutACacheDirectory(t *testing.T) {
	serveRelease(t, "bundle", "bundle")
	t.Setenv(scratch.CacheVariable, os.DevNull)
	bundle, err := Bundle(t.Context(), "2.9.5")
	require.NoError(t, err)
	assert.Equal(t, "bundle", string(bundle))
}
