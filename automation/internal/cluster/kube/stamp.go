package kube

import (
	"context"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Stamp implements cluster.Cluster with a ConfigMap in kube-system. If the account may not write there, the
// cluster stays unstamped, and that is not an error.
func (k *Cluster) Stamp(ctx context.Context, stateID string, takeOver bool) error {
	err := k.writeStamp(ctx, stateID, takeOver)
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (k *Cluster) writeStamp(ctx context.Context, stateID string, takeOver bool) error {
	configMaps := k.Client.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(fluxapi.StampNamespace)
	data := map[string]any{fluxapi.StampKey: stateID}
	stamp, err := configMaps.Get(ctx, fluxapi.StampConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && stateID != "" {
		stamp = &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": data}}
		stamp.SetName(fluxapi.StampConfigMap)
		_, err = configMaps.Create(ctx, stamp, metav1.CreateOptions{})
		return err
	}
	switch {
	case err != nil:
		return err
	case stateID == "":
		return configMaps.Delete(ctx, fluxapi.StampConfigMap, metav1.DeleteOptions{})
	case reflect.DeepEqual(stamp.Object["data"], data):
		return nil
	case !takeOver:
		return cluster.ErrOtherState
	}
	stamp.Object["data"] = data
	_, err = configMaps.Update(ctx, stamp, metav1.UpdateOptions{})
	return err
}
