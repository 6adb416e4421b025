package diff

import (
	"cmp"
	"slices"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// pruner is a Kustomization from whose inventory Flux will prune objects.
type pruner struct {
	*Object
	// cause is the Kustomization whose reconciliation triggers the pruning: this one, or the one that deletes it.
	cause *Object
}

// pruners returns the Kustomizations that prune the objects removed from their folders, and fluxfleet's
// own Kustomizations that are deleted together with their workloads. A nested one also counts if it used
// to prune, since it may apply the new revision before its parent has turned its pruning off.
func (r Result) pruners(earlier ...Result) (all []pruner) {
	isIn := func(list []*Object, k *Object) bool {
		return slices.ContainsFunc(list, func(other *Object) bool { return nameOf(other) == nameOf(k) })
	}
	usedToPrune := map[string]bool{}
	for _, result := range earlier {
		for _, k := range result.Kustomizations {
			usedToPrune[nameOf(k)] = usedToPrune[nameOf(k)] || specOf(k).Prune
		}
	}
	for _, k := range r.Kustomizations {
		isNested := !isIn(r.Roots, k)
		if specOf(k).Prune || (isNested && usedToPrune[nameOf(k)]) {
			all = append(all, pruner{k, k})
		}
	}
	for _, result := range earlier {
		for _, k := range result.Roots {
			if !isIn(r.Roots, k) && deletesItsWorkloads(k) {
				all = append(all, pruner{k, k})
			}
		}
	}
	return all
}

// ownership says which Kustomization applies each object of a build.
type ownership struct {
	result Result
	// owners and kustomizations are keyed by Name.
	owners         map[string][]*Object
	kustomizations map[string]Built
	// wasBuilt holds the Names in an earlier build that needed no mask.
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
			o.wasBuilt[nameOf(b.Object)] = b.maskedName == ""
		}
	}
	return o
}

// keeps reports whether an object in a pruner's inventory survives the pruning. An object that moves to
// another Kustomization survives only if that one is certain to apply it first. If it is not certain,
// movesTo is that Kustomization's name.
func (o ownership) keeps(object *Object, from pruner) (isKept bool, movesTo string) {
	name := nameOf(object)
	for _, pattern := range o.result.unbuilt[nameOf(from.Object)] {
		// The object may be one that is still in the folder, but could not be built.
		match := firstMatch([]string{pattern}, object)
		if match == name || (match != "" && !o.wasBuilt[name]) {
			return true, ""
		}
	}
	for _, owner := range o.owners[name] {
		if nameOf(owner) == nameOf(from.Object) || o.comesAfter(from.cause, owner) {
			return true, ""
		}
		movesTo = o.kustomizations[nameOf(owner)].displayName()
	}
	return false, movesTo
}

// comesAfter reports whether a Kustomization prunes only after another has applied its objects, because
// they are the same Kustomization or because k depends on the other.
func (o ownership) comesAfter(k, other *Object) bool {
	seen := map[string]bool{}
	for queue := []*Object{k}; len(queue) > 0; queue = queue[1:] {
		if nameOf(queue[0]) == nameOf(other) {
			return true
		}
		for _, need := range specOf(queue[0]).DependsOn {
			name := Name(fluxapi.Kustomization, cmp.Or(need.Namespace, queue[0].GetNamespace()), need.Name)
			if next, exists := o.kustomizations[name]; exists && !seen[name] {
				seen[name] = true
				queue = append(queue, next.Object)
			}
		}
	}
	return false
}
