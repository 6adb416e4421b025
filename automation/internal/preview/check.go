package preview

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/predict"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// check builds the release as Flux would, and checks what applying it would do to the cluster.
func (in *inspection) check(ctx context.Context) error {
	installs, controllers, err := in.flux(ctx)
	if err != nil {
		return err
	}
	input, failures, err := in.workspace.Input(ctx, in.resolved.Resolved, in.target.Release, in.live)
	if err != nil {
		return err
	}
	in.fail(failures...)
	earlier, err := in.resolveEarlier(ctx, diff.Flux{KustomizeController: controllers.KustomizeController})
	if err != nil {
		return err
	}
	input.Flux = controllers
	input.Leaving = leaving(input.Managed, earlier)
	var built diff.Result
	var group errgroup.Group
	group.Go(func() (err error) {
		built, err = in.workspace.Kustomize.Build(ctx, input)
		return err
	})
	group.Go(func() error { return in.buildEarlier(ctx, earlier) })
	if in.live != nil {
		in.live.PrepareApplied(ctx, input.Managed)
	}
	if err := group.Wait(); err != nil {
		return err
	}
	in.recordSecretUses(built, earlier)

	prediction, err := in.predict(ctx, built, earlier, installs, controllers)
	if err != nil {
		return err
	}
	in.fail(prediction.Failures...)
	in.result.Failures = append(in.result.Failures, refusedDeletions(prediction.Deletions, &in.run.Plan, in.known)...)
	in.note(warning, prediction.Warnings...)
	in.note(Unchecked, prediction.Unchecked...)
	in.note(notPredicted, prediction.Unpredicted...)

	if len(installs) > 0 && !in.mode.skipChecks {
		failures, err := in.live.StoredVersions(ctx, installs)
		if err != nil {
			return err
		}
		in.fail(failures...)
	}
	if !in.mode.withDiffs {
		return nil
	}
	in.result.WorkloadChanges = prediction.Changes
	return in.compareStacks(ctx, earlier)
}

func (in *inspection) predict(ctx context.Context, built diff.Result, earlier []earlierRelease, installs []*object.Manifest, controllers diff.Flux) (predict.Prediction, error) {
	input := predict.Input{
		Built: built, Live: in.live, Flux: controllers, Installs: installs, Charts: in.workspace.Charts,
		HasExtra:   slices.ContainsFunc(in.target.Unpredicted, func(part desired.Part) bool { return part != desired.SecretPart }),
		SecretUses: in.target.SecretUses,
		IsSecret:   func(text string) bool { return in.resolved.Redact(text) != text },
		RotatesSecret: slices.ContainsFunc(in.changes, func(d desired.Difference) bool {
			return d.Part == desired.SecretPart && releases.IsValuePath(d.Name)
		}),
	}
	for _, e := range earlier {
		input.Earlier = append(input.Earlier, e.built)
	}
	if len(earlier) > 0 {
		input.WithoutRun = earlier[0].atLatest
		input.UndoesLatest = in.run.Plan.Rollback && len(earlier[0].built.Failures) == 0
	}
	return predict.Predict(ctx, input)
}

// flux returns what is known of the controllers that the cluster will run. If the run writes them to a cluster that
// can be read, it also returns their objects.
func (in *inspection) flux(ctx context.Context) (installs []*object.Manifest, controllers diff.Flux, err error) {
	r := in.resolved
	if r.ManagesFlux() && r.Frozen.Flux.Manifests == "" && !r.Frozen.Traits().CloudInstallsFlux {
		controllers.Controllers = r.Controllers()
	}
	if in.live == nil {
		return nil, controllers, nil
	}
	if !in.changesControllers() || !r.ManagesFlux() || in.run.Plan.Rollback {
		controllers.KustomizeController, err = liveKustomizeController(ctx, in.live, r.Resolved)
		return nil, controllers, err
	}
	resources, err := r.Render(ctx, fleetstack.Flux)
	installs = releases.Objects(resources)
	for _, o := range installs {
		if object.RefOf(o) == kustomizeController(r.Resolved) {
			controllers.KustomizeController = o
		}
	}
	return installs, controllers, err
}

func kustomizeController(r *stacks.Resolved) object.Ref {
	return object.Ref{Kind: "Deployment", Namespace: r.Namespace(), Name: string(flux.KustomizeController)}
}

// liveKustomizeController returns that Deployment, or nil if it is not where it is expected or cannot be read.
func liveKustomizeController(ctx context.Context, cluster *live.Cluster, r *stacks.Resolved) (*object.Manifest, error) {
	deployment, err := cluster.Find(ctx, kustomizeController(r))
	if object.IsOutOfReach(err) {
		return nil, nil
	}
	return deployment, err
}

// recordSecretUses stores in the target where secrets appear, both in what it writes and in what it replaces.
// Later messages about the cluster are masked with that.
func (in *inspection) recordSecretUses(built diff.Result, earlier []earlierRelease) {
	uses := built.SecretUses
	for _, e := range earlier {
		uses = uses.With(e.built.SecretUses)
		if len(e.built.Failures) > 0 {
			uses = uses.With(in.known.Target.SecretUses)
		}
	}
	in.target.SecretUses = uses
	in.target.FullyBuilt = built.IsComplete && len(built.Failures) == 0 && len(built.Unchecked) == 0 && len(built.Follows) == 0
}
