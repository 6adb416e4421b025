package armtemplate_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
)

func TestBicepsFolderNamesItsOwnerAndIsRemoved(t *testing.T) {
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
