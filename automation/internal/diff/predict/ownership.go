package predict

import (
	"slices"
	"strings"
	"sync"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// pruner is a Kustomization from whose inventory Flux will delete objects.
type pruner struct {
	*object.Manifest
	// cause is the Kustomization whose reconciliation triggers the pruning: this one, or the one that deletes it.
	cause *object.Manifest
	// deleted is set if it is deleted itself, with all that it has applied.
	deleted *Deletion
	// isForeign says that it reads a source that the run does not pin.
	isForeign bool
}

// pruners returns the Kustomizations that prune the objects removed from their folders, and fluxfleet's
// own Kustomizations that are deleted together with their workloads. A nested one also counts if it used
// to prune, since it may apply the new revision before its parent has turned its pruning off.
func (p *predictor) pruners() (all []pruner) {
	usedToPrune := map[object.Ref]bool{}
	for _, build := range p.Earlier {
		for _, k := range build.Kustomizations {
			usedToPrune[object.RefOf(k.Manifest)] = usedToPrune[object.RefOf(k.Manifest)] || object.KustomizationSpecOf(k.Manifest).Prune
		}
	}
	for _, k := range p.Built.Kustomizations {
		isNested := k.By != nil && k.Origin == object.Pinned
		if object.KustomizationSpecOf(k.Manifest).Prune || isNested && usedToPrune[object.RefOf(k.Manifest)] {
			all = append(all, pruner{Manifest: k.Manifest, cause: k.Manifest, isForeign: k.Origin == object.Followed})
		}
	}
	for _, build := range p.Earlier {
		for _, k := range build.Roots() {
			stays := slices.ContainsFunc(p.Built.Roots(), func(root *object.Manifest) bool { return object.RefOf(root) == object.RefOf(k) })
			if !stays && object.DeletesItsWorkloads(k) {
				all = append(all, pruner{Manifest: k, cause: k, deleted: &Deletion{DisplayName: object.NameOf(k)}})
			}
		}
	}
	return all
}

// ownership says which Kustomization applies each object of a build.
type ownership struct {
	unbuilt map[string][]string
	// applied returns the build's objects by their IDs, and kustomizations holds those by their references.
	applied        func() objectIndex
	kustomizations map[object.Ref]object.Built
	// earlier holds the objects of the earlier builds by their IDs, if any object is unbuilt.
	earlier map[string]object.Built
}

func newOwnership(built diff.Result, earlier []diff.Result) ownership {
	o := ownership{unbuilt: built.Unbuilt, kustomizations: map[object.Ref]object.Built{}, earlier: map[string]object.Built{}}
	o.applied = sync.OnceValue(func() objectIndex { return newObjectIndex(built.Objects, idOf) })
	for _, k := range built.Roots() {
		o.kustomizations[object.RefOf(k)] = object.Built{Manifest: k}
	}
	for _, k := range built.Kustomizations {
		o.kustomizations[object.RefOf(k.Manifest)] = k
	}
	if len(built.Unbuilt) == 0 {
		return o
	}
	for _, build := range earlier {
		for _, b := range build.Objects {
			o.earlier[idOf(b.Manifest)] = b
		}
	}
	return o
}

// idOf is object.IDOf, without a namespace that a manifest gives to a kind that is known to have none.
func idOf(o *object.Manifest) string {
	if ref := object.RefOf(o); ref.Namespace == "" || !object.IsWellKnownClusterScoped(ref.Kind) || !live.IsBuiltIn(o.GroupVersionKind().Group) {
		return object.IDOf(o)
	}
	return object.ID(o.GroupVersionKind().Group, object.Ref{Kind: o.GetKind(), Name: o.GetName()})
}

// keeps reports whether an object in a pruner's inventory survives the pruning. An object that moves to
// another Kustomization survives only if that one is certain to take it over first. If it is not certain,
// movesTo is that Kustomization's name.
func (o ownership) keeps(entry *object.Manifest, from pruner) (isKept bool, movesTo string) {
	id := idOf(entry)
	for _, pattern := range o.unbuilt[object.NameOf(from.Manifest)] {
		was, wasBuilt := o.earlier[id]
		// The object may be one that is still in the folder, but could not be built.
		match := firstMatch([]string{pattern}, entry)
		if match == object.NameOf(entry) || match != "" && (!wasBuilt || was.MaskedName != "") {
			return true, ""
		}
	}
	for _, b := range o.applied()[id] {
		staysWithOwner := object.RefOf(b.By) == object.RefOf(from.Manifest)
		isTakenOver := !staysWithOwner && !object.SkipsUpdate(b.Manifest, b.Manifest) && o.comesAfter(from.cause, b.By)
		switch {
		case staysWithOwner && from.deleted == nil, isTakenOver:
			return true, ""
		case !object.Has(b.Manifest, object.Excluded) && !b.AwaitsResume:
			movesTo = o.kustomizations[object.RefOf(b.By)].DisplayName()
		}
	}
	return false, movesTo
}

// comesAfter reports whether a Kustomization prunes only after another has applied its objects, because
// they are the same Kustomization or because k depends on the other.
func (o ownership) comesAfter(k, other *object.Manifest) bool {
	seen := map[object.Ref]bool{}
	for queue := []*object.Manifest{k}; len(queue) > 0; queue = queue[1:] {
		if object.RefOf(queue[0]) == object.RefOf(other) {
			return true
		}
		for _, ref := range object.DependenciesOf(queue[0]) {
			if next, exists := o.kustomizations[ref]; exists && !seen[ref] {
				seen[ref] = true
				queue = append(queue, next.Manifest)
			}
		}
	}
	return false
}

// firstMatch returns the first masked name that matches an object, or "" if none does.
func firstMatch(patterns []string, o *object.Manifest) string {
	for _, pattern := range patterns {
		kind, name, _ := strings.Cut(pattern, " ")
		if o.GetNamespace() == "" {
			name = name[strings.LastIndex(name, "/")+1:]
		}
		if redact.Matches(kind+" "+name, object.NameOf(o)) {
			return kind + " " + name
		}
	}
	return ""
}
