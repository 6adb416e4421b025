package stacks

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

// Parts returns the cluster's stacks in a fleet, in the order in which they are updated. Each stack is
// named <cluster>.<part>.
func (r *Resolved) Parts() []fleetstack.Part {
	if r.literal.hasFluxStack() {
		return []fleetstack.Part{fleetstack.Flux, fleetstack.Sync}
	}
	return []fleetstack.Part{fleetstack.Sync}
}

// hasFluxStack is true in a cloud even with install: false, because the controllers still need permissions.
func (c Cluster) hasFluxStack() bool { return c.Flux.Managed() || c.Traits().HasCloudResources }

// Program returns the program of one of the cluster's stacks in a fleet.
func (r *Resolved) Program(fleet fleetstack.Fleet) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		return r.withSecretsMarked().register(ctx, r.Name, &fleet)
	}
}

// Removal returns a program that deletes every resource of either stack. Unlike `pulumi destroy`, it reaches
// the cluster with today's kubeconfig, and not with the one in the state.
func (r *Resolved) Removal() pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		c := r.withSecretsMarked()
		return c.kind().registerRemoval(ctx, c)
	}
}

// Plugins returns the versions of the Pulumi providers that the programs need, by name.
func (r *Resolved) Plugins() map[string]string { return r.literal.kind().plugins() }

// register registers one part of a fleet's cluster, or every part if fleet is nil.
func (c Cluster) register(ctx *pulumi.Context, name string, fleet *fleetstack.Fleet) error {
	return c.kind().register(ctx, c, name, fleet)
}
