package fluxtest

import (
	"encoding/base64"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
)

// Unknown is what Get returns for an input that a preview does not know yet.
const Unknown = "[unknown]"

// Resource is one resource that the program registered.
//
// Its methods take paths in Pulumi's notation: spec.ref.branch, spec.dependsOn[0].name or
// metadata.labels["app.kubernetes.io/name"]. The empty path is all inputs.
type Resource struct {
	// Type is the type token, such as kubernetes:apps/v1:Deployment.
	Type string
	// Name is the resource's name in Pulumi.
	Name string
	// Retained says that removing the resource from the stack leaves the real one in place.
	Retained bool
	// Provider is the provider that was chosen for the resource, or nil for the default one.
	Provider *Resource

	stack  *Stack
	inputs resource.PropertyMap
	needs  []*Resource
}

// String returns the resource's type and name.
func (r *Resource) String() string { return r.Type + " " + r.Name }

// Get returns an input, secret or not, as JSON would decode it. It is nil where there is none.
func (r *Resource) Get(path string) any {
	r.stack.t.Helper()
	value, _ := r.find(path)
	return plain(value)
}

// Decoded returns the text of an input that is in base64, such as data.password in a Secret.
func (r *Resource) Decoded(path string) string {
	r.stack.t.Helper()
	encoded, isText := r.Get(path).(string)
	text, err := base64.StdEncoding.DecodeString(encoded)
	if !isText || err != nil {
		r.stack.t.Fatalf("%s has no base64 text at %s", r, path)
	}
	return string(text)
}

// IsSecret reports whether there is an input at the path, and all of it is marked secret.
func (r *Resource) IsSecret(path string) bool {
	r.stack.t.Helper()
	value, secret := r.find(path)
	return secret && !value.IsNull()
}

// After reports whether Pulumi creates r only once other is ready, and so deletes it first.
func (r *Resource) After(other *Resource) bool {
	all := slices.Clone(r.needs)
	for i := 0; i < len(all); i++ {
		for _, next := range all[i].needs {
			if !slices.Contains(all, next) {
				all = append(all, next)
			}
		}
	}
	return slices.Contains(all, other)
}

func (r *Resource) find(path string) (value resource.PropertyValue, secret bool) {
	r.stack.t.Helper()
	steps, err := resource.ParsePropertyPath(path)
	if err != nil {
		r.stack.t.Fatalf("bad path %q: %v", path, err)
	}
	value = resource.NewProperty(r.inputs)
	for _, step := range steps {
		if value.IsComputed() {
			break
		}
		value, _ = resource.PropertyPath{step}.Get(value)
		for value.IsSecret() {
			value = value.SecretValue().Element
			secret = true
		}
	}
	return value, secret
}

func plain(value resource.PropertyValue) any {
	return value.MapRepl(nil, func(v resource.PropertyValue) (any, bool) {
		if v.IsSecret() {
			return plain(v.SecretValue().Element), true
		}
		return Unknown, v.IsComputed()
	})
}
