// Package helm renders HelmReleases with Helm's own engine, as helm-controller would, and predicts what installing,
// upgrading or uninstalling each of them does.
package helm

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/chart"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm/render"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
)

// maxConcurrentReleases limits how many of one cluster's releases wait for their charts at a time.
const maxConcurrentReleases = 16

// Renderer shares charts and renderings between clusters. It is safe for concurrent use.
type Renderer struct {
	charts *chart.Store
	engine *render.Engine
}

// NewRenderer returns a Renderer that finds its charts in a store.
func NewRenderer(charts *chart.Store) *Renderer {
	return &Renderer{charts: charts, engine: render.NewEngine()}
}

// Side is one build of a cluster's manifests.
type Side struct {
	// Releases holds its HelmReleases, by name.
	Releases map[string]object.Built
	Sources  source.Reader
	// IsOurs reports whether fluxfleet writes an object. IsSecret reports whether a text contains one of the
	// secrets that fluxfleet writes.
	IsOurs   func(*object.Manifest) bool
	IsSecret func(text string) bool

	isEarlier bool
}

// Comparison is the change to one cluster's releases.
type Comparison struct {
	Renderer *Renderer
	// Before is zero for a cluster that has had no rollout.
	Before, After Side
	// Capabilities include the CRDs that the Kustomizations of After apply.
	Capabilities render.Capabilities
	// KnowsAllAPIs says that nothing but a chart can add to those.
	KnowsAllAPIs bool
}

// Outcome is what happens to one release.
type Outcome struct {
	// Release is the HelmRelease.
	Release object.Built
	// Objects are all that the release then consists of, with any Namespace that is created for it. They have no masks.
	// Those of a release that Helm leaves alone are missing until CompleteObjects is called.
	Objects []*object.Manifest
	// IsRendered says that its objects are known.
	IsRendered bool
	// Changes are the objects that are created or updated, and Chart the chart's move to another version.
	Changes []change.Object
	Chart   *change.Version
	// Removed are the objects that are deleted. Recreated are those that are deleted and then created again.
	Removed, Recreated []object.Built

	// Problem is why the release cannot be installed or rendered. IsCertain says that Flux will have it too.
	Problem   error
	IsCertain bool
	// ReadsCluster says that some of its values come from an object that no manifest defines, or would if it existed.
	ReadsCluster bool
	// Warnings say what may go wrong, and Unpredicted why the changes may be incomplete. Each completes a sentence
	// that begins with the release's name.
	Warnings, Unpredicted []string

	unrendered *release
}

// Upgrades returns the outcome for each release of the new build, in the order of their names.
func (c Comparison) Upgrades(ctx context.Context) ([]Outcome, error) {
	var releases []*release
	for _, name := range slices.Sorted(maps.Keys(c.After.Releases)) {
		releases = append(releases, c.newRelease(c.After.Releases[name]))
	}
	if err := each(releases, func(r *release) error { return r.prepare(ctx) }); err != nil {
		return nil, err
	}
	// One chart may ask for the APIs that another installs.
	for _, r := range releases {
		for _, other := range releases {
			if other != r && len(other.newCRDs) > 0 {
				r.capabilities = r.capabilities.With(other.newCRDs)
			}
			r.knowsAllAPIs = r.knowsAllAPIs && (other == r || other.after != nil || other.isInstalled)
		}
	}
	err := each(releases, func(r *release) error {
		r.predict(ctx)
		return ctx.Err()
	})
	var outcomes []Outcome
	for _, r := range releases {
		outcomes = append(outcomes, r.outcome)
	}
	return outcomes, err
}

func each(releases []*release, do func(*release) error) error {
	var group errgroup.Group
	group.SetLimit(maxConcurrentReleases)
	for _, r := range releases {
		group.Go(func() error { return do(r) })
	}
	return group.Wait()
}

// Uninstall returns the objects that Helm deletes with a HelmRelease, and whether that is known.
func (c Comparison) Uninstall(ctx context.Context, deleted *object.Manifest) (objects []object.Built, isKnown bool, err error) {
	spec := object.Spec[releaseSpec](deleted)
	if spec.Suspend || spec.KubeConfig != nil {
		return nil, spec.Suspend, nil
	}
	r := c.newRelease(object.Built{Manifest: deleted})
	if err := r.readBaseline(ctx); err != nil {
		return nil, false, err
	}
	baseline := r.baseline(ctx, true)
	if baseline == nil {
		return nil, !r.isInstalled, nil
	}
	for _, o := range baseline.objects {
		if o.IsDeletedByHelm() {
			objects = append(objects, o.built())
		}
	}
	return objects, true, nil
}
