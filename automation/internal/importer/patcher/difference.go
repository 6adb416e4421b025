package patcher

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// Between returns the patch that turns an object of the release into the running one. If running is
// nil, the patch deletes the object. differs is false if no patch is needed.
func Between(released, running *manifest.Object) (patch gitops.Patch, differs bool) {
	target := &gitops.Target{Kind: released.GetKind(), Name: regexp.QuoteMeta(released.GetName())}
	if running == nil {
		removal := map[string]any{"$patch": "delete", "apiVersion": released.GetAPIVersion(), "kind": released.GetKind(), "metadata": map[string]any{"name": released.GetName()}}
		return New(target, removal), true
	}
	operations := difference("", released.Object, withoutGeneratorDifferences(running, released).Object)
	return New(target, operations), len(operations) > 0
}

// ForAll returns the patch that adds the labels and annotations in metadata to every object. It returns
// no patch if metadata is empty.
func ForAll(metadata map[string]any) []gitops.Patch {
	if len(metadata) == 0 {
		return nil
	}
	metadata["name"] = "all"
	return []gitops.Patch{New(&gitops.Target{Name: ".*"}, map[string]any{"apiVersion": "v1", "kind": "All", "metadata": metadata})}
}

// AddedToAll returns the labels and annotations that every running object has and its counterpart in the
// release lacks.
func AddedToAll(released, running []*manifest.Object) map[string]any {
	metadata := map[string]any{}
	for field, entriesOf := range map[string]func(*manifest.Object) map[string]string{"labels": (*manifest.Object).GetLabels, "annotations": (*manifest.Object).GetAnnotations} {
		var common map[string]string
		for i, o := range released {
			var entries map[string]string
			counterpart := manifest.Find(running, o)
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

// New returns a patch whose text is content, encoded as YAML.
func New(target *gitops.Target, content any) gitops.Patch {
	text, _ := yaml.Marshal(content) // content holds only JSON types
	return gitops.Patch{Target: target, Patch: string(text)}
}

// withoutGeneratorDifferences returns a running controller without two differences that come from the version
// of Flux's generator, not from the user. Newer versions also label the pods, and write the namespace in
// an address as a variable.
func withoutGeneratorDifferences(running, released *manifest.Object) *manifest.Object {
	if !manifest.IsController(running) {
		return running
	}
	running = running.DeepCopy()
	podLabels := []string{"spec", "template", "metadata", "labels"}
	releasedLabels, _, _ := unstructured.NestedStringMap(released.Object, podLabels...)
	labels, _, _ := unstructured.NestedStringMap(running.Object, podLabels...)
	for _, key := range []string{manifest.InstanceLabel, manifest.PartOfLabel, manifest.VersionLabel} {
		if labels != nil && labels[key] == "" && releasedLabels[key] != "" {
			_ = unstructured.SetNestedField(running.Object, releasedLabels[key], append(podLabels, key)...) // the map is there
		}
	}
	args, _ := manifest.FirstContainer(running)["args"].([]any)
	for _, releasedArg := range manifest.PodOf(released).Args() {
		i := slices.Index(args, any(strings.ReplaceAll(releasedArg, "$(RUNTIME_NAMESPACE)", released.GetNamespace())))
		if i >= 0 {
			args[i] = releasedArg
		}
	}
	return running
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// difference returns the operations that turn one value into another. They change as little as possible,
// so that they still apply to a later release.
func difference(pointer string, from, to any) []Operation {
	fromMap, fromIsMap := from.(map[string]any)
	toMap, toIsMap := to.(map[string]any)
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
		return []Operation{{"replace", pointer, to}}
	}
}

// mapDifference treats a null as a missing key, as Kubernetes does.
func mapDifference(pointer string, from, to map[string]any) []Operation {
	keys := slices.Concat(slices.Collect(maps.Keys(from)), slices.Collect(maps.Keys(to)))
	slices.Sort(keys)
	var operations []Operation
	for _, key := range slices.Compact(keys) {
		at := pointer + "/" + pointerEscapes.Replace(key)
		switch {
		case from[key] == nil && to[key] == nil:
		case from[key] == nil:
			operations = append(operations, Operation{"add", at, to[key]})
		case to[key] == nil:
			operations = append(operations, Operation{Op: "remove", Path: at})
		default:
			operations = append(operations, difference(at, from[key], to[key])...)
		}
	}
	return operations
}

func listDifference(pointer string, from, to []any) []Operation {
	var operations []Operation
	for i, item := range to {
		if i < len(from) {
			operations = append(operations, difference(pointer+"/"+strconv.Itoa(i), from[i], item)...)
		} else {
			operations = append(operations, Operation{"add", pointer + "/-", item})
		}
	}
	for i := len(from) - 1; i >= len(to); i-- {
		operations = append(operations, Operation{Op: "remove", Path: pointer + "/" + strconv.Itoa(i)})
	}
	return operations
}
