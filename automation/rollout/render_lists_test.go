package rollout_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
	"github.com/fluxfleet/fluxfleet/stacks"
)

func TestRenderReadsAListOnlyIfTheFleetLacksIt(t *testing.T) {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	w.UseList()
	f, err := w.Load(t.Context())
	require.NoError(t, err)
	want, err := rollout.Render(t.Context(), f)
	require.NoError(t, err)
	require.NotEmpty(t, want)

	discovered, err := f.Discover(t.Context(), stacks.Sources{Dir: f.Dir})
	require.NoError(t, err)
	require.NoError(t, os.Remove(w.ListFile()))
	got, err := rollout.Render(t.Context(), discovered)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}
