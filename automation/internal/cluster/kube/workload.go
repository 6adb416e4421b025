package kube

import (
	"cmp"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

func (in *inspection) controllers() (worst *finding) {
	for _, name := range in.want.Controllers {
		if r := (ref{"Deployment", in.want.Namespace, name}); in.list(r.Kind, r.Namespace)[name] == nil {
			worst = worse(worst, in.missing(r))
		} else {
			worst = worse(worst, in.workload(r))
		}
	}
	return worst
}

// workload judges by the rules that Flux's own health checks use.
func (in *inspection) workload(r ref) *finding {
	raw := in.list(r.Kind, r.Namespace)[r.Name]
	if raw == nil {
		return found(r, "is missing")
	}
	result, err := status.Compute(raw)
	if err != nil || result.Status == status.CurrentStatus {
		return nil
	}
	f := found(r, "is not ready")
	f.detail, f.final = cmp.Or(in.stuckPod(raw), result.Message), result.Status == status.FailedStatus
	return f
}

// stuckPod says why one of a workload's pods does not run, if one says so.
func (in *inspection) stuckPod(workload *unstructured.Unstructured) string {
	selector, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "selector", "matchLabels")
	pods, _ := resourceOf("Pod")
	list, err := in.client.Resource(pods).Namespace(workload.GetNamespace()).
		List(in.ctx, metav1.ListOptions{LabelSelector: labels.Set(selector).String(), Limit: 100})
	if err != nil || len(selector) == 0 {
		return "" // it only adds to a verdict
	}
	for _, item := range list.Items {
		var pod corev1.Pod
		if runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &pod) != nil {
			continue
		}
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if waiting := c.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" {
				return "pod " + pod.Name + ", image " + c.Image + ": " + waiting.Reason
			}
		}
		for _, c := range pod.Status.Conditions {
			if c.Reason == corev1.PodReasonUnschedulable {
				return "pod " + pod.Name + ": " + c.Message
			}
		}
	}
	return ""
}
