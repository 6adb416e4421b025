// Package ownership keeps Pulumi from deleting what nobody asked it to delete.
//
// Pulumi identifies a resource only by its URN. When a URN changes, Pulumi writes the object under the new one and
// then deletes it under the old one. It also deletes a resource that is no longer registered. A Guard compares a
// component with the stack's previous state to prevent the first case. Retain lets a component stop managing a
// resource without causing the second.
package ownership

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/program"
)

// Outputs that components record for the next update to read.
const (
	// ReleasedOutput is true once the resources that a component stopped managing are marked to be retained.
	ReleasedOutput = "fluxfleetReleased"
	// InstallOutput is the URN of the install that a component's objects depend on.
	InstallOutput = "fluxfleetInstall"
	// providerOutput is the URN of the Kubernetes provider that a component was given.
	providerOutput = "fluxfleetProvider"
)

// KubernetesProvider is the type token of a Kubernetes provider.
const KubernetesProvider = "pulumi:providers:kubernetes"

// InstallToken is the type token of flux.Install.
const InstallToken = "fluxfleet:flux:Install"

// AnyKubernetesType selects a component's Kubernetes provider.
const AnyKubernetesType = "kubernetes:core/v1:Namespace"

// Resource is an entry of the stack's previous state.
type Resource struct {
	URN resource.URN
	// Owner is the outermost fluxfleet component that holds the resource, which may be the resource
	// itself. It is empty for a resource of the user's own.
	Owner resource.URN
	// ID and Name are those of a cloud resource.
	ID, Name string
	// Tags are those of a cloud resource.
	Tags map[string]string
	// AssociationARN, Namespace and ServiceAccount are those of a Pod Identity association.
	AssociationARN, Namespace, ServiceAccount string
	// ClusterID, Kubeconfig and Context are the settings of a Kubernetes provider. Kubeconfig is secret.
	ClusterID, Kubeconfig, Context string
	// Released, Install and Provider are a component's ReleasedOutput, InstallOutput and providerOutput.
	Released          bool
	Install, Provider resource.URN
}

// Token returns the resource's type token.
func (r Resource) Token() string { return string(r.URN.Type()) }

// update is what the components of one run of a program share.
type update struct {
	// readOnce fills in previous and readErr.
	readOnce sync.Once
	previous []Resource
	readErr  error
	// declared holds the resourceKey of each resource that a component has declared so far.
	declared sync.Map
}

// resourceKey is a resource's type token and its name in Pulumi.
type resourceKey struct{ token, name string }

// Previous returns the stack's state from before this update, sorted by URN. It is read once. Under
// mocks it is empty, and the mocks are not called.
func Previous(ctx *pulumi.Context) ([]Resource, error) {
	u := program.Shared[update](ctx)
	u.readOnce.Do(func() { u.previous, u.readErr = readState(ctx) })
	return u.previous, u.readErr
}

// storedResource selects some of a resource's outputs. Unrelated resources may have outputs of these
// names with any type.
type storedResource struct {
	Outputs struct {
		ID             any `pulumi:"id"`
		Name           any `pulumi:"name"`
		ClusterID      any `pulumi:"clusterIdentifier"`
		Kubeconfig     any `pulumi:"kubeconfig"`
		Context        any `pulumi:"context"`
		Tags           any `pulumi:"tags"`
		AssociationARN any `pulumi:"associationArn"`
		Namespace      any `pulumi:"namespace"`
		ServiceAccount any `pulumi:"serviceAccount"`
		Released       any `pulumi:"fluxfleetReleased"`
		Install        any `pulumi:"fluxfleetInstall"`
		Provider       any `pulumi:"fluxfleetProvider"`
	} `pulumi:"outputs"`
}

const (
	readAttempts = 10
	readPause    = 200 * time.Millisecond
)

// retryRead repeats a read of the state that fails. This update writes checkpoints meanwhile, and on a file:// backend a
// read that meets such a write finds an empty file.
func retryRead(read func() (map[string]storedResource, error)) (map[string]storedResource, error) {
	for attempt := 1; ; attempt++ {
		stored, err := read()
		if err == nil || attempt == readAttempts {
			return stored, err
		}
		time.Sleep(readPause)
	}
}

func readState(ctx *pulumi.Context) ([]Resource, error) {
	if ctx.RunningWithMocks() {
		return nil, nil
	}
	stored, err := retryRead(func() (map[string]storedResource, error) {
		stored, err := readStack(ctx, path.Join(ctx.Organization(), ctx.Project(), ctx.Stack()))
		if err != nil {
			// A self-managed backend in the layout without projects takes only the short name.
			return readStack(ctx, ctx.Stack())
		}
		return stored, nil
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the state of the stack %s to check that nothing would be deleted: %w; "+
			"check that `pulumi stack export` works, and try again", ctx.Stack(), err)
	}
	var state []Resource
	for _, urn := range slices.Sorted(maps.Keys(stored)) {
		outputs := stored[urn].Outputs
		state = append(state, Resource{
			URN: resource.URN(urn), ID: text(outputs.ID), Name: text(outputs.Name),
			ClusterID: text(outputs.ClusterID), Kubeconfig: text(outputs.Kubeconfig), Context: text(outputs.Context),
			Tags: texts(outputs.Tags), AssociationARN: text(outputs.AssociationARN), Namespace: text(outputs.Namespace), ServiceAccount: text(outputs.ServiceAccount),
			Released: outputs.Released == true, Install: resource.URN(text(outputs.Install)), Provider: resource.URN(text(outputs.Provider)),
		})
	}
	components := slices.DeleteFunc(slices.Clone(state), func(r Resource) bool { return !isFluxfleetType(r.Token()) })
	for i := range state {
		state[i].Owner = ownerOf(state[i].URN, components)
	}
	return state, nil
}

func readStack(ctx *pulumi.Context, stack string) (map[string]storedResource, error) {
	var result struct {
		Resources map[string]storedResource `pulumi:"outputs"`
	}
	_, err := ctx.InvokePackageRaw("pulumi:pulumi:readStackResourceOutputs", map[string]string{"stackName": stack}, &result, "")
	return result.Resources, err
}

func text(output any) string {
	value, _ := output.(string)
	return value
}

func texts(output any) map[string]string {
	entries, _ := output.(map[string]any)
	all := map[string]string{}
	for key, value := range entries {
		all[key] = text(value)
	}
	return all
}

func isFluxfleetType(token string) bool { return strings.HasPrefix(token, "fluxfleet:") }

// ownerOf returns the outermost fluxfleet component that holds a resource. It relies on the URN, which contains
// the ancestors' types, and on the rule that a child's name begins with its component's name.
func ownerOf(urn resource.URN, components []Resource) resource.URN {
	ancestry := strings.Split(string(urn.QualifiedType()), "$")
	outermost := slices.IndexFunc(ancestry, isFluxfleetType)
	ownerType := strings.Join(ancestry[:outermost+1], "$")
	var owner resource.URN
	for _, component := range components {
		hasOwnerType := string(component.URN.QualifiedType()) == ownerType
		isNamePrefix := strings.HasPrefix(urn.Name()+"/", component.URN.Name()+"/")
		if hasOwnerType && isNamePrefix && len(component.URN) > len(owner) {
			owner = component.URN
		}
	}
	return owner
}
