package preview

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// builder builds the releases of many clusters, and shares downloads, kustomize builds and charts between them. It is
// safe for concurrent use.
type builder struct {
	clusters     cluster.Kinds
	checkouts    *pin.Checkouts
	extraOutputs []string
	kustomize    diff.Builder
	charts       *helm.Renderer
}

// newBuilder returns a builder, which the caller closes.
func (p *Previewer) newBuilder(checkouts *pin.Checkouts) *builder {
	return &builder{
		clusters: p.Clusters, checkouts: checkouts, extraOutputs: p.Releases.ExtraOutputs(),
		kustomize: diff.Builder{Sources: &source.Store{Env: p.Env}}, charts: helm.NewRenderer(),
	}
}

func (b *builder) close() { b.kustomize.Sources.Close() }

// input returns what Flux would be given for a description at some revisions, on a cluster that may be nil. It also
// returns a failure for each revision that cannot be downloaded, unless only the clusters are expected to have
// access to its source.
func (b *builder) input(ctx context.Context, r *stacks.Resolved, revisions map[string]rulebook.Revision, on *live.Cluster) (diff.Input, []string, error) {
	resources, err := r.Reveal(ctx, fleetstack.Sync)
	if err != nil {
		return diff.Input{}, nil, err
	}
	pinned, failures := b.checkOut(ctx, r, revisions)
	strict := r.Frozen.Flux.StrictSubstitution
	input := diff.Input{
		Managed:  releases.Objects(resources),
		Syncs:    r.Syncs(),
		Pinned:   pinned,
		Supplied: b.extraOutputs,
		Lenient:  strict != nil && !*strict,
	}
	if on != nil {
		input.Cluster = on
	}
	b.clusters.Of(r).CompleteBuildInput(&input, r, resources)
	return input, failures, nil
}

// checkOut downloads each pinned revision, by the name of its sync.
func (b *builder) checkOut(ctx context.Context, r *stacks.Resolved, revisions map[string]rulebook.Revision) (pinned map[string]source.Checkout, failures []string) {
	pinned = map[string]source.Checkout{}
	syncs := r.Syncs()
	for _, name := range slices.Sorted(maps.Keys(syncs)) {
		sync := syncs[name]
		revision, isPinned := revisions[name]
		if !isPinned || sync.Git == nil && sync.OCI == nil {
			continue
		}
		pinned[name] = source.Checkout{Revision: revision.Hash}
		dir, err := b.checkouts.Dir(ctx, sync, revision.Hash)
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
