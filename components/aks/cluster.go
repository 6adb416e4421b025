package aks

import (
	"fmt"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/azurenative"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

// armTimeout limits each write. Without a limit, ARM has been seen to take two hours to fail.
const armTimeout = 30 * time.Minute

func withARMTimeout() pulumi.ResourceOption {
	return pulumi.Timeouts(&pulumi.CustomTimeouts{Create: armTimeout.String(), Update: armTimeout.String(), Delete: armTimeout.String()})
}

// registrar registers the resources of one component for one cluster.
type registrar struct {
	ctx      *pulumi.Context
	parent   azurenative.Component
	provider *azurenative.Provider
	// providerArgs describe that provider.
	providerArgs azurenative.ProviderArgs
	guard        *ownership.Guard
	// uncheckedID is the cluster's normalised ID. The guard uses it instead of id, because the checks that id
	// waits for themselves wait for the guard.
	uncheckedID pulumi.StringOutput
	// id is the cluster's normalised ID. It resolves only once every check has passed. Every resource uses it, so
	// the checks run before any write.
	id pulumi.StringOutput
	// extension is filled in by existingExtension.
	extension extensionLookUp
}

func normaliseCluster(text string) (string, error) {
	id, err := azure.ParseCluster(text)
	return id.String(), err
}

func validateCluster(at check.Place, cluster pulumi.StringInput) {
	at.Require("cluster", cluster != nil, "the resource ID of an AKS or Arc cluster")
	at.At("cluster").Text(cluster, normaliseCluster)
}

// declaration describes the component that a constructor registers.
type declaration struct {
	kind, name string
	component  azurenative.Component
	cluster    pulumi.StringInput
	fleet      *fleetstack.Fleet
}

// newRegistrar registers a component. Unless the component was given a provider, it creates one for the cluster's
// subscription. The caller closes the guard.
func newRegistrar(ctx *pulumi.Context, d declaration, opts []pulumi.ResourceOption) (*registrar, error) {
	token := "fluxfleet:aks:" + d.kind
	guard, err := ownership.NewGuard(ctx, token, d.name, d.fleet != nil, opts)
	if err != nil {
		return nil, err
	}
	id := input.Convert(d.cluster, normaliseCluster)
	r := &registrar{ctx: ctx, parent: d.component, guard: guard, uncheckedID: id, id: id}
	if err := guard.Register(token, d.name, d.component, opts); err != nil {
		guard.Close()
		return nil, err
	}
	subscription := r.fromID(func(id azure.ID) string { return id.Subscription })
	r.providerArgs = azurenative.ProviderArgs{Name: d.name, Parent: d.component, Subscription: subscription, Fleet: d.fleet}
	r.provider, err = azurenative.NewProvider(ctx, r.providerArgs)
	if err != nil {
		guard.Close()
		return nil, err
	}
	return r, nil
}

func (r *registrar) options(opts ...pulumi.ResourceOption) []pulumi.ResourceOption {
	return append(opts, pulumi.Parent(r.parent), r.provider.Option())
}

// apply calls a function with the cluster's ID, once that is known.
func apply[T any](r *registrar, f func(azure.ID) (T, error)) pulumi.Output {
	return input.Combine(pulumi.StringArray{r.id}, func(texts []string) (T, error) {
		id, _ := azure.ParseCluster(texts[0]) // it is normalised
		return f(id)
	})
}

// fromID returns a string that is derived from the cluster's ID.
func (r *registrar) fromID(pick func(azure.ID) string) pulumi.StringOutput {
	return apply(r, func(id azure.ID) (string, error) { return pick(id), nil }).(pulumi.StringOutput)
}

// require delays every later resource until a check has passed.
func (r *registrar) require(check func(azure.ID) error) {
	r.id = apply(r, func(id azure.ID) (string, error) {
		if err := check(id); err != nil {
			return "", fmt.Errorf("cluster %s: %w", id.Name, err)
		}
		return id.String(), nil
	}).(pulumi.StringOutput)
}

func group(id azure.ID) string { return id.Group }

func resourceProvider(id azure.ID) string { return id.Type[:strings.Index(id.Type, "/")] }

func resourceType(id azure.ID) string { return id.Type[strings.Index(id.Type, "/")+1:] }

func (r *registrar) onCluster() onCluster {
	return onCluster{r.fromID(group), r.fromID(resourceProvider), r.fromID(resourceType), r.fromID(func(id azure.ID) string { return id.Name })}
}

// importOption returns the option that imports a resource under a path of the cluster, if adopt is set.
func (r *registrar) importOption(adopt bool, path func(azure.ID) string, name string) pulumi.ResourceOption {
	if !adopt {
		return pulumi.Composite()
	}
	return pulumi.Import(apply(r, func(id azure.ID) (pulumi.ID, error) { return pulumi.ID(path(id) + "/" + name), nil }).(pulumi.IDOutput))
}

// clusterInfo is the result of looking up a cluster.
type clusterInfo struct {
	azure.Cluster
	Location string
}

func (r *registrar) lookUpCluster(id azure.ID) (f clusterInfo, err error) {
	token, nameKey := "azure-native:containerservice:ManagedCluster", "resourceName"
	if id.Type == azure.Arc { // the default API version has no workload identity fields
		token, nameKey = "azure-native:kubernetes/v20240715preview:ConnectedCluster", "clusterName"
	}
	err = r.provider.LookUp(azurenative.Resource{Token: token, ID: id.String(), Args: map[string]any{"resourceGroupName": id.Group, nameKey: id.Name}}, &f)
	return f, err
}

func extensionOf(cluster azure.ID, name string) azurenative.Resource {
	return azurenative.Resource{Token: extensionToken, ID: cluster.Extensions() + "/" + name, Args: childArgs(cluster, "extensionName", name)}
}

func configurationOf(cluster azure.ID, name string) azurenative.Resource {
	return azurenative.Resource{Token: configurationToken, ID: cluster.Configurations() + "/" + name, Args: childArgs(cluster, "fluxConfigurationName", name)}
}

func childArgs(cluster azure.ID, nameKey, name string) map[string]any {
	return map[string]any{
		"resourceGroupName": cluster.Group, "clusterRp": resourceProvider(cluster), "clusterResourceName": resourceType(cluster), "clusterName": cluster.Name,
		nameKey: name,
	}
}
