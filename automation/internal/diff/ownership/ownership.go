// Package ownership says which Kustomization applies each object of a build, and so which objects survive pruning.
package ownership

import (
	"strings"
	"sync"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Owners says which Kustomization applies each object of a build.
type Owners struct {
	unbuilt map[string][]string
	// applied returns the build's objects by their IDs, and kustomizations holds those by their references.
	applied        func() Index
	kustomizations map[object.Ref]object.Built
	// earlier holds the objects of the earlier builds by their IDs, if any object is unbuilt.
	earlier map[string]object.Built
}

// Of returns the owners in a build. earlier are the builds that may have written what the cluster runs.
func Of(built diff.Result, earlier []diff.Result) Owners {
	o := Owners{unbuilt: built.Unbuilt, kustomizations: map[object.Ref]object.Built{}, earlier: map[string]object.Built{}}
	o.applied = sync.OnceValue(func() Index { return newIndex(built.Objects, IDOf) })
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
			o.earlier[IDOf(b.Manifest)] = b
		}
	}
	return o
}

// IDOf is object.IDOf, without a namespace that a manifest gives to a kind that is known to have none.
func IDOf(o *object.Manifest) string {
	if ref := object.RefOf(o); ref.Namespace == "" || !object.IsWellKnownClusterScoped(ref.Kind) || !object.IsBuiltIn(o.GroupVersionKind().Group) {
		return object.IDOf(o)
	}
	return object.ID(o.GroupVersionKind().Group, object.Ref{Kind: o.GetKind(), Name: o.GetName()})
}

// IsApplied reports whether any Kustomization of the build applies an object.
func (o Owners) IsApplied(m *object.Manifest) bool { return len(o.applied()[IDOf(m)]) > 0 }

// Keeps reports whether an object in the inventory of the Kustomization from survives its pruning. cause is the one whose
// reconciliation triggers that, and isDeleted says that from is deleted itself. An object that moves to another Kustomization
// survives only if that one is certain to take it over first. If it is not certain, movesTo is that Kustomization's name.
func (o Owners) Keeps(entry, from, cause *object.Manifest, isDeleted bool) (isKept bool, movesTo string) {
	id := IDOf(entry)
	for _, pattern := range o.unbuilt[object.NameOf(from)] {
		was, wasBuilt := o.earlier[id]
		// The object may be one that is still in the folder, but could not be built.
		match := FirstMatch([]string{pattern}, entry)
		if match == object.NameOf(entry) || match != "" && (!wasBuilt || was.MaskedName != "") {
			return true, ""
		}
	}
	for _, b := range o.applied()[id] {
		staysWithOwner := object.RefOf(b.By) == object.RefOf(from)
		isTakenOver := !staysWithOwner && !object.SkipsUpdate(b.Manifest, b.Manifest) && o.comesAfter(cause, b.By)
		switch {
		case staysWithOwner && !isDeleted, isTakenOver:
			return true, ""
		case !object.Has(b.Manifest, object.Excluded) && !b.AwaitsResume:
			movesTo = o.kustomizations[object.RefOf(b.By)].DisplayName()
		}
	}
	return false, movesTo
}

// comesAfter reports whether a Kustomization prunes only after another has applied its objects, because
// they are the same Kustomization or because k depends on the other.
func (o Owners) comesAfter(k, other *object.Manifest) bool {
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

// FirstMatch returns the first masked name that matches an object, or "" if none does.
func FirstMatch(patterns []string, o *object.Manifest) string {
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
