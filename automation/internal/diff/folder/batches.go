package folder

import (
	"bytes"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"
)

// Kustomize compares each object of a build with every other, to find duplicates and references to names that have
// changed. For 3,000 objects that is nine tenths of its time. If a kustomization renames nothing, no object affects
// another, and so its objects can be built a few at a time.

const (
	// maxUnbatched is the number of documents up to which batches save nothing.
	maxUnbatched = 100
	// meanBatchSize is the average number of documents in a batch.
	meanBatchSize = 16
)

var (
	documentSeparator = []byte("\n---\n")
	// listKind matches a List, whose items kustomize puts after the other documents of its file.
	listKind = regexp.MustCompile(`kind["']?\s*:\s*["']?\w*List\b`)
	// ownAnnotation is part of the annotations with which a manifest can ask kustomize to rename or drop it.
	ownAnnotation = []byte("config.kubernetes.io/")
)

// piece is one YAML document of a kustomization's resource, or a whole resource that cannot be split.
type piece struct {
	resource string
	text     []byte
}

// buildInBatches builds a large folder, if its kustomization allows that. It does not report what is wrong with a folder,
// so that the error is always the one that Flux gets.
func (b *Builder) buildInBatches(f Folder, generatedPath string, generated []byte) (manifests []Manifest, isBuilt bool) {
	var k types.Kustomization
	if err := k.Unmarshal(generated); err != nil || !treatsObjectsSeparately(k) {
		return nil, false
	}
	documents := documentsOf(f, k.Resources)
	if len(documents) <= maxUnbatched {
		return nil, false
	}
	ids := map[string]bool{}
	for _, batch := range batchesOf(documents) {
		contents, err := contentsOf(f, generatedPath, k, batch)
		if err != nil {
			return nil, false
		}
		built, err := b.reuseOrRun(f, generatedPath, contents)
		if err != nil {
			return nil, false
		}
		for _, manifest := range built {
			if ids[manifest.id] {
				return nil, false
			}
			ids[manifest.id] = true
		}
		manifests = append(manifests, built...)
	}
	return manifests, true
}

// treatsObjectsSeparately reports whether a kustomization has only settings that change neither names nor the order.
func treatsObjectsSeparately(k types.Kustomization) bool {
	harmless := types.Kustomization{
		TypeMeta: k.TypeMeta, MetaData: k.MetaData, Resources: k.Resources, Images: k.Images, CommonAnnotations: k.CommonAnnotations,
		CommonLabels: k.CommonLabels, //nolint:staticcheck // kustomize still reads it
	}
	if !slices.ContainsFunc(k.Labels, func(l types.Label) bool { return len(l.FieldSpecs) > 0 }) {
		harmless.Labels = k.Labels
	}
	if slices.Equal(k.BuildMetadata, []string{types.OriginAnnotations}) {
		harmless.BuildMetadata = k.BuildMetadata
	}
	annotations, _ := yaml.Marshal(k.CommonAnnotations) // they are strings
	return reflect.DeepEqual(k, harmless) && !bytes.Contains(annotations, ownAnnotation)
}

// documentsOf returns the documents of some resources, or none unless all are distinct, plain files in the artifact.
func documentsOf(f Folder, resources []string) []piece {
	var documents []piece
	seen := map[string]bool{}
	for _, resource := range resources {
		path := filepath.Join(f.dir(), resource)
		if filepath.IsAbs(resource) || !filepath.IsLocal(f.relative(path)) || seen[path] {
			return nil
		}
		seen[path] = true
		content, err := os.ReadFile(path)
		if err != nil || bytes.Contains(content, ownAnnotation) {
			return nil
		}
		texts := [][]byte{content}
		if !bytes.Contains(content, []byte("List")) || !listKind.Match(content) {
			texts = bytes.SplitAfter(content, documentSeparator)
		}
		for _, text := range texts {
			documents = append(documents, piece{resource, text})
		}
	}
	return documents
}

// batchesOf ends each batch at a document that its content selects. So a commit changes only the batches of the
// documents that it touches, and the others are reused.
func batchesOf(documents []piece) [][]piece {
	var batches [][]piece
	start := 0
	for i, d := range documents {
		if crc32.ChecksumIEEE(d.text)%meanBatchSize == 0 || i == len(documents)-1 {
			batches = append(batches, documents[start:i+1])
			start = i + 1
		}
	}
	return batches
}

// contentsOf returns the files with which kustomize sees only one batch, by their paths.
func contentsOf(f Folder, generatedPath string, k types.Kustomization, batch []piece) (contents map[string][]byte, err error) {
	contents = map[string][]byte{}
	k.Resources = nil
	for _, d := range batch {
		path := filepath.Join(f.dir(), d.resource)
		if _, isListed := contents[path]; !isListed {
			k.Resources = append(k.Resources, d.resource)
		}
		contents[path] = append(contents[path], d.text...)
	}
	contents[generatedPath], err = yaml.Marshal(k)
	return contents, err
}
