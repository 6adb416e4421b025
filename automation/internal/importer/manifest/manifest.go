// Package manifest parses and builds the Kubernetes manifests of a Flux installation, and recognizes
// Flux's objects among them.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Object is a Kubernetes manifest.
type Object = unstructured.Unstructured

// Name returns an object's kind, namespace and name, for comparisons and messages.
func Name(o *Object) string { return o.GetKind() + " " + path.Join(o.GetNamespace(), o.GetName()) }

func groupOf(o *Object) string { return o.GroupVersionKind().Group }

// IsController reports whether an object is the Deployment of one of Flux's controllers.
func IsController(o *Object) bool {
	return o.GetKind() == "Deployment" && slices.Contains(flux.Controllers(), flux.Controller(o.GetName()))
}

// IsSource reports whether an object is a Flux source of a kind that a sync can have.
func IsSource(o *Object) bool {
	return groupOf(o) == fluxapi.SourceGroup && fluxapi.IsSource(o.GetKind())
}

// IsKustomization reports whether an object is a Flux Kustomization.
func IsKustomization(o *Object) bool {
	return fluxapi.Is(groupOf(o), o.GetKind(), fluxapi.Kustomization)
}

// IsFluxInstance reports whether an object is Flux Operator's FluxInstance.
func IsFluxInstance(o *Object) bool {
	return groupOf(o) == "fluxcd.controlplane.io" && o.GetKind() == "FluxInstance"
}

// Find returns the object of the same kind, namespace and name, or nil.
func Find(objects []*Object, like *Object) *Object {
	i := slices.IndexFunc(objects, func(o *Object) bool { return Name(o) == Name(like) })
	if i < 0 {
		return nil
	}
	return objects[i]
}

// Parse reads the manifests in YAML text, and replaces each List with its items.
func Parse(text string) ([]*Object, error) {
	var objects []*Object
	decoder := kubeyaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for number := 1; ; number++ {
		o := new(Object)
		err := decoder.Decode(&o.Object)
		switch {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("document %d is not a manifest: %w", number, err)
		case o.Object == nil:
		case o.GetKind() == "" || o.GetAPIVersion() == "":
			return nil, fmt.Errorf("document %d has no apiVersion or kind", number)
		case o.IsList():
			list, err := o.ToList()
			if err != nil {
				return nil, fmt.Errorf("document %d: %w", number, err)
			}
			for i := range list.Items {
				objects = append(objects, &list.Items[i])
			}
		case o.GetName() == "":
			return nil, fmt.Errorf("document %d has no metadata.name", number)
		default:
			objects = append(objects, o)
		}
	}
}

// Build runs kustomize on a folder, with the settings that Flux gives it.
func Build(files filesys.FileSystem, dir string) ([]*Object, error) {
	resources, err := kustomize.Build(files, dir)
	if err != nil {
		return nil, err
	}
	text, err := resources.AsYaml()
	if err != nil {
		return nil, err
	}
	return Parse(string(text))
}

// BuildErrorSummary returns the first line of an error from Build, and the cause that follows it after a
// colon. It leaves out the manifests that kustomize quotes, which may hold secrets.
func BuildErrorSummary(err error) string {
	line, _, _ := strings.Cut(strings.Replace(err.Error(), ":\n", ": ", 1), "\n")
	return line
}
