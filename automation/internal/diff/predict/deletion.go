package predict

import (
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/components/flux"
)

const claimKind = "PersistentVolumeClaim"

// Deletion is an object that would be deleted.
type Deletion struct {
	object.Ref
	// DisplayName is its name with any secret masked.
	DisplayName string
	// HelmRelease is the masked NAMESPACE/NAME of the release that it is part of, if any.
	HelmRelease string
	// Created is when it was created, if it was read from the cluster.
	Created time.Time

	// IsController is true if it is one of Flux's controllers.
	IsController bool
	// DeletesClaims is true if it is a PersistentVolumeClaim, or a Namespace that holds some.
	DeletesClaims bool
	// ComesBack says that it is created again. MovesTo is set if the reason is that another Kustomization takes it over,
	// and IsForced if the reason is an immutable field.
	ComesBack, IsForced bool
	MovesTo             string

	id, group, reason string
	// cause is the Kustomization whose reconciliation deletes it, if that is known.
	cause *object.Manifest
	// hasObjects says that it is a CRD, and may have objects.
	hasObjects bool
	// isImplied says that the deletion needs no permission of its own: it follows from that of a Namespace or a CRD,
	// or Flux makes it whether or not the run starts.
	isImplied bool
}

// IsProtected reports whether the run needs permission for the deletion, because that would also remove data, other
// objects or Flux itself.
func (d Deletion) IsProtected() bool {
	return !d.isImplied && (d.IsController || d.DeletesClaims || d.Kind == "Namespace" || d.Kind == "CustomResourceDefinition")
}

func deletionOf(b object.Built) Deletion {
	isPartOfFlux := b.GetLabels()["app.kubernetes.io/part-of"] == "flux" || slices.Contains(flux.Controllers(), flux.Controller(b.GetName()))
	return Deletion{
		Ref: object.RefOf(b.Manifest), DisplayName: b.DisplayName(), Created: b.GetCreationTimestamp().Time,
		IsController: b.GetKind() == "Deployment" && isPartOfFlux, DeletesClaims: b.GetKind() == claimKind,
		id: object.IDOf(b.Manifest), group: b.GroupVersionKind().Group,
	}
}

func (d Deletion) change() change.Object {
	deleted := change.Named(change.Delete, d.DisplayName)
	if d.ComesBack {
		deleted.Action = change.Recreate
	}
	deleted.HelmRelease = d.HelmRelease
	deleted.Reason = d.reason
	deleted.DeletesData = d.DeletesClaims || d.hasObjects || d.Kind == "PersistentVolume"
	return deleted
}
