package markers

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// edit calls change on a copy of each object in a parsed document, and returns the document's text with those
// changes. JSON is converted to YAML, and an array is split into one document per object. A List is split only if
// splitsList is set, because a List without markers causes no problem.
func (d *document) edit(splitsList bool, change func(object)) string {
	if len(d.roots) == 0 {
		return d.head + d.body
	}
	changed := func(root *yaml.Node) *yaml.Node {
		root = clone(root, map[*yaml.Node]*yaml.Node{})
		change(object{d, root})
		return root
	}
	if !d.needsReformatting(splitsList) {
		root := changed(d.roots[0])
		if isUnchanged(d.roots[0], root) {
			return d.head + d.body
		}
		return d.head + d.verifyRewrite(patch(d.body, d.file.lineEnd(), d.roots[0], root), root)
	}

	var texts []string
	for _, root := range unpack(d.roots) {
		root = changed(root)
		texts = append(texts, d.verifyRewrite(encode(root)+"\n", root))
	}
	head := d.head
	comments := leadingComments.FindString(strings.ReplaceAll(d.body, "\r\n", "\n"))
	if d.startsOnSeparator() {
		head = strings.TrimRight(head, " \t") + d.file.lineEnd()
	}
	text := strings.Join(texts, "---\n")
	if !strings.HasPrefix(text, comments) {
		text = comments + text
	}
	return head + strings.ReplaceAll(text, "\n", d.file.lineEnd())
}

var leadingComments = regexp.MustCompile(`^(?:(?:#.*)?\n)*`)

// needsReformatting reports whether the document is in a form that Flux cannot update, or that makes Flux skip the
// file.
func (d *document) needsReformatting(splitsList bool) bool {
	_, isPacked := contents(d.roots[0])
	mustSplit := isPacked && (d.roots[0].Kind == yaml.SequenceNode || splitsList)
	return d.isJSON || d.startsOnSeparator() || mustSplit
}

// startsOnSeparator reports whether the document's content begins on the same line as its --- separator.
func (d *document) startsOnSeparator() bool {
	return strings.HasSuffix(d.head, " ") || strings.HasSuffix(d.head, "\t")
}

func mentionsMarkers(text string) bool { return mayDeclare(text) || strings.Contains(text, markerKey) }

// verifyRewrite parses rewritten text and reports a problem if it differs from want, so that no YAML edge case can
// silently change data or lose a marker. It returns the text.
func (d *document) verifyRewrite(text string, want *yaml.Node) string {
	if found := firstDifferenceFromText(want, text); found != nil {
		object{d, want}.fail(found.node, "%s cannot be rewritten without changing it; write it in plain block style", found)
	}
	return text
}

// nonMapValue returns the document's first value that is not a map, or nil. Such a value makes Flux skip the whole
// file.
func (d *document) nonMapValue() *yaml.Node {
	objects := unpack(d.roots)
	if i := slices.IndexFunc(objects, func(n *yaml.Node) bool { return !is(n, yaml.MappingNode) }); i >= 0 {
		return objects[i]
	}
	return nil
}
