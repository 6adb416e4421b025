package importer

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/components/flux"
)

// Defaults of `flux install`, which an entry leaves out.
const (
	defaultRegistry = "ghcr.io/fluxcd"
	defaultDomain   = "cluster.local"
	defaultLogLevel = "info"
)

var defaultComponents = []flux.Controller{flux.SourceController, flux.KustomizeController, flux.HelmController, flux.NotificationController}

// optionsOf returns the options of `flux install` that produced the generated manifests. The registry is
// taken from the running objects. A mirror that was set with kustomize's images then becomes flux.registry
// rather than a patch, and the images still follow flux.version.
func optionsOf(generated, running []*object) *flux.InstallArgs {
	controllers := slices.DeleteFunc(slices.Clone(generated), func(o *object) bool { return !manifest.IsController(o) })
	var names []flux.Controller
	first := controllers[0]
	for _, o := range controllers {
		names = append(names, flux.Controller(o.GetName()))
		if o.GetName() == string(flux.SourceController) { // it has all the flags that are read below
			first = o
		}
	}
	pod := manifest.PodOf(first)
	install := &flux.InstallArgs{
		Force:     true,
		Version:   strings.TrimPrefix(first.GetLabels()[manifest.VersionLabel], "v"),
		Namespace: unlessDefault(first.GetNamespace(), flux.DefaultNamespace),
		Registry:  unlessDefault(cmp.Or(sharedRegistry(running), sharedRegistry(generated)), defaultRegistry),
		LogLevel:  unlessDefault(pod.Flag("log-level"), defaultLogLevel),
	}
	setComponents(install, names)
	_, domain, _ := strings.Cut(pod.Flag("storage-adv-addr"), ".svc.")
	install.ClusterDomain = unlessDefault(strings.TrimSuffix(domain, "."), defaultDomain)
	if pod.Flag("watch-all-namespaces") == "false" {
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

// setComponents sets componentsExtra if the controllers include all the default ones, and components otherwise.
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

// sharedRegistry returns the registry that all the controllers' images come from. It returns "" if they come
// from several, or if an image is not named after its controller.
func sharedRegistry(objects []*object) string {
	var registries []string
	for _, o := range objects {
		if !manifest.IsController(o) {
			continue
		}
		registry, image := path.Split(manifest.PodOf(o).Image())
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
	image := path.Join(cmp.Or(registry, defaultRegistry), path.Base(manifest.PodOf(controller).Image()))
	container := manifest.FirstContainer(controller)
	if container != nil {
		container["image"] = image
	}
}
