package markers

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// field is an entry of a map or, without a key, an item of a list.
type field struct{ parent, key, value *yaml.Node }

// first returns the node that the field begins with.
func (f field) first() *yaml.Node { return cmp.Or(f.key, f.value) }

func (f field) remove() {
	if i := slices.Index(f.parent.Content, f.key); i >= 0 {
		f.parent.Content = slices.Delete(f.parent.Content, i, i+2)
	}
}

// resolve returns the node that an alias refers to. Any other node is returned unchanged.
func resolve(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func is(n *yaml.Node, kind yaml.Kind) bool { return n != nil && resolve(n).Kind == kind }

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

// entries returns a map's own fields, and then those that it merges. Any other node has none.
func entries(m *yaml.Node) []field {
	if !is(m, yaml.MappingNode) {
		return nil
	}
	m = resolve(m)
	fields := make([]field, 0, len(m.Content)/2)
	var merged []*yaml.Node
	for i := 0; i < len(m.Content); i += 2 {
		key, value := m.Content[i], m.Content[i+1]
		switch {
		case !isMerge(key):
			fields = append(fields, field{m, key, value})
		case is(value, yaml.SequenceNode):
			merged = append(merged, items(value)...)
		default:
			merged = append(merged, value)
		}
	}
	if merged == nil {
		return fields
	}
	taken := byKey(fields)
	for _, source := range merged {
		for _, f := range entries(source) {
			if _, hidden := taken[f.key.Value]; !hidden {
				taken[f.key.Value] = f
				fields = append(fields, f)
			}
		}
	}
	return fields
}

func byKey(fields []field) map[string]field {
	keyed := make(map[string]field, len(fields))
	for _, f := range fields {
		keyed[f.key.Value] = f
	}
	return keyed
}

// items returns a list's items. Any other node has none.
func items(list *yaml.Node) []*yaml.Node {
	if !is(list, yaml.SequenceNode) {
		return nil
	}
	return resolve(list).Content
}

// entry returns a map's field, whose value is nil if there is none.
func entry(m *yaml.Node, key string) field {
	if !is(m, yaml.MappingNode) {
		return field{}
	}
	// Most maps merge nothing, and are searched without listing their fields.
	m = resolve(m)
	for i := 0; i < len(m.Content); i += 2 {
		if isMerge(m.Content[i]) {
			return byKey(entries(m))[key]
		}
		if m.Content[i].Value == key {
			return field{m, m.Content[i], m.Content[i+1]}
		}
	}
	return field{}
}

// get returns the value below some keys, or nil.
func get(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		n = entry(n, key).value
	}
	return resolve(n)
}

// textAt returns the scalar below some keys, or "" if it is absent or null.
func textAt(n *yaml.Node, keys ...string) string {
	n = get(n, keys...)
	if n == nil || n.ShortTag() == "!!null" {
		return ""
	}
	return n.Value
}

// walk yields every field with its path. Like Flux, it does not follow aliases. A list item is identified by its
// name if it has one. The path is valid only until the next iteration.
func walk(root *yaml.Node) iter.Seq2[path, field] {
	return func(yield func(path, field) bool) { walkBelow(root, make(path, 0, 16), yield) }
}

func walkBelow(n *yaml.Node, at path, yield func(path, field) bool) bool {
	for i, child := range n.Content {
		f := field{parent: n, value: child}
		var s step
		switch {
		case n.Kind == yaml.SequenceNode:
			s = stepTo(child, i)
		case i%2 == 0:
			continue
		default:
			f.key = n.Content[i-1]
			s.key = f.key.Value
		}
		below := append(at, s)
		if !yield(below, f) {
			return false
		}
		if !walkBelow(child, below, yield) {
			return false
		}
	}
	return true
}

func stepTo(item *yaml.Node, i int) step {
	if name := textAt(item, "name"); name != "" {
		return step{key: "name", selects: true, value: name}
	}
	return step{key: strconv.Itoa(i)}
}

// clone returns a deep copy of a tree, in which aliases refer to the copied anchors. An alias of a node outside
// the tree is expanded, so that the copy is self-contained.
func clone(n *yaml.Node, copies map[*yaml.Node]*yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode && copies[n.Alias] == nil {
		return expandedCopy(n)
	}
	c := *n
	if n.Anchor != "" {
		copies[n] = &c
	}
	c.Alias = copies[n.Alias]
	c.Content = slices.Clone(n.Content)
	for i, child := range n.Content {
		c.Content[i] = clone(child, copies)
	}
	return &c
}

// expandedCopy copies a value for use in another place. The copy has no anchors or aliases, and no comments other
// than its markers.
func expandedCopy(n *yaml.Node) *yaml.Node {
	from := resolve(n)
	c := &yaml.Node{Kind: from.Kind, Style: from.Style, Tag: from.Tag, Value: from.Value, Line: n.Line, Column: n.Column}
	if m, err := parseMarker(markerOn(from)); err == nil {
		c.LineComment = m.comment()
	}
	for _, child := range from.Content {
		c.Content = append(c.Content, expandedCopy(child))
	}
	return c
}
