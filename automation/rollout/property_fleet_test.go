package rollout_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// trialFleet is a scene on simulated clusters. Each change starts from the same first release, so that one
// can be run alone.
type trialFleet struct {
	*sceneFolder
	// world gives only the clusters.
	world *fleettest.World
	// saved is a copy of the folder after the first release, with the record.
	saved string
}

func newTrialFleet(t *testing.T, s scene, services placeholders) *trialFleet {
	return &trialFleet{sceneFolder: newSceneFolder(t, s, services), world: fleettest.New(t, nil), saved: t.TempDir()}
}

// open returns a new driver, as another process would have.
func (f *trialFleet) open(t *testing.T) *rollout.Driver {
	loaded, err := f.load()
	require.NoError(t, err)
	driver, err := rollout.Open(f.world.Context(), loaded, rollout.Options{Actor: "tester", Env: f.env, Secret: f.secret})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, driver.Close()) })
	return driver
}

// rollOut returns ErrWaiting at a soak too, so that a soak which was not due fails the test at once.
func (f *trialFleet) rollOut(t *testing.T) error {
	_, err := f.open(t).Rollout(t.Context(), rollout.Request{NoWait: true})
	return err
}

func (f *trialFleet) rollOutFirstRelease(t *testing.T) {
	checkRolloutWrites(t, f, []string{"dev", "prod"})
	require.NoError(t, os.CopyFS(f.saved, os.DirFS(f.dir)))
}

// restore goes back to the end of the first release.
func (f *trialFleet) restore(t *testing.T) {
	require.NoError(t, os.RemoveAll(f.dir))
	require.NoError(t, os.CopyFS(f.dir, os.DirFS(f.saved)))
	f.world.Written() // forgets those of a change that failed
}
