package pinning

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/nested"
	"github.com/fluxfleet/fluxfleet/automation/internal/memo"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/workspace"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Pinner pins the releases of one run.
type Pinner struct {
	rules     Rules
	workspace *workspace.Workspace
	catalog   *releases.Catalog
	// waveOf holds the index of each cluster's wave.
	waveOf map[string]int
	// flatDirs caches nested.IsFlat.
	flatDirs memo.Cache[bool]
}

// New returns a pinner that builds in a workspace.
func New(rules Rules, w *workspace.Workspace, catalog *releases.Catalog) *Pinner {
	p := &Pinner{rules: rules, workspace: w, catalog: catalog, waveOf: map[string]int{}}
	for index, wave := range rules.Waves {
		for _, name := range wave.Clusters {
			p.waveOf[name] = index
		}
	}
	return p
}

func (p *Pinner) chooserFor(name string, known rulebook.Cluster) *chooser {
	c := &chooser{Rules: p.rules, resolver: p.workspace.Resolver, current: known.LastWritten().Pins}
	if index, isInWave := p.waveOf[name]; isInWave {
		c.wave = p.rules.Waves[index]
		c.earlierWaves = p.rules.Waves[:index]
	}
	return c
}

// IsFlat reports whether it is certain that nothing is nested in the revisions of a target. It downloads none that the
// cluster's last target has shown to be so.
func (p *Pinner) IsFlat(ctx context.Context, target rulebook.Target, syncs gitops.Syncs, last *rulebook.Target) bool {
	for name, revision := range target.Revisions {
		if last != nil && last.IsFlat && last.Revisions[name].IsSamePin(revision) && last.Syncs[name].Settings == target.Syncs[name].Settings {
			continue
		}
		dir, err := p.workspace.Checkouts.Dir(ctx, syncs[name], revision.Hash)
		if err != nil { // the pre-checks report that
			return false
		}
		if isFlat, _ := p.flatDirs.Get(dir, func() (bool, error) { return nested.IsFlat(dir), nil }); !isFlat {
			return false
		}
	}
	return true
}

// Job is the pinning of what is nested in one cluster's syncs.
type Job struct {
	// Target has its revisions, and the pins of its values. The job adds the rest.
	Target *rulebook.Target
	// Description is the target's frozen one, and Sources are where its references are read.
	Description stacks.Cluster
	Sources     stacks.Sources
	Known       rulebook.Cluster
	// Restored is the release that a rollback returns to. Its pins take the place of the cluster's current ones.
	Restored *desired.Release

	// Tree is what the record must store under the target's Nested.
	Tree     pin.Tree
	Warnings []string
	// Failure says why the job could not run. The target then keeps the pins that the cluster has.
	Failure string

	unresolved []nested.Subject
}

// PinNested runs some jobs. An error means that the context has ended, or that the record cannot be read.
func (p *Pinner) PinNested(ctx context.Context, jobs []*Job) error {
	for pending := jobs; len(pending) > 0; {
		errs := make([]error, len(pending))
		await.Each(pending, cluster.MaxConcurrentReads, func(n int, job *Job) { errs[n] = p.runJob(ctx, job) })
		if err := cmp.Or(ctx.Err(), cmp.Or(errs...)); err != nil {
			return err
		}
		// One cluster's credentials may have resolved what another's could not, and both must get the same revision.
		pending = slices.DeleteFunc(slices.Clone(jobs), func(job *Job) bool {
			return !slices.ContainsFunc(job.unresolved, p.workspace.Resolver.HasFound)
		})
	}
	return nil
}

func (p *Pinner) runJob(ctx context.Context, job *Job) error {
	target, current := job.Target, job.Known.LastWritten()
	chooser := p.chooserFor(target.Cluster, job.Known)
	if job.Restored != nil {
		current = *job.Restored
		chooser.current = objectPins(chooser.current)
		maps.Copy(chooser.current, current.Pins)
	}
	earlier, err := p.catalog.Tree(ctx, current)
	if err != nil {
		return err
	}
	r, err := releases.AsWritten(job.Description, target.Release, pin.Tree{}).Resolve(ctx, target.Cluster, job.Sources)
	if err != nil {
		return err
	}

	result, err := p.buildAndPin(ctx, r, job, nested.Input{Choose: chooser.choose, Earlier: earlier, EarlierPins: current.Pins})
	if err == nil {
		target.Patches, err = result.Tree.Digests()
	}
	job.unresolved = chooser.unresolved
	job.Failure = ""
	if err != nil {
		job.Failure = "cannot pin the nested sources: " + r.Redact(err.Error())
		result = nested.Result{Tree: earlier, Pins: objectPins(current.Pins)}
		target.Patches = current.Patches
	}

	job.Tree = result.Tree
	job.Warnings = result.Warnings
	target.Nested = result.Tree.Key()
	target.Pins = valuePins(target.Pins)
	maps.Copy(target.Pins, result.Pins)
	return nil
}

// buildAndPin builds a job's syncs, and pins what is nested in them. It sets the fields of in that come from the build.
func (p *Pinner) buildAndPin(ctx context.Context, r *stacks.Resolved, job *Job, in nested.Input) (nested.Result, error) {
	// The pre-checks report a cluster that is not the recorded one, and a revision that cannot be downloaded.
	access, _ := p.workspace.Connect(ctx, r, job.Known)
	build, _, err := p.workspace.Input(ctx, r, job.Target.Release, access.Live)
	if err != nil {
		return nested.Result{}, err
	}
	in.Build = build
	in.Builder = p.workspace.Kustomize
	in.Resolver = p.workspace.Resolver
	in.NoPatches = r.Frozen.Traits().NoPatches
	result, err := nested.Pin(ctx, in)

	// The record stores these, and a source's error may quote a secret.
	for i, follower := range result.Tree.Following {
		result.Tree.Following[i].Reason = r.Redact(follower.Reason)
	}
	for i, warning := range result.Warnings {
		result.Warnings[i] = r.Redact(warning)
	}
	return result, err
}
