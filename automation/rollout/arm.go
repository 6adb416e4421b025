package rollout

import (
	"context"
	"errors"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/azureflux"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// These steps are for clusters that are reached through ARM. For any other they do nothing.

func (d *Driver) checkInARM(ctx context.Context, cluster health.Cluster, known rulebook.Cluster, sources stacks.Sources, takeOver bool) error {
	azure, isAzure := cluster.(*azureflux.Cluster)
	if !isAzure || azure == nil {
		return nil
	}
	earlier, err := d.earlier(ctx, known, sources)
	if err != nil {
		return err
	}
	return azure.Check(ctx, earlier, takeOver)
}

// prepareARM returns the description to run a part's stack with.
func (d *deployment) prepareARM(ctx context.Context, r *stacks.Resolved, part fleetstack.Part) (*stacks.Resolved, error) {
	azure, isAzure := d.cluster.(*azureflux.Cluster)
	if !isAzure {
		return r, nil
	}
	state, err := d.stateOf(ctx, stackName(r.Name, part))
	if err != nil {
		return nil, err
	}
	if part == fleetstack.Flux {
		adopt, err := azure.AdoptsExtension(ctx, state)
		return r.Adopting(adopt, nil), err
	}
	adopt, err := azure.PrepareSyncs(ctx, state, d.before)
	return r.Adopting(false, adopt), err
}

func (s *session) removeFromARM(ctx context.Context, c *contact, known rulebook.Cluster) error {
	azure, isAzure := c.cluster.(*azureflux.Cluster)
	if !isAzure {
		return nil
	}
	state, err := s.stateOf(ctx, stackName(c.resolved.Name, fleetstack.Sync))
	if err != nil {
		return err
	}
	earlier, err := s.earlier(ctx, known, s.sources)
	if err != nil {
		return err
	}
	return azure.RemoveSyncs(ctx, state, earlier)
}

func (s *session) stateOf(ctx context.Context, stack string) (azureflux.State, error) {
	resources, err := s.engine().Resources(ctx, stack)
	if err != nil && !errors.Is(err, engine.ErrNoStack) {
		return nil, err
	}
	state := azureflux.State{}
	for _, r := range resources {
		state[strings.ToLower(r.ID)] = r.Type
	}
	return state, nil
}
