package diff

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

const claimKind = "PersistentVolumeClaim"

// Deletion is an object that would be deleted.
type Deletion struct {
	Kind, Namespace, Name string
	// DisplayName is its Name with any secret masked.
	DisplayName string
	// IsController is true if it is one of Flux's controllers.
	IsController bool
	// DeletesClaims is true if it is a PersistentVolumeClaim, or a Namespace that holds some.
	DeletesClaims bool
	// MovesTo is the Kustomization that applies it from now on, and so creates it again.
	MovesTo string
	// Created is when it was created, if it was read from the cluster.
	Created time.Time
}

// String returns the deletion's line in a diff.
func (d Deletion) String() string {
	if d.MovesTo != "" {
		return "- " + d.DisplayName + " (unless " + d.MovesTo + " applies it first)"
	}
	return "- " + d.DisplayName
}

// IsProtected reports whether the deletion would also remove data, other objects or Flux itself.
func (d Deletion) IsProtected() bool {
	return d.IsController || d.DeletesClaims || d.Kind == "Namespace" || d.Kind == "CustomResourceDefinition"
}

func deletionOf(o *Object, shown, movesTo string) Deletion {
	isPartOfFlux := o.GetLabels()["app.kubernetes.io/part-of"] == "flux" || slices.Contains(flux.Controllers(), flux.Controller(o.GetName()))
	isController := o.GetKind() == "Deployment" && isPartOfFlux
	return Deletion{
		Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName(), DisplayName: shown, MovesTo: movesTo,
		IsController: isController, DeletesClaims: o.GetKind() == claimKind, Created: o.GetCreationTimestamp().Time,
	}
}

// isExemptFromPruning reports whether an object's metadata keeps Flux from pruning it.
func isExemptFromPruning(o *Object) bool {
	has := func(policy, value string) bool {
		return strings.EqualFold(o.GetAnnotations()[policy], value) || strings.EqualFold(o.GetLabels()[policy], value)
	}
	return has(fluxapi.PrunePolicy, fluxapi.Disabled) || has(fluxapi.ReconcilePolicy, fluxapi.Disabled) || has(fluxapi.ApplyPolicy, "ignore")
}

// deletesItsWorkloads reports whether deleting a Kustomization deletes what it applied. Flux deletes
// nothing for a suspended one, but fluxfleet lifts its own suspensions before the deletion.
func deletesItsWorkloads(k *Object) bool {
	s := specOf(k)
	staysSuspended := s.Suspend && !health.IsSuspendedByUs(k.GetLabels())
	if staysSuspended {
		return false
	}
	switch s.DeletionPolicy {
	case "Orphan":
		return false
	case "", "MirrorPrune":
		return s.Prune
	default:
		return true
	}
}

// firstMatch returns the first masked Name that matches an object, or "" if none does.
func firstMatch(patterns []string, o *Object) string {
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

// DeletionsSince returns the objects of an earlier build that Flux would delete. It is for a cluster whose
// live objects cannot be read.
func (r Result) DeletionsSince(earlier Result) (deletions []Deletion) {
	applied := map[string][]Built{}
	for _, b := range earlier.Objects {
		applied[nameOf(b.By)] = append(applied[nameOf(b.By)], b)
	}
	ownership := newOwnership(r, earlier)
	pruners := r.pruners(earlier)
	for i := 0; i < len(pruners); i++ {
		for _, b := range applied[nameOf(pruners[i].Object)] {
			isKept, movesTo := ownership.keeps(b.Object, pruners[i])
			deletion := deletionOf(b.Object, b.displayName(), movesTo)
			isHarmlessMove := movesTo != "" && !deletion.IsProtected()
			if isKept || isExemptFromPruning(b.Object) || isHarmlessMove {
				continue
			}
			if b.GetKind() == "Namespace" {
				deletion.DeletesClaims = slices.ContainsFunc(earlier.Objects, func(other Built) bool { return mayHaveClaimsIn(other.Object, b.GetName()) })
			}
			deletions = append(deletions, deletion)
			if isKustomization(b.Object) && deletesItsWorkloads(b.Object) {
				pruners = append(pruners, pruner{b.Object, pruners[i].cause})
			}
		}
		delete(applied, nameOf(pruners[i].Object)) // Kustomizations may apply each other in a cycle
	}
	return deletions
}

// NamedAfterSecrets returns the protected objects that a new value of a secret would rename, and so delete.
func (r Result) NamedAfterSecrets() (deletions []Deletion) {
	for _, b := range r.Objects {
		if b.maskedName == "" || !specOf(b.By).Prune || isExemptFromPruning(b.Object) {
			continue
		}
		if deletion := deletionOf(b.Object, b.displayName(), ""); deletion.IsProtected() {
			deletions = append(deletions, deletion)
		}
	}
	return deletions
}

// mayHaveClaimsIn reports whether an object is, or may create, a PersistentVolumeClaim in a namespace.
func mayHaveClaimsIn(o *Object, namespace string) bool {
	target, _, _ := unstructured.NestedString(o.Object, "spec", "targetNamespace")
	return slices.Contains([]string{claimKind, "StatefulSet", fluxapi.HelmRelease}, o.GetKind()) && cmp.Or(target, o.GetNamespace()) == namespace
}
