// Package preview builds a release as Flux would build it. From the result it runs the pre-checks of a run, makes
// the diffs of a plan, and finds drift. It changes nothing.
package preview

import (
	"context"
	"errors"
	"maps"

	"golang.org/x/sync/errgroup"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/clusterlines"
	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/state"
	"github.com/fluxfleet/fluxfleet/automation/internal/workspace"
)

// ErrChecks is matched when a pre-check fails.
var ErrChecks = errors.New("the pre-checks failed")

// Notes begin with one of these, so that users can search for them.
const (
	// Unchecked begins a note about a check that could not run.
	Unchecked    = "unchecked: "
	notPredicted = "not predicted: "
	warning      = "warning: "
	notPinned    = "not pinned: "
)

// Previewer previews the releases of one fleet. It is safe for concurrent use.
type Previewer struct {
	Fleet    *fleet.Fleet
	Backend  *state.Backend
	Releases *releases.Catalog
	Clusters cluster.Kinds
}

// Wave is one wave of a previewed run.
type Wave struct {
	Name        string
	Concurrency int
	Approval    bool
	Clusters    []Cluster
}

// Cluster has the fields of rollout.PlannedCluster, which documents them.
type Cluster struct {
	Name            string
	Revisions       map[string]string
	Pins            map[string]string
	LeftOut         string
	Changes         []string
	Resources       []string
	Workloads       []string
	ResourceChanges []change.Object
	WorkloadChanges []change.Object
	Failures        []string
	Notes           []string
}

// Plan runs the pre-checks of a run and makes its diffs. If a pre-check fails, it returns the waves together
// with an error that matches ErrChecks.
func (p *Previewer) Plan(ctx context.Context, run *planner.Run, w *workspace.Workspace) ([]Wave, error) {
	waves, err := p.preview(ctx, run, w, mode{withDiffs: true})
	if err != nil {
		return nil, err
	}
	return waves, failuresOf(waves)
}

// Check runs the pre-checks of a run that is about to start, and adds what they could not check to its plan's
// notes. With skipChecks, only a protected deletion or a wrong cluster is a failure.
func (p *Previewer) Check(ctx context.Context, run *planner.Run, w *workspace.Workspace, skipChecks bool) error {
	waves, err := p.preview(ctx, run, w, mode{skipChecks: skipChecks})
	if err != nil {
		return err
	}
	if err := failuresOf(waves); err != nil {
		return err
	}
	notes := collect(waves, func(c Cluster) []string { return c.Notes })
	run.Plan.Notes = append(run.Plan.Notes, notes.Lines()...)
	return nil
}

// mode says how much a preview does.
type mode struct {
	// withDiffs makes the diffs in addition to the pre-checks.
	withDiffs bool
	// skipChecks turns most failures into notes.
	skipChecks bool
}

func (p *Previewer) preview(ctx context.Context, run *planner.Run, w *workspace.Workspace, mode mode) ([]Wave, error) {
	needsInspection := mode.withDiffs || run.Plan.Rollback || run.HasChanges()
	waves := []Wave{}
	var inspections []*inspection
	var group errgroup.Group
	group.SetLimit(cluster.MaxConcurrentReads)
	for _, wave := range run.Plan.Waves {
		results := make([]Cluster, len(wave.Targets))
		waves = append(waves, Wave{Name: wave.Name, Concurrency: wave.Limit(0), Approval: wave.Approval, Clusters: results})
		for n := range wave.Targets {
			target := &wave.Targets[n]
			if reason := run.Done[target.Cluster]; reason != "" {
				results[n] = Cluster{Name: target.Cluster, Revisions: map[string]string{}, LeftOut: reason}
				continue
			}
			in := &inspection{
				releases: p.Releases, backend: p.Backend, workspace: w,
				mode: mode, run: run, target: target, known: run.Known[target.Cluster], result: &results[n],
			}
			in.listChanges()
			if needsInspection {
				inspections = append(inspections, in)
				group.Go(func() error { return in.inspect(ctx) })
			}
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	p.refuseDuplicates(run, inspections)
	for _, in := range inspections {
		in.leaveOutIfSuspended()
	}
	return waves, nil
}

// refuseDuplicates reports each cluster that has turned out to be the same as one with another name.
func (p *Previewer) refuseDuplicates(run *planner.Run, inspections []*inspection) {
	names := map[string]string{}
	maps.Copy(names, run.NamesByIdentity)
	for _, in := range inspections {
		other := names[in.identity]
		switch {
		case other != "" && other != in.target.Cluster:
			in.refuse(cluster.DuplicateError(p.Fleet, other))
		case in.identity != "":
			names[in.identity] = in.target.Cluster
		}
	}
}

// failuresOf returns an error that names each failure once, with the clusters that have it, or nil.
func failuresOf(waves []Wave) error {
	failures := collect(waves, func(c Cluster) []string { return c.Failures })
	if len(failures) == 0 {
		return nil
	}
	return failures.Err(ErrChecks)
}

func collect(waves []Wave, linesOf func(Cluster) []string) clusterlines.Set {
	lines := clusterlines.Set{}
	for _, wave := range waves {
		for _, c := range wave.Clusters {
			lines.Add(c.Name, linesOf(c)...)
		}
	}
	return lines
}
