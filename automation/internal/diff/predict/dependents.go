package predict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// dependentsOf returns what goes with a deleted object, without Flux deleting it by name: the contents of a
// Namespace, the objects of a CRD, and the claims of a StatefulSet or a HelmRelease.
func (p *predictor) dependentsOf(ctx context.Context, gone object.Built) ([]object.Built, error) {
	if p.Live == nil {
		return p.builtDependentsOf(gone.Manifest), nil
	}
	var objects []*object.Manifest
	var err error
	switch {
	case object.IsCRD(gone.Manifest):
		crd := object.CRDSpecOf(gone.Manifest)
		objects, err = p.Live.List(ctx, schema.GroupVersionKind{Group: crd.Group, Kind: crd.Kind}, "")
		if errors.Is(err, object.ErrUnreadable) {
			p.unpredicted("the objects that are deleted with %s, since this account may not list them", gone.DisplayName())
			return nil, nil
		}
	case object.IsCore(gone.Manifest, "Namespace"):
		objects, err = p.contentsOf(ctx, gone.GetName())
	case gone.GetKind() == "StatefulSet", object.Is(gone.Manifest, fluxapi.HelmRelease):
		objects, err = p.claimsOf(ctx, gone.Manifest)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell what is deleted with %s: %w", gone.DisplayName(), err)
	}
	var dependents []object.Built
	for _, o := range objects {
		dependents = append(dependents, p.masked(o))
	}
	return dependents, nil
}

// contentsOf fails if it cannot list the Namespace's claims, because those decide whether data is deleted.
func (p *predictor) contentsOf(ctx context.Context, namespace string) ([]*object.Manifest, error) {
	claims, err := p.claimsIn(ctx, namespace)
	if err != nil {
		return nil, err
	}
	contents, err := p.Live.Contents(ctx, namespace)
	return slices.Concat(claims, contents), err
}

func (p *predictor) claimsIn(ctx context.Context, namespace string) ([]*object.Manifest, error) {
	return p.Live.List(ctx, corev1.SchemeGroupVersion.WithKind(claimKind), namespace)
}

// claimsOf returns the PersistentVolumeClaims that are deleted with a StatefulSet or a HelmRelease.
func (p *predictor) claimsOf(ctx context.Context, gone *object.Manifest) ([]*object.Manifest, error) {
	claims, err := p.claimsIn(ctx, targetNamespaceOf(gone))
	return slices.DeleteFunc(slices.Clone(claims), func(claim *object.Manifest) bool {
		isOwned := slices.ContainsFunc(claim.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
			return ref.Kind == gone.GetKind() && ref.Name == gone.GetName()
		})
		labels := claim.GetLabels()
		release := object.Ref{Kind: fluxapi.HelmRelease, Namespace: labels[fluxapi.HelmReleaseNamespaceLabel], Name: labels[fluxapi.HelmReleaseNameLabel]}
		isUninstalled := release == object.RefOf(gone) && claim.GetAnnotations()["helm.sh/resource-policy"] != "keep"
		return !isOwned && !isUninstalled
	}), err
}

func targetNamespaceOf(o *object.Manifest) string {
	return cmp.Or(object.Spec[struct{ TargetNamespace string }](o).TargetNamespace, o.GetNamespace())
}

// builtDependentsOf is dependentsOf for a cluster whose objects cannot be read.
func (p *predictor) builtDependentsOf(gone *object.Manifest) []object.Built {
	var belongs func(*object.Manifest) bool
	switch {
	case object.IsCRD(gone):
		crd := object.CRDSpecOf(gone)
		belongs = func(o *object.Manifest) bool {
			return o.GetKind() == crd.Kind && o.GroupVersionKind().Group == crd.Group
		}
	case object.IsCore(gone, "Namespace"):
		belongs = func(o *object.Manifest) bool {
			return o.GetNamespace() == gone.GetName() && !object.IsWellKnownClusterScoped(o.GetKind())
		}
	default:
		return nil
	}
	return slices.DeleteFunc(p.earlierObjects(), func(b object.Built) bool { return !belongs(b.Manifest) })
}

func (p *predictor) earlierObjects() []object.Built {
	var all []object.Built
	for _, build := range p.Earlier {
		all = append(all, build.Objects...)
	}
	return all
}

// holdsClaims reports whether a Namespace with some contents holds, or may hold, a PersistentVolumeClaim.
func (p *predictor) holdsClaims(namespace string, contents []object.Built) bool {
	if p.Live != nil {
		return slices.ContainsFunc(contents, func(b object.Built) bool { return b.GetKind() == claimKind })
	}
	return slices.ContainsFunc(p.earlierObjects(), func(b object.Built) bool {
		mayHaveClaims := slices.Contains([]string{claimKind, "StatefulSet", fluxapi.HelmRelease}, b.GetKind())
		return mayHaveClaims && targetNamespaceOf(b.Manifest) == namespace
	})
}
