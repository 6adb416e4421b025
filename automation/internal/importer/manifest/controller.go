package manifest

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Labels that Flux's generator puts on every object.
const (
	InstanceLabel = "app.kubernetes.io/instance"
	PartOfLabel   = "app.kubernetes.io/part-of"
	VersionLabel  = "app.kubernetes.io/version"
)

// FirstContainer returns a Deployment's first container, or nil. It is not a copy, so changes to it
// change the Deployment.
func FirstContainer(deployment *Object) map[string]any {
	found, _, _ := unstructured.NestedFieldNoCopy(deployment.Object, "spec", "template", "spec", "containers")
	containers, _ := found.([]any)
	if len(containers) == 0 {
		return nil
	}
	container, _ := containers[0].(map[string]any)
	return container
}

// Pod is the pod spec of a controller. It has at least one container.
type Pod struct{ corev1.PodSpec }

// PodOf returns a Deployment's pod spec, and ignores what it cannot decode. An option that is missed
// because of that later shows up as a difference from the release.
func PodOf(deployment *Object) Pod {
	var p Pod
	found, _, _ := unstructured.NestedFieldNoCopy(deployment.Object, "spec", "template", "spec")
	spec, _ := found.(map[string]any)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &p.PodSpec)
	if len(p.Containers) == 0 {
		p.Containers = make([]corev1.Container, 1)
	}
	return p
}

// Image returns the image of the controller's container.
func (p Pod) Image() string { return p.Containers[0].Image }

// Args returns the arguments of the controller's container.
func (p Pod) Args() []string { return p.Containers[0].Args }

// Flag returns the value of a flag's first occurrence, which is the one that Flux's generator writes.
func (p Pod) Flag(name string) string {
	for _, arg := range p.Args() {
		value, found := strings.CutPrefix(arg, "--"+name+"=")
		if found {
			return value
		}
	}
	return ""
}
