package fluxclient

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// The types of Flux's conditions, and the reasons of its Ready condition.
const (
	conditionReady       = "Ready"
	conditionHealthy     = "Healthy"
	conditionReconciling = "Reconciling"
	conditionStalled     = "Stalled"

	reasonSourceNotReady      = "SourceNotReady"
	reasonAccessDenied        = "AccessDenied"
	reasonArtifactFailed      = "ArtifactFailed"
	reasonBuildFailed         = "BuildFailed"
	reasonDependencyNotReady  = "DependencyNotReady"
	reasonHealthCheckCanceled = "HealthCheckCanceled"
	reasonHealthCheckFailed   = "HealthCheckFailed"
)

// builtInResources says where the API serves the kinds of Kubernetes itself that this package reads.
var builtInResources = map[string]schema.GroupVersionResource{
	"Deployment":  {Group: "apps", Version: "v1", Resource: "deployments"},
	"StatefulSet": {Group: "apps", Version: "v1", Resource: "statefulsets"},
	"DaemonSet":   {Group: "apps", Version: "v1", Resource: "daemonsets"},
	"Pod":         {Version: "v1", Resource: "pods"},
	"ConfigMap":   {Version: "v1", Resource: "configmaps"},
	"Secret":      {Version: "v1", Resource: "secrets"},
}

// resourceOf returns where the API serves a kind. The result is false for a kind that this package cannot read.
func resourceOf(kind string) (schema.GroupVersionResource, bool) {
	if resource, isFlux := fluxapi.ResourceOf(kind); isFlux {
		return schema.GroupVersionResource(resource), true
	}
	resource, isBuiltIn := builtInResources[kind]
	return resource, isBuiltIn
}

// ref identifies an object.
type ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func sourceOf(sync gitops.Sync) ref { return ref{sync.SourceKind(), sync.Namespace, sync.ObjectName} }

func kustomizationOf(sync gitops.Sync, k gitops.Kustomization) ref {
	return ref{fluxapi.Kustomization, sync.Namespace, k.ObjectName}
}

func (r ref) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

// withDefaultsFrom fills in the kind and namespace that a reference in owner's spec may omit.
func (r ref) withDefaultsFrom(owner ref) ref {
	return ref{cmp.Or(r.Kind, owner.Kind), cmp.Or(r.Namespace, owner.Namespace), r.Name}
}

// isApplier reports whether the object is of a kind with which Flux applies other objects.
func (r ref) isApplier() bool {
	return r.Kind == fluxapi.Kustomization || r.Kind == fluxapi.HelmRelease
}

func (r ref) isWorkload() bool { return builtInResources[r.Kind].Group == "apps" }

// fluxObject holds the fields that this package reads of a source, a Kustomization or a HelmRelease.
type fluxObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend    bool      `json:"suspend"`
		Wait       *bool     `json:"wait"`
		SourceRef  ref       `json:"sourceRef"`
		DependsOn  []ref     `json:"dependsOn"`
		KubeConfig *struct{} `json:"kubeConfig"`
		PostBuild  struct {
			Substitute map[string]string `json:"substitute"`
		} `json:"postBuild"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
		Artifact   struct {
			Revision string `json:"revision"`
		} `json:"artifact"`
		LastAppliedRevision    string            `json:"lastAppliedRevision"`
		LastAttemptedRevision  string            `json:"lastAttemptedRevision"`
		LastHandledReconcileAt string            `json:"lastHandledReconcileAt"`
		Inventory              fluxapi.Inventory `json:"inventory"`
	} `json:"status"`
}

// condition returns a condition if it describes the current generation, and otherwise an empty one. It uses the
// condition's own observedGeneration, because that of the status advances while the object is suspended, and
// does not advance on a failure.
func (o *fluxObject) condition(conditionType string) metav1.Condition {
	c := meta.FindStatusCondition(o.Status.Conditions, conditionType)
	if c == nil || c.ObservedGeneration != o.Generation {
		return metav1.Condition{}
	}
	return *c
}

// is reports whether a condition is true for the current generation.
func (o *fluxObject) is(conditionType string) bool {
	return o.condition(conditionType).Status == metav1.ConditionTrue
}

// isHeld reports whether a rollout has suspended the object for a write.
func (o *fluxObject) isHeld() bool { return o.Spec.Suspend && o.Labels[fluxapi.HeldLabel] != "" }

// failedBeforeAttempt reports a failure, such as a missing path, that occurs before Flux records
// lastAttemptedRevision.
func (o *fluxObject) failedBeforeAttempt() bool {
	ready := o.condition(conditionReady)
	return ready.Status == metav1.ConditionFalse && (ready.Reason == reasonArtifactFailed || ready.Reason == reasonAccessDenied)
}

// hasReachedHealthChecks reports whether Flux has applied a revision, and its own health checks are running or
// have failed.
func (o *fluxObject) hasReachedHealthChecks(revision string) bool {
	if o.condition(conditionReady).Reason == reasonHealthCheckFailed {
		return true
	}
	healthy := o.condition(conditionHealthy)
	return healthy.Status == metav1.ConditionUnknown && strings.Contains(healthy.Message, revision)
}

// isRunningHealthChecks reports whether a reconcile, of any generation, is running Flux's own health checks.
func (o *fluxObject) isRunningHealthChecks() bool {
	reconciling := meta.FindStatusCondition(o.Status.Conditions, conditionReconciling)
	return reconciling != nil && strings.HasPrefix(reconciling.Message, "Running health checks")
}

// inventory returns the objects that a Kustomization has applied, of the kinds that this package can read.
func (o *fluxObject) inventory() []ref {
	var refs []ref
	for _, object := range o.Status.Inventory.Objects() {
		if resource, isKnown := resourceOf(object.Kind); isKnown && resource.Group == object.Group {
			refs = append(refs, ref{object.Kind, object.Namespace, object.Name})
		}
	}
	return refs
}
