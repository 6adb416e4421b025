package yamlfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// NewMap returns a map of the given keys and values, which alternate.
func NewMap(content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: content}
}

// NewText returns a string scalar. It stays a string even if it looks like a number or a boolean.
func NewText(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// IsNull reports whether n is absent or null.
func IsNull(n *yaml.Node) bool { return n == nil || n.ShortTag() == "!!null" }

// IsNumber reports whether n is an unquoted number.
func IsNumber(n *yaml.Node) bool { return n.ShortTag() == "!!int" || n.ShortTag() == "!!float" }

// Pairs yields the keys and values of a map in order, and nothing for any other node.
func Pairs(m *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if m == nil || m.Kind != yaml.MappingNode {
			return
		}
		for i := 0; i < len(m.Content); i += 2 {
			if !yield(m.Content[i], m.Content[i+1]) {
				return
			}
		}
	}
}

// Keys returns the keys of a map in order.
func Keys(m *yaml.Node) []string {
	var names []string
	for key := range Pairs(m) {
		names = append(names, key.Value)
	}
	return names
}

// Get returns the value of a key, or nil.
func Get(m *yaml.Node, name string) *yaml.Node {
	for key, value := range Pairs(m) {
		if key.Value == name {
			return value
		}
	}
	return nil
}

// Line returns the line of the setting at a path or, if that is absent, the line of its closest ancestor. It
// returns zero if even the first key is absent.
func Line(n *yaml.Node, path problem.Path) (line int) {
	for _, step := range path {
		var next *yaml.Node
		for key, value := range Pairs(n) {
			if key.Value == step {
				next = value
				line = key.Line
			}
		}
		i, err := strconv.Atoi(step)
		isList := n != nil && n.Kind == yaml.SequenceNode
		if err == nil && isList && i < len(n.Content) {
			next = n.Content[i]
			line = next.Line
		}
		n = next
		if n == nil {
			break
		}
	}
	return line
}

// FromJSON reads JSON into the tree that Parse would give, with keys sorted and numbers as written.
func FromJSON(data []byte) (*yaml.Node, error) {
	var raw json.RawMessage // Unmarshal, unlike a Decoder, refuses trailing text
	if err := json.Unmarshal(data, &raw); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	return fromJSON(value), nil
}

func fromJSON(value any) *yaml.Node {
	switch value := value.(type) {
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	case string:
		return NewText(value)
	case []any:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			list.Content = append(list.Content, fromJSON(item))
		}
		return list
	case map[string]any:
		m := NewMap()
		for _, key := range slices.Sorted(maps.Keys(value)) {
			m.Content = append(m.Content, NewText(key), fromJSON(value[key]))
		}
		return m
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
	}
}

// Without returns a copy of a map without the keys that match. Any other kind of node is returned unchanged.
func Without(m *yaml.Node, matches func(key string) bool) *yaml.Node {
	if m == nil || m.Kind != yaml.MappingNode {
		return m
	}
	rest := *m
	rest.Content = nil
	for key, value := range Pairs(m) {
		if !matches(key.Value) {
			rest.Content = append(rest.Content, key, value)
		}
	}
	return &rest
}
