package markers

import (
	"cmp"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// object is one manifest, or any other value that makes up a document.
type object struct {
	*document
	root *yaml.Node
}

// identity identifies an object across runs of a generator. It leaves out the API version, which may change.
type identity struct{ group, kind, namespace, name string }

func (o object) identity() identity {
	apiVersion := textAt(o.root, "apiVersion")
	return identity{
		group:     apiVersion[:max(0, strings.Index(apiVersion, "/"))],
		kind:      textAt(o.root, "kind"),
		namespace: textAt(o.root, "metadata", "namespace"),
		name:      textAt(o.root, "metadata", "name"),
	}
}

func (i identity) String() string {
	return strings.TrimSpace(cmp.Or(i.kind, "the document") + " " + strings.TrimPrefix(i.namespace+"/"+i.name, "/"))
}

func (o object) name() string {
	if o.names == nil {
		o.names = map[*yaml.Node]string{}
	}
	if o.names[o.root] == "" {
		o.names[o.root] = o.identity().String()
	}
	return o.names[o.root]
}

// problem returns a problem at one of the object's nodes. Its message begins with the object's name.
func (o object) problem(at *yaml.Node, format string, args ...any) problem.Problem {
	return o.problemAt(at.Line, o.name()+": "+fmt.Sprintf(format, args...))
}

func (o object) fail(at *yaml.Node, format string, args ...any) {
	*o.problems = append(*o.problems, o.problem(at, format, args...))
}

func (o object) annotations() []field { return entries(get(o.root, "metadata", "annotations")) }

// removeAnnotations removes annotations, and then the annotations and metadata maps if they are left empty.
func (o object) removeAnnotations(annotations []field) {
	for _, f := range annotations {
		f.remove()
	}
	if len(annotations) > 0 {
		o.removeEmptyMetadata()
	}
}

// removeEmptyMetadata removes empty annotations and metadata maps, as Flux's rewrite would. An alias of a removed
// map is replaced by a copy, so that it does not dangle.
func (o object) removeEmptyMetadata() {
	metadata := entry(o.root, "metadata")
	for _, f := range []field{entry(metadata.value, "annotations"), metadata} {
		n := f.value
		if n == nil {
			continue
		}
		isEmpty := n.ShortTag() == "!!null" || n.Kind == yaml.MappingNode && len(n.Content) == 0
		if !isEmpty {
			continue
		}
		f.remove()
		if n.Anchor == "" {
			continue
		}
		for _, other := range walk(o.root) {
			if other.value.Alias == n {
				*other.value = *expandedCopy(other.value)
			}
		}
	}
}
