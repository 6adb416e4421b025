package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxfleet/fluxfleet/internal/agent/armops"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
)

// prune handles the resources that the agent once deployed and that the current commit no longer has, according
// to both the deployments' results and what-if. It deletes those that it may, and drops all of them from the
// inventory. A resource that is not deleted now is never deleted later, because someone else may adopt it.
func (p *syncPass) prune(ctx context.Context) error {
	if len(p.Current.Drift.Errors) > 0 {
		return nil
	}
	wanted := slices.Concat(deployedResources(p.Units), resourceIDs(p.Current.Drift.Resources))
	for _, id := range removedResources(p.Inventory, wanted) {
		event := whatif.Name(id) + " was removed from the repository, and is left in Azure"
		if p.spec.Prune && armops.IsPrunable(id) {
			// The empty write confirms that this replica still holds the lease and that there is no pause.
			if err := p.writeUnlessPaused(ctx, func(*state.State) {}); err != nil {
				return err
			}
			if err := p.azure.Prune(ctx, id); err != nil {
				return fmt.Errorf("pruning %s: %w", whatif.Name(id), err)
			}
			p.metrics.pruned.Inc()
			event = "pruned " + whatif.Name(id)
		}
		err := p.write(ctx, func(s *state.State) {
			s.Inventory = without(s.Inventory, []string{id})
			s.Record(s.Current.Commit, event)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// removedResources returns the IDs in the inventory that are no longer wanted. It returns none if nothing at all
// is wanted, because that is probably an accident: a Bicep file that was saved empty still compiles.
func removedResources(inventory, wanted []string) []string {
	if len(wanted) == 0 {
		return nil
	}
	return without(inventory, wanted)
}
