package aks

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/pulumi/pulumi-azure-native-sdk/managedidentity/v2"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/azurenative"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/azure"
)

// IdentitySettings say which managed identity Flux signs in with.
type IdentitySettings struct {
	// ID is the resource ID of an identity that exists. Without it one is made, named <cluster>-flux,
	// in the cluster's resource group. Azure lets an identity serve 20 controllers in all.
	ID pulumi.StringInput `yaml:"id"`
	// Tags are put on an identity that is made.
	Tags map[string]string `yaml:"tags"`
	// SkipRoles grants no role, for an identity whose roles someone else manages.
	SkipRoles bool `yaml:"skipRoles"`
}

// IdentityArgs are the arguments of NewIdentity.
type IdentityArgs struct {
	// Cluster is the resource ID of an AKS or Arc cluster.
	Cluster pulumi.StringInput
	// OIDCIssuer is the cluster's issuer URL. Without it, it is looked up.
	OIDCIssuer pulumi.StringInput
	IdentitySettings
	// Access is what the identity may read.
	Access Access
	// Syncs add the rights that their sources and images need.
	Syncs gitops.Syncs
	// Controllers sign in too, beside those that Access and Syncs call for.
	Controllers []string
}

// Identity is a managed identity that some of a cluster's Flux controllers can sign in as.
type Identity struct {
	pulumi.ResourceState
	Principal
}

// Principal names an identity.
type Principal struct {
	// ClientID and TenantID are what the extension needs.
	ClientID, TenantID pulumi.StringOutput
	// PrincipalID is the object ID, by which the identity is added to an Azure DevOps organisation.
	PrincipalID pulumi.StringOutput
}

func (p Principal) outputs() pulumi.Map {
	return pulumi.Map{"clientId": p.ClientID, "tenantId": p.TenantID, "principalId": p.PrincipalID}
}

// NewIdentity gives each controller that needs one a federated credential, and the identity the
// narrowest role for each thing that it reads.
func NewIdentity(ctx *pulumi.Context, name string, args *IdentityArgs, opts ...pulumi.ResourceOption) (*Identity, error) {
	at := check.New()
	validateCluster(at, args.Cluster)
	args.validate(at)
	args.Access.validate(at.At("access"))
	if err := at.Err(); err != nil {
		return nil, err
	}
	identity := new(Identity)
	s, err := newSite(ctx, declaration{kind: "Identity", name: name, component: identity, cluster: args.Cluster}, opts)
	if err != nil {
		return nil, err
	}
	defer s.guard.Close()
	s.requireFit(args.OIDCIssuer == nil)
	if identity.Principal, _, err = s.registerIdentity(name, args); err != nil {
		return nil, err
	}
	return identity, s.guard.Finish(identity, identity.outputs())
}

func (i IdentitySettings) validate(at check.Place) { at.At("id").Text(i.ID, normalID(azure.Identity)) }

func normalID(resourceType string) func(string) (string, error) {
	return func(text string) (string, error) {
		id, err := azure.Parse(text, resourceType)
		return id.String(), err
	}
}

// controllers returns those that sign in, in a fixed order.
func (a *IdentityArgs) controllers() []string {
	controllers := slices.Clone(a.Controllers)
	if len(a.Access.ACR)+len(a.Access.ABACRegistries)+len(a.Access.Storage) > 0 || anySignsIn(a.Syncs) {
		controllers = append(controllers, sourceController)
	}
	if len(a.Access.KeyVault) > 0 {
		controllers = append(controllers, kustomizeController)
	}
	if len(scanned(a.Syncs)) > 0 {
		controllers = append(controllers, imageReflector)
	}
	for _, sync := range a.Syncs {
		if signsIn(sync.PushSource()) {
			controllers = append(controllers, sourceController, imageAutomation)
		}
	}
	slices.Sort(controllers)
	return slices.Compact(controllers)
}

// holder is the identity that credentials are put on.
type holder struct {
	Principal
	group, name pulumi.StringOutput
	provider    pulumi.ProviderResource
}

// registerIdentity returns the identity, and the option that waits until it can be used.
func (s *site) registerIdentity(name string, a *IdentityArgs) (Principal, pulumi.ResourceOption, error) {
	find := s.newHolder
	if a.ID != nil {
		find = s.existingHolder
	}
	identity, err := find(name, a.IdentitySettings)
	if err != nil {
		return Principal{}, nil, err
	}
	issuer := a.OIDCIssuer
	if issuer == nil {
		issuer = s.fact(func(f facts) string { return f.OIDCIssuerProfile.IssuerURL })
	}

	// Azure takes one write at a time on an identity's credentials. The chain orders deletes too.
	var previous []pulumi.Resource
	for _, controller := range a.controllers() {
		credential, err := managedidentity.NewFederatedIdentityCredential(s.ctx, name+"/"+controller, &managedidentity.FederatedIdentityCredentialArgs{
			ResourceGroupName:                       identity.group,
			ResourceName:                            identity.name,
			FederatedIdentityCredentialResourceName: s.part(func(id azure.ID) string { return credentialName(id, controller) }),

			Issuer:    issuer,
			Subject:   pulumi.Sprintf("system:serviceaccount:%s:%s", Namespace, controller),
			Audiences: pulumi.ToStringArray([]string{"api://AzureADTokenExchange"}),
		}, pulumi.Parent(s.parent), pulumi.Provider(identity.provider), pulumi.DependsOn(previous), s.claimCredential(name, controller))
		if err != nil {
			return Principal{}, nil, err
		}
		previous = append(previous, credential)
	}
	ready := []pulumi.ResourceOption{pulumi.DependsOn(previous)}
	if !a.SkipRoles {
		ready = append(ready, s.grantRoles(name, identity.PrincipalID, a))
	}
	return identity.Principal, pulumi.Composite(ready...), nil
}

// credentialName has a hash of the cluster's ID, which lets clusters share an identity.
func credentialName(cluster azure.ID, controller string) string {
	return fmt.Sprintf("%s-%.6x", controller, sha256.Sum256([]byte(cluster.String())))
}

func (s *site) fact(pick func(facts) string) pulumi.StringOutput {
	return apply(s, func(id azure.ID) (string, error) {
		found, err := s.lookUpCluster(id)
		return pick(found), err
	}).(pulumi.StringOutput)
}

func (s *site) newHolder(name string, settings IdentitySettings) (holder, error) {
	h := holder{group: s.part(group), name: s.part(func(id azure.ID) string { return id.Name + "-flux" }), provider: s.provider}
	args := &managedidentity.UserAssignedIdentityArgs{ResourceGroupName: h.group, ResourceName: h.name, Location: s.fact(func(f facts) string { return f.Location })}
	if len(settings.Tags) > 0 {
		args.Tags = pulumi.ToStringMap(settings.Tags)
	}
	identity, err := managedidentity.NewUserAssignedIdentity(s.ctx, name, args, s.options()...)
	if err != nil {
		return holder{}, err
	}
	h.Principal = Principal{identity.ClientId, identity.TenantId, identity.PrincipalId}
	h.name = pulumi.All(h.name, identity.URN()).ApplyT(func(both []any) string { return both[0].(string) }).(pulumi.StringOutput) // so they wait for it
	return h, nil
}

// identityProviderName names the provider for an identity that may be in another subscription.
func identityProviderName(component string) string { return component + "/identity" }

func (s *site) existingHolder(name string, settings IdentitySettings) (h holder, err error) {
	part := func(pick func(azure.ID) string) pulumi.StringOutput {
		return input.Convert(settings.ID, func(text string) (string, error) {
			id, err := azure.Parse(text, azure.Identity)
			return pick(id), err
		})
	}
	h.group, h.name = part(group), part(func(id azure.ID) string { return id.Name })
	if h.provider, err = azurenative.Provider(s.ctx, identityProviderName(name), s.parent, part(func(id azure.ID) string { return id.Subscription })); err != nil {
		return holder{}, err
	}
	found := managedidentity.LookupUserAssignedIdentityOutput(s.ctx,
		managedidentity.LookupUserAssignedIdentityOutputArgs{ResourceGroupName: h.group, ResourceName: h.name}, pulumi.Provider(h.provider))
	h.Principal = Principal{found.ClientId(), found.TenantId(), found.PrincipalId()}
	return h, nil
}
