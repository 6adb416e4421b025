package importer

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/automation/internal/importer/patcher"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/release"
)

// maxDerivedPatch is the size above which a difference from the release is not written as a patch.
const maxDerivedPatch = 8 << 10

// addInstall derives the install that produces the running objects, and returns the objects that are not
// part of it.
//
// It starts from the release with the options that the generated manifests show, and applies the user's own
// patches. Whatever still differs, because of another kustomize feature or an edit to the generated file,
// becomes one more patch for each object.
func (e *entry) addInstall(ctx context.Context, running, generated []*object, patches []gitops.Patch) ([]*object, error) {
	if generated == nil {
		generated = running
	}
	install := optionsOf(generated, running)
	_, err := semver.StrictNewVersion(install.Version)
	if err != nil {
		return nil, problem.Errorf("its controllers have no %s label that names a release of Flux; generate them with `flux install --export`", manifest.VersionLabel)
	}
	var invalid problem.List
	invalid.Include(problem.Path{"flux"}, install.Validate())
	if len(invalid) > 0 {
		return nil, append(e.problems, invalid...)
	}
	base, err := e.releaseOf(ctx, install, generated)
	if err != nil {
		return nil, err
	}

	patched, own := patcher.ApplyEach(base, patches)
	patched, common := patcher.ApplyEach(patched, patcher.ForAll(patcher.AddedToAll(patched, running)))
	install.Patches = slices.Concat(own, common)
	for _, released := range patched {
		patch, differs := patcher.Between(released, manifest.Find(running, released))
		switch {
		case differs && len(patch.Patch) > maxDerivedPatch:
			e.fail("%s differs too much from its manifest in Flux %s to be written as a patch; regenerate the manifests with `flux install --export`, "+
				"or keep a copy outside Flux's path and name it in flux.manifests", manifest.Name(released), install.Version)
		case differs:
			install.Patches = append(install.Patches, patch)
		}
	}
	for _, controller := range running {
		original := manifest.Find(base, controller)
		if manifest.IsController(controller) && original != nil && manifest.PodOf(original).Image() != manifest.PodOf(controller).Image() {
			e.notes.add("A patch sets the image of %s, so a new flux.version does not change that image until you update the patch.", controller.GetName())
		}
	}
	keepFeatureGate(install, running)
	e.install = install
	return slices.DeleteFunc(slices.Clone(running), func(o *object) bool { return manifest.Find(patched, o) != nil }), nil
}

// releaseOf returns the manifests of an install. If the release cannot be fetched it says so in a note,
// and uses the generated manifests in place of the release's.
func (e *entry) releaseOf(ctx context.Context, install *flux.InstallArgs, generated []*object) ([]*object, error) {
	manifests, err := install.Export(ctx)
	if err == nil {
		return manifest.Parse(string(manifests))
	}
	if !errors.Is(err, release.ErrUnavailable) {
		return nil, err
	}
	e.notes.add("Unchecked: edits to the generated manifests themselves are not carried over, since they could not be compared with the release (%v). "+
		"`fluxfleet plan` shows any difference.", err)
	var base []*object
	for _, o := range generated {
		if o.GetLabels()[manifest.PartOfLabel] != "flux" {
			continue
		}
		o = o.DeepCopy()
		if manifest.IsController(o) {
			setRegistry(o, install.Registry)
		}
		base = append(base, o)
	}
	return base, nil
}

// keepFeatureGate carries over a feature gate that is turned off. A patch is not enough for this one,
// because a rollout turns it on after applying the patches.
func keepFeatureGate(install *flux.InstallArgs, running []*object) {
	const gate = "CancelHealthCheckOnNewRevision"
	for _, o := range running {
		if !manifest.IsController(o) || o.GetName() != string(flux.KustomizeController) {
			continue
		}
		if strings.Contains(strings.Join(manifest.PodOf(o).Args(), " "), gate+"=false") {
			install.Controllers = map[flux.Controller]flux.ControllerSettings{flux.KustomizeController: {FeatureGates: map[string]bool{gate: false}}}
		}
	}
}
