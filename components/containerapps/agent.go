// Package containerapps deploys fluxfleet-agent into an Azure Container Apps environment, where it pulls ARM
// templates and Bicep files from Git.
package containerapps

import (
	"crypto/sha256"
	"fmt"

	"github.com/pulumi/pulumi-azure-native-sdk/managedidentity/v2"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/azurenative"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/azure"
)

// Agent is the agent's app, with its identity, roles and storage.
type Agent struct {
	pulumi.ResourceState
	// URL is the page's. Webhooks go to /webhook below it.
	URL pulumi.StringOutput
	// PrincipalID is the identity's object ID, by which it is added to an Azure DevOps organisation, or given
	// more roles.
	PrincipalID pulumi.StringOutput
	// StorageAccount is the account's resource ID, for a private endpoint.
	StorageAccount pulumi.StringOutput
	// Promotion is the resource ID of the container that tells later environments what has run here.
	Promotion pulumi.StringOutput
}

// site is where an agent's resources go.
type site struct {
	ctx     *pulumi.Context
	name    string
	cloud   cloud
	options []pulumi.ResourceOption
	// environment is normalised. The others follow from it.
	environment, group, location, domain pulumi.StringOutput
}

// NewAgent registers an agent. The name is the environment's on the page and in commit statuses, and the app
// and the identity are called NAME-agent.
func NewAgent(ctx *pulumi.Context, name string, args *AgentArgs, opts ...pulumi.ResourceOption) (*Agent, error) {
	s := &site{ctx: ctx, name: name, cloud: cloudOf(ctx)}
	if err := s.validate(args); err != nil {
		return nil, err
	}
	args = args.withGuardedGroup()
	agent := new(Agent)
	if err := ctx.RegisterComponentResource("fluxfleet:containerapps:Agent", name, agent, opts...); err != nil {
		return nil, err
	}
	if err := s.locate(agent, args.Environment); err != nil {
		return nil, err
	}
	identity, err := managedidentity.NewUserAssignedIdentity(ctx, name, &managedidentity.UserAssignedIdentityArgs{
		ResourceGroupName: s.group, ResourceName: pulumi.String(s.appName()), Location: s.location,
	}, s.options...)
	if err != nil {
		return nil, err
	}
	storage, err := s.registerStorage()
	if err != nil {
		return nil, err
	}
	app, err := s.registerApp(identity, storage, args, s.grantRoles(identity.PrincipalId, storage, args))
	if err != nil {
		return nil, err
	}
	agent.URL = after(app, pulumi.Sprintf("https://%s", s.host(args.External)))
	agent.PrincipalID, agent.StorageAccount, agent.Promotion = identity.PrincipalId, storage.account, storage.promotion
	return agent, ctx.RegisterResourceOutputs(agent, pulumi.Map{
		"url": agent.URL, "principalId": agent.PrincipalID, "storageAccount": agent.StorageAccount, "promotion": agent.Promotion,
	})
}

func (s *site) appName() string { return s.name + "-agent" }

func (s *site) host(external bool) pulumi.StringOutput {
	if external {
		return pulumi.Sprintf("%s.%s", s.appName(), s.domain)
	}
	return pulumi.Sprintf("%s.internal.%s", s.appName(), s.domain)
}

func (s *site) locate(parent *Agent, environment pulumi.StringInput) error {
	s.environment = input.Convert(environment, normalID(environmentType, ""))
	s.group = s.part(func(id azure.ID) string { return id.Group })
	provider, err := azurenative.Provider(s.ctx, s.name, parent, s.part(func(id azure.ID) string { return id.Subscription }))
	s.options = []pulumi.ResourceOption{pulumi.Parent(parent), pulumi.Provider(provider)}
	facts := s.environment.ApplyT(func(text string) (map[string]string, error) {
		id, _ := azure.Parse(text, environmentType)
		var found struct{ Location, DefaultDomain string }
		err := azurenative.Invoke(s.ctx, provider, lookUpEnvironment, map[string]any{"resourceGroupName": id.Group, "environmentName": id.Name}, &found)
		return map[string]string{"location": found.Location, "domain": found.DefaultDomain}, err
	}).(pulumi.StringMapOutput)
	s.location, s.domain = facts.MapIndex(pulumi.String("location")), facts.MapIndex(pulumi.String("domain"))
	return err
}

func (s *site) part(pick func(environment azure.ID) string) pulumi.StringOutput {
	return input.Convert(s.environment, func(text string) (string, error) {
		id, err := azure.Parse(text, environmentType)
		return pick(id), err
	})
}

// beside returns the ID of a resource in the environment's group.
func (s *site) beside(resourceType string, name pulumi.StringInput) pulumi.StringOutput {
	group := s.part(groupOf)
	return pulumi.Sprintf("%s/providers/%s/%s", group, resourceType, name)
}

// storage holds resource IDs, each of which waits for its resource.
type storage struct{ account, state, promotion pulumi.StringOutput }

// registerStorage makes two containers, so that a later environment can be let into the second alone.
func (s *site) registerStorage() (storage, error) {
	// An account's name must be unique in all of Azure.
	name := s.part(func(id azure.ID) string {
		return fmt.Sprintf("fluxfleet%.7x", sha256.Sum256([]byte(id.String()+"/"+s.name)))
	})
	account, err := s.register(accountToken, s.name, pulumi.Map{
		"resourceGroupName": s.group, "accountName": name, "location": s.location,
		"kind": pulumi.String("StorageV2"), "sku": pulumi.Map{"name": pulumi.String("Standard_LRS")},
		"allowSharedKeyAccess": pulumi.Bool(false), "allowBlobPublicAccess": pulumi.Bool(false), "minimumTlsVersion": pulumi.String("TLS1_2"),
	})
	if err != nil {
		return storage{}, err
	}
	made := storage{account: after(account, s.beside(azure.Storage, name))}
	for container, id := range map[string]*pulumi.StringOutput{"state": &made.state, "promotion": &made.promotion} {
		resource, err := s.register(containerToken, s.name+"/"+container, pulumi.Map{
			"resourceGroupName": s.group, "accountName": after(account, name), "containerName": pulumi.String(container),
		})
		if err != nil {
			return storage{}, err
		}
		*id = after(resource, pulumi.Sprintf("%s%s%s", made.account, inAccount, container))
	}
	return made, nil
}

// after makes whatever uses a text wait for a resource. Unlike the resource's own ID, it shows in a preview.
func after(resource pulumi.Resource, text pulumi.StringOutput) pulumi.StringOutput {
	return pulumi.All(text, resource.URN()).ApplyT(func(both []any) string { return both[0].(string) }).(pulumi.StringOutput)
}
