package preview

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/state"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// compare adds the cluster's diffs to the result. earlier has the latest release first.
func (in *inspection) compare(ctx context.Context, built diff.Result, earlier []earlierRelease, deletions []diff.Deletion) error {
	// Without live objects, the baseline is the last healthy release: a failed one may have been applied in part.
	var baseline earlierRelease
	if len(earlier) > 0 {
		baseline = earlier[len(earlier)-1]
		if earlier[0].resolved.ManagesFlux() && !in.resolved.ManagesFlux() {
			in.note("", "Flux stays installed, and is no longer managed")
		}
	}

	var err error
	if in.changesControllers() {
		in.result.Resources, err = in.compareFluxStack(ctx, baseline.resolved)
		if err != nil {
			return err
		}
	}
	syncLines, err := in.compareSyncStack(ctx, baseline.resolved)
	if err != nil {
		return err
	}
	in.result.Resources = append(in.result.Resources, syncLines...)

	if in.live != nil {
		in.result.Workloads, err = in.live.Workloads(ctx, built, buildsOf(earlier)...)
	} else {
		in.result.Workloads = built.Since(baseline.built, in.resolved.Mask)
	}
	for _, deletion := range deletions {
		in.result.Workloads = append(in.result.Workloads, deletion.String())
	}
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
func (in *inspection) compareSyncStack(ctx context.Context, baseline *stacks.Resolved) ([]string, error) {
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
	added, err := compareWithLive(ctx, in.live, releases.Objects(slices.DeleteFunc(revealed, isOld)))
	if err != nil {
		return nil, err
	}
	return append(releases.CompareResources(before, slices.DeleteFunc(after, isNew)), added...), nil
}

// compareFluxStack compares Flux's own objects with the live ones if possible, because those may come from another
// tool, or from a file of manifests that has since been edited. Cloud resources are compared with the baseline's.
func (in *inspection) compareFluxStack(ctx context.Context, baseline *stacks.Resolved) ([]string, error) {
	r := in.resolved.Resolved
	if baseline != nil && baseline.ManagesFlux() && !r.ManagesFlux() {
		return nil, nil
	}
	after, err := renderStack(ctx, r, fleetstack.Flux)
	if err != nil {
		return nil, err
	}

	var before []stacks.Resource
	var lines []string
	if wasInstalledFromFile(baseline) { // the file may have changed, so the baseline cannot be rendered
		lines, err = in.removedFromFluxStack(ctx, after)
		if err != nil {
			return nil, err
		}
		if in.live == nil {
			in.note(notPredicted, "which of Flux's objects change, since the earlier manifests are not kept")
			return lines, nil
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
	lines = append(lines, releases.CompareResources(slices.DeleteFunc(before, isComparedLive), slices.DeleteFunc(after, isComparedLive))...)
	if len(objects) == 0 {
		return lines, nil
	}
	revealed, err := r.Reveal(ctx, fleetstack.Flux)
	if err != nil {
		return nil, err
	}
	changes, err := compareWithLive(ctx, in.live, releases.Objects(revealed))
	if err != nil {
		return nil, err
	}
	return append(lines, changes...), nil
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

// compareWithLive compares objects that fluxfleet's stacks write with the live ones.
func compareWithLive(ctx context.Context, live *diff.Live, objects []*diff.Object) ([]string, error) {
	var lines []string
	for _, o := range objects {
		manager := cmp.Or(o.GetAnnotations()["pulumi.com/patchFieldManager"], fluxapi.FluxFieldManager)
		changes, err := live.Object(ctx, diff.Built{Object: o}, manager)
		if err != nil {
			return nil, err
		}
		lines = append(lines, changes...)
	}
	return lines, nil
}

// removedFromFluxStack lists the objects in the flux stack's state that an update to some resources would delete.
func (in *inspection) removedFromFluxStack(ctx context.Context, after []stacks.Resource) ([]string, error) {
	inState, err := in.backend.Engine().Resources(ctx, state.StackName(in.target.Cluster, fleetstack.Flux))
	if err != nil && !errors.Is(err, engine.ErrNoStack) {
		return nil, err
	}
	var lines []string
	for _, stored := range inState {
		name := releases.KindOfToken(stored.Type) + " " + stored.ID
		stays := slices.ContainsFunc(after, func(r stacks.Resource) bool { return releases.ResourceName(r) == name })
		if strings.HasPrefix(stored.Type, "kubernetes:") && !stays && !releases.IsRetained(name) {
			lines = append(lines, "- "+name)
		}
	}
	slices.Sort(lines)
	return lines, nil
}
