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
)

// armTimeout bounds each write. Left to itself, ARM has been seen to take two hours to give up.
const armTimeout = 30 * time.Minute

func bounded() pulumi.ResourceOption {
	return pulumi.Timeouts(&pulumi.CustomTimeouts{Create: armTimeout.String(), Update: armTimeout.String(), Delete: armTimeout.String()})
}

// site is a cluster, and the means to register resources for it under one component.
type site struct {
	ctx      *pulumi.Context
	parent   azurenative.Component
	provider pulumi.ProviderResource
	guard    *ownership.Guard
	// unchecked is the cluster's ID, normalised. The guard uses it, since the checks wait for the guard.
	unchecked pulumi.StringOutput
	// id is the cluster's, normalised. It is known only once every check on it has passed, which is
	// what makes them come before any write.
	id pulumi.StringOutput
}

func normalCluster(text string) (string, error) {
	id, err := azure.ParseCluster(text)
	return id.String(), err
}

func validateCluster(at check.Place, cluster pulumi.StringInput) {
	at.Require("cluster", cluster != nil, "the resource ID of an AKS or Arc cluster")
	at.At("cluster").Text(cluster, normalCluster)
}

// declaration is what a constructor says of its component.
type declaration struct {
	kind, name string
	component  azurenative.Component
	cluster    pulumi.StringInput
	inFleet    bool
}

// newSite registers a component, with a provider for the cluster's subscription unless it has one. The
// caller closes its guard.
func newSite(ctx *pulumi.Context, d declaration, opts []pulumi.ResourceOption) (*site, error) {
	token := "fluxfleet:aks:" + d.kind
	guard, err := ownership.NewGuard(ctx, token, d.name, d.inFleet, opts)
	if err != nil {
		return nil, err
	}
	id := input.Convert(d.cluster, normalCluster)
	s := &site{ctx: ctx, parent: d.component, guard: guard, unchecked: id, id: id}
	err = guard.Register(token, d.name, d.component, opts)
	if err == nil {
		s.provider, err = azurenative.Provider(ctx, d.name, d.component, s.part(func(id azure.ID) string { return id.Subscription }))
	}
	if err != nil {
		guard.Close()
		return nil, err
	}
	return s, nil
}

func (s *site) options(opts ...pulumi.ResourceOption) []pulumi.ResourceOption {
	return append(opts, pulumi.Parent(s.parent), pulumi.Provider(s.provider))
}

// apply calls a function with the cluster's ID, once that is known.
func apply[T any](s *site, f func(azure.ID) (T, error)) pulumi.Output {
	return s.id.ApplyT(func(text string) (T, error) {
		id, _ := azure.ParseCluster(text) // it is normalised
		return f(id)
	})
}

func (s *site) part(pick func(azure.ID) string) pulumi.StringOutput {
	return apply(s, func(id azure.ID) (string, error) { return pick(id), nil }).(pulumi.StringOutput)
}

// require holds back every later resource until a check has passed.
func (s *site) require(check func(azure.ID) error) {
	s.id = apply(s, func(id azure.ID) (string, error) {
		if err := check(id); err != nil {
			return "", fmt.Errorf("cluster %s: %w", id.Name, err)
		}
		return id.String(), nil
	}).(pulumi.StringOutput)
}

func group(id azure.ID) string { return id.Group }

func resourceProvider(id azure.ID) string { return id.Type[:strings.Index(id.Type, "/")] }

func resourceType(id azure.ID) string { return id.Type[strings.Index(id.Type, "/")+1:] }

func (s *site) onCluster() onCluster {
	return onCluster{s.part(group), s.part(resourceProvider), s.part(resourceType), s.part(func(id azure.ID) string { return id.Name })}
}

// adopting returns the option that imports a resource under a path of the cluster, if asked to.
func (s *site) adopting(adopt bool, path func(azure.ID) string, name string) pulumi.ResourceOption {
	if !adopt {
		return pulumi.Composite()
	}
	return pulumi.Import(apply(s, func(id azure.ID) (pulumi.ID, error) { return pulumi.ID(path(id) + "/" + name), nil }).(pulumi.IDOutput))
}

// facts are what a look-up says of a cluster.
type facts struct {
	azure.Cluster
	Location string
}

func (s *site) lookUpCluster(id azure.ID) (f facts, err error) {
	token, nameKey := "azure-native:containerservice:getManagedCluster", "resourceName"
	if id.Type == azure.Arc { // the default version knows nothing of workload identity
		token, nameKey = "azure-native:kubernetes/v20240715preview:getConnectedCluster", "clusterName"
	}
	err = azurenative.Invoke(s.ctx, s.provider, token, map[string]any{"resourceGroupName": id.Group, nameKey: id.Name}, &f)
	return f, err
}

// lookUp reads the extension or the configuration of a name.
func (s *site) lookUp(id azure.ID, kind, name string, result any) error {
	return azurenative.Invoke(s.ctx, s.provider, module+"/v20241101:get"+kind, map[string]any{
		"resourceGroupName": id.Group, "clusterRp": resourceProvider(id), "clusterResourceName": resourceType(id), "clusterName": id.Name,
		strings.ToLower(kind[:1]) + kind[1:] + "Name": name,
	}, result)
}
