package flux

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes"
	"github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/utilities"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Annotations that configure the Kubernetes provider.
const (
	deletionPropagation = "pulumi.com/deletionPropagationPolicy"
	fieldManager        = "pulumi.com/patchFieldManager"
	patchForce          = "pulumi.com/patchForce"
	skipAwait           = "pulumi.com/skipAwait"
	waitFor             = "pulumi.com/waitFor"
)

// object is a Kubernetes manifest, or a map inside one. Any leaf may be a Pulumi input.
type object map[string]any

func newObject(apiVersion, kind, namespace, name string) object {
	o := object{"apiVersion": apiVersion, "kind": kind}
	o.at("metadata").set("namespace", namespace).set("name", name)
	return o
}

// newFluxObject returns an object of one of the kinds in package fluxapi.
func newFluxObject(kind, namespace, name string) object {
	return newObject(fluxapi.APIVersion(kind), kind, namespace, name)
}

func (o object) kind() string      { return o.text("kind") }
func (o object) name() string      { return o.at("metadata").text("name") }
func (o object) namespace() string { return o.at("metadata").text("namespace") }

// version returns the label with the version of Flux, such as v2.9.5.
func (o object) version() string { return o.at("metadata", "labels").text("app.kubernetes.io/version") }

func (o object) text(key string) string {
	text, _ := o[key].(string)
	return text
}

// at returns the map at a path, and creates it if it is missing.
func (o object) at(keys ...string) object {
	for _, key := range keys {
		inner, exists := o[key].(map[string]any)
		if !exists {
			inner = map[string]any{}
			o[key] = inner
		}
		o = inner
	}
	return o
}

// first returns the first map of a list.
func (o object) first(key string) object {
	if list, _ := o[key].([]any); len(list) > 0 {
		if item, isMap := list[0].(map[string]any); isMap {
			return item
		}
	}
	return object{}
}

// set sets a field unless the value is zero. An unset field stays free for another field manager, such as `flux
// suspend`, to own.
func (o object) set(key string, value any) object {
	if value != nil && !reflect.ValueOf(value).IsZero() {
		o[key] = value
	}
	return o
}

func (o object) add(key string, item any) {
	list, _ := o[key].([]any)
	o[key] = append(list, item)
}

func (o object) annotate(key, value string) { o.at("metadata", "annotations")[key] = value }

// protectFromGit stops a Kustomization that also contains the object, as after `flux bootstrap`, from applying it,
// and from pruning it when it is removed from Git.
func (o object) protectFromGit() {
	o.annotate(fluxapi.ReconcilePolicy, fluxapi.Disabled)
	o.annotate(fluxapi.PrunePolicy, fluxapi.Disabled)
}

// isRetained reports whether the object is never deleted, because deleting it would delete other objects too.
func (o object) isRetained() bool {
	return o.kind() == "Namespace" || o.kind() == "CustomResourceDefinition"
}

// merge copies entries into the map at a path, which is created only if there are entries.
func merge[V any](o object, entries map[string]V, path ...string) {
	for key, value := range entries {
		o.at(path...)[key] = value
	}
}

// newSecret returns a Secret with the entries that are not nil. It returns nil if there are none.
func newSecret(namespace, name string, entries pulumi.StringMap) object {
	given := pulumi.StringMap{}
	for key, entry := range entries {
		if entry != nil {
			given[key] = entry
		}
	}
	if len(given) == 0 {
		return nil
	}
	return secretOf(namespace, name, given.ToStringMapOutput())
}

// secretOf returns a Secret. It uses data, because a server-side apply cannot remove a key from stringData.
func secretOf(namespace, name string, entries pulumi.StringMapOutput) object {
	data := entries.ApplyT(func(texts map[string]string) map[string]string {
		encoded := map[string]string{}
		for key, text := range texts {
			encoded[key] = base64.StdEncoding.EncodeToString([]byte(text))
		}
		return encoded
	})
	return newObject("v1", "Secret", namespace, name).set("data", data)
}

// newPullSecret returns a Secret with the credentials of a registry.
func newPullSecret(namespace, name string, registry, username, password pulumi.StringInput) object {
	type login struct {
		Username string `json:"username"`
		Password string `json:"password"`
		Auth     []byte `json:"auth"`
	}
	config := pulumi.StringArray{registry, username, password}.ToStringArrayOutput().ApplyT(func(texts []string) (string, error) {
		registry, username, password := texts[0], texts[1], texts[2]
		config, err := json.Marshal(map[string]map[string]login{
			"auths": {registry: {username, password, []byte(username + ":" + password)}},
		})
		return string(config), err
	}).(pulumi.StringOutput)
	return newSecret(namespace, name, pulumi.StringMap{".dockerconfigjson": config}).set("type", "kubernetes.io/dockerconfigjson")
}

// duration formats a duration in its largest whole unit, such as 1h for Go's 1h0m0s.
func duration(d time.Duration) string {
	if d%time.Hour == 0 {
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return withoutHours(d)
}

// withoutHours formats a duration in minutes or seconds, for fields such as a source's timeout that reject hours.
func withoutHours(d time.Duration) string {
	if d%time.Minute == 0 {
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", d/time.Second)
}

// withTimeout returns the option that limits each operation on a resource to d.
func withTimeout(d time.Duration) pulumi.ResourceOption {
	return pulumi.Timeouts(&pulumi.CustomTimeouts{Create: d.String(), Update: d.String(), Delete: d.String()})
}

// objectResource is an object that Pulumi manages.
type objectResource struct {
	pulumi.CustomResourceState
	Metadata pulumi.MapOutput `pulumi:"metadata"`
	Status   pulumi.MapOutput `pulumi:"status"`
}

// registrar registers the objects of one component.
type registrar struct {
	ctx      *pulumi.Context
	name     string
	parent   pulumi.Resource
	provider pulumi.ProviderResource
	guard    *ownership.Guard
}

// newRegistrar registers a component, with a provider of its own unless it is given one.
func newRegistrar(ctx *pulumi.Context, guard *ownership.Guard, token, name string, component ownership.Component, opts []pulumi.ResourceOption) (registrar, error) {
	err := guard.Register(token, name, component, opts)
	if err != nil {
		return registrar{}, err
	}
	guard.RequireSameClusterIDUnlessAliased()
	provider, err := providerOf(ctx, name, component, guard.IsMoving())
	return registrar{ctx, name, component, provider, guard}, err
}

func (r registrar) options(opts ...pulumi.ResourceOption) []pulumi.ResourceOption {
	return utilities.PkgResourceDefaultOpts(append(opts, pulumi.Parent(r.parent), pulumi.Provider(r.provider)))
}

// register registers an object. The resource's name depends only on the component and the object's identity in
// Kubernetes. If an object's Pulumi name could change, Pulumi would write it under the new name and then delete it
// under the old one.
func (r registrar) register(o object, opts ...pulumi.ResourceOption) (*objectResource, error) {
	// Always using the field manager of `flux install` lets an update take over objects from that command, and
	// from an earlier update that crashed.
	if o.at("metadata", "annotations")[fieldManager] == nil {
		o.annotate(fieldManager, fluxapi.FluxFieldManager)
	}
	if o.kind() == "Secret" {
		for _, key := range []string{"data", "stringData"} {
			if o[key] != nil {
				o[key] = input.Secret(pulumi.Any(o[key]))
			}
		}
		opts = append(opts, pulumi.AdditionalSecretOutputs([]string{"data", "stringData"}))
	}
	apiVersion := o.text("apiVersion")
	if !strings.Contains(apiVersion, "/") {
		apiVersion = "core/" + apiVersion
	}
	token := "kubernetes:" + apiVersion + ":" + o.kind()
	id := path.Join(o.namespace(), o.name())
	name := path.Join(r.name, id)
	if o.isRetained() {
		opts = append(opts, pulumi.RetainOnDelete(true))
	} else {
		opts = append(opts, r.guard.ClaimObject(token, name, id))
	}
	resource := new(objectResource)
	return resource, r.ctx.RegisterResource(token, name, kubernetes.UntypedArgs(o), resource, r.options(opts...)...)
}
