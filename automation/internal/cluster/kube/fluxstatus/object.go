// Package fluxstatus interprets the conditions of Flux's objects.
package fluxstatus

import (
	"bytes"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// The types of Flux's conditions, and the reasons of its Ready condition.
const (
	Ready       = "Ready"
	Healthy     = "Healthy"
	Reconciling = "Reconciling"
	Stalled     = "Stalled"

	ReasonSourceNotReady        = "SourceNotReady"
	ReasonAccessDenied          = "AccessDenied"
	ReasonArtifactFailed        = "ArtifactFailed"
	ReasonBuildFailed           = "BuildFailed"
	ReasonDependencyNotReady    = "DependencyNotReady"
	ReasonHealthCheckCanceled   = "HealthCheckCanceled"
	ReasonHealthCheckFailed     = "HealthCheckFailed"
	ReasonInvalidChartReference = "InvalidChartReference"
)

// Reference names another object in a spec. Its kind and namespace may be empty.
type Reference struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Object holds the fields that fluxfleet reads of a source, a Kustomization or a HelmRelease.
type Object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend    bool        `json:"suspend"`
		Wait       *bool       `json:"wait"`
		SourceRef  Reference   `json:"sourceRef"`
		DependsOn  []Reference `json:"dependsOn"`
		KubeConfig *struct{}   `json:"kubeConfig"`
		PostBuild  struct {
			Substitute     map[string]string `json:"substitute"`
			SubstituteFrom []Reference       `json:"substituteFrom"`
		} `json:"postBuild"`
		Patches          []kustomize.Patch                        `json:"patches"`
		HealthChecks     []fluxmeta.NamespacedObjectKindReference `json:"healthChecks"`
		HealthCheckExprs []kustomize.CustomHealthCheck            `json:"healthCheckExprs"`
	} `json:"spec"`
	Status struct {
		Conditions             []metav1.Condition `json:"conditions"`
		Artifact               fluxmeta.Artifact  `json:"artifact"`
		LastAppliedRevision    string             `json:"lastAppliedRevision"`
		LastAttemptedRevision  string             `json:"lastAttemptedRevision"`
		LastHandledReconcileAt string             `json:"lastHandledReconcileAt"`
		Inventory              fluxapi.Inventory  `json:"inventory"`
	} `json:"status"`
}

// Parse converts one of Flux's objects.
func Parse(raw *unstructured.Unstructured) (Object, error) {
	if raw.GetKind() == fluxapi.ArtifactGenerator { // its inventory has another format
		raw = raw.DeepCopy()
		unstructured.RemoveNestedField(raw.Object, "status", "inventory")
	}
	var object Object
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &object)
	return object, err
}

// Condition returns a condition if it describes the current generation, and otherwise an empty one. It uses the
// condition's own observedGeneration, because that of the status advances while the object is suspended, and
// does not advance on a failure.
func (o *Object) Condition(conditionType string) metav1.Condition {
	c := meta.FindStatusCondition(o.Status.Conditions, conditionType)
	if c == nil || c.ObservedGeneration != o.Generation {
		return metav1.Condition{}
	}
	return *c
}

// Is reports whether a condition is true for the current generation.
func (o *Object) Is(conditionType string) bool {
	return o.Condition(conditionType).Status == metav1.ConditionTrue
}

// IsHeld reports whether a rollout has suspended the object for a write.
func (o *Object) IsHeld() bool { return o.Spec.Suspend && o.Labels[fluxapi.HeldLabel] != "" }

// HasPins reports whether the patches with which a Kustomization pins what is nested in it are exactly the given ones.
func (o *Object) HasPins(wanted []gitops.Patch) bool {
	pins := slices.DeleteFunc(slices.Clone(o.Spec.Patches), func(patch kustomize.Patch) bool { return !strings.HasPrefix(patch.Patch, fluxapi.PinPatchHeader) })
	return slices.EqualFunc(pins, wanted, func(a kustomize.Patch, b gitops.Patch) bool { return a.Patch == b.Patch })
}

// IsRunningHealthChecks reports whether a reconcile, of any generation, is running Flux's own health checks.
func (o *Object) IsRunningHealthChecks() bool {
	reconciling := meta.FindStatusCondition(o.Status.Conditions, Reconciling)
	return reconciling != nil && strings.HasPrefix(reconciling.Message, "Running health checks")
}

// RestoreFailureOfStalledRelease corrects the Ready condition of a HelmRelease that has stalled again after it had waited
// for something. helm-controller then leaves that condition unknown, as if Helm were at work.
func (o *Object) RestoreFailureOfStalledRelease() {
	if !o.Is(Stalled) || o.Condition(Ready).Status != metav1.ConditionUnknown {
		return
	}
	cause := o.Condition(Stalled)
	for _, conditionType := range []string{"TestSuccess", "Released"} {
		if meta.IsStatusConditionFalse(o.Status.Conditions, conditionType) {
			cause = *meta.FindStatusCondition(o.Status.Conditions, conditionType)
		}
	}
	meta.SetStatusCondition(&o.Status.Conditions, metav1.Condition{
		Type: Ready, Status: metav1.ConditionFalse, Reason: cause.Reason, Message: cause.Message, ObservedGeneration: o.Generation,
	})
}

// IsSuspendedByOtherThan reports whether the object would stay suspended without one field manager.
func (o *Object) IsSuspendedByOtherThan(manager string) bool {
	return o.Spec.Suspend && slices.ContainsFunc(o.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != manager && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:suspend"`))
	})
}

// FailedBeforeAttempt reports a failure, such as a missing path, that occurs before Flux records
// lastAttemptedRevision.
func (o *Object) FailedBeforeAttempt() bool {
	ready := o.Condition(Ready)
	return ready.Status == metav1.ConditionFalse && (ready.Reason == ReasonArtifactFailed || ready.Reason == ReasonAccessDenied)
}

// HasReachedHealthChecks reports whether Flux has applied a revision, and its own health checks are running or
// have failed.
func (o *Object) HasReachedHealthChecks(revision string) bool {
	if o.Condition(Ready).Reason == ReasonHealthCheckFailed {
		return true
	}
	healthy := o.Condition(Healthy)
	return healthy.Status == metav1.ConditionUnknown && strings.Contains(healthy.Message, revision)
}

// IsFinalFailure reports whether a retry would repeat the object's failure. Other failures may be transient, such
// as that of an admission webhook that is still starting.
func (o *Object) IsFinalFailure() bool {
	if o.Is(Stalled) {
		return true
	}
	if o.Kind == fluxapi.ArtifactGenerator {
		return o.Condition(Ready).Reason == ReasonBuildFailed
	}
	finalReasons := []string{ReasonBuildFailed, ReasonArtifactFailed, ReasonHealthCheckFailed, ReasonAccessDenied}
	return o.Kind == fluxapi.Kustomization && slices.Contains(finalReasons, o.Condition(Ready).Reason)
}
