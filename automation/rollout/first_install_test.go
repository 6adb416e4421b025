package rollout_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

func withInstall(t *testing.T) *fleettest.World {
	w := fleettest.New(t, []int{1}, "")
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(w.File), "gotk.yaml"), controllers("one"), 0o600))
	w.Edit("{install: false}", "{manifests: gotk.yaml}")
	return w
}

func TestOnlyTheFirstInstallSkipsCheckpoints(t *testing.T) {
	t.Parallel()
	w := withInstall(t)
	skipped := func() map[string]bool {
		w.Written()
		w.Rollout(request{}, nil)
		byStack := map[string]bool{}
		for _, update := range w.Updates() {
			byStack[update.Stack] = update.SkipCheckpoints
		}
		return byStack
	}
	assert.Equal(t, map[string]bool{"a1.flux": true, "a1.sync": false}, skipped())
	w.Edit("manifests: gotk.yaml", "manifests: gotk.yaml, force: true")
	assert.Equal(t, map[string]bool{"a1.flux": false, "a1.sync": false}, skipped())
}

func TestDestroyRefusesAFirstInstallThatNeverReachedTheState(t *testing.T) {
	t.Parallel()
	w := withInstall(t)
	w.OnWrite(func(context.Context, string) error { return errors.New("killed") })
	w.Rollout(request{}, rollout.ErrFailed)
	_, err := w.Open().Destroy(t.Context(), rollout.Removal{All: true})
	require.ErrorContains(t, err, "roll out again, which adopts that, and then destroy")

	w.OnWrite(nil)
	w.Rollout(request{}, nil)
	removed, err := w.Open().Destroy(t.Context(), rollout.Removal{All: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"a1"}, removed)
}
