package folder

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML has many ways to spell a word, so a search of a document's text cannot show that the word is absent. Parsing each
// document would be slow. Only those are parsed that have the word, an escape, or the zero bytes of UTF-16.

// ownAnnotation is part of the annotations with which a manifest can ask kustomize to rename or drop it.
const ownAnnotation = "config.kubernetes.io/"

// mayHaveOwnAnnotation reports whether any document of a file may have ownAnnotation.
func mayHaveOwnAnnotation(content []byte) bool {
	if bytes.Contains(content, []byte(ownAnnotation)) {
		return true
	}
	return slices.ContainsFunc(documentsOf(content), func(document []byte) bool {
		return mayHideWords(document) && mayHaveNode(document, func(n *yaml.Node) bool { return strings.Contains(n.Value, ownAnnotation) })
	})
}

// mayBeList reports whether a document may be a List, whose items kustomize puts after the other documents of its file.
func mayBeList(document []byte) bool {
	return (bytes.Contains(document, []byte("List")) || mayHideWords(document)) && mayHaveNode(document, hasListKind)
}

func mayHideWords(document []byte) bool {
	return bytes.IndexByte(document, '\\') >= 0 || bytes.IndexByte(document, 0) >= 0
}

func hasListKind(n *yaml.Node) bool {
	for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
		if valueOf(n.Content[i]) == "kind" && strings.HasSuffix(valueOf(n.Content[i+1]), "List") {
			return true
		}
	}
	return false
}

// valueOf returns the text of a scalar, or of the one that an alias refers to.
func valueOf(n *yaml.Node) string {
	if n.Alias != nil {
		return n.Alias.Value
	}
	return n.Value
}

// mayHaveNode reports whether a document has a matching node at any depth, or cannot be parsed.
func mayHaveNode(document []byte, matches func(*yaml.Node) bool) bool {
	var hasMatch func(*yaml.Node) bool
	hasMatch = func(n *yaml.Node) bool { return matches(n) || slices.ContainsFunc(n.Content, hasMatch) }
	var root yaml.Node
	return yaml.Unmarshal(document, &root) != nil || hasMatch(&root)
}
