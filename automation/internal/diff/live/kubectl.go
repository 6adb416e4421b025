package live

import (
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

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

// withoutKubectlFields takes the result of a dry run, and removes the fields that only kubectl owns. A second dry run
// then gives those of them that have defaults their values again.
func (c *Cluster) withoutKubectlFields(ctx context.Context, api dynamic.ResourceInterface, applied *object.Manifest) (*object.Manifest, error) {
	if !slices.ContainsFunc(managersOf(applied), manager.isKubectl) {
		return applied, nil
	}
	kubectl, others := ownersOf(applied)
	stripped := applied.DeepCopy()
	removeFields(stripped.Object, kubectl, others)
	if reflect.DeepEqual(stripped.Object, applied.Object) {
		return applied, nil
	}
	return attempt(&c.overload, dryRunOf(applied), func() (*object.Manifest, error) {
		return api.Update(ctx, stripped, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	})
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
