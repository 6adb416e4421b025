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
	file, err := b.documents.Get(path, func() (parsedFile, error) { return parseFile(path) })
	if err != nil {
		return Place{}
	}
	return Place{File: f.relative(path), Line: lineOf(file.documentOf(manifests[index].header), field)}
}

func (f Folder) relative(path string) string {
	return filepath.ToSlash(strings.TrimPrefix(path, f.Root+string(filepath.Separator)))
}

type header struct {
	Kind     string
	Metadata metadata
}

type metadata struct{ Name, Namespace string }

// parsedFile holds the objects in a file, up to its first syntax error.
type parsedFile struct {
	documents []document
	bytes     int
}

type document struct {
	header
	root *yaml.Node
}

func parseFile(path string) (parsedFile, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return parsedFile{}, err
	}
	file := parsedFile{bytes: len(content)}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for node := new(yaml.Node); decoder.Decode(node) == nil; node = new(yaml.Node) {
		var written header
		if node.Decode(&written) == nil {
			file.documents = append(file.documents, document{header: written, root: node.Content[0]})
		}
	}
	return file, nil
}

// documentOf returns the document that a built object comes from, or nil. Kustomize may have added to the object's
// name, so the best match has the longest name that is part of it.
func (f parsedFile) documentOf(built header) *yaml.Node {
	var best *yaml.Node
	bestScore := 0
	for _, written := range f.documents {
		if written.Kind != built.Kind || !strings.Contains(built.Metadata.Name, written.Metadata.Name) {
			continue
		}
		score := 2 * len(written.Metadata.Name)
		if written.Metadata.Namespace == built.Metadata.Namespace {
			score++
		}
		if score > bestScore {
			best = written.root
			bestScore = score
		}
	}
	return best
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
