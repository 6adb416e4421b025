package rollout

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// compare makes a cluster's diffs. Before and earlier are the releases that may have written what runs, as
// descriptions and as builds, the latest first.
func (i *inspector) compare(ctx context.Context, in *inspection, before []*stacks.Resolved, built diff.Result, earlier []diff.Result, deletions []diff.Deletion) (err error) {
	planned := in.planned
	if len(before) > 0 && before[0].ManagesFlux() && !in.resolved.ManagesFlux() {
		planned.Notes = append(planned.Notes, "Flux stays installed, and is no longer managed")
	}
	if in.changesControllers() {
		if planned.Resources, err = i.compareControllers(ctx, in, before); err != nil {
			return err
		}
	}
	syncs, err := compareSyncs(ctx, in, before)
	if err != nil {
		return err
	}
	planned.Resources = append(planned.Resources, syncs...)

	switch {
	case in.live != nil:
		planned.Workloads, err = in.live.Workloads(ctx, built, earlier...)
	case len(earlier) > 0:
		planned.Workloads = built.Since(earlier[len(earlier)-1], in.mask)
	default:
		planned.Workloads = built.Since(diff.Result{}, in.mask)
	}
	for _, deletion := range deletions {
		planned.Workloads = append(planned.Workloads, deletion.String())
	}
	return err
}

// compareSyncs compares the sync stack's resources with the earlier release's. An object that is new to the
// stack is compared with the live one where it can be, since the stack may be adopting it.
func compareSyncs(ctx context.Context, in *inspection, before []*stacks.Resolved) (_ []string, err error) {
	var old []stacks.Resource
	if len(before) > 0 {
		if old, err = before[len(before)-1].Render(ctx, fleetstack.Sync); err != nil {
			return nil, err
		}
	}
	now, err := in.resolved.Render(ctx, fleetstack.Sync)
	if err != nil {
		return nil, err
	}
	isOld := func(resource stacks.Resource) bool {
		return slices.ContainsFunc(old, func(other stacks.Resource) bool { return resourceName(other) == resourceName(resource) })
	}
	isNew := func(resource stacks.Resource) bool { return !isOld(resource) }
	if in.live == nil || !slices.ContainsFunc(now, isNew) {
		return compareResources(old, now), nil
	}
	revealed, err := in.resolved.Reveal(ctx, fleetstack.Sync)
	if err != nil {
		return nil, err
	}
	added, err := compareOurs(ctx, in.live, objectsOf(slices.DeleteFunc(revealed, isOld)))
	return append(compareResources(old, slices.DeleteFunc(now, isNew)), added...), err
}

// compareControllers compares Flux's own objects with the live ones where it can. Those may come from
// another tool, or from a file of manifests that has since been edited.
func (i *inspector) compareControllers(ctx context.Context, in *inspection, before []*stacks.Resolved) (lines []string, err error) {
	r := in.resolved
	var old, now []stacks.Resource
	if slices.Contains(r.Parts(), fleetstack.Flux) {
		if now, err = r.Render(ctx, fleetstack.Flux); err != nil {
			return nil, err
		}
	}
	if len(before) > 0 && slices.Contains(before[len(before)-1].Parts(), fleetstack.Flux) {
		last := before[len(before)-1]
		if last.ManagesFlux() && !r.ManagesFlux() {
			return nil, nil
		}
		if last.Frozen.Flux.Manifests == "" || r.Frozen.AKS != nil {
			if old, err = last.Render(ctx, fleetstack.Flux); err != nil {
				return nil, err
			}
		} else if lines, err = i.removedFromState(ctx, in, now); err != nil {
			return nil, err
		} else if in.live == nil {
			in.planned.Notes = append(in.planned.Notes, notPredicted+"which of Flux's objects change, since the earlier manifests are not kept")
			return lines, nil
		}
	}
	if in.live == nil {
		return append(lines, compareResources(old, now)...), nil
	}

	objects := map[string]bool{}
	for _, o := range objectsOf(now) {
		objects[diff.Name(o.GetKind(), o.GetNamespace(), o.GetName())] = true
	}
	isCompared := func(resource stacks.Resource) bool { return objects[resourceName(resource)] }
	lines = append(lines, compareResources(slices.DeleteFunc(old, isCompared), slices.DeleteFunc(now, isCompared))...)
	if len(objects) == 0 {
		return lines, nil
	}
	revealed, err := r.Reveal(ctx, fleetstack.Flux)
	if err != nil {
		return nil, err
	}
	changes, err := compareOurs(ctx, in.live, objectsOf(revealed))
	return append(lines, changes...), err
}

// compareOurs compares objects that our stacks write with the live ones.
func compareOurs(ctx context.Context, live *diff.Live, objects []*diff.Object) (lines []string, err error) {
	for _, o := range objects {
		changes, err := live.Object(ctx, diff.Built{Object: o}, cmp.Or(o.GetAnnotations()["pulumi.com/patchFieldManager"], "flux"))
		if err != nil {
			return nil, err
		}
		lines = append(lines, changes...)
	}
	return lines, nil
}

// removedFromState lists the objects that the flux stack holds, and that an update would delete.
func (i *inspector) removedFromState(ctx context.Context, in *inspection, now []stacks.Resource) (lines []string, err error) {
	if i.simulated != nil {
		return nil, nil
	}
	state, err := engine.New(&i.cli, i.home.Engine()).Resources(ctx, stackName(in.target.Cluster, fleetstack.Flux))
	if err != nil && !errors.Is(err, engine.ErrNoStack) {
		return nil, err
	}
	for _, held := range state {
		name := kindOf(held.Type) + " " + held.ID
		stays := slices.ContainsFunc(now, func(r stacks.Resource) bool { return resourceName(r) == name })
		if strings.HasPrefix(held.Type, "kubernetes:") && !stays && !isRetained(name) {
			lines = append(lines, "- "+name)
		}
	}
	slices.Sort(lines)
	return lines, nil
}

func kindOf(typeToken string) string { return typeToken[strings.LastIndex(typeToken, ":")+1:] }

func resourceName(r stacks.Resource) string {
	if o := objectsOf([]stacks.Resource{r}); len(o) > 0 {
		return diff.Name(o[0].GetKind(), o[0].GetNamespace(), o[0].GetName())
	}
	return kindOf(r.Type) + " " + r.Name
}

// isRetained reports whether one of our objects stays in the cluster when it leaves its stack.
func isRetained(name string) bool {
	return strings.HasPrefix(name, "Namespace ") || strings.HasPrefix(name, "CustomResourceDefinition ")
}

func compareResources(before, after []stacks.Resource) (lines []string) {
	sides := map[string][2]map[string]any{}
	for side, resources := range [][]stacks.Resource{before, after} {
		for _, r := range resources {
			both := sides[resourceName(r)]
			both[side] = r.Inputs
			sides[resourceName(r)] = both
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sides)) {
		if sides[name][1] != nil || !isRetained(name) {
			lines = append(lines, diff.Fields(name, sides[name][0], sides[name][1], func(text string) string { return text })...)
		}
	}
	return lines
}
