package diff

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

const claimKind = "PersistentVolumeClaim"

// Deletion is an object that would be deleted.
type Deletion struct {
	Kind, Namespace, Name string
	// Shown is its Name as it may be shown.
	Shown string
	// IsController says that it is one of Flux's controllers.
	IsController bool
	// TakesClaims says that it is a PersistentVolumeClaim, or a Namespace that holds some.
	TakesClaims bool
	// MovesTo is the Kustomization that applies it from now on, and so creates it again.
	MovesTo string
	// Created is when it was created, if the cluster could be asked.
	Created time.Time
}

// String returns the deletion's line in a diff.
func (d Deletion) String() string {
	if d.MovesTo != "" {
		return "- " + d.Shown + " (unless " + d.MovesTo + " applies it first)"
	}
	return "- " + d.Shown
}

// IsProtected reports whether the deletion would take data, other objects or Flux itself along.
func (d Deletion) IsProtected() bool {
	return d.IsController || d.TakesClaims || d.Kind == "Namespace" || d.Kind == "CustomResourceDefinition"
}

func deletionOf(o *Object, shown, movesTo string) Deletion {
	isController := o.GetKind() == "Deployment" && (o.GetLabels()["app.kubernetes.io/part-of"] == "flux" || slices.Contains(flux.Controllers(), flux.Controller(o.GetName())))
	return Deletion{
		Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName(), Shown: shown, MovesTo: movesTo,
		IsController: isController, TakesClaims: o.GetKind() == claimKind, Created: o.GetCreationTimestamp().Time,
	}
}

// isSpared reports whether an object's metadata keeps Flux from pruning it.
func isSpared(o *Object) bool {
	has := func(key, value string) bool {
		return strings.EqualFold(o.GetAnnotations()[owner+key], value) || strings.EqualFold(o.GetLabels()[owner+key], value)
	}
	return has("prune", "disabled") || has("reconcile", "disabled") || has("ssa", "ignore")
}

// takesItsWorkloads reports whether deleting a Kustomization deletes what it applied. A suspension of our own
// is lifted before Flux comes to that.
func takesItsWorkloads(k *Object) bool {
	s := specOf(k)
	staysSuspended := s.Suspend && !health.IsSuspendedByUs(k.GetLabels())
	return !staysSuspended && s.DeletionPolicy != "Orphan" && (s.Prune || s.DeletionPolicy != "" && s.DeletionPolicy != "MirrorPrune")
}

// matching returns the first pattern that fits an object's Name, or nothing.
func matching(patterns []string, o *Object) string {
	for _, pattern := range patterns {
		kind, name, _ := strings.Cut(pattern, " ")
		if o.GetNamespace() == "" {
			name = name[strings.LastIndex(name, "/")+1:]
		}
		if redact.Matches(kind+" "+name, nameOf(o)) {
			return kind + " " + name
		}
	}
	return ""
}

// DeletionsSince returns what Flux would delete of an earlier build, for a cluster that cannot be asked.
func (r Result) DeletionsSince(earlier Result) (deletions []Deletion) {
	applied := map[string][]Built{}
	for _, b := range earlier.Objects {
		applied[nameOf(b.By)] = append(applied[nameOf(b.By)], b)
	}
	ownership, pruners := newOwnership(r, earlier), r.pruners(earlier)
	for i := 0; i < len(pruners); i++ {
		for _, b := range applied[nameOf(pruners[i].Object)] {
			isKept, movesTo := ownership.fate(b.Object, pruners[i])
			deletion := deletionOf(b.Object, b.name(), movesTo)
			if isKept || isSpared(b.Object) || movesTo != "" && !deletion.IsProtected() {
				continue
			}
			if b.GetKind() == "Namespace" {
				deletion.TakesClaims = slices.ContainsFunc(earlier.Objects, func(other Built) bool { return mayHaveClaimsIn(other.Object, b.GetName()) })
			}
			deletions = append(deletions, deletion)
			if isKustomization(b.Object) && takesItsWorkloads(b.Object) {
				pruners = append(pruners, pruner{b.Object, pruners[i].cause})
			}
		}
		delete(applied, nameOf(pruners[i].Object)) // repositories hold circles
	}
	return deletions
}

// NamedAfterSecrets returns the protected objects that a new value of a secret would rename, and so delete.
func (r Result) NamedAfterSecrets() (deletions []Deletion) {
	for _, b := range r.Objects {
		if deletion := deletionOf(b.Object, b.name(), ""); b.shown != "" && specOf(b.By).Prune && !isSpared(b.Object) && deletion.IsProtected() {
			deletions = append(deletions, deletion)
		}
	}
	return deletions
}

func mayHaveClaimsIn(o *Object, namespace string) bool {
	target, _, _ := unstructured.NestedString(o.Object, "spec", "targetNamespace")
	return slices.Contains([]string{claimKind, "StatefulSet", "HelmRelease"}, o.GetKind()) && cmp.Or(target, o.GetNamespace()) == namespace
}

// Deletions returns what Flux would delete from the cluster. The earlier builds are those that may have
// written what runs. Those and the uses say which names hold a secret.
func (l *Live) Deletions(ctx context.Context, r Result, uses redact.Uses, earlier ...Result) (deletions []Deletion, err error) {
	shown := map[string]string{}
	uses = uses.With(r.SecretUses)
	for _, result := range earlier {
		uses = uses.With(result.SecretUses)
		for _, b := range result.Objects {
			shown[nameOf(b.Object)] = b.name()
		}
	}
	named := func(o *Object) Built {
		if name := cmp.Or(shown[nameOf(o)], matching(uses.Names, o)); strings.Contains(name, redact.Masked) {
			return Built{Object: o, shown: name}
		}
		return Built{Object: o}
	}

	ownership, pruners, seen := newOwnership(r, earlier...), r.pruners(earlier...), map[string]bool{}
	for i := 0; i < len(pruners); i++ {
		_, k, err := l.get(ctx, pruners[i].Object)
		if err != nil {
			return nil, named(pruners[i].Object).errUnread(err)
		}
		for _, entry := range inventory(k) {
			isKept, movesTo := ownership.fate(entry, pruners[i])
			if seen[nameOf(entry)] || isKept || movesTo != "" && !deletionOf(entry, "", "").IsProtected() {
				continue
			}
			_, gone, err := l.get(ctx, entry)
			switch {
			case apierrors.IsForbidden(err): // Flux may delete what this account may not read
				gone = entry
			case err != nil:
				return nil, named(entry).errUnread(err)
			case gone == nil || isSpared(gone) || !isAppliedBy(gone, k):
				continue
			}
			claims, err := l.claimsOf(ctx, gone)
			if err != nil {
				return nil, named(entry).errUnread(err)
			}
			deletion := deletionOf(gone, named(gone).name(), movesTo)
			if gone.GetKind() == "Namespace" {
				deletion.TakesClaims, claims = len(claims) > 0, nil
			}
			seen[nameOf(gone)], deletions = true, append(deletions, deletion)
			for _, claim := range claims {
				name := nameOf(claim)
				if named(gone).shown != "" { // a claim is named after its owner
					name = Name(claimKind, "", redact.Masked)
				}
				deletions = append(deletions, deletionOf(claim, name, ""))
			}
			if isKustomization(gone) && takesItsWorkloads(gone) {
				pruners = append(pruners, pruner{gone, pruners[i].cause})
			}
		}
	}
	return deletions, nil
}

// isAppliedBy reports whether a Kustomization was the last to apply an object. Flux prunes no other.
func isAppliedBy(o, k *Object) bool {
	return o.GetLabels()[owner+"name"] == k.GetName() && o.GetLabels()[owner+"namespace"] == k.GetNamespace()
}

// claimsOf returns the PersistentVolumeClaims that go with a Namespace, a StatefulSet or a HelmRelease.
func (l *Live) claimsOf(ctx context.Context, o *Object) (claims []*Object, err error) {
	namespace, selector := o.GetNamespace(), labels.Set{}
	switch o.GetKind() {
	case "Namespace":
		namespace = o.GetName()
	case "HelmRelease":
		target, _, _ := unstructured.NestedString(o.Object, "spec", "targetNamespace")
		namespace = cmp.Or(target, namespace)
		selector = labels.Set{"helm.toolkit.fluxcd.io/name": o.GetName(), "helm.toolkit.fluxcd.io/namespace": o.GetNamespace()}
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
		isUninstalled := o.GetKind() == "HelmRelease" && claim.GetAnnotations()["helm.sh/resource-policy"] != "keep"
		if o.GetKind() == "Namespace" || isOwned || isUninstalled {
			claims = append(claims, &claim)
		}
	}
	return claims, nil
}
