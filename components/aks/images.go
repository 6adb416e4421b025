package aks

import (
	"maps"
	"slices"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
)

// extension returns the extension's settings, with the image controllers that the syncs need switched on.
func (a *FluxArgs) extension() ExtensionSettings {
	e := a.Extension
	for _, controller := range imageControllers(a.Syncs) {
		if c := e.Controllers[controller]; c.Enabled == nil && !e.Existing {
			c.Enabled = new(true)
			controllers := map[string]ControllerSettings{}
			maps.Copy(controllers, e.Controllers)
			controllers[controller] = c
			e.Controllers = controllers
		}
	}
	return e
}

func imageControllers(syncs gitops.Syncs) (controllers []string) {
	for _, sync := range syncs {
		if sync.ImageUpdates != nil {
			return []string{imageReflector, imageAutomation}
		}
		if len(sync.Images) > 0 {
			controllers = []string{imageReflector}
		}
	}
	return controllers
}

// scannedImages returns, as sources, the images that are scanned with the workload identity.
func scannedImages(syncs gitops.Syncs) (sources []gitops.Sync) {
	for _, name := range check.Keys(syncs) {
		for _, key := range check.Keys(syncs[name].Images) {
			sources = append(sources, syncs[name].Images[key].Source())
		}
	}
	return slices.DeleteFunc(sources, func(source gitops.Sync) bool { return !usesWorkloadIdentity(source) })
}

// validateImages rejects the image keys, whose objects ARM cannot create, unless ImagesInGit is set.
func (a *FluxArgs) validateImages(at check.Place) {
	for _, name := range check.Keys(a.Syncs) {
		if !a.ImagesInGit {
			rejectKeys(at.At("syncs", name), a.Syncs[name], imagesRemedy, "images", "imageUpdates")
		}
	}
	for _, controller := range imageControllers(a.Syncs) {
		if enabled := a.Extension.Controllers[controller].Enabled; enabled != nil && !*enabled {
			at.At("extension", "controllers", controller).Fail("the syncs' images need this controller; leave it enabled")
		}
	}
}

const imagesRemedy = "put the ImageRepository, ImagePolicy and ImageUpdateAutomation objects into the repository, " +
	"and set imagesInGit so that these keys only enable the controllers and grant their permissions"
