package folder

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/types"
)

// Place is a line in a file of an artifact. File is empty if the place is not known.
type Place struct {
	// File is the path from the artifact's root, with slashes.
	File string
	Line int
}

// Locate returns where a manifest of a build is defined, given its index. The line is that of a field, such as
// spec.ports[0].name, or of the field's deepest parent in that file.
func (b *Builder) Locate(f Folder, kustomization *unstructured.Unstructured, index int, field string) Place {
	tracking := kustomization.DeepCopy()
	_ = unstructured.SetNestedStringSlice(tracking.Object, []string{types.OriginAnnotations}, "spec", "buildMetadata")
	manifests, err := b.Build(f, tracking)
	if err != nil || index >= len(manifests) || manifests[index].file == "" {
		return Place{}
	}
	path := manifests[index].file
	if !filepath.IsAbs(path) {
		path = filepath.Join(f.dir(), path)
	}
	content, err := os.ReadFile(path)
	var built header
	if err != nil || yaml.Unmarshal([]byte(manifests[index].YAML), &built) != nil {
		return Place{}
	}
	return Place{File: f.relative(path), Line: lineOf(documentOf(content, built), field)}
}

func (f Folder) relative(path string) string {
	return filepath.ToSlash(strings.TrimPrefix(path, f.Root+string(filepath.Separator)))
}

type header struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
}

// documentOf returns the document of a file that a built object comes from, or nil. Kustomize may have added to
// the object's name, so the best match has the longest name that is part of it.
func documentOf(content []byte, built header) *yaml.Node {
	var best *yaml.Node
	bestScore := 0
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return best
		}
		var written header
		if document.Decode(&written) != nil || written.Kind != built.Kind || !strings.Contains(built.Metadata.Name, written.Metadata.Name) {
			continue
		}
		score := 2 * len(written.Metadata.Name)
		if written.Metadata.Namespace == built.Metadata.Namespace {
			score++
		}
		if score > bestScore {
			best = document.Content[0]
			bestScore = score
		}
	}
}

var listItem = regexp.MustCompile(`^\[(?:name="([^"]*)"|([^\]]*))\]`)

func lineOf(node *yaml.Node, field string) int {
	if node == nil {
		return 1
	}
	line := node.Line
	for field != "" {
		var start *yaml.Node
		start, node, field = child(node, strings.TrimPrefix(field, "."))
		if node == nil {
			break
		}
		line = start.Line
	}
	return line
}

// child returns the child that a path begins with, the node at which it starts, and the rest of the path.
func child(node *yaml.Node, path string) (start, value *yaml.Node, rest string) {
	if item := listItem.FindStringSubmatch(path); item != nil && node.Kind == yaml.SequenceNode {
		key := item[1] + item[2]
		for i, candidate := range node.Content {
			var named struct{ Name string }
			_ = candidate.Decode(&named) // a scalar has no name
			if key == named.Name || key == strconv.Itoa(i) {
				return candidate, candidate, path[len(item[0]):]
			}
		}
	}
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		after, matches := strings.CutPrefix(path, node.Content[i].Value)
		if matches && (after == "" || after[0] == '.' || after[0] == '[') {
			return node.Content[i], node.Content[i+1], after
		}
	}
	return nil, nil, ""
}

// Search returns the first line with a text at or after a place. If there is none, a patch or a generator's file
// may have brought the text, so it searches the folder and then the whole artifact.
func (f Folder) Search(text string, from Place) Place {
	if line := searchFile(filepath.Join(f.Root, from.File), text, from.Line); line > 0 {
		return Place{File: from.File, Line: line}
	}
	var found Place
	for _, dir := range []string{f.dir(), f.Root} {
		_ = filepath.WalkDir(dir, func(path string, _ os.DirEntry, _ error) error {
			found = Place{File: f.relative(path), Line: searchFile(path, text, 1)}
			if found.Line > 0 {
				return filepath.SkipAll
			}
			return nil
		})
		if found.Line > 0 {
			return found
		}
	}
	return from
}

// searchFile returns the number of the first line with a text, counting from a line, or 0.
func searchFile(path, text string, firstLine int) int {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxScannedBytes {
		return 0
	}
	content, _ := os.ReadFile(path)
	number := 0
	for line := range strings.Lines(string(content)) {
		number++
		if number >= firstLine && strings.Contains(line, text) {
			return number
		}
	}
	return 0
}
