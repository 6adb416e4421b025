package folder

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
)

// Kustomize compares each object of a build with every other, to find duplicates and references to names that have
// changed. For 3,000 objects that is nine tenths of its time. If a kustomization renames nothing, no object affects
// another. Its documents can then be built a few at a time, and each only once for all revisions, and for all overlays
// that have the same settings.

// batchSize is the most documents that one run of kustomize gets.
const batchSize = 24

// errNoShortcut is the error for a folder whose objects may affect each other.
var errNoShortcut = errors.New("the folder must be built as a whole")

// buildSeparately builds a folder document by document. Its error is not for the user: after any error the folder is
// built as a whole, so that the user sees the one that Flux gets.
func (b *Builder) buildSeparately(f Folder, generated kustomizationFile) ([]Manifest, error) {
	if len(kustomizationFilesIn(f.dir())) > 1 { // kustomize refuses that, but does not run if every piece is cached
		return nil, errNoShortcut
	}
	var k types.Kustomization
	if err := k.Unmarshal(generated.text); err != nil {
		return nil, err
	}
	k = withoutCommonLabels(k)
	unpatched := k
	unpatched.Patches = nil
	if !treatsObjectsSeparately(unpatched) {
		return nil, errNoShortcut
	}
	names, err := patchedNames(f, k.Patches)
	if err != nil {
		return nil, err
	}
	pieces, err := b.piecesOf(f, generated.path, k.Resources)
	if err != nil {
		return nil, err
	}

	kustomizeMutex.Lock()
	defer kustomizeMutex.Unlock()
	mayBePatched, others := partition(pieces, names)
	if err := b.buildPieces(subset{folder: f, path: generated.path, settings: unpatched}, others); err != nil {
		return nil, err
	}
	if hasObjectNamed(others, names) { // its name is spelt with escapes
		return nil, errNoShortcut
	}
	if len(k.Patches) > 0 {
		if err := b.buildPatched(subset{folder: f, path: generated.path, settings: k}, mayBePatched); err != nil {
			return nil, err
		}
	}
	manifests := make([]Manifest, 0, len(pieces))
	for _, p := range pieces {
		manifests = append(manifests, p.manifests...)
	}
	if hasDuplicates(manifests) {
		return nil, errNoShortcut
	}
	return manifests, nil
}

// withoutCommonLabels writes that deprecated setting as the last of the labels, or kustomize would print a warning for each batch.
//
//nolint:staticcheck // kustomize still reads it
func withoutCommonLabels(k types.Kustomization) types.Kustomization {
	if len(k.CommonLabels) > 0 {
		k.Labels = append(k.Labels, types.Label{Pairs: k.CommonLabels, IncludeSelectors: true})
	}
	k.CommonLabels = nil
	return k
}

// treatsObjectsSeparately reports whether a kustomization has only settings that change neither names nor the order.
func treatsObjectsSeparately(k types.Kustomization) bool {
	harmless := types.Kustomization{
		TypeMeta: k.TypeMeta, MetaData: k.MetaData, Resources: k.Resources, Images: k.Images, CommonAnnotations: k.CommonAnnotations,
	}
	if !slices.ContainsFunc(k.Labels, func(l types.Label) bool { return len(l.FieldSpecs) > 0 }) {
		harmless.Labels = k.Labels
	}
	if slices.Equal(k.BuildMetadata, []string{types.OriginAnnotations}) {
		harmless.BuildMetadata = k.BuildMetadata
	}
	for key := range k.CommonAnnotations {
		if strings.Contains(key, ownAnnotation) {
			return false
		}
	}
	return reflect.DeepEqual(k, harmless)
}

func hasDuplicates(manifests []Manifest) bool {
	ids := make(map[string]bool, len(manifests))
	for _, manifest := range manifests {
		ids[manifest.id] = true
	}
	return len(ids) < len(manifests)
}

// buildPieces gives some pieces their manifests. It runs kustomize on those that it has not yet built with the same settings.
func (b *Builder) buildPieces(s subset, pieces []*piece) error {
	keys, err := s.keysOf(pieces)
	if err != nil {
		return err
	}
	var missing []*piece
	var missingKeys []digest
	for i, p := range pieces {
		past, isBuilt := b.runs.byKey[keys[i]]
		p.manifests = past.manifests
		if !isBuilt {
			missing = append(missing, p)
			missingKeys = append(missingKeys, keys[i])
		}
	}
	for batch := range slices.Chunk(missing, batchSize) {
		if err := b.runBatch(s, batch); err != nil {
			return err
		}
	}
	for i, p := range missing {
		b.runs.add(missingKeys[i], pastRun{manifests: p.manifests})
	}
	return nil
}

// runBatch gives some pieces their manifests with one run or, if it cannot tell which come from which, runs each half on its own.
func (b *Builder) runBatch(s subset, batch []*piece) error {
	contents, err := s.contents(batch)
	if err != nil {
		return err
	}
	result, err := b.runWith(s.folder, s.path, contents)
	if err != nil || assign(result.manifests, batch) {
		return err
	}
	if err := b.runBatch(s, batch[:len(batch)/2]); err != nil {
		return err
	}
	return b.runBatch(s, batch[len(batch)/2:])
}

// assign divides the manifests of a run among its pieces, and reports whether that is certain. A document that is no List
// has at most one object, so it is certain if there is a manifest for each piece that is not blank.
func assign(manifests []Manifest, pieces []*piece) bool {
	if len(pieces) == 1 {
		pieces[0].manifests = manifests
		return true
	}
	for _, p := range pieces {
		if p.isBlank {
			continue
		}
		if p.hasList || len(manifests) == 0 {
			return false
		}
		p.manifests = manifests[:1]
		manifests = manifests[1:]
	}
	return len(manifests) == 0
}

// subset describes runs of kustomize on only some of a folder's documents.
type subset struct {
	folder Folder
	// path is that of the kustomization file, and settings its content. The resources are replaced.
	path     string
	settings types.Kustomization
}

// contents returns the files with which kustomize sees only some pieces, by their paths.
func (s subset) contents(pieces []*piece) (contents map[string][]byte, err error) {
	contents = map[string][]byte{}
	k := s.settings
	k.Resources = nil
	for _, p := range pieces {
		path := filepath.Join(s.folder.dir(), p.resource)
		if _, isListed := contents[path]; !isListed {
			k.Resources = append(k.Resources, p.resource)
		}
		contents[path] = append(contents[path], p.text...)
	}
	contents[s.path], err = json.Marshal(k)
	return contents, err
}

// keysOf returns, for each piece, a digest of everything that its manifests depend on.
func (s subset) keysOf(pieces []*piece) ([]digest, error) {
	k := s.settings
	k.Resources = nil
	settings, err := json.Marshal(k)
	if err != nil {
		return nil, err
	}
	prefix := fmt.Appendf(nil, "piece %x ", sha256.Sum256(settings))
	keys := make([]digest, len(pieces))
	for i, p := range pieces {
		description := slices.Concat(prefix, p.digest[:])
		if len(k.BuildMetadata) > 0 { // the origin is then among the annotations
			description = append(description, p.resource...)
		}
		keys[i] = sha256.Sum256(description)
	}
	return keys, nil
}
