// Package object has the Kubernetes objects that a build produces, with what is secret or unknown in them, and
// compares two versions of an object field by field.
package object

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Manifest is a Kubernetes object of any kind.
type Manifest = unstructured.Unstructured

// Built is an object that Flux or Helm would apply.
type Built struct {
	*Manifest
	Masks
	// By is the Kustomization that applies it. It is nil for an object that fluxfleet writes, that a chart renders,
	// or that was read from the cluster.
	By *Manifest
	// Parent is the Kustomization whose folder has it, with that one's own masks and parent. It is nil where By is.
	Parent *Built
	// Origin says whether a run decides its content.
	Origin Origin
	// AwaitsResume says that it is, or is applied by, a Kustomization that someone has suspended by hand.
	AwaitsResume bool
	// Twin is the same manifest, built with every secret scrambled. It is nil if there is no exact one.
	Twin *Manifest
	// Locate returns the FILE:LINE of one of its fields, or of the object if the field is empty. It may be nil.
	Locate func(field string) string
}

// Origin says how far an object is under a run's control. Each value is further from it than the one before.
type Origin int

// The origins.
const (
	// Pinned objects come from a revision that the run writes.
	Pinned Origin = iota
	// Followed objects come from a source that Flux updates without a run.
	Followed
	// Unmanaged objects belong to a Kustomization that no sync applies, although it reads a sync's source.
	Unmanaged
)

// Ref identifies an object of a kind that fluxapi knows, or a ConfigMap or a Secret.
type Ref struct{ Kind, Namespace, Name string }

// String returns the object's name in a diff.
func (r Ref) String() string { return change.Name(r.Kind, r.Namespace, r.Name) }

// In returns the reference with a namespace, unless it has one.
func (r Ref) In(namespace string) Ref {
	if r.Namespace == "" {
		r.Namespace = namespace
	}
	return r
}

// RefOf returns the reference to an object.
func RefOf(o *Manifest) Ref {
	// The getters of Manifest take several times as long, and a plan asks for every object of every cluster.
	metadata, _ := o.Object["metadata"].(map[string]any)
	ref := Ref{Kind: kindOf(o)}
	ref.Namespace, _ = metadata["namespace"].(string)
	ref.Name, _ = metadata["name"].(string)
	return ref
}

// Finder looks up the objects that a Kustomization, a HelmRelease or a source refers to.
type Finder interface {
	// Find returns an object as it will be after the rollout. Its error may match ErrAbsent or ErrUnreadable.
	Find(ctx context.Context, ref Ref) (Built, error)
	// FindLive returns an object as the cluster has it now, with the same errors.
	FindLive(ctx context.Context, ref Ref) (*Manifest, error)
}

var (
	// ErrAbsent means that an object is neither in the build nor in the cluster.
	ErrAbsent = errors.New("neither this revision nor the cluster has it")
	// ErrUnreadable means that an object is not in the build, and cannot be read from the cluster.
	ErrUnreadable = errors.New("only the cluster has it, and it cannot be read from here")
)

// IsOutOfReach reports whether an error matches ErrAbsent or ErrUnreadable.
func IsOutOfReach(err error) bool { return errors.Is(err, ErrAbsent) || errors.Is(err, ErrUnreadable) }

// NameOf identifies an object in a cluster, as "Kind namespace/name" or "Kind name".
func NameOf(o *Manifest) string { return RefOf(o).String() }

// IDOf is like NameOf, but also tells apart the kinds that have one name in two API groups.
func IDOf(o *Manifest) string { return ID(groupOf(o), RefOf(o)) }

// ID returns what IDOf does for an object in an API group.
func ID(group string, ref Ref) string {
	if ref.Namespace == "" {
		return group + " " + ref.Kind + " " + ref.Name
	}
	return group + " " + ref.Kind + " " + ref.Namespace + "/" + ref.Name
}

func groupOf(o *Manifest) string {
	apiVersion, _ := o.Object["apiVersion"].(string)
	version, _ := schema.ParseGroupVersion(apiVersion) // an invalid one has no group
	return version.Group
}

func kindOf(o *Manifest) string {
	kind, _ := o.Object["kind"].(string)
	return kind
}

// DisplayName returns the object's name with any secret masked.
func (b Built) DisplayName() string {
	if b.MaskedName != "" {
		return b.MaskedName
	}
	return NameOf(b.Manifest)
}

// Place returns the FILE:LINE of a field with a colon and a space, to begin a message, or "" if it is not known.
func (b Built) Place(field string) string {
	if b.Locate == nil {
		return ""
	}
	return b.Locate(field) + ": "
}

// Is reports whether an object is of one of some Flux kinds.
func Is(o *Manifest, kinds ...string) bool {
	kind := kindOf(o)
	return slices.Contains(kinds, kind) && fluxapi.Is(groupOf(o), kind, kind)
}

// IsCore reports whether an object is of one of some kinds in Kubernetes' core API group.
func IsCore(o *Manifest, kinds ...string) bool {
	return slices.Contains(kinds, kindOf(o)) && o.Object["apiVersion"] == "v1"
}

// IsBuiltIn reports whether an API group is one of Kubernetes' own.
func IsBuiltIn(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

// IsCRD reports whether an object is a CustomResourceDefinition.
func IsCRD(o *Manifest) bool { return kindOf(o) == "CustomResourceDefinition" }

// IsWellKnownClusterScoped reports whether a kind has no namespace, for when no API server can be asked.
func IsWellKnownClusterScoped(kind string) bool {
	hasTellingName := strings.HasPrefix(kind, "Cluster") && kind != "Cluster" || strings.HasSuffix(kind, "Class") ||
		strings.HasSuffix(kind, "WebhookConfiguration") || strings.Contains(kind, "AdmissionPolicy")
	return hasTellingName || slices.Contains([]string{"APIService", "CSIDriver", "CustomResourceDefinition", "Namespace", "PersistentVolume"}, kind)
}

// Parse reads one YAML document.
func Parse(text string) (*Manifest, error) {
	o := new(Manifest)
	if strings.HasPrefix(text, `{"`) && o.UnmarshalJSON([]byte(text)) == nil { // JSON is read several times faster
		return o, nil
	}
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		return o, err
	}
	err = o.UnmarshalJSON(data)
	return o, err
}

// Spec decodes an object's spec. A field of the wrong type is left empty, since validating is the API server's job.
func Spec[T any](o *Manifest) T {
	var spec T
	data, _ := json.Marshal(o.Object["spec"]) // it was decoded from JSON
	_ = json.Unmarshal(data, &spec)
	return spec
}

// DataOf returns the keys of a ConfigMap or a Secret with their texts.
func DataOf(o *Manifest) map[string]string {
	texts := map[string]string{}
	data, _, _ := unstructured.NestedMap(o.Object, "data")
	for key, value := range data {
		texts[key] = textOf(value)
		if decoded, err := base64.StdEncoding.DecodeString(texts[key]); err == nil && o.GetKind() == "Secret" {
			texts[key] = string(decoded)
		}
	}
	stringData, _, _ := unstructured.NestedMap(o.Object, "stringData")
	for key, value := range stringData {
		texts[key] = textOf(value)
	}
	return texts
}

func textOf(value any) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

// CRDSpec says what a CustomResourceDefinition serves.
type CRDSpec struct {
	Group, Kind  string
	IsNamespaced bool
	// Versions are all that it defines, and Served those that the API server offers.
	Versions, Served []string
}

// CRDSpecOf reads a CustomResourceDefinition without copying its schemas, which may be very large.
func CRDSpecOf(crd *Manifest) CRDSpec {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(crd.Object, path...)
		return value
	}
	spec := CRDSpec{Group: text("spec", "group"), Kind: text("spec", "names", "kind"), IsNamespaced: text("spec", "scope") != "Cluster"}
	field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := field.([]any)
	for _, version := range versions {
		fields, _ := version.(map[string]any)
		name, _ := fields["name"].(string)
		spec.Versions = append(spec.Versions, name)
		if fields["served"] == true {
			spec.Served = append(spec.Served, name)
		}
	}
	return spec
}
