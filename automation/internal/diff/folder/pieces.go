package folder

import (
	"crypto/sha256"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
)

var (
	// documentSeparator is the expression at which kustomize splits a file.
	documentSeparator = regexp.MustCompile(`\n---.*\n`)
	// blankDocument matches only comments, empty lines and separators.
	blankDocument = regexp.MustCompile(`\A((---)? *(#[[:print:]]*)?(\r?\n|\z))*\z`)
)

// piece is one YAML document of a kustomization's resources with the separator after it, or a whole file that has a List.
type piece struct {
	// resource is the path of its file, from the kustomization's folder.
	resource string
	text     []byte
	digest   digest

	isBlank, hasList bool
	// manifests are what kustomize makes of it.
	manifests []Manifest
}

// piecesOf returns the pieces of a folder's resources, in kustomize's order. It fails unless those are distinct files in the
// artifact, or bases that only list such files.
func (b *Builder) piecesOf(f Folder, generatedPath string, resources []string) ([]piece, error) {
	var pieces []piece
	seen := map[string]bool{generatedPath: true} // Flux rewrites that file, so the disk does not have what kustomize reads
	for _, resource := range resources {
		path, err := localPath(f, f.dir(), resource)
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(f.dir()+string(filepath.Separator), path+string(filepath.Separator)) { // kustomize refuses that as a cycle
			return nil, errNoShortcut
		}
		files, err := b.resources.Get(path, func() ([]splitFile, error) { return splitResource(f, path) })
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if seen[file.path] {
				return nil, errNoShortcut
			}
			seen[file.path] = true
			reference := resource
			if file.reference != "" {
				reference = filepath.Join(resource, file.reference)
			}
			for _, p := range file.pieces {
				p.resource = reference
				pieces = append(pieces, p)
			}
		}
	}
	if len(pieces) == 0 {
		return nil, errNoShortcut
	}
	return pieces, nil
}

// localPath returns the location on disk of what a kustomization file in a folder refers to. It fails unless that is in the artifact.
func localPath(f Folder, dir, reference string) (string, error) {
	path := filepath.Join(dir, reference)
	if filepath.IsAbs(reference) || remoteAddress.MatchString(reference) || !filepath.IsLocal(f.relative(path)) {
		return "", errNoShortcut
	}
	return path, nil
}

// splitFile is a file of manifests. Its pieces have no resource and no manifests, since those depend on the folder.
type splitFile struct {
	// path is its location on disk. reference is how a base lists it, and is empty if it is itself the resource.
	path, reference string
	pieces          []piece
}

func sizeOfFiles(files []splitFile) (bytes int) {
	for _, file := range files {
		for _, p := range file.pieces {
			bytes += bytesPerEntry + len(p.text)
		}
	}
	return bytes
}

// splitResource reads a file, or the files of a base.
func splitResource(f Folder, path string) ([]splitFile, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		pieces, err := split(path)
		return []splitFile{{path: path, pieces: pieces}}, err
	}
	references, err := resourcesOfBase(path)
	if err != nil {
		return nil, err
	}
	var files []splitFile
	for _, reference := range references {
		file := splitFile{reference: reference}
		file.path, err = localPath(f, path, reference)
		if err != nil {
			return nil, err
		}
		file.pieces, err = split(file.path)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// resourcesOfBase returns the resources of the kustomization in a folder. It fails unless that is valid, and has no other setting.
func resourcesOfBase(dir string) ([]string, error) {
	paths := kustomizationFilesIn(dir)
	if len(paths) != 1 {
		return nil, errNoShortcut
	}
	text, err := os.ReadFile(paths[0])
	if err != nil {
		return nil, err
	}
	if err := checkAliases(paths[0], text); err != nil {
		return nil, err
	}
	var k types.Kustomization
	if err := k.Unmarshal(text); err != nil {
		return nil, err
	}
	onlyLists := len(k.Resources) > 0 && reflect.DeepEqual(k, types.Kustomization{TypeMeta: k.TypeMeta, Resources: k.Resources})
	k.FixKustomization()
	if !onlyLists || k.Kind != types.KustomizationKind || len(k.EnforceFields()) > 0 {
		return nil, errNoShortcut
	}
	return k.Resources, nil
}

// kustomizationFilesIn returns the paths of a folder's kustomization files. Kustomize requires exactly one.
func kustomizationFilesIn(dir string) []string {
	var paths []string
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			paths = append(paths, path)
		}
	}
	return paths
}

// split returns the pieces of a file.
func split(path string) ([]piece, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := checkAliases(path, content); err != nil {
		return nil, err
	}
	if mayHaveOwnAnnotation(content) {
		return nil, errNoShortcut
	}
	documents := documentsOf(content)
	if slices.ContainsFunc(documents, mayBeList) {
		return []piece{{text: content, digest: sha256.Sum256(content), hasList: true}}, nil
	}
	var pieces []piece
	for _, text := range documents {
		pieces = append(pieces, piece{text: text, digest: sha256.Sum256(text), isBlank: blankDocument.Match(text)})
	}
	return pieces, nil
}

// documentsOf divides a file where kustomize does. Each document has the separator after it.
func documentsOf(content []byte) [][]byte {
	var documents [][]byte
	for len(content) > 0 {
		end := len(content)
		if separator := documentSeparator.FindIndex(content); separator != nil {
			end = separator[1]
		}
		documents = append(documents, content[:end])
		content = content[end:]
	}
	return documents
}
