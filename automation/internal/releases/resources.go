package releases

import (
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// IsObject reports whether a rendered resource is a Kubernetes object.
func IsObject(r stacks.Resource) bool { return r.Inputs["kind"] != nil && r.Inputs["metadata"] != nil }

// Objects returns those of some rendered resources that are Kubernetes objects.
func Objects(resources []stacks.Resource) []*diff.Object {
	var objects []*diff.Object
	for _, r := range resources {
		if IsObject(r) {
			objects = append(objects, &diff.Object{Object: r.Inputs})
		}
	}
	return objects
}

// ResourceName returns the name under which a diff shows a rendered resource.
func ResourceName(r stacks.Resource) string {
	if IsObject(r) {
		o := diff.Object{Object: r.Inputs}
		return diff.Name(o.GetKind(), o.GetNamespace(), o.GetName())
	}
	return KindOfToken(r.Type) + " " + r.Name
}

// KindOfToken returns the last part of a Pulumi type token, such as Deployment.
func KindOfToken(token string) string { return token[strings.LastIndex(token, ":")+1:] }

// IsRetained reports whether the resource with a ResourceName stays in the cluster when it leaves its stack.
func IsRetained(name string) bool {
	return strings.HasPrefix(name, "Namespace ") || strings.HasPrefix(name, "CustomResourceDefinition ")
}

// CompareResources returns the lines of a diff between two lists of rendered resources.
func CompareResources(before, after []stacks.Resource) []string {
	inputsBefore, inputsAfter := inputsByName(before), inputsByName(after)
	names := slices.AppendSeq(slices.Collect(maps.Keys(inputsBefore)), maps.Keys(inputsAfter))
	slices.Sort(names)

	alreadyMasked := func(text string) string { return text }
	var lines []string
	for _, name := range slices.Compact(names) {
		if inputsAfter[name] != nil || !IsRetained(name) {
			lines = append(lines, diff.Fields(name, inputsBefore[name], inputsAfter[name], alreadyMasked)...)
		}
	}
	return lines
}

func inputsByName(resources []stacks.Resource) map[string]map[string]any {
	inputs := map[string]map[string]any{}
	for _, r := range resources {
		inputs[ResourceName(r)] = r.Inputs
	}
	return inputs
}
