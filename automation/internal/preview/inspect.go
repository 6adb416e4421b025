package preview

import (
	"context"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/state"
	"github.com/fluxfleet/fluxfleet/automation/internal/workspace"
)

// inspection is the preview of one cluster.
type inspection struct {
	releases  *releases.Catalog
	backend   *state.Backend
	workspace *workspace.Workspace
	mode      mode

	run    *planner.Run
	target *rulebook.Target
	known  rulebook.Cluster
	// changes are the parts in which the target differs from what the cluster has.
	changes []desired.Difference

	// resolved and live are set only during inspect. live is nil if the cluster's objects cannot be read.
	resolved *releases.Resolved
	live     *live.Cluster

	result *Cluster
	// identity is set if the cluster responded.
	identity string
}

// listChanges starts the result with what the release changes, and with what the planner could not see.
func (in *inspection) listChanges() {
	name := in.target.Cluster
	*in.result = Cluster{Name: name, Revisions: releases.Hashes(in.target), Pins: releases.Pins(in.target.Release)}
	in.note(Unchecked, in.run.Unchecked[name]...)
	in.note(warning, in.run.Warnings[name]...)
	in.fail(in.run.Failures[name]...)

	in.changes = in.known.Changes(in.target.Release)
	for _, part := range in.changes {
		in.result.Changes = append(in.result.Changes, part.String()+in.describeMove(part))
	}
	for _, part := range in.known.UnverifiedParts() {
		isListed := slices.Contains(in.changes, part) || part.Part == desired.SettingsPart && len(in.changes) > 0
		isLeftAlone := part.Part == desired.ControllersPart && in.run.Plan.Rollback
		if !isListed && !isLeftAlone {
			in.changes = append(in.changes, part)
			in.result.Changes = append(in.result.Changes, part.String()+", since their last write did not pass")
		}
	}

	if unplanned := in.run.Unplanned[name]; unplanned != "" {
		in.note("its step ", unplanned)
	}
	for _, part := range in.target.Unpredicted {
		if part == desired.SecretPart {
			in.note(notPredicted, "its secrets and credentials, which only its step reads")
		} else {
			in.note(notPredicted, "the resources and outputs of Extra")
		}
	}
}

// describeMove returns the revisions between which a pin moves, to follow the pin's name. It is empty for any other change.
func (in *inspection) describeMove(d desired.Difference) string {
	if d.Part != desired.PinPart || d.Name == "" {
		return ""
	}
	to, isPinned := in.target.Pins[d.Name]
	from, wasPinned := in.known.LastWritten().Pins[d.Name]
	if wasPinned && from.Hash == to.Hash && in.known.Verified != nil { // the last write did not pass
		from, wasPinned = in.known.Verified.Pins[d.Name]
	}
	switch {
	case !isPinned:
		return ", which is removed"
	case !wasPinned:
		return ": " + to.Follows + " -> " + pin.Describe(to)
	default:
		return ": " + pin.Describe(from) + " -> " + pin.Describe(to)
	}
}

// inspect completes the result. A failed check goes into the result, and is not returned as an error.
func (in *inspection) inspect(ctx context.Context) error {
	if err := in.resolve(ctx); err != nil {
		return err
	}
	defer in.finish()
	for _, follower := range in.resolved.Tree.Followers(in.resolved.Syncs()) {
		in.note(notPinned, follower.String())
	}

	access, err := in.workspace.Connect(ctx, in.resolved.Resolved, in.known)
	in.identity = access.Identity
	in.live = access.Live
	if err != nil {
		in.refuse(err)
		return ctx.Err()
	}
	if len(in.result.Changes) == 0 && !in.mode.withDiffs {
		return nil
	}
	if access.WhyNot != "" {
		in.note(Unchecked, "what runs on the cluster: "+access.WhyNot)
	}
	if err := in.check(ctx); err != nil {
		in.fail("a check could not run: " + in.resolved.Mask(err.Error()))
	}
	return ctx.Err()
}

func (in *inspection) resolve(ctx context.Context) error {
	description, err := in.run.Description(ctx, in.releases, in.target)
	if err != nil {
		return err
	}
	tree, isNew := in.run.Trees[in.target.Nested]
	if !isNew {
		tree, err = in.releases.Tree(ctx, in.target.Release)
		if err != nil {
			return err
		}
	}
	sources := releases.SourcesFor(description, in.run.Sources)
	resolved, err := releases.AsWritten(description, in.target.Release, tree).Resolve(ctx, in.target.Cluster, sources)
	if err != nil {
		return err
	}
	in.resolved = &releases.Resolved{Resolved: resolved, Target: in.target, Tree: tree}
	return nil
}

// finish masks the secrets in the result, and drops what a large fleet could not keep in memory for every cluster.
func (in *inspection) finish() {
	for _, changes := range [][]change.Object{in.result.ResourceChanges, in.result.WorkloadChanges} {
		for n := range changes {
			changes[n].MapText(in.resolved.MaskValues)
		}
	}
	in.result.Resources = change.Lines(in.result.ResourceChanges)
	in.result.Workloads = change.Lines(in.result.WorkloadChanges)
	for _, lines := range [][]string{in.result.Failures, in.result.Notes} {
		for n := range lines {
			lines[n] = in.resolved.MaskValues(lines[n])
		}
	}
	in.resolved = nil
	in.live = nil
}

// leaveOutIfSuspended drops the changes of a cluster that the run would not write to. Its pre-checks stay, because the run does
// write to it if it is unsuspended before its turn.
func (in *inspection) leaveOutIfSuspended() {
	if in.known.Suspended {
		*in.result = Cluster{Name: in.result.Name, Revisions: map[string]string{}, LeftOut: "it is suspended", Failures: in.result.Failures, Notes: in.result.Notes}
	}
}

func (in *inspection) changesControllers() bool {
	return slices.ContainsFunc(in.changes, func(d desired.Difference) bool {
		return d.Part == desired.ControllersPart || d.Part == desired.SecretPart && desired.IsInstallSecret(d.Name)
	})
}

// refuse reports a cluster that is not the one that the record has under its name. The deploy step refuses it too,
// so this need not stop a rollback of the other clusters, or a run that omits the cluster because it is suspended.
func (in *inspection) refuse(cause error) {
	if in.run.Plan.Rollback || in.known.Suspended {
		in.note(Unchecked, cause.Error())
	} else {
		in.result.Failures = append(in.result.Failures, cause.Error())
	}
}

// fail adds failures or, if the checks are skipped, notes.
func (in *inspection) fail(failures ...string) {
	if in.mode.skipChecks {
		in.note(Unchecked, failures...)
	} else {
		in.result.Failures = append(in.result.Failures, failures...)
	}
}

func (in *inspection) note(prefix string, notes ...string) {
	for _, note := range notes {
		in.result.Notes = append(in.result.Notes, prefix+note)
	}
}
