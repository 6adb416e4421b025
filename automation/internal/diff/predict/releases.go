package predict

import (
	"context"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm/render"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// renderReleases runs before resolveNames, since valuesFrom may name a Secret by the name that the build has for it.
func (p *predictor) renderReleases(ctx context.Context) error {
	if p.Charts == nil {
		return nil
	}
	p.helm = helm.Comparison{Renderer: p.Charts, Before: p.sideOf(p.baseline()), After: p.sideOf(p.Built), KnowsAllAPIs: p.Built.IsComplete}
	if p.Live != nil {
		apis, err := p.Live.APIs(ctx)
		if err != nil {
			return err
		}
		p.helm.Capabilities = render.Capabilities(apis)
	}
	p.helm.Capabilities = p.helm.Capabilities.With(append(manifestsOf(p.Built.Objects), p.Installs...))
	var err error
	p.releases, err = p.helm.Upgrades(ctx)
	return err
}

func (p *predictor) sideOf(built diff.Result) helm.Side {
	isOurs := func(o *object.Manifest) bool { return slices.Contains(built.Managed, o) }
	return helm.Side{Releases: built.Releases, Sources: built.Sources, IsOurs: isOurs, IsSecret: p.IsSecret}
}

func manifestsOf(objects []object.Built) []*object.Manifest {
	var manifests []*object.Manifest
	for _, b := range objects {
		manifests = append(manifests, b.Manifest)
	}
	return manifests
}
