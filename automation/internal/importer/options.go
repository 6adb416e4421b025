package importer

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxfleet/fluxfleet/components/flux"
)

// Labels that Flux's generator puts on every object.
const (
	instanceLabel = "app.kubernetes.io/instance"
	partOfLabel   = "app.kubernetes.io/part-of"
	versionLabel  = "app.kubernetes.io/version"
)

// Defaults of `flux install`, which an entry leaves out.
const (
	defaultRegistry = "ghcr.io/fluxcd"
	defaultDomain   = "cluster.local"
	defaultLogLevel = "info"
)

var defaultComponents = []flux.Controller{flux.SourceController, flux.KustomizeController, flux.HelmController, flux.NotificationController}

// optionsOf returns the options of `flux install` that generated some manifests. The registry is that of the
// running ones, so that a mirror set with kustomize's images still follows the version.
func optionsOf(generated, running []*object) *flux.InstallArgs {
	controllers := slices.DeleteFunc(slices.Clone(generated), func(o *object) bool { return !isController(o) })
	var names []flux.Controller
	first := controllers[0]
	for _, o := range controllers {
		names = append(names, flux.Controller(o.GetName()))
		if o.GetName() == string(flux.SourceController) { // which has every flag
			first = o
		}
	}
	pod := podOf(first)
	install := &flux.InstallArgs{
		Force:     true,
		Version:   strings.TrimPrefix(first.GetLabels()[versionLabel], "v"),
		Namespace: unlessDefault(first.GetNamespace(), flux.DefaultNamespace),
		Registry:  unlessDefault(cmp.Or(sharedRegistry(running), sharedRegistry(generated)), defaultRegistry),
		LogLevel:  unlessDefault(pod.flag("log-level"), defaultLogLevel),
	}
	setComponents(install, names)
	_, domain, _ := strings.Cut(pod.flag("storage-adv-addr"), ".svc.")
	install.ClusterDomain = unlessDefault(strings.TrimSuffix(domain, "."), defaultDomain)
	if pod.flag("watch-all-namespaces") == "false" {
		install.WatchAllNamespaces = new(false)
	}
	if !slices.ContainsFunc(generated, func(o *object) bool { return o.GetKind() == "NetworkPolicy" }) {
		install.NetworkPolicy = new(false)
	}
	if len(pod.ImagePullSecrets) == 1 {
		install.ImagePullSecret = pod.ImagePullSecrets[0].Name
	}
	for _, toleration := range pod.Tolerations {
		if toleration.Key != "" && toleration == (corev1.Toleration{Key: toleration.Key, Operator: corev1.TolerationOpExists}) {
			install.TolerationKeys = append(install.TolerationKeys, toleration.Key)
		}
	}
	return install
}

func unlessDefault(value, byDefault string) string {
	if value == byDefault {
		return ""
	}
	return value
}

// setComponents writes the controllers as extras where they include the default ones.
func setComponents(install *flux.InstallArgs, controllers []flux.Controller) {
	lacksDefault := slices.ContainsFunc(defaultComponents, func(c flux.Controller) bool { return !slices.Contains(controllers, c) })
	if lacksDefault {
		install.Components = controllers
		return
	}
	for _, c := range controllers {
		if !slices.Contains(defaultComponents, c) {
			install.ComponentsExtra = append(install.ComponentsExtra, c)
		}
	}
}

// sharedRegistry returns the registry in which every controller's image has that controller's name, or nothing.
func sharedRegistry(objects []*object) string {
	var registries []string
	for _, o := range objects {
		if !isController(o) {
			continue
		}
		registry, image := path.Split(podOf(o).image())
		if !strings.HasPrefix(image, o.GetName()+":") && !strings.HasPrefix(image, o.GetName()+"@") {
			return ""
		}
		registries = append(registries, strings.TrimSuffix(registry, "/"))
	}
	if len(slices.Compact(registries)) != 1 {
		return ""
	}
	return registries[0]
}

// setRegistry moves a controller's image to a registry.
func setRegistry(controller *object, registry string) {
	image := path.Join(cmp.Or(registry, defaultRegistry), path.Base(podOf(controller).image()))
	container := firstContainer(controller)
	if container != nil {
		container["image"] = image
	}
}

// firstContainer returns the controller's own container, to change in place, or nil.
func firstContainer(deployment *object) settings {
	found, _, _ := unstructured.NestedFieldNoCopy(deployment.Object, "spec", "template", "spec", "containers")
	containers, _ := found.([]any)
	if len(containers) == 0 {
		return nil
	}
	container, _ := containers[0].(settings)
	return container
}

// pod is a controller's pod.
type pod struct{ corev1.PodSpec }

// podOf reads what it can. An option that it misses shows as a difference from the release.
func podOf(deployment *object) pod {
	var p pod
	found, _, _ := unstructured.NestedFieldNoCopy(deployment.Object, "spec", "template", "spec")
	spec, _ := found.(settings)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &p.PodSpec)
	if len(p.Containers) == 0 {
		p.Containers = make([]corev1.Container, 1)
	}
	return p
}

func (p pod) image() string { return p.Containers[0].Image }

func (p pod) args() []string { return p.Containers[0].Args }

// flag returns the value of the first flag of a name, which is the one that Flux's generator writes.
func (p pod) flag(name string) string {
	for _, arg := range p.args() {
		value, found := strings.CutPrefix(arg, "--"+name+"=")
		if found {
			return value
		}
	}
	return ""
}
