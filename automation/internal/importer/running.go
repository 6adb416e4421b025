package importer

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Installer is the tool that manages a Flux.
type Installer string

// The installers that can be distinguished. In a message, each follows the words "installed by".
const (
	Bootstrap Installer = "`flux bootstrap`"
	Helm      Installer = "Helm"
	Operator  Installer = "Flux Operator"
	Pulumi    Installer = "another fleet or Pulumi stack"
	Plain     Installer = "`flux install` or plain manifests"
)

// Running is a Flux installation in a cluster.
type Running struct {
	Namespace string
	// Version is the release, such as 2.8.8, or empty if the controllers have no version label.
	Version   string
	Installer Installer
}

// FindRunning returns each Flux installation in a cluster, in the order of their namespaces. It only reads.
func FindRunning(ctx context.Context, client dynamic.Interface) ([]Running, error) {
	deployments := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	list, err := client.Resource(deployments).List(ctx, metav1.ListOptions{LabelSelector: manifest.PartOfLabel + "=flux"})
	if err != nil {
		return nil, err
	}
	var found []Running
	seen := map[string]bool{}
	for _, o := range list.Items {
		if !manifest.IsController(&o) || seen[o.GetNamespace()] {
			continue
		}
		seen[o.GetNamespace()] = true
		version := strings.TrimPrefix(o.GetLabels()[manifest.VersionLabel], "v")
		found = append(found, Running{Namespace: o.GetNamespace(), Version: version, Installer: installerOf(&o)})
	}
	return found, nil
}

// installerOf checks for Pulumi first, since the labels of the previous tool remain after a hand-over.
func installerOf(controller *object) Installer {
	labels := controller.GetLabels()
	managedBy := labels["app.kubernetes.io/managed-by"]
	switch {
	case controller.GetAnnotations()["pulumi.com/patchFieldManager"] != "":
		return Pulumi
	case managedBy == "flux-operator":
		return Operator
	case strings.EqualFold(managedBy, "Helm"):
		return Helm
	case labels[fluxapi.KustomizationNameLabel] != "":
		return Bootstrap
	default:
		return Plain
	}
}
