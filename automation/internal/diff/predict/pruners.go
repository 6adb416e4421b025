package predict

import (
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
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
