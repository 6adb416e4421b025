// Package patcher applies kustomize patches to manifests, and derives the patch that turns one manifest
// into another.
package patcher

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// Apply returns patched copies of the objects.
func Apply(objects []*manifest.Object, patch gitops.Patch) ([]*manifest.Object, error) {
	var manifests []byte
	for _, o := range objects {
		encoded, err := json.Marshal(o.Object)
		if err != nil {
			return nil, err
		}
		manifests = fmt.Appendf(manifests, "---\n%s\n", encoded)
	}
	overlay, err := json.Marshal(map[string]any{"resources": []string{"objects.yaml"}, "patches": []map[string]any{yamlfile.Encode(patch)}})
	if err != nil {
		return nil, err
	}
	files := filesys.MakeFsInMemory()
	if err := files.WriteFile("/objects.yaml", manifests); err != nil {
		return nil, err
	}
	if err := files.WriteFile("/kustomization.yaml", overlay); err != nil {
		return nil, err
	}
	return manifest.Build(files, "/")
}

// ApplyEach applies the patches one by one, and also returns those that changed something. It skips
// a patch that fails, such as one whose object is in another folder.
func ApplyEach(objects []*manifest.Object, patches []gitops.Patch) (patched []*manifest.Object, effective []gitops.Patch) {
	for _, patch := range patches {
		next, err := Apply(objects, patch)
		if err != nil || areSame(objects, next) {
			continue
		}
		objects = next
		effective = append(effective, patch)
	}
	return objects, effective
}

func areSame(a, b []*manifest.Object) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(o *manifest.Object) bool { return !reflect.DeepEqual(o, manifest.Find(b, o)) })
}
