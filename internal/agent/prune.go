package agent

import (
	"context"
	"fmt"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
)

// prune lets go of what the agent once deployed and the current commit lacks. Both the deployments and
// what-if must say that it does. What is not deleted now never will be: someone else may take it over.
func (p *pass) prune(ctx context.Context) error {
	if len(p.Current.Drift.Errors) > 0 {
		return nil
	}
	for _, id := range departed(p.Inventory, append(deployed(p.Units), ids(p.Current.Drift.Resources)...)) {
		event := whatif.Name(id) + " has left the repository, and stays in Azure"
		if p.spec.Prune && arm.IsDisposable(id) {
			if err := p.announce(ctx, func(*agentstate.State) {}); err != nil {
				return err
			}
			if err := p.azure.DeleteDisposable(ctx, id); err != nil {
				return fmt.Errorf("pruning %s: %w", whatif.Name(id), err)
			}
			p.metrics.pruned.Inc()
			event = "pruned " + whatif.Name(id)
		}
		if err := p.write(ctx, func(s *agentstate.State) {
			s.Inventory = without(s.Inventory, []string{id})
			s.Record(s.Current.Commit, event)
		}); err != nil {
			return err
		}
	}
	return nil
}

// departed is empty if nothing at all is wanted. That is more likely a slip than a wish, as with a Bicep
// file that was saved empty, and still compiles.
func departed(inventory, wanted []string) []string {
	if len(wanted) == 0 {
		return nil
	}
	return without(inventory, wanted)
}
