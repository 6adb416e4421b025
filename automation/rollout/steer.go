package rollout

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// The commands in this file work from any process, whether or not another one holds the fleet lock. Each is recorded
// with its actor. None starts any work: a run that has stopped resumes at the next Rollout or Continue.

// Approve lets a run enter a wave, once the waves before it have passed. With a run's ID, the approval applies only
// to that run. With an empty ID, it applies to the unfinished run.
func (d *Driver) Approve(ctx context.Context, run, wave string) error {
	number, _ := strconv.Atoi(run)
	if run != "" && number == 0 {
		return problem.Errorf("there is no run %q; see `fluxfleet status`", run)
	}
	return d.steer(ctx, rulebook.Event{Kind: rulebook.WaveApproved, Run: number, Wave: wave}, "wave "+wave+" approved")
}

// Pause lets the clusters that are being updated finish, and starts no others.
func (d *Driver) Pause(ctx context.Context) error {
	return d.steer(ctx, rulebook.Event{Kind: rulebook.RunPaused}, "paused")
}

// Resume undoes Pause.
func (d *Driver) Resume(ctx context.Context) error {
	return d.steer(ctx, rulebook.Event{Kind: rulebook.RunResumed}, "resumed")
}

// Abort ends the run. The clusters that are being updated stop as they do at an interrupt, and nothing is undone.
func (d *Driver) Abort(ctx context.Context) error {
	return d.steer(ctx, rulebook.Event{Kind: rulebook.RunAborted}, "aborted")
}

// Skip excludes a pending or failed cluster from the run. If that cluster is what failed the run, the run becomes
// unfinished again.
func (d *Driver) Skip(ctx context.Context, cluster string) error {
	return d.steer(ctx, rulebook.Event{Kind: rulebook.ClusterSkipped, Cluster: cluster}, "skipped")
}

// Suspend stops Flux from applying on a cluster, so that manual changes during an incident stay. Runs leave the
// cluster out. The suspension is recorded even if the cluster cannot be reached.
func (d *Driver) Suspend(ctx context.Context, cluster string) error {
	known, err := d.deployedCluster(ctx, cluster)
	if err != nil {
		return err
	}
	if err := d.runner.Steer(ctx, rulebook.Event{Kind: rulebook.ClusterSuspended, Cluster: cluster}, "suspended"); err != nil {
		return err
	}
	return d.deployer.Suspend(ctx, known, true)
}

// Unsuspend undoes Suspend. The cluster catches up in the next run.
func (d *Driver) Unsuspend(ctx context.Context, cluster string) error {
	known, err := d.deployedCluster(ctx, cluster)
	if err != nil {
		return err
	}
	if err := d.deployer.Suspend(ctx, known, false); err != nil {
		return err
	}
	return d.runner.Steer(ctx, rulebook.Event{Kind: rulebook.ClusterUnsuspended, Cluster: cluster}, "no longer suspended")
}

// Unlock removes Pulumi's locks on a cluster's stacks. A rollout itself removes the locks of processes that it can
// prove have ended, so this is for the others. First make sure that no update is running. Unlike the other
// commands here, it needs the fleet lock.
func (d *Driver) Unlock(ctx context.Context, cluster string) error {
	if _, err := d.deployedCluster(ctx, cluster); err != nil {
		return err
	}
	return d.runner.Unlock(ctx, cluster)
}

func (d *Driver) steer(ctx context.Context, command rulebook.Event, done string) error {
	if err := d.fleet.ValidateWith(); err != nil {
		return err
	}
	return d.runner.Steer(ctx, command, done)
}

// deployedCluster returns what the record holds of a cluster, and fails if nothing has been rolled out to it.
func (d *Driver) deployedCluster(ctx context.Context, name string) (rulebook.Cluster, error) {
	if err := d.fleet.ValidateWith(); err != nil {
		return rulebook.Cluster{}, err
	}
	known, err := state.Clusters(ctx, d.shared.record)
	if err != nil {
		return rulebook.Cluster{}, err
	}
	if known[name].Target == nil {
		return rulebook.Cluster{}, problem.Errorf("nothing has been rolled out to %q; %s", name, problem.Suggest(name, slices.Collect(maps.Keys(known))))
	}
	return known[name], nil
}
