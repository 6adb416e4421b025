package preview

import (
	"context"
	"slices"
	"sync"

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

// earlierRelease is a release that may have written what the cluster runs.
type earlierRelease struct {
	resolved *stacks.Resolved
	// built has each source that follows at the revision that the cluster has fetched. atLatest has its latest one, and
	// is nil unless that may differ.
	built    diff.Result
	atLatest *diff.Result
}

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
	var reading sync.WaitGroup
	defer reading.Wait()
	if in.live != nil {
		managed := input.Managed
		reading.Go(func() { in.live.PrepareApplied(ctx, managed) })
	}
	earlier, err := in.buildEarlier(ctx, diff.Flux{KustomizeController: controllers.KustomizeController})
	if err != nil {
		return err
	}
	input.Flux = controllers
	input.Leaving = leaving(input.Managed, earlier)
	built, err := in.workspace.Kustomize.Build(ctx, input)
	if err != nil {
		return err
	}
	in.recordSecretUses(built, earlier)
	reading.Wait()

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

// leaving returns the objects that the earlier releases wrote, and that the new one does not have.
func leaving(managed []*object.Manifest, earlier []earlierRelease) []object.Ref {
	var refs []object.Ref
	for _, e := range earlier {
		for _, old := range e.built.Managed {
			if !slices.ContainsFunc(managed, func(o *object.Manifest) bool { return object.RefOf(o) == object.RefOf(old) }) {
				refs = append(refs, object.RefOf(old))
			}
		}
	}
	return refs
}

// buildEarlier builds the release that was last written to the cluster and, if that differs, its last healthy one.
func (in *inspection) buildEarlier(ctx context.Context, controllers diff.Flux) ([]earlierRelease, error) {
	sources := releases.SourcesFor(in.resolved.Frozen, in.run.Sources)
	var earlier []earlierRelease
	for _, target := range in.known.Written() {
		description, err := in.releases.Description(ctx, target)
		if err != nil {
			return nil, err
		}
		tree, err := in.releases.Tree(ctx, target.Release)
		if err != nil {
			return nil, err
		}
		// As in the new release's build, the outputs of Extra count as values that are not known yet.
		resolved, err := releases.AsWritten(description, target.Release, tree).ResolveAccess(ctx, target.Cluster, sources)
		if err != nil {
			return nil, err
		}
		resolved.ReuseRenderOf(in.resolved.Resolved)
		input, failures, err := in.workspace.Input(ctx, resolved, target.Release, in.live)
		if err != nil {
			return nil, err
		}
		input.Flux = controllers
		input.AsFetched = true
		built, err := in.workspace.Kustomize.Build(ctx, input)
		if err != nil {
			return nil, err
		}
		var atLatest *diff.Result
		if len(earlier) == 0 && in.live != nil && (len(built.Follows) > 0 || !built.IsComplete) {
			input.AsFetched = false
			latest, err := in.workspace.Kustomize.Build(ctx, input)
			if err != nil {
				return nil, err
			}
			atLatest = &latest
		}
		for _, failure := range failures {
			built.Failures = append(built.Failures, diff.Failure{Text: failure})
		}
		earlier = append(earlier, earlierRelease{resolved: resolved, built: built, atLatest: atLatest})
	}
	return earlier, nil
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
