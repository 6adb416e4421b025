package lab

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var helmReleases = schema.GroupVersionResource{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"}

// reconcileRelease is a stand-in for helm-controller. It installs nothing: it holds Flux's finalizer
// and reports the release ready, or stalled if its chart is named "broken".
func (c *Cluster) reconcileRelease(ctx context.Context, release *unstructured.Unstructured, exists bool) {
	if !exists {
		return
	}
	alive := release.GetDeletionTimestamp() == nil
	hasFinalizer := len(release.GetFinalizers()) > 0
	if alive != hasFinalizer {
		release = release.DeepCopy()
		release.SetFinalizers(nil)
		if alive {
			release.SetFinalizers([]string{"finalizers.fluxcd.io"})
		}
		// After a conflict, the change that caused it triggers another reconciliation.
		_, _ = c.Client.Resource(helmReleases).Namespace(release.GetNamespace()).Update(ctx, release, metav1.UpdateOptions{})
		return
	}

	condition := func(kind string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
		return metav1.Condition{
			Type: kind, Status: status, Reason: reason, Message: message,
			ObservedGeneration: release.GetGeneration(), LastTransitionTime: release.GetCreationTimestamp(),
		}
	}
	conditions := []metav1.Condition{condition("Ready", metav1.ConditionTrue, "InstallSucceeded", "Helm install succeeded")}
	if chart, _, _ := unstructured.NestedString(release.Object, "spec", "chart", "spec", "chart"); chart == "broken" {
		conditions = []metav1.Condition{
			condition("Ready", metav1.ConditionFalse, "InstallFailed", "Helm install failed for chart broken"),
			condition("Stalled", metav1.ConditionTrue, "RetriesExceeded", "Failed to install after 1 attempt(s)"),
		}
	}
	c.patchStatus(ctx, helmReleases, release, map[string]any{
		"observedGeneration":     release.GetGeneration(),
		"conditions":             conditions,
		"lastHandledReconcileAt": release.GetAnnotations()["reconcile.fluxcd.io/requestedAt"],
	})
}
