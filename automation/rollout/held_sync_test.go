package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func TestAHeldSyncKeepsItsPins(t *testing.T) {
	w := newPinnedWorld(t, []int{1})
	w.AddSync("shop")
	w.Ship(request{})

	tenant := w.pushTenant()
	w.Push("script: ${TOKEN}")
	w.Edit("colour: red", "colour: blue")
	watchOnce(t, w.World, rollout.ErrChecks)
	status, err := w.Open().Progress(t.Context())
	require.NoError(t, err)
	require.Contains(t, status.Run.Notes, "leaves out the changes to sync app, since they fail the pre-checks")
	w.assertPinned(tenant)
}

func TestANestedSourceThatFailsItsChecksDoesNotBlockANewCluster(t *testing.T) {
	w := newPinnedWorld(t, []int{1})
	w.AddSync("shop")
	w.Ship(request{})

	_, err := w.tenant.Push(t.Context(), map[string]string{"kustomization.yaml": "resources: [missing.yaml]"})
	require.NoError(t, err)
	w.Edit("clusters:\n", "clusters:\n  a2: {labels: {wave: a}, kubernetes: {context: a2}}\n")
	watchOnce(t, w.World, rollout.ErrChecks)
	assert.Contains(t, sources(w.World, "a2"), "shop")
}

func TestHoldingASyncKeepsTheRevisionThatWaitsForItsApproval(t *testing.T) {
	w, _ := twoTeams(t)
	good := w.Push()
	w.Rollout(only("app"), rollout.ErrWaiting)

	w.Push("script: ${TOKEN}")
	w.Edit("colour: red", "colour: blue")
	watchOnce(t, w, rollout.ErrChecks)
	for range 3 {
		status, err := w.Open().Progress(t.Context())
		require.NoError(t, err)
		for _, run := range status.Runs {
			approveAndFinish(t, w, run.ID, "b")
		}
		watchOnce(t, w, rollout.ErrChecks)
	}
	assert.Equal(t, good, sources(w, "b1")["app"], "wave a has verified it, and it passes the pre-checks")
}
