package releases

import (
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// IsObject reports whether a rendered resource is a Kubernetes object.
func IsObject(r stacks.Resource) bool { return r.Inputs["kind"] != nil && r.Inputs["metadata"] != nil }

// Objects returns those of some rendered resources that are Kubernetes objects.
func Objects(resources []stacks.Resource) []*object.Manifest {
	var objects []*object.Manifest
	for _, r := range resources {
		if IsObject(r) {
			objects = append(objects, &object.Manifest{Object: r.Inputs})
		}
	}
	return objects
}

// ResourceName returns the name under which a diff shows a rendered resource.
func ResourceName(r stacks.Resource) string {
	if IsObject(r) {
		o := object.Manifest{Object: r.Inputs}
		return object.NameOf(&o)
	}
	return KindOfToken(r.Type) + " " + r.Name
}

// KindOfToken returns the last part of a Pulumi type token, such as Deployment.
func KindOfToken(token string) string { return token[strings.LastIndex(token, ":")+1:] }

// IsRetained reports whether the resource with a ResourceName stays in the cluster when it leaves its stack.
func IsRetained(name string) bool {
	return strings.HasPrefix(name, "Namespace ") || strings.HasPrefix(name, "CustomResourceDefinition ")
}

// CompareResources returns the changes between two lists of rendered resources, whose secrets are masked already.
func CompareResources(before, after []stacks.Resource) []change.Object {
	inputsBefore, inputsAfter := inputsByName(before), inputsByName(after)
	names := slices.AppendSeq(slices.Collect(maps.Keys(inputsBefore)), maps.Keys(inputsAfter))
	slices.Sort(names)

	var changes []change.Object
	for _, name := range slices.Compact(names) {
		changed, differs := object.Compare(name, object.Masks{}, inputsBefore[name], inputsAfter[name])
		if differs && (inputsAfter[name] != nil || !IsRetained(name)) {
			changes = append(changes, changed)
		}
	}
	return changes
}

func inputsByName(resources []stacks.Resource) map[string]map[string]any {
	inputs := map[string]map[string]any{}
	for _, r := range resources {
		inputs[ResourceName(r)] = r.Inputs
	}
	return inputs
}
