package importer

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/input"
	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/automation/internal/importer/patcher"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// addBootstrap adds what `flux bootstrap` keeps in Git: the install, the syncs, or both.
func (e *entry) addBootstrap(ctx context.Context, in *input.Input) error {
	objects := in.Objects
	patches := in.Patches
	root := rootKustomization(objects)
	if root != nil {
		// Flux applies its own manifests through this Kustomization, so its patches apply to them too.
		var own []gitops.Patch
		e.fieldsOf(root).takeAs("patches", &own)
		objects, _ = patcher.ApplyEach(objects, own)
		patches = append(patches, own...)
	}

	rest := e.addSyncs(objects)
	if slices.ContainsFunc(rest, manifest.IsController) {
		var err error
		rest, err = e.addInstall(ctx, rest, in.Generated, patches)
		if err != nil {
			return err
		}
		e.notes.add("Once this is rolled out, flux-system/ can be deleted from Git.")
	} else {
		e.notes.add("This does not describe the install, whose version and patches would be lost: import the whole flux-system folder, " +
			"or also set flux: {force: true} with the running version.")
	}

	for _, o := range rest {
		if in.Dir == "" {
			e.notes.add("%s is not imported; keep it in Git.", manifest.Name(o))
		} else {
			e.fail("%s is part of neither Flux's release nor a sync, and would be pruned when this folder is deleted; "+
				"move it to another folder that Flux applies, and import again", manifest.Name(o))
		}
	}
	if root != nil && substitutes(manifest.Find(objects, root)) {
		e.rejectVariables(root)
	}
	if in.Dir != "" {
		e.noteEnclosingOverlay(in.Dir)
	}
	return nil
}

// rootKustomization returns the Kustomization that bootstrap names after its namespace, or nil.
func rootKustomization(objects []*object) *object {
	for _, o := range objects {
		if manifest.IsKustomization(o) && (o.GetName() == o.GetNamespace() || o.GetName() == flux.DefaultNamespace) {
			return o
		}
	}
	return nil
}

// substitutes reports whether a Kustomization, which may be nil, substitutes variables.
func substitutes(kustomization *object) bool {
	if kustomization == nil {
		return false
	}
	spec, _ := kustomization.Object["spec"].(settings)
	return spec["postBuild"] != nil
}

// noteEnclosingOverlay warns about a kustomization file one level up that may change Flux's manifests.
func (e *entry) noteEnclosingOverlay(dir string) {
	if path := input.EnclosingOverlay(dir); path != "" {
		e.notes.add("%s may change Flux's manifests too, and is not part of this import. "+
			"Check that `fluxfleet plan` does not undo such a change, or add the change to flux.patches.", filepath.ToSlash(path))
	}
}
