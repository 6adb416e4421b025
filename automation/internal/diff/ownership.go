package diff

import (
	"cmp"
	"slices"
)

// pruner is a Kustomization whose inventory Flux will collect garbage from.
type pruner struct {
	*Object
	// cause is the Kustomization whose reconcile leads to that: itself, or the one that deletes it.
	cause *Object
}

// pruners returns the Kustomizations that prune what has left their folder, and those of our own that go
// with their workloads. A nested one may apply the new revision before its parent has turned pruning off.
func (r Result) pruners(earlier ...Result) (all []pruner) {
	isIn := func(list []*Object, k *Object) bool {
		return slices.ContainsFunc(list, func(other *Object) bool { return nameOf(other) == nameOf(k) })
	}
	pruned := map[string]bool{}
	for _, result := range earlier {
		for _, k := range result.Kustomizations {
			pruned[nameOf(k)] = pruned[nameOf(k)] || specOf(k).Prune
		}
	}
	for _, k := range r.Kustomizations {
		if specOf(k).Prune || pruned[nameOf(k)] && !isIn(r.Roots, k) {
			all = append(all, pruner{k, k})
		}
	}
	for _, result := range earlier {
		for _, k := range result.Roots {
			if !isIn(r.Roots, k) && takesItsWorkloads(k) {
				all = append(all, pruner{k, k})
			}
		}
	}
	return all
}

// ownership says which Kustomization applies each object of a build.
type ownership struct {
	result Result
	// owners and kustomizations are by Name.
	owners         map[string][]*Object
	kustomizations map[string]Built
	// wasBuilt holds the Names that an earlier build had in the clear.
	wasBuilt map[string]bool
}

func newOwnership(r Result, earlier ...Result) ownership {
	o := ownership{result: r, owners: map[string][]*Object{}, kustomizations: map[string]Built{}, wasBuilt: map[string]bool{}}
	for _, k := range r.Roots {
		o.kustomizations[nameOf(k)] = Built{Object: k}
	}
	for _, b := range r.Objects {
		// A manifest may give a namespace to a kind that has none.
		for _, name := range []string{nameOf(b.Object), Name(b.GetKind(), "", b.GetName())} {
			o.owners[name] = append(o.owners[name], b.By)
		}
		if isKustomization(b.Object) {
			o.kustomizations[nameOf(b.Object)] = b
		}
	}
	for _, result := range earlier {
		for _, b := range result.Objects {
			o.wasBuilt[nameOf(b.Object)] = b.shown == ""
		}
	}
	return o
}

// fate says what becomes of an object in a pruner's inventory. One that moves to another Kustomization is
// kept only if that one is sure to apply it first. Otherwise movesTo names that one.
func (o ownership) fate(object *Object, from pruner) (isKept bool, movesTo string) {
	name := nameOf(object)
	for _, pattern := range o.result.unbuilt[nameOf(from.Object)] {
		if fit := matching([]string{pattern}, object); fit == name || fit != "" && !o.wasBuilt[name] {
			return true, ""
		}
	}
	for _, owner := range o.owners[name] {
		if nameOf(owner) == nameOf(from.Object) || o.comesAfter(from.cause, owner) {
			return true, ""
		}
		movesTo = o.kustomizations[nameOf(owner)].name()
	}
	return false, movesTo
}

// comesAfter reports whether a Kustomization prunes only once another has applied: because it is that one, or
// depends on it.
func (o ownership) comesAfter(k, other *Object) bool {
	seen := map[string]bool{}
	for queue := []*Object{k}; len(queue) > 0; queue = queue[1:] {
		if nameOf(queue[0]) == nameOf(other) {
			return true
		}
		for _, need := range specOf(queue[0]).DependsOn {
			name := Name("Kustomization", cmp.Or(need.Namespace, queue[0].GetNamespace()), need.Name)
			if next, exists := o.kustomizations[name]; exists && !seen[name] {
				seen[name], queue = true, append(queue, next.Object)
			}
		}
	}
	return false
}
