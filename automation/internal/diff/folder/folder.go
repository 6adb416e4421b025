// Package folder runs kustomize on one folder of an artifact, as Flux's kustomize-controller does. It fetches,
// decrypts and writes nothing, and it rejects YAML whose aliases would exhaust memory.
package folder

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/memo"
)

// Folder is the part of an artifact that a Flux Kustomization applies.
type Folder struct {
	// Root is the unpacked artifact. It contains no symbolic links.
	Root string
	// Path is the Kustomization's spec.path.
	Path string
	// Decrypts says that the Kustomization decrypts SOPS files.
	Decrypts bool
}

// dir returns the folder's location on disk, which is always within Root.
func (f Folder) dir() string { return filepath.Join(f.Root, filepath.Clean("/"+f.Path)) }

// Manifest is one object of a build, before variable substitution.
type Manifest struct {
	// YAML is its text. If that has a $, it is exactly the text in which Flux substitutes. Otherwise it may be JSON.
	YAML string
	// Hash is the suffix that a generator has added to its name, if it has one.
	Hash string
	// Kind is its kind, if that is one of Flux's.
	Kind string
	// NameAtPatch is the name that it has when the Kustomization's patches are applied, which is before the folder's
	// own prefix and suffix are added. Namespace is its final one.
	NameAtPatch, Namespace string
	// file is where it is defined, from the folder. It is set only in a build that tracks origins.
	file string
	// header has its final name.
	header header
	// id is the same for the objects that kustomize refuses as duplicates.
	id string
}

// UnpredictableError means that a folder was not built although Flux may be able to build it. Its text follows
// the name of a Kustomization.
type UnpredictableError string

func (e UnpredictableError) Error() string { return string(e) }

const (
	errRemoteBase     = UnpredictableError("has a remote base, which the run does not pin or fetch")
	errEncryptedPatch = UnpredictableError("does not build without decrypting one of its patches")
)

const (
	// maxCachedBytes bounds the text of the manifests in each of a Builder's caches.
	maxCachedBytes = 256 << 20
	// bytesPerEntry is about what a cache needs for a document or a path, apart from its text.
	bytesPerEntry = 200
)

// Builder builds folders, and caches the results. It is safe for concurrent use.
type Builder struct {
	builds memo.Cache[[]Manifest]
	runs   pastRuns
	// resources holds the pieces of each file or base, by its location on disk.
	resources memo.Cache[[]splitFile]
	// texts holds the YAML of each object by its fingerprint. Most are the same in every overlay of a base, and in every revision.
	texts memo.Cache[string]
	// searches holds what Search has found, and documents the parsed files in which Locate has looked.
	searches  memo.Cache[Place]
	documents memo.Cache[parsedFile]
}

// NewBuilder returns a builder with empty caches.
func NewBuilder() *Builder {
	return &Builder{
		builds:    memo.Cache[[]Manifest]{MaxSize: maxCachedBytes, SizeOf: sizeOfBuild},
		resources: memo.Cache[[]splitFile]{MaxSize: maxCachedBytes, SizeOf: sizeOfFiles},
		texts:     memo.Cache[string]{MaxSize: maxCachedBytes, SizeOf: func(text string) int { return len(text) }},
		searches:  memo.Cache[Place]{MaxSize: maxCachedSearches, SizeOf: func(Place) int { return 1 }},
		documents: memo.Cache[parsedFile]{MaxSize: maxScannedBytes, SizeOf: func(file parsedFile) int { return file.bytes }},
	}
}

func sizeOfBuild(manifests []Manifest) (bytes int) {
	for _, manifest := range manifests {
		bytes += len(manifest.YAML)
	}
	return bytes
}

// Build returns the manifests that a Flux Kustomization builds from a folder. Kustomizations that differ only in
// spec.postBuild share one result, which the caller must not change.
func (b *Builder) Build(f Folder, kustomization *unstructured.Unstructured) ([]Manifest, error) {
	spec, _ := kustomization.Object["spec"].(map[string]any)
	spec = maps.Clone(spec)
	delete(spec, "postBuild")
	key, err := json.Marshal([]any{f, spec})
	if err != nil {
		return nil, err
	}
	return b.builds.Get(string(key), func() ([]Manifest, error) {
		return b.build(f, kustomization)
	})
}

func (b *Builder) build(f Folder, kustomization *unstructured.Unstructured) ([]Manifest, error) {
	dir := f.dir()
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, errors.New("this revision has no such folder; add it, correct the path, or check that no ignore rule excludes it")
	}
	if err := checkAliasesIn(dir); err != nil {
		return nil, err
	}
	hasKustomizationFile := len(kustomizationFilesIn(dir)) > 0
	if !hasKustomizationFile {
		if unparsed, err := generateUnparsed(f, kustomization); err == nil {
			if manifests, err := b.buildSeparately(f, unparsed); err == nil {
				return manifests, nil
			}
		}
	}
	generated, err := generate(f.Root, dir, kustomization)
	if err != nil {
		return nil, buildError(err)
	}
	if hasKustomizationFile {
		if manifests, err := b.buildSeparately(f, generated); err == nil {
			return manifests, nil
		}
	}
	return b.buildWhole(f, generated)
}

// buildWhole runs kustomize on all of a folder.
func (b *Builder) buildWhole(f Folder, generated kustomizationFile) ([]Manifest, error) {
	kustomizeMutex.Lock()
	defer kustomizeMutex.Unlock()
	return b.reuseOrRun(f, generated.path, map[string][]byte{generated.path: generated.text})
}
