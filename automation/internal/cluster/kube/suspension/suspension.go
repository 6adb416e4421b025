// Package suspension sets and lifts spec.suspend on one of Flux's objects, for one of several reasons.
//
// Each reason has its own field manager, and spec.suspend stays set while any manager sets it. So lifting one suspension
// leaves the others, and that of the fleet file, in place.
package suspension

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Object is a Kustomization or a HelmRelease that has been read.
type Object struct {
	// API is that of the object's kind in its namespace.
	API        dynamic.ResourceInterface
	Kind, Name string
	// UID keeps a write from creating the object again, if it was deleted in the meantime.
	UID types.UID
}

// Hold suspends the object for a write of a sync. In the same write, it requests a reconcile with a token.
func (o Object) Hold(ctx context.Context, syncName, token string) error {
	held := o.suspended(fluxapi.HeldLabel, syncName)
	held.SetAnnotations(map[string]string{fluxapi.RequestedAtAnnotation: token})
	_, err := o.apply(ctx, fluxapi.HoldFieldManager, held)
	return err
}

// LiftHold undoes Hold. The result is nil if the object stays suspended for another reason, or with an error.
func (o Object) LiftHold(ctx context.Context) (*Resumed, error) {
	live, err := o.apply(ctx, fluxapi.HoldFieldManager, o.empty())
	if err != nil {
		return nil, err
	}
	if isSuspended, _, _ := unstructured.NestedBool(live.Object, "spec", "suspend"); isSuspended {
		return nil, nil
	}
	return &Resumed{api: o.API, resourceVersion: live.GetResourceVersion()}, nil
}

// Suspend suspends the object for an incident.
func (o Object) Suspend(ctx context.Context) error {
	_, err := o.apply(ctx, fluxapi.SuspendFieldManager, o.suspended(fluxapi.SuspendedLabel, "true"))
	return err
}

// Resume undoes Suspend.
func (o Object) Resume(ctx context.Context) error {
	resumed, err := o.apply(ctx, fluxapi.SuspendFieldManager, o.empty())
	if err != nil {
		return err
	}
	if resumed.GetLabels()[fluxapi.SuspendedLabel] == "" {
		return nil
	}
	// The first release of fluxfleet suspended with a merge patch, which only another merge patch can undo.
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null}},"spec":{"suspend":null}}`, fluxapi.SuspendedLabel)
	_, err = o.API.Patch(ctx, o.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fluxapi.FieldManager})
	return err
}

// IsGone reports whether a write failed because the object was deleted or recreated after it was read.
func IsGone(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsConflict(err) }

// empty returns the manifest with which a field manager gives up all its fields.
func (o Object) empty() *unstructured.Unstructured {
	manifest := new(unstructured.Unstructured)
	manifest.SetAPIVersion(fluxapi.APIVersion(o.Kind))
	manifest.SetKind(o.Kind)
	manifest.SetName(o.Name)
	manifest.SetUID(o.UID)
	return manifest
}

// suspended returns the manifest that sets spec.suspend, and a label that tells why.
func (o Object) suspended(label, value string) *unstructured.Unstructured {
	manifest := o.empty()
	manifest.SetLabels(map[string]string{label: value})
	manifest.Object["spec"] = map[string]any{"suspend": true}
	return manifest
}

func (o Object) apply(ctx context.Context, manager string, manifest *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return o.API.Apply(ctx, o.Name, manifest, metav1.ApplyOptions{FieldManager: manager, Force: true})
}
