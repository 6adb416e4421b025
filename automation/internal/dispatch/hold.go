package dispatch

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/workspace"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Only a run for everything can install Flux or remove a sync. So that one sync's failed pre-checks do not block those changes,
// such a run can hold the sync: each cluster keeps the settings and the revision that it has, or stays without the sync.

// failingSyncs returns those of the changed syncs that a run for everything must hold to pass its pre-checks. It returns none if
// holding them all is not enough, or if one of them is being shipped.
func (d *Dispatcher) failingSyncs(ctx context.Context, changed []string, w *workspace.Workspace) []string {
	if len(changed) == 0 || d.checkHolding(ctx, changed, w) != nil {
		return nil
	}
	held := changed
	for _, sync := range changed {
		others := slices.DeleteFunc(slices.Clone(held), func(name string) bool { return name == sync })
		if len(others) > 0 && d.checkHolding(ctx, others, w) == nil {
			held = others
		}
	}
	if d.isBeingShipped(ctx, held) {
		return nil
	}
	return held
}

// isBeingShipped reports whether an open run has yet to bring an earlier change to one of some syncs to a cluster. A run that holds
// those syncs would supersede it, and the change would be lost. It is also true if the record cannot be read.
func (d *Dispatcher) isBeingShipped(ctx context.Context, syncs []string) bool {
	recorded, err := d.Planner.NewRun(ctx, nil)
	if err != nil {
		return true
	}
	for _, open := range recorded.Open {
		for target := range open.Plan.Targets() {
			changed := target.ChangedPieces(recorded.Known[target.Cluster].Verified.Only(open.Plan.Scope))
			if open.HasAhead(target.Cluster) && slices.ContainsFunc(changed, func(sync string) bool { return slices.Contains(syncs, sync) }) {
				return true
			}
		}
	}
	return false
}

// checkHolding runs the pre-checks of a run for everything that holds some syncs.
func (d *Dispatcher) checkHolding(ctx context.Context, held []string, w *workspace.Workspace) error {
	holding, err := d.holding(ctx, held)
	if err != nil {
		return err
	}
	run, err := holding.Planner.Rollout(ctx, planner.Request{IfChanged: true}, w)
	if err != nil {
		return err
	}
	return d.Previewer.Check(ctx, run, w, false)
}

// startHolding is startIfChanged for a run for everything that holds some syncs.
func (d *Dispatcher) startHolding(ctx context.Context, held []string, w *workspace.Workspace) (Choice, error) {
	holding, err := d.holding(ctx, held)
	if err != nil {
		return Choice{}, err
	}
	return holding.startIfChanged(ctx, nil, w, func(run *planner.Run) bool {
		run.Plan.Notes = append(run.Plan.Notes, fmt.Sprintf("leaves out the changes to %s, since they fail the pre-checks", desired.NewScope(held...)))
		return true
	})
}

// holding returns a dispatcher whose runs hold some syncs. It fails if such a run would delete the workloads of a removed sync,
// because a held one may be meant to replace it.
func (d *Dispatcher) holding(ctx context.Context, held []string) (*Dispatcher, error) {
	recorded, err := d.Planner.NewRun(ctx, nil)
	if err != nil {
		return nil, err
	}
	f := *d.Planner.Fleet
	f.Clusters = maps.Clone(f.Clusters)
	for name, described := range f.Clusters {
		var written stacks.Cluster
		if target := recorded.Known[name].Target; target != nil {
			written, err = d.Planner.Releases.Description(ctx, target)
			if err != nil {
				return nil, err
			}
		}
		for syncName, sync := range written.Syncs {
			if _, isDescribed := described.Syncs[syncName]; !isDescribed && sync.DeleteWorkloads {
				return nil, fmt.Errorf("cluster %s: removing sync %s would delete its workloads", name, syncName)
			}
		}
		f.Clusters[name] = described.Replacing(held, written)
	}

	p := *d.Planner
	p.Fleet = &f
	p.Held = held
	holding := *d
	holding.Planner = &p
	return &holding, nil
}
