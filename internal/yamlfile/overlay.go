package yamlfile

import (
	"reflect"

	"go.yaml.in/yaml/v3"
)

// ReferenceKey marks a map as a reference to a value stored elsewhere, in places where maps are otherwise
// free-form data.
const ReferenceKey = "$ref"

// Overlay merges a layer into a base and returns the result. Both trees describe a value of type t, and
// neither is modified. The result may share nodes with them.
//
// Maps are merged key by key: the layer's value overrides the base's, and a null in the layer removes the key.
// Any other value is replaced as a whole, and so are the alternatives of a choice (see Field). Below a field
// tagged `data:"true"`, maps are merged at every depth, except for references.
func Overlay(t reflect.Type, base, layer *yaml.Node) *yaml.Node {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if IsNull(layer) {
		return base
	}
	isMap := t.Kind() == reflect.Struct || t.Kind() == reflect.Map
	if !isMap || layer.Kind != yaml.MappingNode || Get(layer, ReferenceKey) != nil {
		return layer
	}
	if Get(base, ReferenceKey) != nil {
		base = nil
	}
	if base == nil && !containsNull(layer) {
		return layer
	}

	inLayer := map[string]bool{}
	for key := range Pairs(layer) {
		inLayer[key.Value] = true
	}
	merged := *layer
	merged.Content = nil
	overridden := map[string]*yaml.Node{}
	for key, value := range Pairs(base) {
		if inLayer[key.Value] {
			overridden[key.Value] = value
		} else if !isReplacedAlternative(t, key.Value, layer) {
			merged.Content = append(merged.Content, key, value)
		}
	}
	for key, value := range Pairs(layer) {
		inner, known := childType(t, key.Value)
		switch {
		case !known:
			merged.Content = append(merged.Content, key, value) // for Decode to report
		case !IsNull(value):
			merged.Content = append(merged.Content, key, Overlay(inner, overridden[key.Value], value))
		}
	}
	return &merged
}

func containsNull(n *yaml.Node) bool {
	for _, value := range Pairs(n) {
		if IsNull(value) || value.Kind == yaml.MappingNode && containsNull(value) {
			return true
		}
	}
	return false
}

// data is the type that Overlay assumes for free-form values: maps at every depth.
type data map[string]data

var dataType = reflect.TypeFor[data]()

// childType returns the type of the value under a key of t, and whether t has that key.
func childType(t reflect.Type, key string) (reflect.Type, bool) {
	if t.Kind() == reflect.Map {
		return t.Elem(), true
	}
	f, known := field(t, key)
	if f.Tag.Get("data") == "true" {
		return dataType, true
	}
	return f.Type, known
}

// isReplacedAlternative reports whether key belongs to a choice for which the layer sets a different alternative.
func isReplacedAlternative(t reflect.Type, key string, layer *yaml.Node) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	old, _ := field(t, key)
	for key, value := range Pairs(layer) {
		chosen, _ := field(t, key.Value)
		sameChoice := old.choice != "" && chosen.choice == old.choice
		if sameChoice && chosen.alternative != old.alternative && !IsNull(value) {
			return true
		}
	}
	return false
}
