package folder

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/kustomize"
	"sigs.k8s.io/kustomize/api/hasher"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// kustomizeMutex is held during every run of kustomize, which keeps its schemas in global variables.
var kustomizeMutex sync.Mutex

// runWith runs kustomize in a folder. contents takes the place of some files, by their paths, among them the kustomization file.
func (b *Builder) runWith(f Folder, generatedPath string, contents map[string][]byte) (pastRun, error) {
	files, err := newFiles(f, contents)
	if err != nil {
		return pastRun{}, err
	}
	resources, err := run(files, f.dir())
	if files.foundOwnSchema {
		files.allowsOwnSchema = true
		resources, err = kustomize.Build(files, f.dir())
	}
	switch {
	case files.foundRemoteBase:
		return pastRun{}, errRemoteBase
	case err != nil && files.foundEncryptedPatch:
		return pastRun{}, errEncryptedPatch
	case err != nil:
		return pastRun{}, buildError(err)
	}
	var settings types.Kustomization
	if err := settings.Unmarshal(contents[generatedPath]); err != nil {
		return pastRun{}, buildError(err)
	}
	manifests, err := b.manifestsOf(resources.Resources(), settings)
	return pastRun{reads: files.reads, manifests: manifests}, err
}

// manifestsOf describes the objects that a kustomization has built.
func (b *Builder) manifestsOf(all []*resource.Resource, settings types.Kustomization) ([]Manifest, error) {
	texts, errs := make([]string, len(all)), make([]error, len(all))
	await.Each(all, runtime.GOMAXPROCS(0), func(n int, r *resource.Resource) { texts[n], errs[n] = b.textOf(r) })
	var manifests []Manifest
	for n, r := range all {
		if errs[n] != nil {
			return nil, buildError(fmt.Errorf("%s %s: %w", r.GetKind(), r.GetName(), errs[n]))
		}
		manifest := Manifest{YAML: texts[n], Hash: hashSuffixOf(r), Namespace: r.GetNamespace(), file: originOf(r)}
		manifest.header = header{Kind: r.GetKind(), Metadata: metadata{Name: r.GetName(), Namespace: r.GetNamespace()}}
		id := r.CurId()
		manifest.id = strings.Join([]string{id.Gvk.String(), id.EffectiveNamespace(), id.Name}, " ")
		manifest.NameAtPatch = strings.TrimSuffix(strings.TrimPrefix(r.GetName(), settings.NamePrefix), settings.NameSuffix)
		if fluxapi.Is(r.GetGvk().Group, r.GetKind(), r.GetKind()) {
			manifest.Kind = r.GetKind()
		}
		manifests = append(manifests, manifest)
	}
	return manifests, nil
}

// run is Flux's kustomize.Build, except that it keeps Kubernetes' schemas loaded. Flux parses those again for each
// build, which takes most of its time, and is needed only around a build that brings a schema of its own.
func run(files filesys.FileSystem, dir string) (resources resmap.ResMap, err error) {
	defer func() {
		if cause := recover(); cause != nil { // kustomize panics on some invalid manifests
			err = fmt.Errorf("kustomize stopped: %v", cause)
		}
	}()
	options := &krusty.Options{LoadRestrictions: types.LoadRestrictionsNone, PluginConfig: types.DisabledPluginConfig()}
	return krusty.MakeKustomizer(options).Run(files, dir)
}

func hashSuffixOf(r *resource.Resource) string {
	if r.GetKind() != "Secret" && r.GetKind() != "ConfigMap" {
		return ""
	}
	hash, err := r.Hash(new(hasher.Hasher))
	if err != nil || !strings.HasSuffix(r.GetName(), "-"+hash) {
		return ""
	}
	return hash
}

func originOf(r *resource.Resource) string {
	origin, err := r.GetOrigin()
	if err != nil || origin == nil {
		return ""
	}
	return cmp.Or(origin.Path, origin.ConfiguredIn)
}

func buildError(cause error) error {
	return fmt.Errorf("it does not build (%w); try `kustomize build` on it, and remember that Flux leaves out symbolic links and ignored files", cause)
}
