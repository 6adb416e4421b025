// Package workspace holds what one command downloads and builds, so that planning, pinning and the pre-checks all see
// the same sources, and do each piece of work once.
package workspace

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/chart"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/nested"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/internal/environ"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Workspace shares downloads, kustomize builds and charts between clusters. It is safe for concurrent use.
type Workspace struct {
	// Checkouts holds the revisions of syncs, and Sources the artifacts of all sources.
	Checkouts *pin.Checkouts
	Sources   *source.Store
	Kustomize *diff.Builder
	Charts    *helm.Renderer
	// Resolver finds the latest revisions of nested sources and charts.
	Resolver *nested.Resolver

	clusters     cluster.Kinds
	discoveries  *live.Discoveries
	extraOutputs []string
}

// New returns an empty workspace, which the caller closes. env overrides variables of the process, for signing in to
// sources. extraOutputs names the outputs of the driver's rollout.Extra.
func New(env environ.Vars, clusters cluster.Kinds, extraOutputs []string) *Workspace {
	sources, charts := &source.Store{Env: env}, new(chart.Store)
	return &Workspace{
		Checkouts: &pin.Checkouts{Env: env}, Sources: sources, Kustomize: &diff.Builder{Sources: sources},
		Charts: helm.NewRenderer(charts), Resolver: &nested.Resolver{Charts: charts},
		clusters: clusters, discoveries: live.NewDiscoveries(), extraOutputs: extraOutputs,
	}
}

// Close removes the temporary folders.
func (w *Workspace) Close() {
	w.Checkouts.Close()
	w.Sources.Close()
}

// Input returns what Flux would be given for a release and its description, on a cluster that may be nil. It also
// returns a failure for each revision that cannot be downloaded, unless only the clusters are expected to have
// access to its source.
func (w *Workspace) Input(ctx context.Context, r *stacks.Resolved, release desired.Release, on *live.Cluster) (diff.Input, []string, error) {
	resources, err := r.Reveal(ctx, fleetstack.Sync)
	if err != nil {
		return diff.Input{}, nil, err
	}
	pinned, failures := w.checkOut(ctx, r, release.Revisions)
	strict := r.Frozen.Flux.StrictSubstitution
	input := diff.Input{
		Managed:  releases.Objects(resources),
		Syncs:    r.Syncs(),
		AWS:      r.AWSAccess(),
		Pinned:   pinned,
		Pins:     nested.Pinned(release.Pins),
		Supplied: w.extraOutputs,
		Lenient:  strict != nil && !*strict,
	}
	if on != nil {
		input.Cluster = on
	}
	w.clusters.Of(r).CompleteBuildInput(&input, r, resources)
	return input, failures, nil
}

// checkOut downloads each pinned revision, by the name of its sync.
func (w *Workspace) checkOut(ctx context.Context, r *stacks.Resolved, revisions map[string]desired.Revision) (pinned map[string]source.Checkout, failures []string) {
	pinned = map[string]source.Checkout{}
	syncs := r.Syncs()
	for _, name := range slices.Sorted(maps.Keys(syncs)) {
		sync := syncs[name]
		revision, isPinned := revisions[name]
		if !isPinned || sync.Git == nil && sync.OCI == nil {
			continue
		}
		pinned[name] = source.Checkout{Revision: revision.Hash}
		dir, err := w.Checkouts.Dir(ctx, sync, revision.Hash)
		switch {
		case err == nil:
			pinned[name] = source.Checkout{Dir: dir, Revision: revision.Hash}
		case pin.IsMissing(err):
			failures = append(failures, fmt.Sprintf("sync %s: its source has no revision %s; push it, or correct it", name, health.Short(revision.Hash)))
		case pin.IsClusterOnly(sync, revision, err), !releases.ReachableLocally(r.Frozen) && pin.HasNoAccess(err):
			// The build notes each Kustomization whose source it lacks.
		default:
			failures = append(failures, fmt.Sprintf("sync %s: cannot download %s to check it: %v; "+
				"try again once the source and this machine's temporary folder work", name, health.Short(revision.Hash), err))
		}
	}
	return pinned, failures
}
