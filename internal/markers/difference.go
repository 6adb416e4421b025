package markers

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// difference is the place at which two trees differ. It does not include the values, which may be secret.
type difference struct {
	at path
	// node is the closest node to that place in the first tree.
	node *yaml.Node
}

func (d *difference) String() string { return cmp.Or(d.at.String(), "the document") }

func (d *difference) below(s step) *difference {
	d.at = slices.Insert(d.at, 0, s)
	return d
}

// firstDifference returns the first difference in data or markers between two trees, or nil. It ignores
// formatting, quotes, the order of keys and other comments.
func firstDifference(a, b *yaml.Node) *difference {
	x, y := resolve(a), resolve(b)
	switch {
	case x.Kind != y.Kind:
		return &difference{node: a}
	case x.Kind == yaml.MappingNode:
		return firstMapDifference(a, b)
	case x.Kind == yaml.ScalarNode && (!sameScalar(x, y) || markerOn(x) != markerOn(y)), len(x.Content) != len(y.Content):
		return &difference{node: a}
	}
	for i, item := range x.Content {
		if d := firstDifference(item, y.Content[i]); d != nil {
			return d.below(stepTo(item, i))
		}
	}
	return nil
}

// firstDifferenceFromText compares a tree with the YAML text that was written for it. A text that is empty or cannot be
// parsed differs at the root.
func firstDifferenceFromText(want *yaml.Node, text string) *difference {
	got, err := parseYAML(text)
	if err != nil || got == nil {
		got = &yaml.Node{}
	}
	return firstDifference(want, got)
}

func firstMapDifference(a, b *yaml.Node) *difference {
	fieldsA, fieldsB := entries(a), entries(b)
	if !slices.EqualFunc(fieldsA, fieldsB, func(f, g field) bool { return f.key.Value == g.key.Value }) {
		sorted := func(f, g field) int { return cmp.Compare(f.key.Value, g.key.Value) }
		slices.SortStableFunc(fieldsA, sorted)
		slices.SortStableFunc(fieldsB, sorted)
	}
	for i := range max(len(fieldsA), len(fieldsB)) {
		switch {
		case i == len(fieldsA) || i < len(fieldsB) && fieldsB[i].key.Value < fieldsA[i].key.Value:
			return &difference{path{{key: fieldsB[i].key.Value}}, a}
		case i == len(fieldsB) || fieldsA[i].key.Value < fieldsB[i].key.Value:
			return &difference{path{{key: fieldsA[i].key.Value}}, fieldsA[i].key}
		}
		if d := firstDifference(fieldsA[i].value, fieldsB[i].value); d != nil {
			return d.below(step{key: fieldsA[i].key.Value})
		}
	}
	return nil
}

func sameScalar(a, b *yaml.Node) bool {
	identical := a.Value == b.Value && a.Style == b.Style && a.Tag == b.Tag
	return identical || canonicalValue(a) == canonicalValue(b)
}

// canonicalValue returns a string that is equal for two scalars if a cluster would receive them as the same JSON.
func canonicalValue(n *yaml.Node) string {
	var boolean bool
	var integer int64
	var number float64
	switch tag := n.ShortTag(); {
	case isString(n):
	case tag == "!!null":
		return "null"
	case n.Decode(&boolean) == nil:
		return fmt.Sprint(boolean)
	case tag == "!!int" && n.Decode(&integer) == nil:
		return fmt.Sprint(integer)
	case tag == "!!float" && n.Decode(&number) == nil:
		return fmt.Sprintf("%.17g", number)
	}
	return `"` + n.Value
}
