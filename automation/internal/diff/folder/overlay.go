package folder

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/sops"
)

// Kustomize builds a base again for each of its overlays. A strategic merge patch changes only the object that it names, and no
// object affects another unless one is renamed. So if an overlay has only such patches, and its bases only list files, the bases are
// built once, and kustomize gets only the documents that the patches may name.

// base is what the resources of an overlay give without its patches.
type base struct {
	manifests []Manifest
	// documents have their paths from the artifact's root.
	documents []piece
}

var errNoShortcut = errors.New("the folder must be built as a whole")

// buildOverlay builds an overlay, if it allows that. Like buildInBatches, it does not report what is wrong with one.
func (b *Builder) buildOverlay(f Folder, generatedPath string, generated []byte) (manifests []Manifest, isBuilt bool) {
	var k types.Kustomization
	if err := k.Unmarshal(generated); err != nil || len(k.Patches) == 0 {
		return nil, false
	}
	unpatched := types.Kustomization{TypeMeta: k.TypeMeta, Resources: k.Resources}
	onlyPatched := unpatched
	onlyPatched.Patches = k.Patches
	if !reflect.DeepEqual(k, onlyPatched) {
		return nil, false
	}
	names, err := patchedNames(f, k.Patches)
	if err != nil {
		return nil, false
	}
	shared, err := b.baseOf(f, generatedPath, unpatched)
	if err != nil {
		return nil, false
	}
	contents, err := contentsOf(f, generatedPath, k, shared.documentsWith(f, names))
	if err != nil {
		return nil, false
	}
	patched, err := b.reuseOrRun(f, generatedPath, contents)
	if err != nil {
		return nil, false
	}
	return shared.replacing(patched, names)
}

// patchedNames returns the names of the objects that some patches change. It fails unless all are plain strategic merge patches.
func patchedNames(f Folder, patches []types.Patch) ([]string, error) {
	var names []string
	for _, patch := range patches {
		text := []byte(patch.Patch)
		if patch.Path != "" {
			path, err := localPath(f, f.dir(), patch.Path)
			if err != nil {
				return nil, err
			}
			text, err = os.ReadFile(filepath.Join(f.Root, path))
			if err != nil {
				return nil, err
			}
		}
		if patch.Target != nil || patch.Options != nil || bytes.Contains(text, ownAnnotation) || sops.ContainsCiphertext(string(text)) || checkAliases("", text) != nil {
			return nil, errNoShortcut
		}
		for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
			var named header
			err := decoder.Decode(&named)
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil || named.Metadata.Name == "" || strings.HasSuffix(named.Kind, "List") {
				return nil, errNoShortcut
			}
			names = append(names, named.Metadata.Name)
		}
	}
	return names, nil
}

// localPath returns the path, from the artifact's root, of what a kustomization file in a folder refers to.
func localPath(f Folder, dir, reference string) (string, error) {
	path := f.relative(filepath.Join(dir, reference))
	if filepath.IsAbs(reference) || remoteAddress.MatchString(reference) || !filepath.IsLocal(path) {
		return "", errNoShortcut
	}
	return path, nil
}

// baseOf builds the resources of an overlay, once for all overlays that have the same.
func (b *Builder) baseOf(f Folder, generatedPath string, unpatched types.Kustomization) (base, error) {
	var paths []string
	for _, resource := range unpatched.Resources {
		path, err := localPath(f, f.dir(), resource)
		containsOverlay := strings.HasPrefix(f.relative(f.dir())+"/", path+"/") // which kustomize refuses as a cycle
		if err != nil || containsOverlay {
			return base{}, errNoShortcut
		}
		paths = append(paths, path)
	}
	return b.bases.Get(fmt.Sprintf("%q %q", f.Root, paths), func() (base, error) {
		files, err := filesOf(f, paths)
		if err != nil {
			return base{}, err
		}
		documents := documentsOf(Folder{Root: f.Root}, files)
		text, err := yaml.Marshal(unpatched)
		if err != nil || len(documents) == 0 {
			return base{}, errNoShortcut
		}
		manifests, err := b.reuseOrRun(f, generatedPath, map[string][]byte{generatedPath: text})
		return base{manifests: manifests, documents: documents}, err
	})
}

// filesOf replaces each folder among some paths with the resources of its kustomization, which must have no other setting.
func filesOf(f Folder, paths []string) ([]string, error) {
	var files []string
	for _, path := range paths {
		dir := filepath.Join(f.Root, path)
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			files = append(files, path)
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, konfig.DefaultKustomizationFileName()))
		if err != nil || checkAliases(path, text) != nil {
			return nil, errNoShortcut
		}
		var k types.Kustomization
		if err := k.Unmarshal(text); err != nil || !reflect.DeepEqual(k, types.Kustomization{TypeMeta: k.TypeMeta, Resources: k.Resources}) {
			return nil, errNoShortcut
		}
		for _, resource := range k.Resources {
			file, err := localPath(f, dir, resource)
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

// documentsWith returns the documents that mention one of some names, with their paths from an overlay's folder.
func (shared base) documentsWith(f Folder, names []string) []piece {
	var documents []piece
	for _, d := range shared.documents {
		if slices.ContainsFunc(names, func(name string) bool { return bytes.Contains(d.text, []byte(name)) }) {
			d.resource, _ = filepath.Rel(f.dir(), filepath.Join(f.Root, d.resource)) // both are absolute
			documents = append(documents, d)
		}
	}
	return documents
}

// replacing returns the manifests with the patched ones in their places. It reports false if an object with one of the names
// is not among those, as when a patch deletes it.
func (shared base) replacing(patched []Manifest, names []string) ([]Manifest, bool) {
	manifests := slices.Clone(shared.manifests)
	for i, manifest := range manifests {
		switch {
		case len(patched) > 0 && patched[0].id == manifest.id:
			manifests[i] = patched[0]
			patched = patched[1:]
		case slices.Contains(names, manifest.header.Metadata.Name):
			return nil, false
		}
	}
	return manifests, len(patched) == 0
}
