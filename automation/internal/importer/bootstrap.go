package importer

import (
	"context"
	"path/filepath"
	"reflect"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// addBootstrap adds what `flux bootstrap` keeps in Git: the install, the syncs, or both.
func (e *entry) addBootstrap(ctx context.Context, in *input) error {
	objects, patches := in.objects, in.patches
	root := rootKustomization(objects)
	if root != nil {
		// Flux applies its own manifests through this Kustomization, and so with its patches too.
		var own []gitops.Patch
		e.fieldsOf(root).takeAs("patches", &own)
		objects, _ = applyEach(objects, own)
		patches = append(patches, own...)
	}

	rest := e.addSyncs(objects)
	if slices.ContainsFunc(rest, isController) {
		var err error
		rest, err = e.addInstall(ctx, rest, in.generated, patches)
		if err != nil {
			return err
		}
		e.notes.add("Once this is rolled out, flux-system/ can leave Git.")
	} else {
		e.notes.add("This says nothing of the install, whose version and patches would be lost: import the whole flux-system folder, " +
			"or also set flux: {force: true} with the version that runs.")
	}

	for _, o := range rest {
		if in.dir == "" {
			e.notes.add("%s is left out; keep it in Git.", nameOf(o))
		} else {
			e.fail("%s is part of neither Flux's release nor a sync, and would be pruned with this folder; "+
				"move it to another folder that Flux applies, and import again", nameOf(o))
		}
	}
	if root != nil && substitutes(find(objects, root)) {
		e.refuseVariables(root)
	}
	if in.dir != "" {
		e.noteEnclosingOverlay(in.dir)
	}
	return nil
}

// rootKustomization returns the Kustomization that bootstrap names after its namespace, or nil.
func rootKustomization(objects []*object) *object {
	for _, o := range objects {
		if isKustomization(o) && (o.GetName() == o.GetNamespace() || o.GetName() == flux.DefaultNamespace) {
			return o
		}
	}
	return nil
}

func substitutes(kustomization *object) bool {
	if kustomization == nil {
		return false
	}
	spec, _ := kustomization.Object["spec"].(settings)
	return spec["postBuild"] != nil
}

// applyEach applies the patches one by one, and also returns those that changed something. It passes
// over one that fails, as a patch does whose object is in another folder.
func applyEach(objects []*object, patches []gitops.Patch) (patched []*object, effective []gitops.Patch) {
	for _, patch := range patches {
		next, err := applyPatch(objects, patch)
		if err != nil || areSame(objects, next) {
			continue
		}
		objects, effective = next, append(effective, patch)
	}
	return objects, effective
}

func areSame(a, b []*object) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(o *object) bool { return !reflect.DeepEqual(o, find(b, o)) })
}

// noteEnclosingOverlay warns of a kustomization file one level up that does more than list resources.
func (e *entry) noteEnclosingOverlay(dir string) {
	disk := newFiles()
	path := kustomizationIn(disk, filepath.Join(dir, ".."))
	if path == "" {
		return
	}
	k, err := readKustomization(disk, path)
	if err == nil {
		k.TypeMeta, k.MetaData, k.Resources = types.TypeMeta{}, nil, nil
	}
	if err != nil || !reflect.ValueOf(*k).IsZero() {
		e.notes.add("%s may change Flux's manifests too, and is not part of this import. "+
			"See that `fluxfleet plan` shows no such change undone, or add it to flux.patches.", filepath.ToSlash(path))
	}
}
