package preview

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// builder builds the releases of many clusters, and shares downloads and kustomize builds between them. It is safe
// for concurrent use.
type builder struct {
	clusters     cluster.Kinds
	checkouts    *pin.Checkouts
	extraOutputs []string
	kustomize    diff.Builder

	// heads resolves the sources of syncs that are not pinned. headsMutex guards it.
	heads      pin.Resolver
	headsMutex sync.Mutex
}

func (p *Previewer) newBuilder(checkouts *pin.Checkouts) *builder {
	return &builder{clusters: p.Clusters, checkouts: checkouts, extraOutputs: p.Releases.ExtraOutputs(), heads: pin.Resolver{Env: p.Env}}
}

// build returns what Flux would apply for a description at some revisions, and the objects that fluxfleet itself
// writes. A revision that cannot be downloaded is among the result's failures, unless only the clusters are
// expected to have access to its source.
func (b *builder) build(ctx context.Context, r *stacks.Resolved, revisions map[string]rulebook.Revision) (diff.Result, []*diff.Object, error) {
	resources, err := r.Reveal(ctx, fleetstack.Sync)
	if err != nil {
		return diff.Result{}, nil, err
	}
	checkouts, failures := b.checkOut(ctx, r, revisions)
	strict := r.Frozen.Flux.StrictSubstitution
	input := diff.Input{
		Managed:   releases.Objects(resources),
		Checkouts: checkouts,
		Supplied:  b.extraOutputs,
		Lenient:   strict != nil && !*strict,
	}
	b.clusters.Of(r).CompleteBuildInput(&input, r, resources)

	result := b.kustomize.Build(input)
	result.Failures = slices.Concat(failures, result.Failures)
	return result, input.Managed, nil
}

// checkOut downloads each pinned revision, and returns the folders by the name of their source.
func (b *builder) checkOut(ctx context.Context, r *stacks.Resolved, revisions map[string]rulebook.Revision) (dirs map[string]string, failures []string) {
	dirs = map[string]string{}
	syncs := r.Syncs()
	for _, name := range slices.Sorted(maps.Keys(syncs)) {
		source := syncs[name]
		revision, isPinned := revisions[name]
		isDownloadable := source.Git != nil || source.OCI != nil && source.OCI.Layer == nil
		if !isPinned || !isDownloadable {
			continue
		}
		dir, err := b.checkouts.Dir(ctx, source, revision.Hash)
		switch {
		case err == nil:
			dirs[diff.Name(source.SourceKind(), source.Namespace, source.ObjectName)] = dir
		case pin.IsMissing(err):
			failures = append(failures, fmt.Sprintf("sync %s: its source has no revision %s; push it, or correct it", name, health.Short(revision.Hash)))
		case pin.IsClusterOnly(source, revision, err), !releases.ReachableLocally(r.Frozen) && pin.HasNoAccess(err):
			// The build notes each Kustomization whose source it lacks.
		default:
			failures = append(failures, fmt.Sprintf("sync %s: cannot download %s to check it: %v; "+
				"try again once the source and this machine's temporary folder work", name, health.Short(revision.Hash), err))
		}
	}
	return dirs, failures
}

// head returns the revision that a sync's source has now.
func (b *builder) head(ctx context.Context, name string, source gitops.Sync) (rulebook.Revision, error) {
	b.headsMutex.Lock()
	defer b.headsMutex.Unlock()
	return b.heads.Resolve(ctx, name, source, "")
}
