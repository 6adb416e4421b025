package planner

import (
	"context"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/clusterlines"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// A run with a scope takes its syncs from the fleet file, and everything else from the release that each cluster has.

// isFirstInstall reports whether a run's scope has every sync of some clusters, and none of those has been rolled out to.
// Such a run has nothing to leave alone, and needs no scope.
func (p *Planner) isFirstInstall(run *Run, selected []string) bool {
	for _, name := range selected {
		for syncName := range p.Fleet.Clusters[name].Syncs {
			if run.Known[name].Target != nil || !run.Plan.Scope.Has(syncName) {
				return false
			}
		}
	}
	return run.Plan.Scope != nil
}

// narrow returns the description of a scope's syncs as the fleet file has them, on a cluster that was written with another.
func narrow(described, written stacks.Cluster, scope desired.Scope) stacks.Cluster {
	written.Labels = described.Labels
	written.TaskQueue = described.TaskQueue
	return written.Replacing(scope, described).Only(scope)
}

// addSyncs is addCluster for a run with a scope. It leaves out a cluster that has none of the syncs, or no Flux.
func (d *draft) addSyncs(ctx context.Context, name string, c stacks.Cluster) error {
	if err := c.Validate(name); err != nil {
		return err
	}
	scope := d.run.Plan.Scope
	whole, err := d.planner.Migrate(ctx, d.run, name, d.key)
	if err != nil {
		return d.report(name, err)
	}
	if !scope.Overlaps(syncNames(c)) && len(d.run.Known[name].LastWritten().Syncs) == 0 {
		return nil
	}
	hasControllers := whole.Verified != nil || whole.LastWritten().Controllers == "" || whole.Fingerprints[string(fleetstack.Flux)] != ""
	if whole.Target == nil || !hasControllers {
		d.leftOut = append(d.leftOut, name)
		return nil
	}

	written, err := d.planner.Releases.Description(ctx, whole.Target)
	if err != nil {
		return d.report(name, err)
	}
	if !c.SharesValuesWith(written) {
		d.run.Warnings[name] = []string{"the fleet file changes its own values or its Flux settings, which only a rollout without --sync ships"}
	}
	if err := d.addCluster(ctx, name, narrow(c, written, scope)); err != nil || d.targets[name] == nil {
		return err
	}
	planned, isNew := d.run.Descriptions[d.targets[name].Description]
	if !isNew {
		return nil
	}
	return d.report(name, CheckFits(ctx, d.planner.Fleet, whole.Target, written, planned, scope))
}

// SyncsOf returns the names of all the syncs of a fleet, sorted.
func SyncsOf(f *fleet.Fleet) []string {
	var names []string
	for _, c := range f.Clusters {
		names = append(names, syncNames(c)...)
	}
	return desired.NewScope(names...)
}

// syncNames returns the scope that has just a cluster's syncs.
func syncNames(c stacks.Cluster) desired.Scope {
	return slices.AppendSeq(desired.Scope{}, maps.Keys(c.Syncs))
}

// CheckFits refuses the planned description of some syncs if they cannot be written without changing the rest of a cluster,
// which has the current target and its written description.
func CheckFits(ctx context.Context, f *fleet.Fleet, current *rulebook.Target, written, planned stacks.Cluster, scope desired.Scope) error {
	if err := written.Replacing(scope, planned).Validate(current.Cluster); err != nil {
		return problem.Errorf("%s does not fit the other syncs as the cluster has them: %v; or leave out --sync, to change them together", scope, err)
	}
	hasRights, err := releases.WithInstall(written, current.Release).HasRightsFor(ctx, current.Cluster, f.Dir, planned)
	if err == nil && !hasRights {
		return problem.Errorf("%s needs a controller or a cloud permission that the cluster does not have, and those belong to all syncs; roll out without --sync", scope)
	}
	return err
}

// checkLeftOut refuses a run in which a whole wave is left out, since the later waves would get what it has not verified.
func (d *draft) checkLeftOut() error {
	for _, wave := range d.promoter.Waves() {
		hasTarget := slices.ContainsFunc(wave.Clusters, func(name string) bool { return d.targets[name] != nil })
		hasLeftOut := slices.ContainsFunc(wave.Clusters, func(name string) bool { return slices.Contains(d.leftOut, name) })
		if hasLeftOut && !hasTarget {
			return problem.Errorf("no cluster of wave %s has Flux yet, and --sync does not install it; roll out without --sync first, or leave the wave out with --select", wave.Name)
		}
	}
	return nil
}

func (d *draft) leftOutNotes() []string {
	notes := clusterlines.Set{}
	for _, name := range d.leftOut {
		notes.Add(name, "is left out, since it has no Flux yet; a rollout without --sync installs it")
	}
	return notes.Lines()
}
