package stacks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

func TestRenderAndRevealShareOneRunButNoResult(t *testing.T) {
	r := resolve(t, parse(t, base+"values: {colour: red}\nhelmValues: {a: {b: c}, d: {token: {$ref: {env: PASSWORD}}}}"), nil)
	fresh := func() *Resolved { return r.withLiteral(r.literal) }
	wantMasked, err := fresh().Render(t.Context(), fleetstack.Sync)
	require.NoError(t, err)
	wantRevealed, err := fresh().Reveal(t.Context(), fleetstack.Sync)
	require.NoError(t, err)
	require.NotEqual(t, wantMasked, wantRevealed)

	revealed, err := r.Reveal(t.Context(), fleetstack.Sync)
	require.NoError(t, err)
	assert.Equal(t, wantRevealed, revealed)
	clear(revealed[0].Inputs["metadata"].(map[string]any))
	r.literal.Syncs = nil // a second run of the program would show this
	masked, err := r.Render(t.Context(), fleetstack.Sync)
	require.NoError(t, err)
	assert.Equal(t, wantMasked, masked)

	ofCopy, err := fresh().Render(t.Context(), fleetstack.Sync)
	require.NoError(t, err)
	assert.Empty(t, ofCopy)
}

func TestAnUnreadValueIsUnknownToABuildEvenAfterRender(t *testing.T) {
	r, err := parse(t, base+"values: {vpc: {stack: n, output: vpc}}").Resolve(t.Context(), "dev", Sources{})
	require.NoError(t, err)
	masked, err := r.Render(t.Context(), fleetstack.Sync)
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprint(masked), unknown+"[output vpc")
	revealed, err := r.Reveal(t.Context(), fleetstack.Sync)
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(revealed), unknown+"[output vpc")
}

func TestValidationAllocatesNothingForEachLiteralHelmValue(t *testing.T) {
	allocations := func(count int) float64 {
		var values strings.Builder
		for n := range count {
			fmt.Fprintf(&values, "k%d: {a: b}, ", n)
		}
		c := parse(t, base+"helmValues: {token: {$ref: {env: PASSWORD}}, many: {"+values.String()+"}}")
		return testing.AllocsPerRun(3, func() {
			_, err := c.Resolve(t.Context(), "dev", Sources{})
			require.NoError(t, err)
		})
	}
	assert.Less(t, allocations(1000), allocations(1)+100)
}
