package diff

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/folder"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// Folder is what kustomize made of one Kustomization's folder.
type Folder struct {
	// Manifests are before substitution.
	Manifests []folder.Manifest
	// Objects holds those that have turned out to be Flux's own objects, by their index.
	Objects map[int]object.Built

	kustomization *kustomization
}

// WithPatches returns the manifests that the folder would have with more patches, after the Kustomization's own.
func (f *Folder) WithPatches(more []gitops.Patch) ([]folder.Manifest, error) {
	k := f.kustomization
	patched := k.DeepCopy()
	patches, _, _ := unstructured.NestedSlice(patched.Object, "spec", "patches")
	for _, patch := range more {
		patches = append(patches, yamlfile.Encode(patch))
	}
	if err := unstructured.SetNestedSlice(patched.Object, patches, "spec", "patches"); err != nil {
		return nil, err
	}
	return k.folders.Build(k.folder, patched)
}
