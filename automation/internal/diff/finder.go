package diff

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// finder implements source.Finder. It prefers the build's objects to the cluster's. Once the build is done, it is
// safe for concurrent use.
type finder struct {
	cluster Cluster
	leaving []object.Ref

	// built holds the objects that have been found so far, of the kinds that others refer to.
	built map[object.Ref]object.Built
	// settled holds the objects that the build has stopped waiting for.
	settled map[object.Ref]bool
	// prunes holds the Kustomizations that the build has dealt with, and whether each deletes what it no longer has.
	prunes      map[object.Ref]bool
	isBuildDone bool
}

// pendingError is the object that is needed, if a Kustomization that has not been built yet may still produce it.
type pendingError object.Ref

func (e pendingError) Error() string { return object.Ref(e).String() + " has not been built yet" }

func newFinder(in Input) *finder {
	f := &finder{
		cluster: in.Cluster, leaving: in.Leaving,
		built: map[object.Ref]object.Built{}, settled: map[object.Ref]bool{}, prunes: map[object.Ref]bool{},
	}
	for _, o := range in.Managed {
		f.add(object.Built{Manifest: o})
	}
	return f
}

// add reports whether an object is new, and of a kind that others refer to.
func (f *finder) add(b object.Built) bool {
	if !object.IsCore(b.Manifest, "ConfigMap", "Secret") && !object.Is(b.Manifest, b.GetKind()) {
		return false
	}
	ref := object.RefOf(b.Manifest)
	_, exists := f.built[ref]
	if !exists {
		f.built[ref] = b
	}
	return !exists
}

func (f *finder) isSettled(ref object.Ref) bool {
	_, isBuilt := f.built[ref]
	return isBuilt || f.settled[ref] || f.isBuildDone
}

// settleIfFinal stops waiting for an object that exists, if no Kustomization that is still to be built owns it.
func (f *finder) settleIfFinal(ctx context.Context, ref object.Ref) (bool, error) {
	live, err := f.FindLive(ctx, ref)
	if object.IsOutOfReach(err) {
		return false, nil
	}
	if err != nil || !f.isFinal(live) {
		return false, err
	}
	f.settled[ref] = true
	return true, nil
}

func (f *finder) isFinal(live *object.Manifest) bool {
	owner := object.OwnerOf(live)
	_, ownerIsDone := f.prunes[owner]
	return (owner.Name == "" || ownerIsDone) && live.GetKind() != fluxapi.ExternalArtifact
}

// FindLive implements object.Finder.
func (f *finder) FindLive(ctx context.Context, ref object.Ref) (*object.Manifest, error) {
	if f.cluster == nil {
		return nil, object.ErrUnreadable
	}
	return f.cluster.Find(ctx, ref)
}

// Find implements object.Finder. During the build, its error may also be a pendingError.
func (f *finder) Find(ctx context.Context, ref object.Ref) (object.Built, error) {
	if built, exists := f.built[ref]; exists {
		return f.asApplied(ctx, built)
	}
	if !f.isSettled(ref) {
		return object.Built{}, pendingError(ref)
	}
	live, err := f.FindLive(ctx, ref)
	if err != nil {
		return object.Built{}, err
	}
	if f.isLeaving(ctx, live) {
		return object.Built{}, object.ErrAbsent
	}
	return fromCluster(live), nil
}

// fromCluster returns a live object that is not in the build. If a Kustomization has applied it, that may have
// substituted secrets into the fields that it passes on.
func fromCluster(live *object.Manifest) object.Built {
	b := object.Built{Manifest: live}
	if object.OwnerOf(live).Name == "" {
		return b
	}
	for _, path := range [][]string{{"data"}, {"spec", "postBuild", "substitute"}, {"spec", "patches"}} {
		if _, exists, _ := unstructured.NestedFieldNoCopy(live.Object, path...); exists {
			b.Hide(strings.Join(path, "."))
		}
	}
	return b
}

// asApplied returns the live object in place of a built one that a policy or a suspension keeps Flux from writing.
func (f *finder) asApplied(ctx context.Context, b object.Built) (object.Built, error) {
	if b.By == nil {
		return b, nil
	}
	live, err := f.FindLive(ctx, object.RefOf(b.Manifest))
	switch {
	case errors.Is(err, object.ErrUnreadable), errors.Is(err, object.ErrAbsent) && !object.Has(b.Manifest, object.Excluded) && !b.AwaitsResume:
		return b, nil
	case err != nil:
		return object.Built{}, err
	case object.SkipsUpdate(b.Manifest, live), b.AwaitsResume:
		b.AwaitsResume = false
		b.Manifest = live
		b.By = nil
		b.Parent = nil
		b.Twin = nil
		b.Unknown = nil
	}
	return b, nil
}

// isLeaving reports whether the rollout deletes a live object that is not in the build.
func (f *finder) isLeaving(ctx context.Context, live *object.Manifest) bool {
	for range maxKustomizations { // Kustomizations may own each other in a cycle
		if slices.Contains(f.leaving, object.RefOf(live)) {
			return true
		}
		ownerRef := object.OwnerOf(live)
		if ownerRef.Name == "" || ownerRef == object.RefOf(live) || object.IsExemptFromPruning(live) {
			return false
		}
		// An operator may have copied the labels from the object that it was made for.
		owner, err := f.FindLive(ctx, ownerRef)
		if err != nil || !isInInventory(live, owner) {
			return false
		}
		if _, ownerStays := f.built[ownerRef]; ownerStays {
			return f.prunes[ownerRef]
		}
		if !object.DeletesItsWorkloads(owner) {
			return false
		}
		live = owner
	}
	return false
}

func isInInventory(o, k *object.Manifest) bool {
	return slices.ContainsFunc(fluxapi.InventoryOf(k.Object).Objects(), func(entry fluxapi.ObjectRef) bool {
		return object.Ref{Kind: entry.Kind, Namespace: entry.Namespace, Name: entry.Name} == object.RefOf(o)
	})
}

// staying returns the live objects of a kind that are not in the build, and that the rollout does not delete. Its
// error may match object.ErrUnreadable.
func (f *finder) staying(ctx context.Context, kind string) ([]*object.Manifest, error) {
	if f.cluster == nil {
		return nil, object.ErrUnreadable
	}
	live, err := f.cluster.FindAll(ctx, kind)
	return slices.DeleteFunc(slices.Clone(live), func(o *object.Manifest) bool {
		_, isBuilt := f.built[object.RefOf(o)]
		return isBuilt || o.GetDeletionTimestamp() != nil || f.isLeaving(ctx, o)
	}), err
}

// Generators implements source.Finder.
func (f *finder) Generators(ctx context.Context, artifact object.Ref) ([]object.Built, error) {
	var generators []object.Built
	for ref, built := range f.built {
		if ref.Kind == fluxapi.ArtifactGenerator && ref.Namespace == artifact.Namespace {
			generators = append(generators, built)
		}
	}
	slices.SortFunc(generators, func(a, b object.Built) int { return strings.Compare(a.GetName(), b.GetName()) })
	if !f.isSettled(artifact) {
		return generators, nil
	}
	live, err := f.staying(ctx, fluxapi.ArtifactGenerator)
	if errors.Is(err, object.ErrUnreadable) {
		return generators, nil
	}
	for _, o := range live {
		if o.GetNamespace() == artifact.Namespace {
			generators = append(generators, object.Built{Manifest: o})
		}
	}
	return generators, err
}
