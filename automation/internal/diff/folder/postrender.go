package folder

import (
	"encoding/json"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// PostRenderer is the kustomize post-renderer of a HelmRelease.
type PostRenderer struct {
	Patches []struct {
		Patch  string
		Target *types.Selector
	}
	Images []types.Image
}

// Run applies the post-renderer to a stream of YAML documents. It reads no file.
func (p PostRenderer) Run(manifests []byte) ([]byte, error) {
	const input = "rendered.yaml"
	k := types.Kustomization{Resources: []string{input}, Images: p.Images}
	for _, patch := range p.Patches {
		k.Patches = append(k.Patches, types.Patch{Patch: patch.Patch, Target: patch.Target})
	}
	kustomization, err := json.Marshal(k)
	if err != nil {
		return nil, err
	}
	memory := filesys.MakeFsInMemory()
	for name, content := range map[string][]byte{input: manifests, "kustomization.yaml": kustomization} {
		if err := checkAliases(name, content); err != nil {
			return nil, err
		}
		if err := memory.WriteFile(name, content); err != nil {
			return nil, err
		}
	}

	kustomizeMutex.Lock()
	defer kustomizeMutex.Unlock()
	resources, err := run(memory, ".")
	if err != nil {
		return nil, err
	}
	return resources.AsYaml()
}
