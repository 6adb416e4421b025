package managedfields

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Server-side apply sets the fields of the manifest, and removes those that the manager owned and the manifest lacks.
// An object's managedFields show what Flux owns, and where the server merges rather than replaces. So they can prove,
// without the kind's schema, that applying changes nothing. Whatever they leave open counts as a change.

// MergeChangesNothing reports whether it is certain that merging a normalized manifest, as Flux does, leaves an object
// as it is. If so, it also returns when Flux last changed the object.
func MergeChangesNothing(desired, live *object.Manifest) (applied time.Time, isCertain bool) {
	var flux *manager
	for _, m := range managersOf(live) {
		isFlux := m.name == fluxapi.KustomizeFieldManager && m.subresource == ""
		switch {
		case m.isKubectl(), isFlux && m.operation != string(metav1.ManagedFieldsOperationApply):
			return time.Time{}, false
		case isFlux:
			flux = &m
		}
	}
	if flux == nil || flux.apiVersion != desired.GetAPIVersion() {
		return time.Time{}, false
	}
	if object.IsCRD(desired) {
		desired = desired.DeepCopy()
		utils.RemoveCABundleFromCRD(desired)
	}
	m := merge{isBuiltIn: object.IsBuiltIn(desired.GroupVersionKind().Group), isService: object.IsCore(desired, "Service")}
	return flux.time, m.keepsMap(desired.Object, live.Object, flux.fields)
}

// merge holds what the proof knows of a kind.
type merge struct{ isBuiltIn, isService bool }

// mergedStructs are fields of built-in kinds that normalizing sets to {}, and that the server merges and fills with defaults.
var mergedStructs = []string{"spec", "strategy", "updateStrategy"}

// keeps reports whether merging leaves a node as it is. owned is the node's part of Flux's fields.
func (m merge) keeps(desired, live any, owned fieldSet) bool {
	if reflect.DeepEqual(desired, live) {
		return true
	}
	// Only fields that are owned one by one show that the server does not replace the node as a whole.
	if len(owned) == 0 || len(owned) == 1 && owned["."] != nil {
		return false
	}
	switch desired := desired.(type) {
	case map[string]any:
		live, isMap := live.(map[string]any)
		return isMap && m.keepsMap(desired, live, owned)
	case []any:
		live, isList := live.([]any)
		return isList && m.keepsList(desired, live, owned)
	default:
		return false
	}
}

func (m merge) keepsMap(desired, live map[string]any, owned fieldSet) bool {
	for key := range owned {
		name, isField := strings.CutPrefix(key, "f:")
		if isField && desired[name] == nil && live[name] != nil {
			return false
		}
	}
	for name, value := range desired {
		if !m.keepsField(name, value, live, owned.child("f:"+name)) {
			return false
		}
	}
	return true
}

func (m merge) keepsField(name string, desired any, parent map[string]any, owned fieldSet) bool {
	fields, isMap := desired.(map[string]any)
	switch {
	case name == "creationTimestamp" && desired == nil && owned == nil: // normalizing adds it, and the server ignores it
		return true
	case desired == nil && owned == nil: // Flux has never applied it, so the schema may have no such field
		return false
	case m.isBuiltIn && isMap && len(fields) == 0 && slices.Contains(mergedStructs, name):
		return len(owned) == 0 && parent[name] != nil
	case m.isService && name == "targetPort" && desired == int64(0): // normalizing adds it, and the server makes it the port
		return parent[name] == parent["port"]
	default:
		return m.keeps(desired, parent[name], owned)
	}
}

// keepsList requires the same items in the same order, because applying may reorder a list that has those of others.
func (m merge) keepsList(desired, live []any, owned fieldSet) bool {
	if len(desired) != len(live) {
		return false
	}
	seen := map[string]bool{}
	for i, item := range live {
		key := owned.keyOf(item)
		if key == "" || seen[key] || !m.keeps(desired[i], item, owned.child(key)) {
			return false
		}
		seen[key] = true
	}
	return true
}
