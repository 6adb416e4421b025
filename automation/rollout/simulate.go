package rollout

import (
	"context"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

// simulate is bringUp for a simulated cluster.
func (d *deployment) simulate(ctx context.Context) error {
	act := d.simulated.Look
	if !d.isWritten() {
		var outdated []string
		for _, stack := range []string{string(fleetstack.Flux), string(fleetstack.Sync)} {
			if d.wanted[stack] != d.written[stack] {
				outdated = append(outdated, stack)
			}
		}
		if err := d.recordChange(ctx, "", "", outdated...); err != nil {
			return err
		}
		act = d.simulated.Write
	}
	d.result = simulatedResult(&d.found, act(ctx, d.found))
	if d.result.State == rulebook.Healthy {
		d.result.Fingerprints = d.wanted
	}
	return nil
}

func simulatedResult(target *rulebook.Target, err error) rulebook.Result {
	if err != nil {
		return rulebook.Result{State: rulebook.Unhealthy, Message: err.Error(), Revisions: hashes(target)}
	}
	return rulebook.Result{State: rulebook.Healthy, Revisions: hashes(target)}
}
