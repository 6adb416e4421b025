package kube

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// resourceOf returns where the API serves a kind that the gate reads.
func resourceOf(kind string) (resource schema.GroupVersionResource, known bool) {
	const flux = ".toolkit.fluxcd.io"
	switch kind {
	case "GitRepository", "OCIRepository", "Bucket":
		resource = schema.GroupVersionResource{Group: "source" + flux, Version: "v1"}
	case "Kustomization":
		resource = schema.GroupVersionResource{Group: "kustomize" + flux, Version: "v1"}
	case "HelmRelease":
		resource = schema.GroupVersionResource{Group: "helm" + flux, Version: "v2"}
	case "Deployment", "StatefulSet", "DaemonSet":
		resource = schema.GroupVersionResource{Group: "apps", Version: "v1"}
	case "Pod", "ConfigMap", "Secret":
		resource = schema.GroupVersionResource{Version: "v1"}
	default:
		return resource, false
	}
	resource, _ = meta.UnsafeGuessKindToResource(resource.GroupVersion().WithKind(kind))
	return resource, true
}

// ref names an object.
type ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (r ref) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

// from fills in what a reference in an object's spec leaves out.
func (r ref) from(owner ref) ref {
	return ref{cmp.Or(r.Kind, owner.Kind), cmp.Or(r.Namespace, owner.Namespace), r.Name}
}

// fluxObject holds what the gate reads of a source, a Kustomization or a HelmRelease.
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
		LastAppliedRevision    string `json:"lastAppliedRevision"`
		LastAttemptedRevision  string `json:"lastAttemptedRevision"`
		LastHandledReconcileAt string `json:"lastHandledReconcileAt"`
		Inventory              struct {
			Entries []struct {
				ID string `json:"id"`
			} `json:"entries"`
		} `json:"inventory"`
	} `json:"status"`
}

// condition returns a condition if it is about the present spec, and otherwise an empty one. The
// condition's own generation counts: the status's moves when suspended, and stays on a failure.
func (o *fluxObject) condition(name string) metav1.Condition {
	if c := meta.FindStatusCondition(o.Status.Conditions, name); c != nil && c.ObservedGeneration == o.Generation {
		return *c
	}
	return metav1.Condition{}
}

func (o *fluxObject) is(name string) bool { return o.condition(name).Status == metav1.ConditionTrue }

// inventory returns what a Kustomization applied, of the kinds that the gate reads.
func (o *fluxObject) inventory() []ref {
	var refs []ref
	for _, entry := range o.Status.Inventory.Entries {
		if parts := strings.Split(entry.ID, "_"); len(parts) == 4 { // namespace, name, group, kind
			if resource, known := resourceOf(parts[3]); known && resource.Group == parts[2] {
				refs = append(refs, ref{parts[3], parts[0], parts[1]})
			}
		}
	}
	return refs
}
