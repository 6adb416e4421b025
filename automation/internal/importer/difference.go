package importer

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// patchBetween returns the patch that turns an object of the release into the one that runs, which is nil
// if the object is not to exist.
func patchBetween(ours, running *object) (patch gitops.Patch, differs bool) {
	target := &gitops.Target{Kind: ours.GetKind(), Name: regexp.QuoteMeta(ours.GetName())}
	if running == nil {
		removal := settings{"$patch": "delete", "apiVersion": ours.GetAPIVersion(), "kind": ours.GetKind(), "metadata": settings{"name": ours.GetName()}}
		return newPatch(target, removal), true
	}
	operations := difference("", ours.Object, asOurGeneratorWrites(running, ours).Object)
	return newPatch(target, operations), len(operations) > 0
}

// patchForAll returns the patch that gives every object some labels and annotations, if there are any.
func patchForAll(metadata settings) []gitops.Patch {
	if len(metadata) == 0 {
		return nil
	}
	metadata["name"] = "all"
	return []gitops.Patch{newPatch(&gitops.Target{Name: ".*"}, settings{"apiVersion": "v1", "kind": "All", "metadata": metadata})}
}

// addedToAll returns the labels and annotations that every running object has and its counterpart lacks.
func addedToAll(ours, running []*object) settings {
	metadata := settings{}
	for field, entriesOf := range map[string]func(*object) map[string]string{"labels": (*object).GetLabels, "annotations": (*object).GetAnnotations} {
		var common map[string]string
		for i, o := range ours {
			var entries map[string]string
			counterpart := find(running, o)
			if counterpart != nil {
				entries = entriesOf(counterpart)
			}
			if i == 0 {
				common = entries
			}
			own := entriesOf(o)
			maps.DeleteFunc(common, func(key, value string) bool { return entries[key] != value || own[key] == value })
		}
		if len(common) > 0 {
			metadata[field] = common
		}
	}
	return metadata
}

func newPatch(target *gitops.Target, content any) gitops.Patch {
	text, _ := yaml.Marshal(content) // it is made of what JSON has
	return gitops.Patch{Target: target, Patch: string(text)}
}

// asOurGeneratorWrites removes two differences between versions of Flux's generator, which are no choice of
// the user's: newer ones also label the pods, and write the namespace in an address as a variable.
func asOurGeneratorWrites(running, ours *object) *object {
	if !isController(running) {
		return running
	}
	running = running.DeepCopy()
	podLabels := []string{"spec", "template", "metadata", "labels"}
	ourLabels, _, _ := unstructured.NestedStringMap(ours.Object, podLabels...)
	labels, _, _ := unstructured.NestedStringMap(running.Object, podLabels...)
	for _, key := range []string{instanceLabel, partOfLabel, versionLabel} {
		if labels != nil && labels[key] == "" && ourLabels[key] != "" {
			_ = unstructured.SetNestedField(running.Object, ourLabels[key], append(podLabels, key)...) // the map is there
		}
	}
	args, _ := firstContainer(running)["args"].([]any)
	for _, ourArg := range podOf(ours).args() {
		i := slices.Index(args, any(strings.ReplaceAll(ourArg, "$(RUNTIME_NAMESPACE)", ours.GetNamespace())))
		if i >= 0 {
			args[i] = ourArg
		}
	}
	return running
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// difference returns the operations that turn one value into another. They touch as little as they can,
// so that they still apply to a later release.
func difference(pointer string, from, to any) []operation {
	fromMap, fromIsMap := from.(settings)
	toMap, toIsMap := to.(settings)
	fromList, fromIsList := from.([]any)
	toList, toIsList := to.([]any)
	switch {
	case reflect.DeepEqual(from, to):
		return nil
	case fromIsMap && toIsMap:
		return mapDifference(pointer, fromMap, toMap)
	case fromIsList && toIsList:
		return listDifference(pointer, fromList, toList)
	default:
		return []operation{{"replace", pointer, to}}
	}
}

// mapDifference takes a null for a missing key, as Kubernetes does.
func mapDifference(pointer string, from, to settings) []operation {
	keys := slices.Concat(slices.Collect(maps.Keys(from)), slices.Collect(maps.Keys(to)))
	slices.Sort(keys)
	var operations []operation
	for _, key := range slices.Compact(keys) {
		at := pointer + "/" + pointerEscapes.Replace(key)
		switch {
		case from[key] == nil && to[key] == nil:
		case from[key] == nil:
			operations = append(operations, operation{"add", at, to[key]})
		case to[key] == nil:
			operations = append(operations, operation{Op: "remove", Path: at})
		default:
			operations = append(operations, difference(at, from[key], to[key])...)
		}
	}
	return operations
}

func listDifference(pointer string, from, to []any) []operation {
	var operations []operation
	for i, item := range to {
		if i < len(from) {
			operations = append(operations, difference(pointer+"/"+strconv.Itoa(i), from[i], item)...)
		} else {
			operations = append(operations, operation{"add", pointer + "/-", item})
		}
	}
	for i := len(from) - 1; i >= len(to); i-- {
		operations = append(operations, operation{Op: "remove", Path: pointer + "/" + strconv.Itoa(i)})
	}
	return operations
}
