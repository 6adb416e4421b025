package live

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// Before it applies an object, Flux takes over the fields that kubectl has set, and so removes those that the manifest
// lacks. That takes two writes, which no dry run can make.

// fieldSet is the fieldsV1 of one or more managers. Its keys are "." for the node itself, "f:NAME" for a field, "k:JSON"
// for the item of a list that has those keys, and "v:JSON" for the item of that value.
type fieldSet map[string]fieldSet

func (s fieldSet) add(other fieldSet) {
	for key, children := range other {
		if s[key] == nil {
			s[key] = fieldSet{}
		}
		s[key].add(children)
	}
}

// ownersOf returns the fields that Flux takes over, and those of every other manager.
func ownersOf(o *object.Manifest) (kubectl, others fieldSet) {
	kubectl, others = fieldSet{}, fieldSet{}
	for _, entry := range o.GetManagedFields() {
		var fields fieldSet
		encoded, _ := json.Marshal(entry.FieldsV1)
		_ = json.Unmarshal(encoded, &fields) // the API server wrote it
		isKubectl := strings.HasPrefix(entry.Manager, "kubectl") || entry.Manager == "before-first-apply"
		if isKubectl && entry.Subresource == "" {
			kubectl.add(fields)
		} else {
			others.add(fields)
		}
	}
	return kubectl, others
}

// withoutKubectlFields takes the result of a dry run, and removes the fields that only kubectl owns. A second dry run
// then gives those of them that have defaults their values again.
func withoutKubectlFields(ctx context.Context, api dynamic.ResourceInterface, applied *object.Manifest) (*object.Manifest, error) {
	kubectl, others := ownersOf(applied)
	stripped := applied.DeepCopy()
	removeFields(stripped.Object, kubectl, others)
	if reflect.DeepEqual(stripped.Object, applied.Object) {
		return applied, nil
	}
	return api.Update(ctx, stripped, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
}

// removeFields changes a node in place, and returns it.
func removeFields(node any, owned, others fieldSet) any {
	isRemoved := func(key string) bool {
		ownsWhole := owned[key] != nil && (len(owned[key]) == 0 || owned[key]["."] != nil)
		return ownsWhole && others[key] == nil
	}
	switch node := node.(type) {
	case map[string]any:
		for name, child := range node {
			key := "f:" + name
			if isRemoved(key) {
				delete(node, name)
			} else if len(owned[key]) > 0 {
				node[name] = removeFields(child, owned[key], others[key])
			}
		}
	case []any:
		node = slices.DeleteFunc(node, func(item any) bool { return isRemoved(keyOf(item, owned)) })
		for _, item := range node {
			key := keyOf(item, owned)
			removeFields(item, owned[key], others[key])
		}
		return node
	}
	return node
}

// keyOf returns the key that a set has for an item of a list, or "".
func keyOf(item any, set fieldSet) string {
	encoded, _ := json.Marshal(item)
	if key := "v:" + string(encoded); set[key] != nil {
		return key
	}
	var fields map[string]any
	_ = json.Unmarshal(encoded, &fields) // this gives its numbers the same type as the key's
	for key := range set {
		var identity map[string]any
		if json.Unmarshal([]byte(strings.TrimPrefix(key, "k:")), &identity) != nil {
			continue
		}
		matches := true
		for name, value := range identity {
			matches = matches && reflect.DeepEqual(fields[name], value)
		}
		if matches {
			return key
		}
	}
	return ""
}
