package stacks

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

func readEntry(t *testing.T, entry string) (referenced, error) {
	file := filepath.Join(t.TempDir(), "outputs.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"db": `+entry+`}`), 0o600))
	return readFile(Reference{File: file, Key: "db"})
}

func TestATerraformOutputWithoutAValueIsAnError(t *testing.T) {
	for _, entry := range []string{
		`{"sensitive": false, "type": "string"}`,
		`{"sensitive": true}`,
		`{"type": ["list", "string"]}`,
		`{"sensitive": true, "type": "string", "Value": "hush"}`,
	} {
		_, err := readEntry(t, entry)
		require.ErrorContains(t, err, `the Terraform output "db" in `, entry)
		assert.ErrorContains(t, err, "has no value")
		assert.NotContains(t, err.Error(), "hush")
	}
}

func TestPlainDataIsNotTakenForATerraformOutput(t *testing.T) {
	for entry, keys := range map[string][]string{
		`{"type": "LoadBalancer"}`:                             {"type"},
		`{"type": "string", "pattern": "a"}`:                   {"pattern", "type"},
		`{"sensitive": true, "host": "db"}`:                    {"host", "sensitive"},
		`{"sensitive": false, "type": "x", "value": {"a": 1}}`: {"a"},
	} {
		got, err := readEntry(t, entry)
		require.NoError(t, err, entry)
		assert.Equal(t, keys, yamlfile.Keys(got.node), entry)
	}
}
