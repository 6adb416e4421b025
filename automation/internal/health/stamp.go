package health

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ErrOtherState means that a cluster bears the stamp of another fleet's state.
var ErrOtherState = errors.New("another fluxfleet state manages this cluster; roll out from there or, if that state is lost, add --take-over")

const stampName = "fluxfleet-owner"

// Stamp marks the cluster with the ID of a state, or with none. It leaves another state's mark
// unless it is to take over. An account that may not write to kube-system cannot stamp.
func (k *Kubernetes) Stamp(ctx context.Context, id string, takeOver bool) error {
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
		return ErrOtherState
	default:
		stamp.Object["data"] = map[string]any{"state": id}
		_, err = client.Update(ctx, stamp, metav1.UpdateOptions{})
	}
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
