// Package managedfields reads who owns each field of a live object, and derives from that what Flux's apply would do.
package managedfields

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

// manager is an entry of an object's managedFields.
type manager struct {
	name, operation, apiVersion, subresource string
	// time is when it last changed the object.
	time   time.Time
	fields fieldSet
}

// managersOf reads an object's managedFields. Unlike GetManagedFields, it does not copy them.
func managersOf(o *object.Manifest) []manager {
	field, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "managedFields")
	entries, _ := field.([]any)
	managers := make([]manager, len(entries))
	for i, item := range entries {
		entry, _ := item.(map[string]any)
		text := func(key string) string {
			value, _ := entry[key].(string)
			return value
		}
		managers[i] = manager{name: text("manager"), operation: text("operation"), apiVersion: text("apiVersion"), subresource: text("subresource")}
		managers[i].time, _ = time.Parse(time.RFC3339, text("time"))
		managers[i].fields, _ = entry["fieldsV1"].(map[string]any)
	}
	return managers
}

// LastChange returns when any manager last changed an object, apart from its status. It is zero if that is not recorded.
func LastChange(o *object.Manifest) time.Time {
	var last time.Time
	for _, m := range managersOf(o) {
		if m.subresource == "" && m.time.After(last) {
			last = m.time
		}
	}
	return last
}

// isKubectl reports whether Flux takes the manager's fields over.
func (m manager) isKubectl() bool {
	return m.subresource == "" && (strings.HasPrefix(m.name, "kubectl") || m.name == "before-first-apply")
}

// fieldSet is a node of the fieldsV1 of one or more managers. Its keys are "." for the node itself, "f:NAME" for a field,
// "k:JSON" for the item of a list that has those keys, and "v:JSON" for the item of that value.
type fieldSet map[string]any

// child returns the node under a key. It is nil if there is none, and empty for a leaf.
func (s fieldSet) child(key string) fieldSet {
	child, _ := s[key].(map[string]any)
	return child
}

func (s fieldSet) add(other fieldSet) {
	for key := range other {
		if s[key] == nil {
			s[key] = map[string]any{}
		}
		s.child(key).add(other.child(key))
	}
}

// keyOf returns the key that the set has for an item of a list, or "".
func (s fieldSet) keyOf(item any) string {
	fields, isMap := item.(map[string]any)
	if !isMap {
		encoded, _ := json.Marshal(item)
		if key := "v:" + string(encoded); s[key] != nil {
			return key
		}
		return ""
	}
	for key := range s {
		var identity map[string]any
		if utiljson.Unmarshal([]byte(strings.TrimPrefix(key, "k:")), &identity) != nil {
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
