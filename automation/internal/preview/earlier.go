package preview

import (
	"context"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/releases"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// earlierRelease is a release that may have written what the cluster runs.
type earlierRelease struct {
	resolved *stacks.Resolved
	input    diff.Input
	// failures name its revisions that cannot be downloaded.
	failures []string
	// built has each source that follows at the revision that the cluster has fetched. atLatest has its latest one, and
	// is nil unless that may differ.
	built    diff.Result
	atLatest *diff.Result
}

// resolveEarlier returns, unbuilt, the release that was last written to the cluster and, if that differs, its last healthy one.
func (in *inspection) resolveEarlier(ctx context.Context, controllers diff.Flux) ([]earlierRelease, error) {
	sources := releases.SourcesFor(in.resolved.Frozen, in.run.Sources)
	var earlier []earlierRelease
	for _, target := range in.known.Written() {
		description, err := in.releases.Description(ctx, target)
		if err != nil {
			return nil, err
		}
		tree, err := in.releases.Tree(ctx, target.Release)
		if err != nil {
			return nil, err
		}
		// As in the new release's build, the outputs of Extra count as values that are not known yet.
		resolved, err := releases.AsWritten(description, target.Release, tree).ResolveAccess(ctx, target.Cluster, sources)
		if err != nil {
			return nil, err
		}
		resolved.ReuseRenderOf(in.resolved.Resolved)
		input, failures, err := in.workspace.Input(ctx, resolved, target.Release, in.live)
		if err != nil {
			return nil, err
		}
		input.Flux = controllers
		input.AsFetched = true
		earlier = append(earlier, earlierRelease{resolved: resolved, input: input, failures: failures})
	}
	return earlier, nil
}

// buildEarlier adds the builds to the earlier releases.
func (in *inspection) buildEarlier(ctx context.Context, earlier []earlierRelease) error {
	for n := range earlier {
		e := &earlier[n]
		var err error
		e.built, err = in.workspace.Kustomize.Build(ctx, e.input)
		if err != nil {
			return err
		}
		if n == 0 && in.live != nil && (len(e.built.Follows) > 0 || !e.built.IsComplete) {
			input := e.input
			input.AsFetched = false
			latest, err := in.workspace.Kustomize.Build(ctx, input)
			if err != nil {
				return err
			}
			e.atLatest = &latest
		}
		for _, failure := range e.failures {
			e.built.Failures = append(e.built.Failures, diff.Failure{Text: failure})
		}
	}
	return nil
}

// leaving returns the objects that the earlier releases wrote, and that the new one does not have.
func leaving(managed []*object.Manifest, earlier []earlierRelease) []object.Ref {
	var refs []object.Ref
	for _, e := range earlier {
		for _, old := range e.input.Managed {
			if !slices.ContainsFunc(managed, func(o *object.Manifest) bool { return object.RefOf(o) == object.RefOf(old) }) {
				refs = append(refs, object.RefOf(old))
			}
		}
	}
	return refs
}
