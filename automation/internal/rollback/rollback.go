// Package rollback plans the runs that take clusters back: it chooses what a request undoes, and makes the release that each
// cluster returns to. It changes nothing.
package rollback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/clusterlines"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/pinning"
	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/deployed"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/state/record"
	"github.com/fluxfleet/fluxfleet/automation/internal/workspace"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// ErrNothingToRollBack is matched when no cluster has an earlier release to return to.
var ErrNothingToRollBack = errors.New("there is nothing to roll back")

// Plan plans the run that returns each cluster of an aim to the revisions, settings and values that it had before.
func Plan(ctx context.Context, p *planner.Planner, aim *Aim, request Request, w *workspace.Workspace) (*planner.Run, error) {
	run, err := p.NewRun(ctx, aim.Scope)
	if err != nil {
		return nil, err
	}
	key, err := p.Backend.FingerprintKey(ctx)
	if err != nil {
		return nil, err
	}
	run.Number = aim.nextNumber
	run.Plan.Request = request.String()
	run.Plan.Rollback = true
	run.Plan.After = aim.after
	run.Plan.Kept = map[string][]string{}
	run.Plan.Aim = request.Aim()
	run.Plan.Select = request.Select
	run.Plan.To = request.To
	run.Plan.Key = request.Key
	run.Plan.AllowDelete = request.AllowDelete
	r := &restorer{
		planner: p, releases: p.Releases, checkouts: w.Checkouts, key: key, run: run, notes: aim.notes,
		pinner: pinning.New(pinning.Rules{Run: run.Number, KeepsAll: true}, w, p.Releases),
	}

	var refusals []error
	for _, members := range slices.Backward(p.Fleet.Members()) { // the last wave matters most, so it goes first
		wave := planner.NewWave(members, true)
		wave.Settled = true
		wave.MaxFailures = new(2 * len(members.Clusters)) // a failure must not keep other clusters from rolling back
		for _, name := range members.Clusters {
			undone, isAimedAt := aim.clusters[name]
			if !isAimedAt || run.Known[name].Target == nil {
				continue
			}
			target, err := r.target(ctx, name, undone)
			if err != nil {
				refusals = append(refusals, fmt.Errorf("cluster %s: %w", name, err))
			} else if target != nil {
				wave.Targets = append(wave.Targets, *target)
			}
		}
		if len(wave.Targets) > 0 {
			run.Plan.Waves = append(run.Plan.Waves, wave)
		}
	}

	run.AddCommits()
	run.Plan.Notes = append(r.notes.Lines(), run.UnlistedNotes(p.Fleet)...)
	for _, open := range aim.Conflicts {
		run.Ends[open.Number] = open.Writes
		run.Plan.Notes = append(run.Plan.Notes, fmt.Sprintf("aborts run %d", open.Number))
	}
	switch {
	case len(refusals) > 0:
		return nil, errors.Join(refusals...)
	case len(run.Plan.Waves) == 0:
		return nil, r.notes.Err(ErrNothingToRollBack)
	default:
		return run, nil
	}
}

// restorer makes the targets of a rollback.
type restorer struct {
	planner   *planner.Planner
	releases  *releases.Catalog
	checkouts *pin.Checkouts
	pinner    *pinning.Pinner
	key       []byte

	run   *planner.Run
	notes clusterlines.Set
}

// target returns the target that undoes some changes on a cluster, or nil if the cluster is to stay as it is.
func (r *restorer) target(ctx context.Context, name string, undone changes) (*rulebook.Target, error) {
	whole, err := r.planner.Migrate(ctx, r.run, name, r.key)
	if err != nil {
		return nil, err
	}
	sources := releases.SourcesFor(r.planner.Fleet.Clusters[name], r.run.Sources)
	known := r.run.Known[name]
	known.ChangeBegan = time.Time{}
	var kept []string
	if !undone.isRelease {
		kept = undone.entry.Kept(known.Target, undone.pieces)
		// The plan of a rollback that is tried again must show what the first attempt may have left in place.
		known.Target = cmp.Or(undone.entry.BeforeInterruptedUndo(whole.Target, undone.pieces, kept).Only(r.run.Plan.Scope), known.Target)
	}
	for piece, change := range undone.pieces {
		migrating := sources
		migrating.AllowMissingSecrets = sources.AllowMissingSecrets || r.run.Plan.Scope != nil
		change.Before, err = r.releases.MigrateTarget(ctx, change.Before, r.run.Whole[name], migrating, r.key)
		if err != nil {
			return nil, err
		}
		undone.pieces[piece] = change
		if change.Began.After(known.ChangeBegan) {
			known.ChangeBegan = change.Began
		}
	}
	r.run.Known[name] = known

	before := deployed.Undone(whole.Target, undone.pieces, kept).Only(r.run.Plan.Scope)
	if before == nil {
		r.notes.Add(name, "stays as it is, since it has no earlier healthy release to roll back to")
		return nil, nil
	}
	if undone.isRelease && before.Equal(known.Target) && before.Equal(known.Verified) {
		return nil, nil
	}
	if len(kept) > 0 {
		r.run.Plan.Kept[name] = kept
	}
	target, err := r.restore(ctx, whole, before, sources)
	return &target, err
}

// restore returns the cluster's current target, with the syncs and values of an earlier one.
func (r *restorer) restore(ctx context.Context, whole rulebook.Cluster, before *rulebook.Target, sources stacks.Sources) (rulebook.Target, error) {
	name := before.Cluster
	known := r.run.Known[name]
	description, err := r.description(ctx, known.Target, before)
	if err != nil {
		return rulebook.Target{}, err
	}
	resolved, err := releases.WithInstall(description, known.LastWritten()).Resolve(ctx, name, sources)
	if err != nil {
		return rulebook.Target{}, err
	}
	if err := r.checkRights(ctx, resolved, whole, sources); err != nil {
		return rulebook.Target{}, err
	}

	// The fingerprints are the earlier ones, so that the step can tell a restored secret from a new one.
	target := *known.Target
	target.Secrets = before.Secrets
	target.Extra = before.Extra
	target.Unpredicted = nil
	target.Revisions, err = r.locate(ctx, resolved, before.Revisions, known.LastWritten().Revisions)
	if err != nil {
		return rulebook.Target{}, err
	}
	target.Description, err = record.DescriptionHash(description)
	if err != nil {
		return rulebook.Target{}, err
	}
	r.run.Descriptions[target.Description] = description
	if err := r.releases.DigestSyncs(ctx, name, description, &target.Release, before.Release); err != nil {
		return rulebook.Target{}, err
	}
	if err := r.restorePins(ctx, &pinning.Job{Target: &target, Description: description, Sources: sources, Known: known}, before); err != nil {
		return rulebook.Target{}, err
	}
	r.describe(resolved, before.Release, known.LastWritten(), target.Release)
	return target, nil
}

// restorePins gives a job's target the pins of an earlier one. Whatever that could not pin keeps its current pin,
// because without one the cluster would get whatever has been pushed.
func (r *restorer) restorePins(ctx context.Context, job *pinning.Job, before *rulebook.Target) error {
	target := job.Target
	newer := slices.DeleteFunc(slices.Sorted(maps.Keys(target.Pins)), func(name string) bool { return before.Pins[name].Hash != "" })
	target.Pins = before.Pins
	target.Patches = before.Patches
	target.IsFlat = before.IsFlat
	tree, err := r.releases.Tree(ctx, before.Release)
	if err != nil {
		return err
	}
	target.Nested = tree.Key()
	if target.Nested != "" {
		r.run.Trees[target.Nested] = tree
	}
	pinnedEverything := before.IsFlat || target.Nested != "" && len(tree.Following) == 0
	if pinnedEverything || len(newer) == 0 {
		return nil
	}
	job.Restored = &before.Release
	err = r.run.PinNested(ctx, r.pinner, []*pinning.Job{job})
	for _, name := range newer {
		if _, staysPinned := target.Pins[name]; staysPinned {
			r.notes.Add(target.Cluster, "will not restore the revision of "+name+", which its earlier release did not pin")
		}
	}
	return err
}

// description takes the syncs from the earlier release and, unless there is a scope, the cluster's own values. Everything
// else is from the current one.
func (r *restorer) description(ctx context.Context, current, before *rulebook.Target) (stacks.Cluster, error) {
	currentDescription, err := r.releases.Description(ctx, current)
	if err != nil {
		return stacks.Cluster{}, err
	}
	earlierDescription, err := r.releases.Description(ctx, before)
	if err != nil {
		return stacks.Cluster{}, err
	}
	if current.Scope == nil {
		currentDescription = currentDescription.WithValuesOf(earlierDescription)
	}
	r.run.NoteCommits(r.planner.Fleet, current.Cluster, currentDescription, current.Release, before.Release)
	return currentDescription.WithSyncsOf(earlierDescription), nil
}

// checkRights refuses a description that needs a cloud permission which the cluster no longer has. A rollback
// does not update the flux stack, and so cannot grant it.
func (r *restorer) checkRights(ctx context.Context, wanted *stacks.Resolved, known rulebook.Cluster, sources stacks.Sources) error {
	if scope := r.run.Plan.Scope; scope != nil {
		written, err := r.releases.Description(ctx, known.Target)
		if err != nil {
			return err
		}
		return planner.CheckFits(ctx, r.planner.Fleet, known.Target, written, wanted.Frozen, scope)
	}
	if !wanted.Frozen.Traits().HasCloudResources {
		return nil
	}
	written, err := r.releases.ResolveWritten(ctx, known, sources)
	if err != nil {
		return err
	}
	granted, err := written[0].WithRightsOf(written...).Render(ctx, fleetstack.Flux)
	if err != nil {
		return err
	}
	needed, err := written[0].WithRightsOf(append(written, wanted)...).Render(ctx, fleetstack.Flux)
	if err != nil {
		return err
	}
	if len(releases.CompareResources(granted, needed)) > 0 {
		return planner.Conflict(errors.New("its earlier source needs a cloud permission that has since been removed; restore that source in the fleet file, and roll out"))
	}
	return nil
}

// locate returns the earlier revisions, each with a branch or tag through which Flux can still fetch it. A history
// that cannot be read fails the pre-checks, as does an OCI artifact that is gone.
func (r *restorer) locate(ctx context.Context, resolved *stacks.Resolved, before, current map[string]desired.Revision) (map[string]desired.Revision, error) {
	revisions, syncs := maps.Clone(before), resolved.Syncs()
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if before[name].Hash == current[name].Hash && before[name].Source == current[name].Source {
			revisions[name] = current[name]
			continue
		}
		if syncs[name].Git == nil {
			continue
		}
		located, err := r.checkouts.Locate(ctx, syncs[name], before[name])
		if pin.IsMissing(err) {
			return nil, planner.Conflict(fmt.Errorf("the earlier revision %s of sync %s is on no branch or tag, so Flux could not fetch it; "+
				"push it to a branch, or roll another revision out", health.Short(located.Hash), name))
		}
		if failure := pin.LocateFailure("roll back", name, before[name], err); failure != "" {
			r.run.Failures[resolved.Name] = append(r.run.Failures[resolved.Name], failure)
		}
		revisions[name] = pin.ForCluster(resolved.Frozen, located)
	}
	return revisions, nil
}
