package armtemplate_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

func TestAFailedModuleDownloadHasItsOwnError(t *testing.T) {
	for code, isDownload := range map[string]bool{"BCP192": true, "BCP057": false} {
		standInBicep := filepath.Join(t.TempDir(), "bicep")
		script := "#!/bin/sh\necho 'a.bicep(3,1) : Error " + code + ": see BCP192' >&2\nexit 1\n"
		require.NoError(t, os.WriteFile(standInBicep, []byte(script), 0o700))
		root := write(t, files{"a.bicep": "param a string", "b.json": "{"})

		_, _, err := armtemplate.Load(t.Context(), root, ".", armtemplate.Options{Bicep: standInBicep})
		assert.Equal(t, isDownload, errors.Is(err, armtemplate.ErrModuleDownload), code)
		assert.ErrorIs(t, err, problem.ErrInvalid)
		assert.ErrorContains(t, err, "a.bicep:3: "+code)
		assert.ErrorContains(t, err, "b.json:1: not valid JSON")
	}
}

func TestBicepsTemporaryFolderNamesItsOwnerAndIsRemoved(t *testing.T) {
	root := write(t, files{"a.bicep": "param a string"})
	bicep := filepath.Join(t.TempDir(), "bicep")
	require.NoError(t, os.WriteFile(bicep, []byte("#!/bin/sh\necho \"$HOME\" >&2\nexit 1\n"), 0o700))
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)

	_, _, err := armtemplate.Load(t.Context(), root, ".", armtemplate.Options{Bicep: bicep})
	assert.ErrorContains(t, err, "fluxfleet-bicep.host-", "only such a folder is swept after its process is killed")
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)
}
