package rollout

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

const (
	unchecked    = "unchecked: "
	notPredicted = "not predicted: "
)

// checkRun runs the pre-checks of a run that is about to start, and adds to its plan what they left unchecked.
func (i *inspector) checkRun(ctx context.Context, run *frozen) error {
	plan, err := i.inspect(ctx, run)
	if err != nil {
		return err
	}
	run.plan.Notes = append(run.plan.Notes, plan.notes()...)
	return nil
}

// inspection is one cluster's part of a plan, while it is being made.
type inspection struct {
	*contact
	run     *frozen
	known   rulebook.Cluster
	changes []rulebook.Difference
	// live is nil for a cluster that cannot be asked.
	live    *diff.Live
	planned *PlannedCluster
}

// inspect runs the pre-checks and, if asked to, makes the diffs too.
func (i *inspector) inspect(ctx context.Context, run *frozen) (*Plan, error) {
	plan := &Plan{Waves: []PlannedWave{}}
	var inspections []*inspection
	var work errgroup.Group
	work.SetLimit(lookConcurrency)
	for _, wave := range run.plan.Waves {
		clusters := make([]PlannedCluster, len(wave.Targets))
		plan.Waves = append(plan.Waves, PlannedWave{wave.Name, wave.Limit(0), wave.Approval, clusters})
		for n := range wave.Targets {
			target := &wave.Targets[n]
			in := &inspection{contact: &contact{target: target}, run: run, known: run.known[target.Cluster], planned: &clusters[n]}
			in.nameChanges()
			if i.withDiffs || run.plan.Rollback || hasWork(&run.plan) {
				inspections = append(inspections, in)
				work.Go(func() error {
					err := i.inspectCluster(ctx, in)
					in.resolved, in.cluster, in.live = nil, nil, nil // a large fleet cannot keep them all
					return err
				})
			}
		}
	}
	if err := work.Wait(); err != nil {
		return nil, err
	}
	names := map[string]string{}
	maps.Copy(names, run.names)
	for _, in := range inspections {
		if other := names[in.identity]; other != "" && other != in.planned.Name {
			in.refuse(i.errSameCluster(other))
		} else if in.identity != "" {
			names[in.identity] = in.planned.Name
		}
	}
	return plan, plan.failures()
}

// nameChanges says what the release changes, and what the planner cannot see of it.
func (in *inspection) nameChanges() {
	name, planned := in.target.Cluster, in.planned
	*planned = PlannedCluster{Name: name, Revisions: hashes(in.target), Notes: prefixed(unchecked, in.run.unchecked[name])}
	in.changes = in.known.Changes(in.target.Release)
	for _, change := range in.changes {
		planned.Changes = append(planned.Changes, change.String())
	}
	for _, part := range in.known.Unfinished() {
		isNamed := slices.Contains(in.changes, part) || part.Part == rulebook.SettingsPart && len(in.changes) > 0
		if !isNamed && (part.Part != rulebook.ControllersPart || !in.run.plan.Rollback) {
			in.changes, planned.Changes = append(in.changes, part), append(planned.Changes, part.String()+", since their last write did not pass")
		}
	}
	if found := in.run.found[name]; found != "" {
		planned.Notes = append(planned.Notes, "its step "+found)
	}
	for _, part := range in.target.Unpredicted {
		if part == rulebook.SecretPart {
			planned.Notes = append(planned.Notes, notPredicted+"its secrets and credentials, which only its step reads")
		} else {
			planned.Notes = append(planned.Notes, notPredicted+"the resources and outputs of Extra")
		}
	}
}

func (i *inspector) inspectCluster(ctx context.Context, in *inspection) (err error) {
	name, planned := in.target.Cluster, in.planned
	description, isNew := in.run.descriptions[in.target.Description]
	if !isNew {
		if description, err = i.description(ctx, in.target); err != nil {
			return err
		}
	}
	if in.resolved, err = asReleased(description, in.target.Release).Resolve(ctx, name, fromAfar(in.run.sources, description)); err != nil {
		return err
	}
	defer func() {
		for _, lines := range [][]string{planned.Resources, planned.Workloads, planned.Failures, planned.Notes} {
			for n := range lines {
				lines[n] = in.maskValues(lines[n])
			}
		}
	}()

	var whyNotLive string
	if in.live, whyNotLive, err = i.live(ctx, in.contact, in.known); err != nil {
		in.refuse(err)
		return ctx.Err()
	}
	if len(planned.Changes) == 0 && !i.withDiffs {
		return nil
	}
	if whyNotLive != "" {
		planned.Notes = append(planned.Notes, unchecked+"what runs on the cluster: "+whyNotLive)
	}
	if err := i.checkBuild(ctx, in); err != nil {
		i.fail(in, "a check could not run: "+in.mask(err.Error()))
	}
	return ctx.Err()
}

// refuse reports a cluster that is not the one that the record means. Its step refuses it too, so it need
// not stop a rollback of the others, or a run that leaves it out.
func (in *inspection) refuse(cause error) {
	if in.run.plan.Rollback || in.known.Suspended {
		in.planned.Notes = append(in.planned.Notes, unchecked+cause.Error())
	} else {
		in.planned.Failures = append(in.planned.Failures, cause.Error())
	}
}

// fail adds a failure or, where the checks are skipped, a note.
func (i *inspector) fail(in *inspection, failures ...string) {
	if i.skipsChecks {
		in.planned.Notes = append(in.planned.Notes, prefixed(unchecked, failures)...)
	} else {
		in.planned.Failures = append(in.planned.Failures, failures...)
	}
}

// checkBuild builds the release as Flux would, and checks what that would do to the cluster.
func (i *inspector) checkBuild(ctx context.Context, in *inspection) error {
	built, _, err := i.build(ctx, in.resolved, in.target)
	if err != nil {
		return err
	}
	i.fail(in, built.Failures...)
	in.planned.Notes = append(in.planned.Notes, prefixed(unchecked, built.Notes)...)
	before, earlier, err := i.buildEarlier(ctx, in)
	if err != nil {
		return err
	}
	in.noteSecretUses(built, earlier)

	deletions, err := i.deletions(ctx, in, before, built, earlier)
	if err != nil {
		return err
	}
	in.planned.Failures = append(in.planned.Failures, refusedDeletions(deletions, &in.run.plan, in.known)...)

	if in.live != nil && in.changesControllers() && !i.skipsChecks && !in.run.plan.Rollback && in.resolved.ManagesFlux() {
		install, err := in.resolved.Render(ctx, fleetstack.Flux)
		if err != nil {
			return err
		}
		failures, err := in.live.StoredVersions(ctx, objectsOf(install))
		if err != nil {
			return err
		}
		i.fail(in, failures...)
	}
	if !i.withDiffs {
		return nil
	}
	return i.compare(ctx, in, before, built, earlier, deletions)
}

// buildEarlier builds what was last written to the cluster and, if that differs, what it last ran well.
func (i *inspector) buildEarlier(ctx context.Context, in *inspection) (before []*stacks.Resolved, builds []diff.Result, err error) {
	for _, last := range in.known.Written() {
		description, err := i.description(ctx, last)
		if err != nil {
			return nil, nil, err
		}
		r, err := asReleased(description, last.Release).Reach(ctx, last.Cluster, fromAfar(in.run.sources, in.resolved.Frozen))
		if err != nil {
			return nil, nil, err
		}
		built, _, err := i.build(ctx, r, last)
		if err != nil {
			return nil, nil, err
		}
		before, builds = append(before, r), append(builds, built)
	}
	return before, builds, nil
}

// noteSecretUses keeps, with the target, where secrets go in what it writes and in what it replaces.
func (in *inspection) noteSecretUses(built diff.Result, earlier []diff.Result) {
	uses := built.SecretUses
	for _, old := range earlier {
		uses = uses.With(old.SecretUses)
		if len(old.Failures) > 0 {
			uses = uses.With(in.known.Target.SecretUses)
		}
	}
	in.target.SecretUses, in.target.FullyBuilt = uses, len(built.Failures)+len(built.Notes) == 0
}

func (in *inspection) changesControllers() bool {
	return slices.ContainsFunc(in.changes, func(d rulebook.Difference) bool {
		return d.Part == rulebook.ControllersPart || d.Part == rulebook.SecretPart && rulebook.IsOfInstall(d.Name)
	})
}
