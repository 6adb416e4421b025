package folder

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	securefs "github.com/fluxcd/pkg/kustomize/filesys"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/sops"
)

// files is the file system of one build. It serves the kustomization file that Flux generates, and stand-ins for
// the files that Flux decrypts.
//
// It also stops the build at a remote base. Kustomize would otherwise run git on this machine, with this machine's
// credentials, against any URL that someone pushes to a branch.
type files struct {
	filesys.FileSystem
	folder Folder
	// given takes the place of some files, by their paths. reads records the others, as in pastRun.
	given map[string][]byte
	reads map[string]digest

	// standIns holds, for each file that Flux would decrypt, the function that makes its stand-in.
	standIns map[string]func([]byte) []byte

	// allowsOwnSchema lets a kustomization file replace kustomize's global OpenAPI schema.
	allowsOwnSchema bool

	foundRemoteBase, foundEncryptedPatch, foundOwnSchema bool
}

func newFiles(f Folder, given map[string][]byte) (*files, error) {
	disk, err := securefs.MakeFsOnDiskSecure(f.Root)
	if err != nil {
		return nil, err
	}
	return &files{FileSystem: disk, folder: f, given: given, reads: map[string]digest{}, standIns: map[string]func([]byte) []byte{}}, nil
}

var remoteAddress = regexp.MustCompile(`(?i)^(git::|[a-z0-9+.-]+://|[\w.-]+@|github\.com[/:])`)

// ReadFile implements filesys.FileSystem.
func (f *files) ReadFile(path string) ([]byte, error) {
	content, err := f.read(path)
	if err != nil {
		return nil, err
	}
	if isYAML(path) {
		if err := checkAliases(path, content); err != nil {
			return nil, err
		}
	}
	if standIn := f.standIns[path]; standIn != nil && sops.ContainsCiphertext(string(content)) {
		return standIn(content), nil
	}
	var k types.Kustomization
	isKustomization := slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
	if !isKustomization || yaml.Unmarshal(content, &k) != nil { // kustomize reports a syntax error
		return content, nil //nolint:nilerr // see above
	}
	if slices.ContainsFunc(referencesOf(k), remoteAddress.MatchString) {
		f.foundRemoteBase = true
		return nil, errRemoteBase
	}
	if len(k.OpenAPI) > 0 && !f.allowsOwnSchema {
		f.foundOwnSchema = true
		return nil, errors.ErrUnsupported
	}
	if f.folder.Decrypts {
		f.addStandIns(filepath.Dir(path), k)
	}
	return content, nil
}

func (f *files) read(path string) ([]byte, error) {
	if content, isGiven := f.given[path]; isGiven {
		return content, nil
	}
	content, err := f.FileSystem.ReadFile(path)
	f.reads[f.folder.relative(path)] = digestOf(content, err)
	return content, err
}

// referencesOf returns everything that kustomize loads for a kustomization file. Any of it may be a URL.
func referencesOf(k types.Kustomization) []string {
	//nolint:staticcheck // kustomize still reads the deprecated fields
	references := slices.Concat(k.Resources, k.Bases, k.Components, k.Generators, k.Transformers, k.Validators, k.Crds, k.Configurations)
	references = append(references, k.OpenAPI["path"])
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // as above
		references = append(references, patch.Path)
	}
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // as above
		references = append(references, string(patch))
	}
	for _, replacement := range k.Replacements {
		references = append(references, replacement.Path)
	}
	for _, generator := range k.SecretGenerator {
		references = slices.Concat(references, generator.EnvSources, pathsOf(generator.FileSources), []string{generator.EnvSource})
	}
	for _, generator := range k.ConfigMapGenerator {
		references = slices.Concat(references, generator.EnvSources, pathsOf(generator.FileSources), []string{generator.EnvSource})
	}
	return references
}

// pathsOf returns the paths of a generator's files, each of which is written PATH or KEY=PATH.
func pathsOf(sources []string) []string {
	var paths []string
	for _, source := range sources {
		paths = append(paths, source[strings.Index(source, "=")+1:])
	}
	return paths
}

// addStandIns notes the files of a kustomization that Flux decrypts before the build.
func (f *files) addStandIns(dir string, k types.Kustomization) {
	for _, generator := range k.SecretGenerator {
		for _, path := range generator.EnvSources {
			f.standIns[filepath.Join(dir, path)] = sops.EnvStandIn
		}
		for _, path := range pathsOf(generator.FileSources) {
			f.standIns[filepath.Join(dir, path)] = sops.FileStandIn
		}
	}
	for _, patch := range k.Patches {
		f.standIns[filepath.Join(dir, patch.Path)] = func(content []byte) []byte {
			f.foundEncryptedPatch = true
			return sops.PatchStandIn(content)
		}
	}
}
