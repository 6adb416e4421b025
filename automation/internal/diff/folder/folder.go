// Package folder runs kustomize on one folder of a checkout, as Flux's kustomize-controller does. It
// fetches nothing, and it rejects YAML whose aliases would exhaust memory.
package folder

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/fluxcd/pkg/kustomize"
	securefs "github.com/fluxcd/pkg/kustomize/filesys"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Folder is the part of a checkout that a Flux Kustomization applies.
type Folder struct {
	// Root is the checkout.
	Root string
	// Path is the Kustomization's spec.path.
	Path string
	// Ignore is the source's spec.ignore.
	Ignore string
}

// dir returns the folder's location on disk, which is always within Root.
func (f Folder) dir() string { return filepath.Join(f.Root, filepath.Clean("/"+f.Path)) }

// Builder builds folders, and caches the results. Its zero value is ready for use, and is safe for
// concurrent use.
type Builder struct {
	mu      sync.Mutex
	results map[string]result
}

type result struct {
	manifests []string
	err       error
}

// Build returns the YAML manifests that a Flux Kustomization builds from a folder, before variable
// substitution. Kustomizations that differ only in spec.postBuild share one build.
func (b *Builder) Build(f Folder, kustomization *unstructured.Unstructured) ([]string, error) {
	spec, _ := kustomization.Object["spec"].(map[string]any)
	spec = maps.Clone(spec)
	delete(spec, "postBuild")
	key := fmt.Sprint(f, spec)

	b.mu.Lock() // held during the build, because Flux's generator writes into the folder
	defer b.mu.Unlock()
	if cached, exists := b.results[key]; exists {
		return cached.manifests, cached.err
	}
	manifests, err := build(f, kustomization)
	if b.results == nil {
		b.results = map[string]result{}
	}
	b.results[key] = result{manifests, err}
	return manifests, err
}

func build(f Folder, kustomization *unstructured.Unstructured) ([]string, error) {
	dir := f.dir()
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, errors.New("this revision has no such folder; add it, or correct the path")
	}
	if err := checkAliasesIn(dir); err != nil {
		return nil, err
	}
	generator := kustomize.NewGeneratorWithIgnore(f.Root, f.Ignore+"\n", *kustomization)
	action, err := generator.WriteFile(dir, kustomize.WithSaveOriginalKustomization())
	if err != nil {
		return nil, buildError(err)
	}
	disk, err := securefs.MakeFsOnDiskSecure(f.Root)
	if err != nil {
		return nil, err
	}
	files := &localOnly{FileSystem: disk}
	resources, buildErr := kustomize.Build(files, dir)
	// The generated file is removed even after a failed build, since other Kustomizations use the checkout.
	cleanErr := kustomize.CleanDirectory(dir, action)
	switch {
	case files.foundRemoteBase:
		return nil, ErrRemoteBase
	case buildErr != nil:
		return nil, buildError(buildErr)
	case cleanErr != nil:
		return nil, buildError(cleanErr)
	}
	var manifests []string
	for _, resource := range resources.Resources() {
		manifests = append(manifests, resource.MustYaml())
	}
	return manifests, nil
}

func buildError(cause error) error {
	return fmt.Errorf("it does not build (%w); try `kustomize build` on it", cause)
}
