package importer

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// input is what a path holds.
type input struct {
	// objects are what Flux would apply from it.
	objects []*object
	// generated is the install as Flux generated it, before kustomize: the content of gotk-components.yaml.
	generated []*object
	// patches are those of every kustomization.yaml that was read, in any of their forms.
	patches []gitops.Patch
	// dir is the folder, or empty for a lone file.
	dir string
}

func read(path string) (*input, error) {
	disk := newFiles()
	if !disk.Exists(path) {
		return nil, problem.Errorf("there is no such file or folder; correct the path")
	}
	in := new(input)
	switch {
	case disk.IsDir(filepath.Join(path, "flux-system")): // a cluster's folder
		in.dir = filepath.Join(path, "flux-system")
	case disk.IsDir(path):
		in.dir = path
	case isKustomizationFile(path):
		in.dir = filepath.Dir(path)
	}

	var err error
	switch {
	case in.dir == "":
		in.objects, err = readObjects(disk, path)
	case kustomizationIn(disk, in.dir) == "":
		in.objects, err = readEveryFile(disk, in.dir)
	default:
		in.objects, err = buildFolder(disk, in.dir)
	}
	if err != nil {
		return nil, err
	}

	// The innermost kustomization is read last, and applied first.
	for _, file := range slices.Backward(slices.Clone(disk.order)) {
		if isKustomizationFile(file) {
			in.patches = append(in.patches, patchesIn(disk, file)...)
			continue
		}
		objects, err := parseObjects(disk.texts[file])
		isInstall := slices.ContainsFunc(objects, isController) && slices.ContainsFunc(objects, isDefinition)
		if err == nil && isInstall {
			in.generated = objects
		}
	}
	return in, nil
}

func isDefinition(o *object) bool { return o.GetKind() == "CustomResourceDefinition" }

// kustomizationIn returns the path of a folder's kustomization file, or nothing.
func kustomizationIn(disk *files, dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if disk.Exists(filepath.Join(dir, name)) {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

func readObjects(disk *files, path string) ([]*object, error) {
	text, err := disk.ReadFile(path)
	if err != nil {
		return nil, err
	}
	objects, err := parseObjects(string(text))
	if err != nil {
		return nil, problem.List{{File: path, Message: err.Error() + "; correct the file, and try it with `kubectl apply --dry-run=client`"}}
	}
	return objects, nil
}

// readEveryFile does what Flux does with a folder that has no kustomization file.
func readEveryFile(disk *files, dir string) ([]*object, error) {
	var all []*object
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		path := filepath.Join(dir, name)
		var objects []*object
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

func buildFolder(disk *files, dir string) ([]*object, error) {
	objects, err := build(disk, dir)
	if disk.refusal != nil {
		return nil, disk.refusal
	}
	if err != nil {
		return nil, problem.List{{File: dir, Message: "it does not build: " + firstLine(err) + "; try `kustomize build` on it"}}
	}
	return objects, nil
}

// firstLine leaves out the manifests that kustomize quotes in an error. It keeps a cause that follows a colon.
func firstLine(err error) string {
	line, _, _ := strings.Cut(strings.Replace(err.Error(), ":\n", ": ", 1), "\n")
	return line
}

func readKustomization(disk *files, path string) (*types.Kustomization, error) {
	text, err := disk.ReadFile(path)
	if err != nil {
		return nil, err
	}
	k := new(types.Kustomization)
	return k, k.Unmarshal(text)
}

// patchesIn returns the patches of a kustomization file that has been built, as text and in the order
// in which kustomize applies them.
func patchesIn(disk *files, path string) []gitops.Patch {
	k, err := readKustomization(disk, path)
	if err != nil {
		return nil
	}
	// textOf takes what may be a patch or the name of its file.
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
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // likewise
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
