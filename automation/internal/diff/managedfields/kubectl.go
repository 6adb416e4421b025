package managedfields

import (
	"reflect"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// Before it applies an object, Flux takes over the fields that kubectl has set, and so removes those that the manifest
// lacks. That takes two writes, which no dry run can make.

// ownersOf returns the fields that Flux takes over, and those of every other manager.
func ownersOf(o *object.Manifest) (kubectl, others fieldSet) {
	kubectl, others = fieldSet{}, fieldSet{}
	for _, m := range managersOf(o) {
		if m.isKubectl() {
			kubectl.add(m.fields)
		} else {
			others.add(m.fields)
		}
	}
	return kubectl, others
}

// WithoutKubectl returns an object without the fields that only kubectl owns, or the object itself if it has none.
func WithoutKubectl(o *object.Manifest) *object.Manifest {
	if !slices.ContainsFunc(managersOf(o), manager.isKubectl) {
		return o
	}
	kubectl, others := ownersOf(o)
	stripped := o.DeepCopy()
	removeFields(stripped.Object, kubectl, others)
	if reflect.DeepEqual(stripped.Object, o.Object) {
		return o
	}
	return stripped
}

// removeFields changes a node in place, and returns it.
func removeFields(node any, owned, others fieldSet) any {
	isRemoved := func(key string) bool {
		ownsWhole := owned[key] != nil && (len(owned.child(key)) == 0 || owned.child(key)["."] != nil)
		return ownsWhole && others[key] == nil
	}
	switch node := node.(type) {
	case map[string]any:
		for name, child := range node {
			key := "f:" + name
			if isRemoved(key) {
				delete(node, name)
			} else if len(owned.child(key)) > 0 {
				node[name] = removeFields(child, owned.child(key), others.child(key))
			}
		}
	case []any:
		node = slices.DeleteFunc(node, func(item any) bool { return isRemoved(owned.keyOf(item)) })
		for _, item := range node {
			key := owned.keyOf(item)
			removeFields(item, owned.child(key), others.child(key))
		}
		return node
	}
	return node
}
