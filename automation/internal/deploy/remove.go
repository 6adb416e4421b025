package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/notify"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/state"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Uninstall deletes a cluster's syncs and then its controllers, and forgets the cluster. stateID is the ID of
// the fleet's state, which the cluster's stamp must match.
func (d *Deployer) Uninstall(ctx context.Context, session Session, stateID string, known rulebook.Cluster) error {
	name := known.Target.Cluster
	d.Notifier.Progress(notify.Event{Cluster: name, State: rulebook.Updating, Message: "uninstalling Flux"})
	r, connection, err := d.connect(ctx, known, session.Sources)
	if errors.Is(err, cluster.ErrUnreachable) {
		return fmt.Errorf("%s; if it no longer exists, add --gone", r.Message(err.Error()))
	}
	if err != nil {
		return err
	}
	if err := connection.Stamp(ctx, stateID, false); err != nil {
		return fmt.Errorf("%w; to forget it here, add --gone", err)
	}
	if err := checkInstallIsInState(ctx, session, r, known); err != nil {
		return err
	}
	if err := invalidateFingerprints(ctx, session, known); err != nil {
		return err
	}

	earlier := func(ctx context.Context) ([]*stacks.Resolved, error) {
		return d.Releases.ResolveWritten(ctx, known, session.Sources)
	}
	if err := connection.BeforeRemoval(ctx, describeStack(session.Engine, name, fleetstack.Sync, earlier)); err != nil {
		return err
	}
	if err := d.emptyStacks(ctx, session, r, connection); err != nil {
		return r.MaskError(err)
	}
	if err := connection.Stamp(ctx, "", false); err != nil {
		return err
	}
	return d.removeStacks(ctx, session, name)
}

// checkInstallIsInState fails if Pulumi was killed during the first install, which stores no checkpoints. Emptying the
// stack would then leave the controllers running. Any update that ends by itself stores at least the stack's own resource.
func checkInstallIsInState(ctx context.Context, session Session, r *releases.Resolved, known rulebook.Cluster) error {
	if known.Fingerprints[fluxStack] != "" || !installSkipsCheckpoints(r.Resolved) || !r.Frozen.Flux.Managed() {
		return nil
	}
	resources, err := session.Engine.Resources(ctx, state.StackName(r.Name, fleetstack.Flux))
	switch {
	case errors.Is(err, engine.ErrNoStack):
		return nil
	case err != nil || len(resources) > 0:
		return err
	default:
		return errors.New("the first install ended before Pulumi stored what it had created; " +
			"roll out again, which adopts that, and then destroy, or add --gone to leave the cluster as it is")
	}
}

// Forget removes a cluster's stacks and its entry in the record, without contacting the cluster.
func (d *Deployer) Forget(ctx context.Context, session Session, known rulebook.Cluster) error {
	if err := invalidateFingerprints(ctx, session, known); err != nil {
		return err
	}
	return d.removeStacks(ctx, session, known.Target.Cluster)
}

// invalidateFingerprints makes the next rollout update every stack, in case the removal is interrupted.
func invalidateFingerprints(ctx context.Context, session Session, known rulebook.Cluster) error {
	change := &rulebook.Change{Identity: known.Identity, Kind: known.Kind, Forget: slices.Sorted(maps.Keys(known.Fingerprints))}
	return appendEvent(ctx, session, rulebook.Event{Kind: rulebook.ClusterChanging, Cluster: known.Target.Cluster, Change: change})
}

// emptyStacks deletes the resources of the cluster's stacks.
func (d *Deployer) emptyStacks(ctx context.Context, session Session, r *releases.Resolved, connection cluster.Connection) error {
	empty := func(part fleetstack.Part, program pulumi.RunFunc) error {
		err := d.up(ctx, session.Engine, r, part, engine.Update{Program: program})
		if errors.Is(err, engine.ErrNoStack) {
			return nil
		}
		return err
	}

	// Flux does not delete the workloads of a Kustomization that is suspended when it is deleted.
	want := r.Want()
	want.Nested = nil // nothing is written that they would have to wait for
	if _, err := connection.LiftHold(ctx, want); err != nil {
		return err
	}
	// The syncs go first, while the controllers can still remove their finalizers.
	for _, part := range slices.Backward(r.Parts()) {
		if err := empty(part, r.Removal()); err != nil {
			return err
		}
	}
	if d.ExtraProgram != nil {
		if err := empty(state.ExtraPart, func(*pulumi.Context) error { return nil }); err != nil {
			return err
		}
	}
	// Nested Kustomizations remain, and must not stay on hold.
	_, err := connection.LiftHold(ctx, health.Want{})
	return err
}

// removeStacks deletes the state of the cluster's stacks, and records that the cluster is gone.
func (d *Deployer) removeStacks(ctx context.Context, session Session, clusterName string) error {
	for _, part := range state.Parts() {
		if part == state.ExtraPart && d.ExtraProgram == nil {
			continue // its resources were not deleted, and its state is the only record of them
		}
		if err := session.Engine.Remove(ctx, state.StackName(clusterName, part)); err != nil {
			return err
		}
	}
	return appendEvent(ctx, session, rulebook.Event{Kind: rulebook.ClusterRemoved, Cluster: clusterName})
}
