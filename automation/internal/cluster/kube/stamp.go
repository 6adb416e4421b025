package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
)

const stampName = "fluxfleet-owner"

// Stamp marks the cluster with the ID of a state, or with none. It leaves another state's mark
// unless it is to take over. An account that may not write to kube-system cannot stamp.
func (k *Cluster) Stamp(ctx context.Context, id string, takeOver bool) error {
	client := k.Client.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(metav1.NamespaceSystem)
	stamp, err := client.Get(ctx, stampName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && id != "":
		stamp = &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": stampName}, "data": map[string]any{"state": id},
		}}
		_, err = client.Create(ctx, stamp, metav1.CreateOptions{})
	case err != nil:
	case id == "":
		err = client.Delete(ctx, stampName, metav1.DeleteOptions{})
	case fmt.Sprint(stamp.Object["data"]) == fmt.Sprint(map[string]any{"state": id}):
	case !takeOver:
		return cluster.ErrOtherState
	default:
		stamp.Object["data"] = map[string]any{"state": id}
		_, err = client.Update(ctx, stamp, metav1.UpdateOptions{})
	}
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
