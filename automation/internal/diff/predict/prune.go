package predict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/helm"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/live"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/ownership"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// sweep finds what is deleted, and then what each deletion takes along.
type sweep struct {
	*predictor
	owners ownership.Owners
	// found holds the objects of p.result.Deletions.
	found []object.Built
	seen  map[string]bool
}

func (p *predictor) findDeletions(ctx context.Context) error {
	s := &sweep{predictor: p, owners: ownership.Of(p.Built, p.Earlier), seen: map[string]bool{}}
	for _, from := range p.pruners() {
		p.failIfUnable(s.prune(ctx, from))
	}
	s.addRecreated()
	s.addRemovedByHelm(ctx)
	if p.Live == nil {
		s.addRenamedByRotation()
	}
	// What Flux deletes by name comes first, so that it is not taken for part of a Namespace.
	for _, cascade := range []func(context.Context, int) error{s.cascadeToApplied, s.cascadeToAll} {
		for i := 0; i < len(s.found); i++ {
			p.failIfUnable(cascade(ctx, i))
		}
	}
	return nil
}

// add records a deletion once.
func (s *sweep) add(b object.Built, d Deletion, cause *object.Manifest) {
	if !s.seen[ownership.IDOf(b.Manifest)] {
		s.seen[ownership.IDOf(b.Manifest)] = true
		d.cause = cause
		s.found = append(s.found, b)
		s.result.Deletions = append(s.result.Deletions, d)
	}
}

// masked returns a live object with a mask in its name, if a build or the run record says that it needs one.
func (p *predictor) masked(o *object.Manifest) object.Built {
	b := object.Built{Manifest: o}
	if name := ownership.FirstMatch(p.secretNames, o); strings.Contains(name, redact.Masked) {
		b.MaskedName = name
	}
	return b
}

// prune adds the objects of a Kustomization that the build no longer has.
func (s *sweep) prune(ctx context.Context, from pruner) error {
	entries, err := s.inventoryOf(ctx, from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		isKept, movesTo := s.owners.Keeps(entry.Manifest, from.Manifest, from.cause, from.deleted != nil)
		if isKept || s.seen[ownership.IDOf(entry.Manifest)] {
			continue
		}
		existing, isPruned := s.asPruned(ctx, entry, from)
		if !isPruned {
			continue
		}
		d := deletionOf(existing)
		d.ComesBack = movesTo != ""
		switch {
		case from.deleted != nil && (movesTo == "" || from.deleted.ComesBack):
			d.reason = "with " + from.deleted.DisplayName
			d.MovesTo = from.deleted.MovesTo
		case movesTo != "":
			d.MovesTo = movesTo
			d.reason = "unless " + movesTo + " takes it over before it is pruned"
		case from.isForeign && existing.MaskedName == "" && s.goesWithoutRun(entry.Manifest, from.Manifest):
			d.isImplied = true
			d.reason = "already removed from a source that the run does not pin"
		}
		s.add(existing, d, from.cause)
	}
	return nil
}

// goesWithoutRun reports whether it is certain that a Kustomization would prune an object even if there were no run.
func (s *sweep) goesWithoutRun(o, k *object.Manifest) bool {
	build := s.withoutRun()
	prunes := slices.ContainsFunc(build.Kustomizations, func(same object.Built) bool {
		return object.RefOf(same.Manifest) == object.RefOf(k) && object.KustomizationSpecOf(same.Manifest).Prune
	})
	stays := slices.ContainsFunc(build.Objects, func(b object.Built) bool { return ownership.IDOf(b.Manifest) == ownership.IDOf(o) })
	return prunes && !stays && len(build.Unbuilt[object.NameOf(k)]) == 0
}

// inventoryOf returns what a Kustomization has applied. Without live objects, that is what the earlier builds have,
// less some that it certainly keeps.
func (s *sweep) inventoryOf(ctx context.Context, k pruner) ([]object.Built, error) {
	var entries []object.Built
	if s.Live != nil {
		existing, err := s.Live.Get(ctx, k.Manifest)
		if errors.Is(err, object.ErrAbsent) {
			return nil, nil
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", s.masked(k.Manifest).DisplayName(), err)
		}
		for _, entry := range live.Inventory(existing) {
			entries = append(entries, object.Built{Manifest: entry})
		}
		return entries, nil
	}
	stays := s.staysWith(k)
	for _, build := range s.Earlier {
		for _, b := range build.Objects {
			if !stays(b.Manifest) && object.RefOf(b.By) == object.RefOf(k.Manifest) {
				entries = append(entries, b)
			}
		}
	}
	return entries, nil
}

// staysWith returns a quick test for most of the objects that a Kustomization still applies, on a cluster that cannot be read.
func (s *sweep) staysWith(k pruner) func(*object.Manifest) bool {
	manifests := make(map[*object.Manifest]bool, len(s.Built.Objects)/max(1, len(s.Built.Kustomizations)))
	for _, b := range s.Built.Objects {
		if b.By == k.Manifest {
			manifests[b.Manifest] = true
		}
	}
	ids := map[string]bool{}
	for _, a := range s.applies {
		if a.By == k.Manifest {
			ids[object.IDOf(a.Manifest)] = true
		}
	}
	return func(o *object.Manifest) bool { return k.deleted == nil && (manifests[o] || ids[object.IDOf(o)]) }
}

// asPruned returns an entry of an inventory as the cluster has it, and whether Flux may delete it.
func (s *sweep) asPruned(ctx context.Context, entry object.Built, from pruner) (object.Built, bool) {
	if s.Live == nil {
		return entry, !object.IsExemptFromPruning(entry.Manifest)
	}
	existing, err := s.Live.Get(ctx, entry.Manifest)
	if err != nil { // Flux may delete what cannot be read from here
		return s.masked(entry.Manifest), !errors.Is(err, object.ErrAbsent)
	}
	// Flux prunes an object only from the Kustomization that applied it last.
	return s.masked(existing), !object.IsExemptFromPruning(existing) && object.OwnerOf(existing) == object.RefOf(from.Manifest)
}

func (s *sweep) addRecreated() {
	for _, a := range s.applies {
		if a.outcome.Action != change.Recreate {
			continue
		}
		existing := object.Built{Manifest: a.outcome.Live, Masks: a.Masks}
		d := deletionOf(existing)
		d.ComesBack = true
		d.IsForced = true
		d.reason = "force is on, and an immutable field changes"
		s.add(existing, d, a.By)
	}
}

func (s *sweep) addRemovedByHelm(ctx context.Context) {
	for _, outcome := range s.releases {
		for i, b := range slices.Concat(outcome.Removed, outcome.Recreated) {
			d := deletionOf(b)
			d.HelmRelease = qualifiedName(outcome.Release)
			d.ComesBack = i >= len(outcome.Removed)
			if d.ComesBack {
				d.reason = "Helm's release gets another name, namespace or chart"
			} else if s.isAppliedElsewhere(ctx, b.Manifest) {
				d.ComesBack = true
				d.reason = "it leaves this release, and is applied elsewhere"
			}
			s.add(b, d, outcome.Release.By)
		}
	}
}

func (s *sweep) isAppliedElsewhere(ctx context.Context, o *object.Manifest) bool {
	helm.CompleteObjects(ctx, s.releases)
	isSame := func(other *object.Manifest) bool { return ownership.IDOf(other) == ownership.IDOf(o) }
	isRendered := slices.ContainsFunc(s.releases, func(other helm.Outcome) bool { return slices.ContainsFunc(other.Objects, isSame) })
	return isRendered || s.owners.IsApplied(o)
}

// addRenamedByRotation adds the protected objects that a new value of a secret would rename, and so delete. The
// earlier builds were made with today's secrets, and do not show that.
func (s *sweep) addRenamedByRotation() {
	for _, build := range s.Earlier {
		if len(build.Failures) > 0 {
			s.unchecked("some deletions, since an earlier release no longer builds")
		}
		for _, b := range build.Objects {
			mayBeRenamed := s.RotatesSecret && b.MaskedName != "" && object.KustomizationSpecOf(b.By).Prune && !object.IsExemptFromPruning(b.Manifest)
			if mayBeRenamed && deletionOf(b).IsProtected() {
				s.add(b, deletionOf(b), b.By)
			}
		}
	}
}

// cascadeToApplied adds what a deleted Kustomization or HelmRelease has applied.
func (s *sweep) cascadeToApplied(ctx context.Context, index int) error {
	gone, parent := s.found[index], s.result.Deletions[index]
	switch {
	case object.Is(gone.Manifest, fluxapi.Kustomization) && object.KustomizationSpecOf(gone.Manifest).KubeConfig != nil:
		s.unpredicted("what is deleted from another cluster with %s", parent.DisplayName)
	case object.Is(gone.Manifest, fluxapi.Kustomization) && object.DeletesItsWorkloads(gone.Manifest):
		return s.prune(ctx, pruner{Manifest: gone.Manifest, cause: cmp.Or(parent.cause, gone.Manifest), deleted: &parent})
	case object.Is(gone.Manifest, fluxapi.HelmRelease) && s.Charts != nil:
		objects, isKnown, err := s.helm.Uninstall(ctx, gone.Manifest)
		if !isKnown && err == nil {
			s.unpredicted("what Helm deletes with %s, since its chart is not rendered", parent.DisplayName)
		}
		for _, b := range objects {
			d := deletionOf(b)
			d.HelmRelease = qualifiedName(gone)
			d.ComesBack = parent.ComesBack || s.isAppliedElsewhere(ctx, b.Manifest)
			d.MovesTo = parent.MovesTo
			s.add(b, d, parent.cause)
		}
		return err
	}
	return nil
}

// cascadeToAll also adds what Kubernetes itself deletes with an object.
func (s *sweep) cascadeToAll(ctx context.Context, index int) error {
	s.failIfUnable(s.cascadeToApplied(ctx, index))
	gone := s.found[index]
	dependents, err := s.dependentsOf(ctx, gone)
	isNamespace, isCRD := object.IsCore(gone.Manifest, "Namespace"), object.IsCRD(gone.Manifest)
	if isNamespace {
		s.result.Deletions[index].DeletesClaims = err != nil || s.holdsClaims(gone.GetName(), dependents)
	}
	s.result.Deletions[index].hasObjects = isCRD && (len(dependents) > 0 || s.Live == nil)
	parent := s.result.Deletions[index]
	for _, b := range dependents {
		if b.MaskedName == "" && gone.MaskedName != "" { // it is in a secret namespace, or named after its owner
			b.MaskedName = change.Name(b.GetKind(), "", redact.Masked)
		}
		d := deletionOf(b)
		d.reason = "with " + parent.DisplayName
		d.isImplied = isNamespace || isCRD || parent.isImplied
		d.ComesBack = parent.ComesBack && s.owners.IsApplied(b.Manifest)
		if !d.isImplied {
			d.MovesTo = parent.MovesTo
		}
		s.add(b, d, parent.cause)
	}
	return err
}
