package fluxtest

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
)

// Stack is what a program registered.
type Stack struct {
	// Resources are all resources, components and providers too, sorted by type and name.
	Resources []*Resource

	t testing.TB
}

// OfType returns the resources whose type token ends in the given name, such as Deployment.
func (s *Stack) OfType(name string) []*Resource {
	return slices.DeleteFunc(slices.Clone(s.Resources), func(r *Resource) bool {
		return r.Type != name && !strings.HasSuffix(r.Type, ":"+name)
	})
}

// Object returns the Kubernetes object of a kind with a name, which may be given as
// namespace/name. It fails the test unless there is exactly one.
func (s *Stack) Object(kind, name string) *Resource {
	s.t.Helper()
	return s.only(kind, name, func(r *Resource) bool {
		namespace, _ := r.Get("metadata.namespace").(string)
		own, _ := r.Get("metadata.name").(string)
		return name == own || name == namespace+"/"+own
	})
}

// Resource returns the resource of a type (see OfType) whose Pulumi name contains the given text. It
// fails the test unless there is exactly one.
func (s *Stack) Resource(typeName, namePart string) *Resource {
	s.t.Helper()
	return s.only(typeName, namePart, func(r *Resource) bool { return strings.Contains(r.Name, namePart) })
}

func (s *Stack) only(typeName, name string, matches func(*Resource) bool) *Resource {
	s.t.Helper()
	all := s.OfType(typeName)
	found := slices.DeleteFunc(slices.Clone(all), func(r *Resource) bool { return !matches(r) })
	if len(found) != 1 {
		s.t.Fatalf("want one %s %q, found %d among %v", typeName, name, len(found), all)
	}
	return found[0]
}

// Exposing returns the resources that contain a string, literally or in base64, in an input that is not marked
// secret. Pulumi stores and shows such an input in plain text.
func (s *Stack) Exposing(text string) []*Resource {
	return slices.DeleteFunc(slices.Clone(s.Resources), func(r *Resource) bool {
		return !exposes(resource.NewProperty(r.inputs), text)
	})
}

func exposes(v resource.PropertyValue, text string) bool {
	switch {
	case v.IsString():
		decoded, _ := base64.StdEncoding.DecodeString(v.StringValue())
		return strings.Contains(v.StringValue(), text) || strings.Contains(string(decoded), text)
	case v.IsArray():
		return slices.ContainsFunc(v.ArrayValue(), func(item resource.PropertyValue) bool { return exposes(item, text) })
	case v.IsObject():
		for _, field := range v.ObjectValue() {
			if exposes(field, text) {
				return true
			}
		}
	}
	return false
}
