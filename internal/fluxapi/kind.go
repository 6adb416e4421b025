// Package fluxapi defines what fluxfleet knows of Flux's Kubernetes API: its kinds, the labels and
// annotations that its controllers read, and the format of a Kustomization's inventory. It also defines
// the names and labels of the objects that fluxfleet itself writes to a cluster.
//
// It imports only the standard library, so programs without Pulumi or client-go can use it.
package fluxapi

import "slices"

// Flux's API groups.
const (
	SourceGroup       = "source.toolkit.fluxcd.io"
	KustomizeGroup    = "kustomize.toolkit.fluxcd.io"
	HelmGroup         = "helm.toolkit.fluxcd.io"
	NotificationGroup = "notification.toolkit.fluxcd.io"
	ImageGroup        = "image.toolkit.fluxcd.io"
	ExtensionsGroup   = "source.extensions.fluxcd.io"
)

// The Flux kinds that fluxfleet reads or writes.
const (
	GitRepository         = "GitRepository"
	OCIRepository         = "OCIRepository"
	Bucket                = "Bucket"
	HelmRepository        = "HelmRepository"
	HelmChart             = "HelmChart"
	ExternalArtifact      = "ExternalArtifact"
	ArtifactGenerator     = "ArtifactGenerator"
	Kustomization         = "Kustomization"
	HelmRelease           = "HelmRelease"
	Receiver              = "Receiver"
	ImageRepository       = "ImageRepository"
	ImagePolicy           = "ImagePolicy"
	ImageUpdateAutomation = "ImageUpdateAutomation"
)

// Resource says where the Kubernetes API serves a kind. It has the same fields as apimachinery's
// schema.GroupVersionResource, and so converts to that type.
type Resource struct {
	Group   string
	Version string
	// Resource is the plural name in the API's paths, such as kustomizations.
	Resource string
}

var resources = map[string]Resource{
	GitRepository:         {SourceGroup, "v1", "gitrepositories"},
	OCIRepository:         {SourceGroup, "v1", "ocirepositories"},
	Bucket:                {SourceGroup, "v1", "buckets"},
	HelmRepository:        {SourceGroup, "v1", "helmrepositories"},
	HelmChart:             {SourceGroup, "v1", "helmcharts"},
	ExternalArtifact:      {SourceGroup, "v1", "externalartifacts"},
	ArtifactGenerator:     {ExtensionsGroup, "v1beta1", "artifactgenerators"},
	Kustomization:         {KustomizeGroup, "v1", "kustomizations"},
	HelmRelease:           {HelmGroup, "v2", "helmreleases"},
	Receiver:              {NotificationGroup, "v1", "receivers"},
	ImageRepository:       {ImageGroup, "v1", "imagerepositories"},
	ImagePolicy:           {ImageGroup, "v1", "imagepolicies"},
	ImageUpdateAutomation: {ImageGroup, "v1", "imageupdateautomations"},
}

// ResourceOf returns where the API serves a kind. The result is false if the kind is not one of this
// package's constants.
func ResourceOf(kind string) (Resource, bool) {
	resource, known := resources[kind]
	return resource, known
}

// APIVersion returns the apiVersion with which fluxfleet writes a kind, such as
// kustomize.toolkit.fluxcd.io/v1. It is empty if the kind is not one of this package's constants.
func APIVersion(kind string) string {
	resource, known := resources[kind]
	if !known {
		return ""
	}
	return resource.Group + "/" + resource.Version
}

// Is reports whether an object of the given API group and kind is one of the wanted Flux kinds. The group
// matters because other projects use the same kind names: kustomize has a Kustomization too.
func Is(group, kind string, wanted ...string) bool {
	resource, known := resources[kind]
	return known && resource.Group == group && slices.Contains(wanted, kind)
}

// IsSource reports whether a kind is one that a sync can have as its source.
func IsSource(kind string) bool {
	return kind == GitRepository || kind == OCIRepository || kind == Bucket
}
