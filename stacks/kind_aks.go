package stacks

import (
	"cmp"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/aks"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

// aksKind writes the Flux extension and its configurations through Azure Resource Manager. The name that it
// gives to the component is in users' Pulumi state, and must not change.
type aksKind struct{ kindDefaults }

func (aksKind) traits() fleetstack.Traits {
	return fleetstack.Traits{Key: "aks", HasCloudResources: true, CloudInstallsFlux: true, PinNeedsBranch: true, NoPatches: true, ImageObjectsInGit: true}
}

func (k aksKind) args(c Cluster, name string, fleet *fleetstack.Fleet) *aks.FluxArgs {
	args := *c.AKS
	args.Extension.Existing = !k.managesFlux(c)
	args.Syncs = c.syncs()
	args.BuiltIns = builtIns(name)
	args.Fleet = fleet
	if fleet != nil {
		args.BuiltIns[fluxapi.StampVariable] = pulumi.String(fleet.StateID)
	}
	return &args
}

func (k aksKind) validate(c Cluster, name string) error {
	var problems problem.List
	args := k.args(c, name, nil)
	args.Fleet = &fleetstack.Fleet{Part: fleetstack.Sync} // this leaves the scopes to validateNew
	problems.Include(nil, underKindKey("aks", args.Validate()))
	for _, key := range sortedKeys(yamlfile.Encode(c.Flux)) {
		// A fleet often sets version or manifests for all its clusters, so those are ignored here and not refused.
		if key != "install" && key != "version" && key != "manifests" {
			problems.Add(problem.Path{"flux", key}, "Azure's extension has no such option; see aks.extension, and set flux: null for this cluster")
		}
	}
	return problems.Err()
}

func (k aksKind) validateNew(c Cluster, name string) error {
	return underKindKey("aks", k.args(c, name, nil).ValidateScopes())
}

func (k aksKind) register(ctx *pulumi.Context, c Cluster, name string, fleet *fleetstack.Fleet) error {
	component, err := aks.NewFlux(ctx, "flux", k.args(c, name, fleet))
	if err != nil {
		return err
	}
	if fleet.Includes(fleetstack.Flux) {
		ctx.Export("principalId", component.PrincipalID)
		ctx.Export("clientId", component.ClientID)
	}
	if fleet.Includes(fleetstack.Sync) {
		ctx.Export(fleetstack.PublicKeysOutput, withKeptKeys(component.PublicKeys, fleet))
	}
	return nil
}

// withKeptKeys adds the deploy keys of the syncs that an update leaves alone, since it replaces all of a stack's outputs.
func withKeptKeys(keys pulumi.StringMapOutput, fleet *fleetstack.Fleet) pulumi.StringMapOutput {
	if fleet == nil || len(fleet.KeptPublicKeys) == 0 {
		return keys
	}
	return keys.ApplyT(func(own map[string]string) map[string]string { return mergeEntries(own, fleet.KeptPublicKeys) }).(pulumi.StringMapOutput)
}

func (aksKind) plugins() map[string]string {
	return map[string]string{"azure-native": azure.ProviderV2}
}

func (aksKind) accessPaths() []string { return []string{"aks.cluster"} }

// withAccessOf changes nothing, because the credentials for ARM come from the environment.
func (aksKind) withAccessOf(c, _ Cluster) Cluster { return c }

func (aksKind) kubeconfig(Cluster) (fleetstack.Kubeconfig, bool) {
	return fleetstack.Kubeconfig{}, false
}

func (aksKind) cloudID(c Cluster) pulumi.StringInput { return c.AKS.Cluster }

func (aksKind) cloudSettings(c Cluster) Cluster { return Cluster{AKS: c.AKS} }

func (aksKind) managesFlux(c Cluster) bool { return c.Flux.Managed() && !c.AKS.Extension.Existing }

func (aksKind) withRightsOf(c, earlier Cluster) Cluster {
	ownsIdentity := c.AKS.Extension.WorkloadIdentity.ClientID == nil && !c.AKS.Extension.Existing
	if earlier.AKS == nil || !ownsIdentity {
		return c
	}
	now, before := c.AKS.Access, earlier.AKS.Access
	c.AKS = new(*c.AKS)
	c.AKS.Access = aks.Access{
		ACR:            union(now.ACR, before.ACR),
		ABACRegistries: union(now.ABACRegistries, before.ABACRegistries),
		Storage:        union(now.Storage, before.Storage),
		KeyVault:       union(now.KeyVault, before.KeyVault),
	}
	return c
}

func (aksKind) withSyncSettingsOf(c Cluster, from map[string]Cluster) Cluster {
	c.AKS = new(*c.AKS)
	c.AKS.Configurations = nil
	for name, source := range from {
		if settings, exists := cmp.Or(source.AKS, &aks.FluxArgs{}).Configurations[name]; exists {
			c.AKS.Configurations = mergeEntries(c.AKS.Configurations, map[string]aks.ConfigurationSettings{name: settings})
		}
	}
	return c
}

func (aksKind) withoutOptIns(c Cluster) Cluster {
	var scopes map[string]aks.ConfigurationSettings
	for name, settings := range c.AKS.Configurations {
		if settings.Scope != "" {
			scopes = mergeEntries(scopes, map[string]aks.ConfigurationSettings{name: {Scope: settings.Scope}})
		}
	}
	c.AKS = new(*c.AKS)
	c.AKS.Extension.Adopt = false
	c.AKS.ImagesInGit = false
	c.AKS.Configurations = scopes
	return c
}

// Adopting returns a copy of an AKS cluster that imports exactly the given resources into its stacks: the
// extension if extension is true, and the configuration of each sync that is true in syncs. The description's
// own adopt keys cannot decide that, because it depends on what the stacks already hold.
func (r *Resolved) Adopting(extension bool, syncs map[string]bool) *Resolved {
	args := *r.literal.AKS
	args.Extension.Adopt = extension
	args.Configurations = map[string]aks.ConfigurationSettings{}
	for name := range r.literal.Syncs {
		settings := r.literal.AKS.Configurations[name]
		settings.Adopt = syncs[name]
		args.Configurations[name] = settings
	}
	adopting := r.literal
	adopting.AKS = &args
	return r.withLiteral(adopting)
}
