package stacks

import (
	"errors"
	"slices"

	azureutilities "github.com/pulumi/pulumi-azure-native-sdk/v2/utilities"
	kubernetesutilities "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/utilities"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/aks"
	"github.com/fluxfleet/fluxfleet/components/eks"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/release"
)

// The names that this file gives to components and providers are in users' state, and must not change.

// awsVersion is that of the SDK, which does not export it.
const awsVersion = "6.83.4"

// StateValue is the built-in value that stamps an AKS cluster with the ID of the fleet's state.
const StateValue = "fluxfleet_state"

// Parts returns the cluster's stacks in a fleet, in the order in which they are brought up. Each is
// named <cluster>.<part>.
func (r *Resolved) Parts() []fleetstack.Part {
	if r.literal.Flux.Managed() || r.literal.Kubernetes == nil { // on a cloud there may be rights without controllers
		return []fleetstack.Part{fleetstack.Flux, fleetstack.Sync}
	}
	return []fleetstack.Part{fleetstack.Sync}
}

// Program returns the program of one of the cluster's stacks in a fleet.
func (r *Resolved) Program(fleet fleetstack.Fleet) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error { return r.marked().register(ctx, r.Name, &fleet) }
}

// Removal returns the program that empties any of them. Unlike `pulumi destroy`, it reaches the
// cluster with today's kubeconfig, not with the one in the state.
func (r *Resolved) Removal() pulumi.RunFunc {
	return func(ctx *pulumi.Context) (err error) {
		if c := r.marked(); c.Kubernetes != nil {
			_, err = c.provider(ctx)
		}
		return err
	}
}

// Plugins returns the versions of the Pulumi providers that the programs need, by name.
func (r *Resolved) Plugins() map[string]string {
	version := func(withDefaults func([]pulumi.ResourceOption) []pulumi.ResourceOption) string {
		defaults, _ := pulumi.NewResourceOptions(withDefaults(nil)...) // a version cannot fail
		return defaults.Version
	}
	if r.literal.AKS != nil {
		return map[string]string{"azure-native": version(azureutilities.PkgResourceDefaultOpts)}
	}
	plugins := map[string]string{"kubernetes": version(kubernetesutilities.PkgResourceDefaultOpts)}
	if r.literal.EKS != nil {
		plugins["aws"] = awsVersion
	}
	return plugins
}

// register registers one part of a fleet's cluster or, without a fleet, all of it.
func (c Cluster) register(ctx *pulumi.Context, name string, fleet *fleetstack.Fleet) error {
	if c.AKS != nil {
		component, err := aks.NewFlux(ctx, "flux", c.aksArgs(name, fleet))
		if err == nil && fleet.Includes(fleetstack.Flux) {
			ctx.Export("principalId", component.PrincipalID)
			ctx.Export("clientId", component.ClientID)
		}
		if err == nil && fleet.Includes(fleetstack.Sync) {
			ctx.Export("publicKeys", component.PublicKeys)
		}
		return err
	}

	if c.EKS != nil {
		_, err := eks.NewFlux(ctx, "flux", c.eksArgs(name, fleet))
		if errors.Is(err, problem.ErrInvalid) { // the rest has been validated
			return inFlux(err)
		}
		return err
	}

	provider, err := c.provider(ctx)
	if err != nil {
		return err
	}
	install := flux.ExistingInstall(c.install())
	if fleet.Includes(fleetstack.Flux) {
		install, err = c.registerInstall(ctx, provider, fleet)
		if err != nil {
			return err
		}
	}
	if fleet.Includes(fleetstack.Sync) {
		_, err = flux.NewSync(ctx, "sync", &flux.SyncArgs{Install: install, Syncs: c.syncs(), BuiltIns: builtIns(name), Gated: fleet != nil}, pulumi.Provider(provider))
	}
	return err
}

// registerInstall installs Flux or, with install: false, leaves running what an earlier update installed.
func (c Cluster) registerInstall(ctx *pulumi.Context, provider pulumi.ProviderResource, fleet *fleetstack.Fleet) (*flux.Install, error) {
	args := *c.install()
	args.Fleet = fleet
	if !c.Flux.Managed() {
		return flux.KeepInstall(ctx, "flux", &args, pulumi.Provider(provider))
	}
	install, err := flux.NewInstall(ctx, "flux", &args, pulumi.Provider(provider))
	return install, inFlux(err)
}

func (c Cluster) provider(ctx *pulumi.Context) (pulumi.ProviderResource, error) {
	const name = "cluster"
	return flux.NewProvider(ctx, name, &flux.ProviderArgs{Kubeconfig: c.Kubernetes.Kubeconfig, Context: c.Kubernetes.Context, ClusterID: pulumi.String(name)})
}

func builtIns(name string) pulumi.StringMap {
	return pulumi.StringMap{"cluster_name": pulumi.String(name)}
}

func (c Cluster) aksArgs(name string, fleet *fleetstack.Fleet) *aks.FluxArgs {
	args := *c.AKS
	args.Syncs, args.BuiltIns, args.Fleet = c.syncs(), builtIns(name), fleet
	if fleet != nil {
		args.BuiltIns[StateValue] = pulumi.String(fleet.StateID)
	}
	args.Extension.Existing = args.Extension.Existing || !c.Flux.Managed()
	return &args
}

func (c Cluster) eksArgs(name string, fleet *fleetstack.Fleet) *eks.FluxArgs {
	args := *c.EKS
	args.Install, args.Existing, args.Syncs, args.BuiltIns, args.Fleet = c.Flux.InstallArgs, !c.Flux.Managed(), c.syncs(), builtIns(name), fleet
	return &args
}

// inFlux places a mistake in the install's options under their key.
func inFlux(err error, below ...string) error {
	if err == nil || errors.Is(err, release.ErrUnavailable) {
		return err
	}
	var problems problem.List
	problems.Include(problem.Path{"flux"}.To(below...), err)
	return problems
}

// inCloud places a cloud component's mistakes under its key, but for those that are the cluster's.
func inCloud(key string, err error) error {
	var problems problem.List
	problems.Include(nil, err)
	for i, p := range problems {
		if len(p.Path) == 0 || !slices.Contains([]string{"syncs", "flux"}, p.Path[0]) {
			problems[i].Path = problem.Path{key}.To(p.Path...)
		}
	}
	return problems.Err()
}
