package object

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// kustomize-controller's selectors for Flux's apply library. Each matches a label or an annotation.
var (
	// Excluded objects are neither applied nor pruned.
	Excluded = map[string]string{fluxapi.ReconcilePolicy: fluxapi.Disabled, fluxapi.ApplyPolicy: "Ignore"}
	// OnlyCreated objects are not updated.
	OnlyCreated = map[string]string{fluxapi.ApplyPolicy: "IfNotPresent"}
	// Forced objects are recreated if an immutable field changes.
	Forced = map[string]string{fluxapi.ForcePolicy: fluxapi.Enabled}
	// Merged objects keep the fields that kubectl has set.
	Merged = map[string]string{fluxapi.ApplyPolicy: "Merge"}

	neverPruned = map[string]string{fluxapi.PrunePolicy: fluxapi.Disabled}
)

// Has reports whether an object matches one of the selectors.
func Has(o *Manifest, selector map[string]string) bool {
	// Flux's function copies all labels and annotations, and few objects have one of these.
	metadata, _ := o.Object["metadata"].(map[string]any)
	labels, _ := metadata["labels"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	if len(labels)+len(annotations) == 0 {
		return false
	}
	for key := range selector {
		if labels[key] != nil || annotations[key] != nil {
			return utils.AnyInMetadata(o, selector)
		}
	}
	return false
}

// IsExemptFromPruning reports whether an object's metadata keeps Flux from pruning it.
func IsExemptFromPruning(o *Manifest) bool { return Has(o, neverPruned) || Has(o, Excluded) }

// SkipsUpdate reports whether a policy on the desired or the existing object keeps Flux from updating it.
func SkipsUpdate(desired, existing *Manifest) bool {
	return Has(desired, Excluded) || Has(existing, Excluded) || Has(desired, OnlyCreated)
}

// IsSuspendedByHand reports whether someone has suspended a Flux object in a way that applying its manifest does not undo.
func IsSuspendedByHand(desired, live *Manifest) bool {
	type suspension struct{ Suspend *bool }
	isSuspended := Spec[suspension](live).Suspend
	if Spec[suspension](desired).Suspend != nil || isSuspended == nil || !*isSuspended || health.IsSuspendedByUs(live.GetLabels()) {
		return false
	}
	isAppliedByFlux := OwnerOf(live).Name != ""
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		fields, _ := json.Marshal(entry.FieldsV1)
		isUndone := isAppliedByFlux && strings.HasPrefix(entry.Manager, "kubectl")
		return entry.Operation == metav1.ManagedFieldsOperationUpdate && !isUndone && strings.Contains(string(fields), `"f:suspend"`)
	})
}

// IsReady reports whether a live Flux object's controller has reconciled its present spec, with success.
func IsReady(live *Manifest) bool {
	status, _ := live.Object["status"].(map[string]any)
	observed, _ := status["observedGeneration"].(int64)
	conditions, _ := status["conditions"].([]any)
	return observed == live.GetGeneration() && slices.ContainsFunc(conditions, func(item any) bool {
		condition, _ := item.(map[string]any)
		return condition["type"] == meta.ReadyCondition && condition["status"] == string(metav1.ConditionTrue)
	})
}

// OwnerOf returns the Kustomization that last applied a live object. Its name is empty if none has.
func OwnerOf(live *Manifest) Ref {
	labels := live.GetLabels()
	return Ref{Kind: fluxapi.Kustomization, Namespace: labels[fluxapi.KustomizationNamespaceLabel], Name: labels[fluxapi.KustomizationNameLabel]}
}

// KustomizationSpec holds the fields of a Flux Kustomization that kustomize itself does not handle.
type KustomizationSpec struct {
	Path, ServiceAccountName, DeletionPolicy string
	Suspend, Prune, Force                    bool
	SourceRef                                Ref
	KubeConfig                               *struct{}
	Decryption                               struct{ Provider string }
	CommonMetadata                           struct{ Labels, Annotations map[string]string }
	PostBuild                                *PostBuild
}

// PostBuild says which variables a Kustomization substitutes.
type PostBuild struct {
	SubstituteStrategy string
	Substitute         map[string]string
	SubstituteFrom     []struct {
		Ref
		Optional bool
	}
}

// KustomizationSpecOf decodes the spec of a Flux Kustomization.
func KustomizationSpecOf(k *Manifest) KustomizationSpec { return Spec[KustomizationSpec](k) }

// DependenciesOf returns the Kustomizations or HelmReleases that one of the same kind waits for.
func DependenciesOf(o *Manifest) []Ref {
	dependencies := Spec[struct{ DependsOn []Ref }](o).DependsOn
	for i, dependency := range dependencies {
		dependency.Kind = o.GetKind()
		dependencies[i] = dependency.In(o.GetNamespace())
	}
	return dependencies
}

// DeletesItsWorkloads reports whether deleting a Kustomization deletes what it applied. Flux deletes nothing for a
// suspended one, but fluxfleet lifts its own suspensions before the deletion.
func DeletesItsWorkloads(k *Manifest) bool {
	spec := KustomizationSpecOf(k)
	if spec.Suspend && !health.IsSuspendedByUs(k.GetLabels()) {
		return false
	}
	switch spec.DeletionPolicy {
	case "Orphan":
		return false
	case "", "MirrorPrune":
		return spec.Prune
	default:
		return true
	}
}
