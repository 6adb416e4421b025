package preview

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/predict"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/state"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// compareStacks adds the changes to fluxfleet's own resources to the result. earlier has the latest release first.
func (in *inspection) compareStacks(ctx context.Context, earlier []earlierRelease) error {
	// The baseline is the last healthy release: a failed one may have been applied in part. A rollback returns to that one, so
	// its baseline is what it undoes.
	var baseline *stacks.Resolved
	if len(earlier) > 0 {
		baseline = earlier[len(earlier)-1].resolved
		if in.run.Plan.Rollback {
			baseline = earlier[0].resolved
		}
		if earlier[0].resolved.ManagesFlux() && !in.resolved.ManagesFlux() {
			in.note("", "Flux stays installed, and is no longer managed")
		}
	}

	var err error
	if in.changesControllers() {
		in.result.ResourceChanges, err = in.compareFluxStack(ctx, baseline)
		if err != nil {
			return err
		}
	}
	changes, err := in.compareSyncStack(ctx, baseline)
	in.result.ResourceChanges = append(in.result.ResourceChanges, changes...)
	return err
}

// renderStack returns the resources of one stack of a description. It returns none for a nil description, or
// one without that stack.
func renderStack(ctx context.Context, r *stacks.Resolved, part fleetstack.Part) ([]stacks.Resource, error) {
	if r == nil || !slices.Contains(r.Parts(), part) {
		return nil, nil
	}
	return r.Render(ctx, part)
}

// compareSyncStack compares the sync stack's resources with those of the baseline, which may be nil. An object that
// is new to the stack is compared with the live one if possible, because the stack may be adopting it.
func (in *inspection) compareSyncStack(ctx context.Context, baseline *stacks.Resolved) ([]change.Object, error) {
	before, err := renderStack(ctx, baseline, fleetstack.Sync)
	if err != nil {
		return nil, err
	}
	after, err := in.resolved.Render(ctx, fleetstack.Sync)
	if err != nil {
		return nil, err
	}
	isOld := isAmong(before)
	isNew := func(r stacks.Resource) bool { return !isOld(r) }
	if in.live == nil || !slices.ContainsFunc(after, isNew) {
		return releases.CompareResources(before, after), nil
	}

	revealed, err := in.resolved.Reveal(ctx, fleetstack.Sync)
	if err != nil {
		return nil, err
	}
	added, err := in.compareWithLive(ctx, slices.DeleteFunc(revealed, isOld))
	if err != nil {
		return nil, err
	}
	return append(releases.CompareResources(before, slices.DeleteFunc(after, isNew)), added...), nil
}

// compareFluxStack compares Flux's own objects with the live ones if possible, because those may come from another
// tool, or from a file of manifests that has since been edited. Cloud resources are compared with the baseline's.
func (in *inspection) compareFluxStack(ctx context.Context, baseline *stacks.Resolved) ([]change.Object, error) {
	r := in.resolved.Resolved
	if baseline != nil && baseline.ManagesFlux() && !r.ManagesFlux() {
		return nil, nil
	}
	after, err := renderStack(ctx, r, fleetstack.Flux)
	if err != nil {
		return nil, err
	}

	var before []stacks.Resource
	var changes []change.Object
	if wasInstalledFromFile(baseline) { // the file may have changed, so the baseline cannot be rendered
		changes, err = in.removedFromFluxStack(ctx, after)
		if err != nil {
			return nil, err
		}
		if in.live == nil {
			in.note(notPredicted, "which of Flux's objects change, since the earlier manifests are not kept")
			return changes, nil
		}
	} else {
		before, err = renderStack(ctx, baseline, fleetstack.Flux)
		if err != nil {
			return nil, err
		}
	}
	if in.live == nil {
		return releases.CompareResources(before, after), nil
	}

	objects := slices.DeleteFunc(slices.Clone(after), func(r stacks.Resource) bool { return !releases.IsObject(r) })
	isComparedLive := isAmong(objects)
	changes = append(changes, releases.CompareResources(slices.DeleteFunc(before, isComparedLive), slices.DeleteFunc(after, isComparedLive))...)
	if len(objects) == 0 {
		return changes, nil
	}
	revealed, err := r.Reveal(ctx, fleetstack.Flux)
	if err != nil {
		return nil, err
	}
	updates, err := in.compareWithLive(ctx, revealed)
	if err != nil {
		return nil, err
	}
	return append(changes, updates...), nil
}

func wasInstalledFromFile(r *stacks.Resolved) bool {
	return r != nil && slices.Contains(r.Parts(), fleetstack.Flux) && r.Frozen.Flux.Manifests != "" && !r.Frozen.Traits().CloudInstallsFlux
}

// isAmong returns a function that reports whether a resource has the name of one of the given resources.
func isAmong(resources []stacks.Resource) func(stacks.Resource) bool {
	names := map[string]bool{}
	for _, r := range resources {
		names[releases.ResourceName(r)] = true
	}
	return func(r stacks.Resource) bool { return names[releases.ResourceName(r)] }
}

func (in *inspection) compareWithLive(ctx context.Context, revealed []stacks.Resource) ([]change.Object, error) {
	changes, unchecked, err := predict.CompareOwn(ctx, in.live, releases.Objects(revealed))
	in.note(Unchecked, unchecked...)
	return changes, err
}

// removedFromFluxStack lists the objects in the flux stack's state that an update to some resources would delete.
func (in *inspection) removedFromFluxStack(ctx context.Context, after []stacks.Resource) ([]change.Object, error) {
	inState, err := in.backend.Engine().Resources(ctx, state.StackName(in.target.Cluster, fleetstack.Flux))
	if err != nil && !errors.Is(err, engine.ErrNoStack) {
		return nil, err
	}
	var changes []change.Object
	for _, stored := range inState {
		name := releases.KindOfToken(stored.Type) + " " + stored.ID
		stays := slices.ContainsFunc(after, func(r stacks.Resource) bool { return releases.ResourceName(r) == name })
		if strings.HasPrefix(stored.Type, "kubernetes:") && !stays && !releases.IsRetained(name) {
			changes = append(changes, change.Named(change.Delete, name))
		}
	}
	slices.SortFunc(changes, func(a, b change.Object) int { return strings.Compare(a.String(), b.String()) })
	return changes, nil
}
