package fluxclient

import (
	"cmp"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/fluxstatus"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster/kube/snapshot"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// ref identifies an object.
type ref struct{ Kind, Namespace, Name string }

func refOf(object fluxapi.ObjectRef) ref { return ref{object.Kind, object.Namespace, object.Name} }

func sourceOf(sync gitops.Sync) ref { return ref{sync.SourceKind(), sync.Namespace, sync.ObjectName} }

func kustomizationOf(sync gitops.Sync, k gitops.Kustomization) ref {
	return ref{fluxapi.Kustomization, sync.Namespace, k.ObjectName}
}

func (r ref) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

// resolve returns the object that a reference in r's spec names.
func (r ref) resolve(to fluxstatus.Reference) ref {
	return ref{cmp.Or(to.Kind, r.Kind), cmp.Or(to.Namespace, r.Namespace), to.Name}
}

// isApplier reports whether the object is of a kind with which Flux applies other objects.
func (r ref) isApplier() bool {
	return r.Kind == fluxapi.Kustomization || r.Kind == fluxapi.HelmRelease
}

// isSource reports whether the object is of a kind that has or makes artifacts.
func (r ref) isSource() bool {
	resource, _ := fluxapi.ResourceOf(r.Kind)
	return resource.Group == fluxapi.SourceGroup || r.Kind == fluxapi.ArtifactGenerator
}

func (r ref) isWorkload() bool {
	resource, _ := snapshot.ResourceOf(r.Kind)
	return resource.Group == "apps"
}

// fluxObject is a source, a Kustomization or a HelmRelease.
type fluxObject struct{ fluxstatus.Object }

// inventory returns the objects that a Kustomization has applied, of the kinds that this package can read.
func (o *fluxObject) inventory() []ref {
	var refs []ref
	for _, object := range o.Status.Inventory.Objects() {
		if snapshot.IsKnownKind(object) {
			refs = append(refs, refOf(object))
		}
	}
	return refs
}
