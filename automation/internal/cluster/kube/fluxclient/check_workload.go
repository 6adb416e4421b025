package fluxclient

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

// checkControllers checks the Deployments of Flux's controllers.
func (p *pass) checkControllers() *finding {
	var worst *finding
	for _, name := range p.want.Controllers {
		r := ref{"Deployment", p.want.Namespace, name}
		if p.get(r) == nil {
			worst = worse(worst, p.drift(r, isMissing))
		} else {
			worst = worse(worst, p.checkWorkload(r))
		}
	}
	return worst
}

// checkWorkload checks a workload with kstatus, as Flux's own health checks do.
func (p *pass) checkWorkload(r ref) *finding {
	workload := p.get(r)
	if workload == nil {
		return newFinding(r, isMissing)
	}
	result, err := status.Compute(workload)
	if err != nil || result.Status == status.CurrentStatus {
		return nil
	}
	f := newFinding(r, "is not ready")
	f.detail = cmp.Or(p.describeStuckPod(workload), result.Message)
	f.final = result.Status == status.FailedStatus
	return f
}

// describeStuckPod returns the reason why one of a workload's pods is not running, or "" if no pod gives one.
// It ignores errors, because the reason only adds detail to a finding.
func (p *pass) describeStuckPod(workload *unstructured.Unstructured) string {
	selector, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "selector", "matchLabels")
	if len(selector) == 0 {
		return ""
	}
	pods := p.client.resourceFor(ref{Kind: "Pod", Namespace: workload.GetNamespace()})
	list, err := pods.List(p.ctx, metav1.ListOptions{LabelSelector: labels.Set(selector).String(), Limit: 100})
	if err != nil {
		return ""
	}
	for _, item := range list.Items {
		var pod corev1.Pod
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &pod); err != nil {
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
