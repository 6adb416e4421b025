package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Suspend holds a cluster during an incident: Flux stops applying there, so that changes by hand
// stay, and runs leave it out. The hold is recorded even if the cluster cannot be reached.
func (d *Driver) Suspend(ctx context.Context, cluster string) error {
	known, err := d.deployed(ctx, cluster)
	if err == nil {
		err = d.steer(ctx, rulebook.Event{Kind: rulebook.ClusterSuspended, Cluster: cluster}, "suspended")
	}
	if err != nil {
		return err
	}
	return d.suspendFlux(ctx, known, true)
}

// Unsuspend undoes Suspend. The cluster catches up at the next run.
func (d *Driver) Unsuspend(ctx context.Context, cluster string) error {
	known, err := d.deployed(ctx, cluster)
	if err == nil {
		err = d.suspendFlux(ctx, known, false)
	}
	if err != nil {
		return err
	}
	return d.steer(ctx, rulebook.Event{Kind: rulebook.ClusterUnsuspended, Cluster: cluster}, "no longer suspended")
}

func (d *Driver) suspendFlux(ctx context.Context, known rulebook.Cluster, on bool) error {
	if d.simulated != nil {
		return nil
	}
	c, err := d.contactAt(ctx, known.Target, known, d.sources(), stacks.Cluster.Reach)
	if err == nil {
		err = c.cluster.Suspend(ctx, c.want(known.Target), on)
	}
	if err != nil {
		return fmt.Errorf("cluster %s: Flux was not told: %s", known.Target.Cluster, c.redact(err.Error()))
	}
	return nil
}

// Unlock removes Pulumi's locks on a cluster's stacks. A rollout does so itself for those that it
// can show are dead; this is for the rest. Make sure first that no update runs.
func (d *Driver) Unlock(ctx context.Context, cluster string) error {
	if _, err := d.deployed(ctx, cluster); err != nil {
		return err
	}
	return d.withLease(ctx, nil, func(ctx context.Context, s *session) error {
		for _, part := range allParts {
			if err := s.engine().Unlock(ctx, stackName(cluster, part)); err != nil && !errors.Is(err, engine.ErrNoStack) {
				return err
			}
		}
		return s.append(ctx, rulebook.Event{Kind: rulebook.ClusterUnlocked, Cluster: cluster})
	})
}

func (d *Driver) deployed(ctx context.Context, cluster string) (rulebook.Cluster, error) {
	if err := d.fleet.Each(nil, nil); err != nil {
		return rulebook.Cluster{}, err
	}
	known, err := d.known(ctx)
	if err == nil && known[cluster].Target == nil {
		err = problem.Errorf("nothing has been rolled out to %q; %s", cluster, problem.Suggest(cluster, slices.Collect(maps.Keys(known))))
	}
	return known[cluster], err
}
