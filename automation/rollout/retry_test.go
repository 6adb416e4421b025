package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/fake"
	"github.com/fluxfleet/fluxfleet/automation/internal/fleettest"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// failGateOnRotatedSecret rolls a fleet out, then rotates a secret and fails the wave's gate on it.
func failGateOnRotatedSecret(t *testing.T) *fleettest.World {
	t.Parallel()
	w := fleettest.New(t, []int{1})
	w.Edit("  values:", "  secrets: {db: {env: DB}}\n  values:")
	w.Options.Env["DB"] = "first"
	w.Rollout(request{}, nil)
	w.Push()
	w.Rollout(request{}, nil)

	w.Options.Env["DB"] = "second"
	w.Edit("select: wave=a, ", "select: wave=a, gates: [{command: ['false']}]")
	w.Rollout(request{}, rollout.ErrFailed)
	return w
}

func TestARotatedSecretMustPassTheGateOnEveryAttempt(t *testing.T) {
	w := failGateOnRotatedSecret(t)
	w.Rollout(request{}, rollout.ErrFailed)

	w.Edit("['false']", "['true']")
	w.Rollout(request{}, nil)
}

func TestARunThatFailsBeforeAnyWriteLeavesNothingToRollBack(t *testing.T) {
	w := failGateOnRotatedSecret(t)
	w.Edit("waves:", "onFailure: rollback\nwaves:")
	w.Push()
	w.Written()
	w.Clusters.SetFaults("a1", fake.Faults{Down: true})

	assert.False(t, w.Rollout(request{}, rollout.ErrFailed).Run.Rollback)
	_, err := w.Open().Rollback(t.Context())
	assert.ErrorContains(t, err, "nothing to roll back")
	assert.Empty(t, w.Written())
}
