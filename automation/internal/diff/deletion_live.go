package diff

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Deletions returns the objects that Flux would delete from the cluster. The earlier builds are those that
// may have written the live objects. They and uses show which object names contain a secret.
func (l *Live) Deletions(ctx context.Context, r Result, uses redact.Uses, earlier ...Result) (deletions []Deletion, err error) {
	displayNames := map[string]string{}
	uses = uses.With(r.SecretUses)
	for _, result := range earlier {
		uses = uses.With(result.SecretUses)
		for _, b := range result.Objects {
			displayNames[nameOf(b.Object)] = b.displayName()
		}
	}
	withMaskedName := func(o *Object) Built {
		if name := cmp.Or(displayNames[nameOf(o)], firstMatch(uses.Names, o)); strings.Contains(name, redact.Masked) {
			return Built{Object: o, maskedName: name}
		}
		return Built{Object: o}
	}

	ownership := newOwnership(r, earlier...)
	pruners := r.pruners(earlier...)
	seen := map[string]bool{}
	for i := 0; i < len(pruners); i++ {
		_, k, err := l.get(ctx, pruners[i].Object)
		if err != nil {
			return nil, withMaskedName(pruners[i].Object).readError(err)
		}
		for _, entry := range inventory(k) {
			isKept, movesTo := ownership.keeps(entry, pruners[i])
			isHarmlessMove := movesTo != "" && !deletionOf(entry, "", "").IsProtected()
			if seen[nameOf(entry)] || isKept || isHarmlessMove {
				continue
			}
			_, pruned, err := l.get(ctx, entry)
			switch {
			case apierrors.IsForbidden(err): // Flux may delete what this account may not read
				pruned = entry
			case err != nil:
				return nil, withMaskedName(entry).readError(err)
			case pruned == nil || isExemptFromPruning(pruned) || !isAppliedBy(pruned, k):
				continue
			}
			claims, err := l.claimsOf(ctx, pruned)
			if err != nil {
				return nil, withMaskedName(entry).readError(err)
			}
			deletion := deletionOf(pruned, withMaskedName(pruned).displayName(), movesTo)
			if pruned.GetKind() == "Namespace" {
				deletion.DeletesClaims = len(claims) > 0
				claims = nil // the Namespace's line stands for them
			}
			seen[nameOf(pruned)] = true
			deletions = append(deletions, deletion)
			for _, claim := range claims {
				name := nameOf(claim)
				if withMaskedName(pruned).maskedName != "" { // a claim is named after its owner
					name = Name(claimKind, "", redact.Masked)
				}
				deletions = append(deletions, deletionOf(claim, name, ""))
			}
			if isKustomization(pruned) && deletesItsWorkloads(pruned) {
				pruners = append(pruners, pruner{pruned, pruners[i].cause})
			}
		}
	}
	return deletions, nil
}

// isAppliedBy reports whether a Kustomization was the last to apply an object. Flux prunes only such objects.
func isAppliedBy(o, k *Object) bool {
	return o.GetLabels()[fluxapi.KustomizationNameLabel] == k.GetName() && o.GetLabels()[fluxapi.KustomizationNamespaceLabel] == k.GetNamespace()
}

// claimsOf returns the PersistentVolumeClaims that are deleted with a Namespace, a StatefulSet or a HelmRelease.
func (l *Live) claimsOf(ctx context.Context, o *Object) (claims []*Object, err error) {
	namespace := o.GetNamespace()
	selector := labels.Set{}
	switch o.GetKind() {
	case "Namespace":
		namespace = o.GetName()
	case fluxapi.HelmRelease:
		target, _, _ := unstructured.NestedString(o.Object, "spec", "targetNamespace")
		namespace = cmp.Or(target, namespace)
		selector = labels.Set{fluxapi.HelmReleaseNameLabel: o.GetName(), fluxapi.HelmReleaseNamespaceLabel: o.GetNamespace()}
	case "StatefulSet":
	default:
		return nil, nil
	}
	list, err := l.client.Resource(corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")).Namespace(namespace).
		List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	for _, claim := range list.Items {
		isOwned := slices.ContainsFunc(claim.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == o.GetUID() })
		isUninstalled := o.GetKind() == fluxapi.HelmRelease && claim.GetAnnotations()["helm.sh/resource-policy"] != "keep"
		if o.GetKind() == "Namespace" || isOwned || isUninstalled {
			claims = append(claims, &claim)
		}
	}
	return claims, nil
}
