package fleet

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// FuzzLoad checks that any text is either reported as invalid, or is a fleet whose clusters survive a round trip
// through the JSON of the run record.
func FuzzLoad(f *testing.F) {
	f.Add(layered)
	f.Add("name: a\nwaves: [{name: w, concurrency: 5%, gates: [{http: 'http://a'}]}]\nclusters: {a: {eks: {cluster: 'arn:aws:eks:r:012345678901:cluster/a'}}}")
	f.Add("name: a\nclusters: {a: {aks: {cluster: /subscriptions/s/resourceGroups/g/providers/Microsoft.Kubernetes/connectedClusters/a}, values: {a: [1, {env: A}]}}}")
	file := filepath.Join(f.TempDir(), "fleet.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		fleet, err := Load(file)
		if err != nil {
			require.ErrorIs(t, err, ErrInvalid)
			return
		}
		for _, c := range fleet.Clusters {
			stored, err := json.Marshal(c)
			require.NoError(t, err)
			var read stacks.Cluster
			require.NoError(t, json.Unmarshal(stored, &read))
			again, err := json.Marshal(read)
			require.NoError(t, err)
			require.JSONEq(t, string(stored), string(again))
		}
	})
}

func TestAFleetOverTheLimitsIsRejectedWithOneMessage(t *testing.T) {
	var many strings.Builder
	for n := range MaxClusters + 1 {
		fmt.Fprintf(&many, "  c%d: {}\n", n)
	}
	for text, want := range map[string]string{
		"name: a\nclusters:\n" + many.String():                "at most 20000 clusters",
		"name: a\n#" + strings.Repeat("x", yamlfile.MaxBytes): "16 MiB",
	} {
		_, err := load(t, text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "\n")
	}
}
