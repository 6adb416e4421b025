package diff

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Object is a Kubernetes manifest.
type Object = unstructured.Unstructured

// Built is an object that Flux would apply.
type Built struct {
	*Object
	// By is the Kustomization that applies it.
	By *Object

	// maskedName is its Name with a mask in place of each secret or unknown value. It is empty if the
	// object was built and its Name needs no mask.
	maskedName string
	// hidden holds the fields that contain a secret, and unknown those that depend on a value that is
	// looked up later.
	hidden, unknown pathSet
	// secretKeys are the field paths that have a secret in a map key, with a mask in its place.
	// plainPaths are the paths with no variable in them.
	secretKeys []string
	plainPaths pathSet
	// mayHoldSecrets is true if its Kustomization substitutes secrets, or values that could be secrets.
	mayHoldSecrets bool
	// hideOldValues masks the values before a change. It is set if the object may hold secrets and no
	// earlier build shows which fields they went into.
	hideOldValues bool
}

// displayName returns the object's Name with any secret masked.
func (b Built) displayName() string {
	if b.maskedName != "" {
		return b.maskedName
	}
	return nameOf(b.Object)
}

func (b Built) hasUnknownFields() bool { return anyTrue(b.unknown) }

func anyTrue(m map[string]bool) bool { return slices.Contains(slices.Collect(maps.Values(m)), true) }

// Name identifies an object in a cluster, as "Kind namespace/name" or "Kind name".
func Name(kind, namespace, name string) string {
	return kind + " " + strings.TrimPrefix(namespace+"/"+name, "/")
}

func nameOf(o *Object) string { return Name(o.GetKind(), o.GetNamespace(), o.GetName()) }

func isKustomization(o *Object) bool {
	return fluxapi.Is(o.GroupVersionKind().Group, o.GetKind(), fluxapi.Kustomization)
}

// isEncrypted reports whether an object is encrypted with SOPS, so that only the cluster can read its values.
func isEncrypted(o *Object) bool { return o.Object["sops"] != nil }

// spec holds the fields that this package reads from a Kustomization, a HelmRelease or a source.
type spec struct {
	Path, ServiceAccountName, DeletionPolicy, Ignore string
	CommonMetadata                                   struct{ Labels, Annotations map[string]string }
	Suspend, Prune                                   bool
	DependsOn                                        []struct{ Namespace, Name string }
	KubeConfig                                       *struct{}
	SourceRef                                        struct{ Kind, Namespace, Name string }
	PostBuild                                        *struct {
		Substitute     map[string]string
		SubstituteFrom []struct{ Kind, Name string }
	}
}

func specOf(o *Object) spec {
	var s spec
	data, _ := json.Marshal(o.Object["spec"]) // it was decoded from JSON
	_ = json.Unmarshal(data, &s)              // validating it is the API server's job
	return s
}
