package oracle_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/tests/oracle"
)

func TestUpdateReproducesTheControllersExpectedFiles(t *testing.T) {
	data := os.Getenv("FLUXFLEET_CONFORMANCE_DIR")
	if data == "" {
		t.Skip("FLUXFLEET_CONFORMANCE_DIR does not name the folder with the sample files")
	}
	fixtures := filepath.Join(data, "markers/controller/setters")
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(fixtures, "original"))))
	require.NoError(t, oracle.Update(dir, oracle.Policies{
		"automation-ns:policy":             {Name: "index.repo.fake/updated", Tag: "v1.0.1"},
		"automation-ns:unchanged":          {Name: "image", Tag: "v1.0.0"},
		"automation-ns:policy-with-digest": {Name: "image", Tag: "v1.0.0", Digest: "sha256:6745aaad46d795c9836632e1fb62f24b7e7f4c843144da8e47a5465c411a14be"},
	}))

	for name, from := range map[string]string{
		"Kustomization": "expected", "kustomization.yml": "expected", "marked.yaml": "expected", "otherns.yaml": "original", "unmarked.yaml": "original",
	} {
		want, err := os.ReadFile(filepath.Join(fixtures, from, name))
		require.NoError(t, err)
		got, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got), name)
	}
}
