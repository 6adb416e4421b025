// Package input reads the file or folder that is to be imported, and builds it as Flux would. It fetches
// nothing, and limits how much it reads.
package input

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Input is the content of a path.
type Input struct {
	// Objects are the objects that Flux would apply from it.
	Objects []*manifest.Object
	// Generated is the install as Flux generated it, before kustomize: the content of gotk-components.yaml.
	Generated []*manifest.Object
	// Patches are the patches of every kustomization.yaml that was read, in the order in which they are applied.
	Patches []gitops.Patch
	// Dir is the folder that was read. It is empty if the path is a single manifest file.
	Dir string
}

// Read reads a flux-system folder, the cluster's folder above it, a kustomization file or a manifest file.
func Read(path string) (*Input, error) {
	disk := newFiles()
	if !disk.Exists(path) {
		return nil, problem.Errorf("there is no such file or folder; correct the path")
	}
	in := new(Input)
	switch {
	case disk.IsDir(filepath.Join(path, "flux-system")): // a cluster's folder
		in.Dir = filepath.Join(path, "flux-system")
	case disk.IsDir(path):
		in.Dir = path
	case isKustomizationFile(path):
		in.Dir = filepath.Dir(path)
	}

	var err error
	switch {
	case in.Dir == "":
		in.Objects, err = readObjects(disk, path)
	case kustomizationIn(disk, in.Dir) == "":
		in.Objects, err = readEveryFile(disk, in.Dir)
	default:
		in.Objects, err = buildFolder(disk, in.Dir)
	}
	if err != nil {
		return nil, err
	}

	// The innermost kustomization is read last, and applied first.
	for _, file := range slices.Backward(slices.Clone(disk.order)) {
		if isKustomizationFile(file) {
			in.Patches = append(in.Patches, patchesIn(disk, file)...)
			continue
		}
		objects, err := manifest.Parse(disk.texts[file])
		isInstall := slices.ContainsFunc(objects, manifest.IsController) && slices.ContainsFunc(objects, isCRD)
		if err == nil && isInstall {
			in.Generated = objects
		}
	}
	return in, nil
}

func isCRD(o *manifest.Object) bool { return o.GetKind() == "CustomResourceDefinition" }

// kustomizationIn returns the path of a folder's kustomization file, or "" if it has none.
func kustomizationIn(disk *files, dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if disk.Exists(filepath.Join(dir, name)) {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

func readObjects(disk *files, path string) ([]*manifest.Object, error) {
	text, err := disk.ReadFile(path)
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Parse(string(text))
	if err != nil {
		return nil, problem.List{{File: path, Message: err.Error() + "; correct the file, and try it with `kubectl apply --dry-run=client`"}}
	}
	return objects, nil
}

// readEveryFile reads a folder that has no kustomization file as Flux does: it takes every YAML file, and
// builds each subfolder that has a kustomization file.
func readEveryFile(disk *files, dir string) ([]*manifest.Object, error) {
	var all []*manifest.Object
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		path := filepath.Join(dir, name)
		var objects []*manifest.Object
		isOverlay := entry.IsDir() && kustomizationIn(disk, path) != ""
		switch {
		case isOverlay:
			objects, err = buildFolder(disk, path)
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(name)):
			objects, err = readObjects(disk, path)
		}
		all = append(all, objects...)
		if err == nil && isOverlay {
			return fs.SkipDir
		}
		return err
	})
	return all, err
}

func buildFolder(disk *files, dir string) ([]*manifest.Object, error) {
	objects, err := manifest.Build(disk, dir)
	if disk.rejection != nil {
		return nil, disk.rejection
	}
	if err != nil {
		return nil, problem.List{{File: dir, Message: "it does not build: " + manifest.BuildErrorSummary(err) + "; try `kustomize build` on it"}}
	}
	return objects, nil
}

func readKustomization(disk *files, path string) (*types.Kustomization, error) {
	text, err := disk.ReadFile(path)
	if err != nil {
		return nil, err
	}
	k := new(types.Kustomization)
	err = k.Unmarshal(text)
	return k, err
}

// patchesIn returns the patches of a kustomization file that has been built, as text and in the order
// in which kustomize applies them.
func patchesIn(disk *files, path string) []gitops.Patch {
	k, err := readKustomization(disk, path)
	if err != nil {
		return nil
	}
	// A patch is given either inline or as the name of a file.
	textOf := func(given string) string {
		text, isFile := disk.texts[filepath.Join(filepath.Dir(path), given)]
		if isFile {
			return text
		}
		return given
	}
	var patches []gitops.Patch
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // repositories still use it
		patches = append(patches, gitops.Patch{Patch: textOf(string(patch))})
	}
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // repositories still use PatchesJson6902
		patches = append(patches, gitops.Patch{Patch: textOf(patch.Path + patch.Patch), Target: targetOf(patch.Target)})
	}
	return patches
}

func targetOf(s *types.Selector) *gitops.Target {
	if s == nil {
		return nil
	}
	return &gitops.Target{
		Group: s.Group, Version: s.Version, Kind: s.Kind, Name: s.Name, Namespace: s.Namespace,
		LabelSelector: s.LabelSelector, AnnotationSelector: s.AnnotationSelector,
	}
}

// EnclosingOverlay returns the path of the kustomization file one level above dir, if that file does more
// than list resources or cannot be read. Such a file may change the manifests in dir. Otherwise it returns "".
func EnclosingOverlay(dir string) string {
	disk := newFiles()
	path := kustomizationIn(disk, filepath.Join(dir, ".."))
	if path == "" {
		return ""
	}
	k, err := readKustomization(disk, path)
	if err != nil {
		return path
	}
	k.TypeMeta = types.TypeMeta{}
	k.MetaData = nil
	k.Resources = nil
	if reflect.ValueOf(*k).IsZero() {
		return ""
	}
	return path
}
