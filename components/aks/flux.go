// Package aks puts Flux on AKS and Azure Arc clusters through ARM, as the microsoft.flux extension
// and its configurations. It needs no way into the cluster itself.
//
// NewFlux does all of it from a description in package gitops. A source in Azure DevOps, a container
// registry or Blob Storage that has no credentials gets a workload identity. Extension, Configuration
// and Identity are its parts, for use on their own.
//
// Each component makes an azure-native provider for the cluster's subscription, unless it is given one.
package aks

import (
	"cmp"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/azure"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// FluxArgs are the arguments of NewFlux. Those with a yaml tag are the keys of aks in a fleet file.
type FluxArgs struct {
	// Cluster is the resource ID of an AKS or Arc cluster, in any letter case.
	Cluster pulumi.StringInput `yaml:"cluster"`
	// OIDCIssuer is the cluster's issuer URL. Without it, it is looked up, and the cluster must have
	// workload identity switched on already.
	OIDCIssuer pulumi.StringInput `yaml:"oidcIssuer"`
	// Extension adjusts the extension. With a WorkloadIdentity.ClientID of its own, no identity is made.
	Extension ExtensionSettings `yaml:"extension"`
	// Identity adjusts the identity. There is one only if a source or Access needs it.
	Identity IdentitySettings `yaml:"identity"`
	// Access is what Flux may read beside its sources.
	Access Access `yaml:"access"`
	// Configurations holds, by sync, what only ARM knows of it.
	Configurations map[string]ConfigurationSettings `yaml:"configurations"`
	// ImagesInGit says that the objects for the syncs' Images and ImageUpdates, which ARM cannot carry,
	// are in the repository. Those keys then switch the controllers on and grant their rights. Without
	// it they are refused.
	ImagesInGit bool `yaml:"imagesInGit"`

	// Syncs are what the cluster pulls. Each is one configuration.
	Syncs gitops.Syncs
	// BuiltIns add to the built-in values, which are cluster_name, azure_cluster_name,
	// azure_resource_group and azure_subscription_id.
	BuiltIns pulumi.StringMap
	// Fleet is set by a fleet's rollout.
	Fleet *fleetstack.Fleet
}

// Flux is the extension, its identity and its configurations.
type Flux struct {
	pulumi.ResourceState

	// Principal is the identity, with empty IDs if none was needed. To read from Azure DevOps, it must
	// be added to the organisation, which ARM cannot do.
	Principal
	// PublicKeys holds, by sync, the deploy key that the cluster made for an SSH source without one.
	PublicKeys pulumi.StringMapOutput
}

// NewFlux registers the identity, then the extension, then one configuration after another: ARM
// takes one write at a time for a cluster. They are deleted in the reverse order. See
// NewConfiguration for those that are left in place; the extension then stays too.
func NewFlux(ctx *pulumi.Context, name string, args *FluxArgs, opts ...pulumi.ResourceOption) (*Flux, error) {
	if err := args.Validate(); err != nil {
		return nil, err
	}
	none := pulumi.String("").ToStringOutput()
	flux := &Flux{Principal: Principal{none, none, none}}
	s, err := newSite(ctx, declaration{kind: "Flux", name: name, component: flux, cluster: args.Cluster, inFleet: args.Fleet != nil}, opts)
	if err != nil {
		return nil, err
	}
	defer s.guard.Close()
	var configurations []carried
	if args.Fleet.Includes(fleetstack.Sync) {
		syncs := args.Syncs.WithDefaults(Namespace)
		for _, key := range check.Keys(syncs) {
			configurations = append(configurations, carried{syncs[key], args.Configurations[key], withBuiltIns(s, args.BuiltIns), args.Fleet})
		}
	}
	args.requireChecks(s, configurations)

	var earlier []pulumi.Resource
	if args.Fleet.Includes(fleetstack.Flux) {
		if earlier, err = flux.install(s, name, args, slices.ContainsFunc(configurations, carried.guardsWorkloads)); err != nil {
			return nil, err
		}
	}
	outputs := flux.outputs()
	if args.Fleet.Includes(fleetstack.Flux) && args.Extension.Existing {
		err := s.keepExtension(name, !args.registersIdentity(), outputs)
		if err != nil {
			return nil, err
		}
	}
	keys := pulumi.StringMap{}
	for i, c := range configurations {
		resource, err := s.registerConfiguration(name+"/"+c.ObjectName, c, pulumi.DependsOn(earlier))
		if err != nil {
			return nil, err
		}
		earlier = append(earlier, resource)
		if c.Git != nil && c.Git.KnownHosts != nil && c.Git.SSHKey == nil {
			keys[check.Keys(args.Syncs)[i]] = resource.RepositoryPublicKey
		}
	}
	flux.PublicKeys = keys.ToStringMapOutput()
	return flux, s.guard.Finish(flux, outputs)
}

func (a *FluxArgs) requireChecks(s *site, configurations []carried) {
	if a.Fleet.Includes(fleetstack.Flux) {
		s.requireFit(len(a.identity().controllers()) > 0 && a.OIDCIssuer == nil)
	}
	s.require(func(id azure.ID) (err error) {
		if a.Extension.Existing && a.Fleet == nil {
			err = a.checkExisting(s, id)
		}
		for _, c := range configurations {
			err = cmp.Or(err, c.checkChange(s, id))
		}
		return err
	})
}

func (a *FluxArgs) checkExisting(s *site, id azure.ID) error {
	found, err := s.existingExtension(id, a.Extension)
	if err == nil && anySignsIn(a.Syncs) && found.ConfigurationSettings["workloadIdentity.enable"] != "true" {
		return azure.ErrNoWorkloadIdentity
	}
	for _, name := range check.Keys(a.Syncs) {
		err = cmp.Or(err, azure.CheckVersion(found.CurrentVersion, likelyProvider(a.Syncs[name])))
	}
	return err
}

func likelyProvider(sync gitops.Sync) string {
	switch {
	case sync.Git == nil:
		return ""
	case signsIn(sync):
		return "Azure"
	default:
		return providerOf(sync.Git)
	}
}

func (a *FluxArgs) identity() *IdentityArgs {
	args := &IdentityArgs{OIDCIssuer: a.OIDCIssuer, IdentitySettings: a.Identity, Access: a.Access, Syncs: a.Syncs}
	if a.extension().runs(imageReflector) && len(a.Access.ACR)+len(a.Access.ABACRegistries) > 0 {
		args.Controllers = append(args.Controllers, imageReflector)
	}
	pushes := slices.ContainsFunc(check.Keys(a.Syncs), func(name string) bool { return likelyProvider(a.Syncs[name]) == "Azure" })
	if a.Extension.runs(imageAutomation) && pushes {
		args.Controllers = append(args.Controllers, imageAutomation)
	}
	if a.Identity.ID != nil { // it is there for objects in Git, if not for a source
		args.Controllers = append(args.Controllers, sourceController)
	}
	return args
}

// managesIdentity is false where the extension's identity is someone else's business.
func (a *FluxArgs) managesIdentity() bool {
	return a.Identity.ID != nil || !a.Extension.Existing && a.Extension.WorkloadIdentity.ClientID == nil
}

func (a *FluxArgs) registersIdentity() bool {
	return a.managesIdentity() && len(a.identity().controllers()) > 0
}

// install returns what the configurations must wait for.
func (f *Flux) install(s *site, name string, a *FluxArgs, retain bool) (_ []pulumi.Resource, err error) {
	settings, ready := a.extension(), pulumi.Composite()
	if a.registersIdentity() {
		if f.Principal, ready, err = s.registerIdentity(name, a.identity()); err != nil {
			return nil, err
		}
		settings.WorkloadIdentity.ClientID = f.ClientID
		if settings.WorkloadIdentity.TenantID == nil {
			settings.WorkloadIdentity.TenantID = f.TenantID
		}
	}
	if settings.Existing {
		return nil, nil
	}
	extension, err := s.registerExtension(name, settings, ready, pulumi.RetainOnDelete(retain))
	return []pulumi.Resource{extension}, err
}

// Validate reports every mistake that shows without asking Azure, one a line. NewFlux calls it.
func (a *FluxArgs) Validate() error {
	at := check.New()
	validateCluster(at, a.Cluster)
	a.extension().validate(at.At("extension"))
	a.Identity.validate(at.At("identity"))
	a.Access.validate(at.At("access"))
	own := a.Extension.WorkloadIdentity
	switch listed := slices.ContainsFunc(a.Access.lists(), func(l accessList) bool { return len(l.ids) > 0 }); {
	case own.ClientID != nil && a.Identity.ID != nil:
		at.At("identity", "id").Fail("extension.workloadIdentity.clientId names an identity too; keep one")
	case own.ClientID != nil && own.TenantID == nil:
		at.At("extension", "workloadIdentity").Require("tenantId", false, "the identity's tenant")
	case listed && !a.managesIdentity():
		at.At("access").Fail("roles can be granted only to an identity that is known by its resource ID; give identity.id")
	}
	if a.Fleet.Includes(fleetstack.Sync) {
		a.validateSyncs(at)
	}
	return at.Err()
}

func (a *FluxArgs) validateSyncs(at check.Place) {
	validateSyncs(at.At("syncs"), a.Syncs, withBuiltIns(nil, a.BuiltIns))
	a.validateImages(at)
	for _, name := range check.Keys(a.Configurations) {
		if _, exists := a.Syncs[name]; !exists {
			at.At("configurations", name).Fail("there is no sync %q; %s", name, problem.Suggest(name, check.Keys(a.Syncs)))
		}
		a.Configurations[name].validate(at.At("configurations", name))
	}
	cluster, _ := input.Literal(a.Cluster)
	id, _ := azure.ParseCluster(cluster)
	for _, name := range check.Keys(a.Syncs) {
		sync := a.Syncs[name]
		at.At("extension", "version").Include(azure.CheckVersion(a.Extension.Version, likelyProvider(sync)))
		if sync.AzureBlob != nil && sync.AzureBlob.NodeIdentity != nil && id.Type == azure.Arc {
			at.At("syncs", name, "azureBlob", "nodeIdentity").Fail("only AKS has node identities; leave it out to use a workload identity")
		}
	}
	for _, controller := range []string{sourceController, kustomizeController} {
		if len(a.Syncs) > 0 && !a.Extension.runs(controller) {
			at.At("extension", "controllers", controller).Fail("the syncs need this controller; leave it on")
		}
	}
}
