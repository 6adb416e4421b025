package containerapps_test

import (
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/components/containerapps"
	"github.com/fluxfleet/fluxfleet/components/fluxtest"
)

const (
	platform = "/subscriptions/0/resourceGroups/platform/providers/"
	token    = platform + "Microsoft.KeyVault/vaults/acme/secrets/token"
)

func program(change func(*containerapps.AgentArgs), opts ...pulumi.ResourceOption) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		args := &containerapps.AgentArgs{
			Environment:   pulumi.String(platform + "Microsoft.App/managedEnvironments/prod"),
			ResourceGroup: pulumi.String("/subscriptions/0/resourcegroups/Shop"),
			Image:         pulumi.String("acme.azurecr.io/agent:1"),
			Users:         pulumi.String("me operator hush-hush-hush-hush"),
			Git:           containerapps.Git{URL: pulumi.String("https://github.com/acme/apps")},
		}
		change(args)
		_, err := containerapps.NewAgent(ctx, "prod", args, opts...)
		return err
	}
}

func later(text string) pulumi.StringOutput { return pulumi.String(text).ToStringOutput() }

func roles(stack *fluxtest.Stack) (all []string) {
	for _, r := range stack.OfType("RoleAssignment") {
		all = append(all, fmt.Sprintf("%.8s %s", path.Base(r.Get("roleDefinitionId").(string)), path.Base(r.Get("scope").(string))))
	}
	return all
}

func TestEachRoleIsAtTheNarrowestScope(t *testing.T) {
	own := []string{"358470bc prod", "ba92f5b4 state", "ba92f5b4 promotion"}
	assert.ElementsMatch(t, append(own, "b24988ac shop"), roles(fluxtest.Run(t, program(func(*containerapps.AgentArgs) {}))))

	stack := fluxtest.Run(t, program(func(a *containerapps.AgentArgs) {
		a.AppsOnly, a.CommitStatus = true, "github"
		a.Git.URL, a.Git.Password, a.StatusToken = later("https://github.com/acme/apps"), later(token), pulumi.String(strings.ToUpper(token))
		a.Registry = pulumi.String(platform + "Microsoft.ContainerRegistry/registries/acme")
		a.Identities = pulumi.StringArray{later(platform + "Microsoft.ManagedIdentity/userAssignedIdentities/web")}
		a.PromoteFrom, a.Soak = later(platform+"Microsoft.Storage/storageAccounts/dev/blobServices/default/containers/earlier"), time.Minute
	}))
	assert.ElementsMatch(t, append(own, "358470bc shop", "4e3d2b60 shop", "4633458b token", "7f951dda acme", "f1a07417 web", "2a2b9908 earlier"), roles(stack))
	app := stack.Resource("ContainerApp", "prod")
	for _, needed := range append(stack.OfType("RoleAssignment"), stack.OfType("BlobContainer")...) {
		assert.True(t, app.After(needed), needed)
	}
	assert.Subset(t, app.Get("template.containers[0].args"), []any{
		"--git-password=https://acme.vault.azure.net/secrets/token", "--promote-from=https://dev.blob.core.windows.net/earlier", "--soak=1m0s",
	})
	assert.Equal(t, "acme.azurecr.io", app.Get("configuration.registries[0].server"))
	assert.Equal(t, false, app.Get("configuration.ingress.external"))
	assert.Equal(t, false, stack.Resource("StorageAccount", "prod").Get("allowSharedKeyAccess"))
}

func TestSecretOutputsStaySecret(t *testing.T) {
	run := func(secret string) (*fluxtest.Stack, *fluxtest.Resource) {
		stack := fluxtest.Run(t, program(func(a *containerapps.AgentArgs) {
			a.Parameters = pulumi.Map{"zip": later("01234"), "zones": pulumi.IntArray{pulumi.Int(1)}, "db": pulumi.ToSecret(later(secret))}
		}))
		return stack, stack.Resource("ContainerApp", "prod")
	}
	stack, app := run("hush-one")
	assert.Empty(t, stack.Exposing("hush"))
	assert.Equal(t, "hush-one", app.Get("configuration.secrets[1].value"))
	assert.Subset(t, app.Get("template.containers[0].args"), []any{
		"--parameter=zip=01234", "--parameter=zones=[1]", fmt.Sprint("--secret-parameter=db=file:/mnt/secrets/", app.Get("configuration.secrets[1].name")),
	})
	_, rotated := run("hush-two")
	assert.NotEqual(t, app.Get("template"), rotated.Get("template"), "a new secret makes a new revision")
}

func TestAPreviewShowsEverything(t *testing.T) {
	stack := fluxtest.Options{Preview: true}.Run(t, program(func(*containerapps.AgentArgs) {}))
	assert.Len(t, stack.OfType("RoleAssignment"), 4)
	assert.Len(t, stack.OfType("ContainerApp"), 1)
}

func TestInvalidArgumentsAreReportedBeforeAnythingIsRegistered(t *testing.T) {
	type args = containerapps.AgentArgs
	for want, change := range map[string]func(*args){
		"image is missing; give the agent's image":      func(a *args) { a.Image = nil },
		"users is missing":                              func(a *args) { a.Users = nil },
		`resourceGroup: "shop" is not a resource group`: func(a *args) { a.ResourceGroup = pulumi.String("shop") },
		"git.password: give a secret's resource ID":     func(a *args) { a.Git.Password = pulumi.String("hush") },
		"git.branch: a branch, a tag and a commit":      func(a *args) { a.Git.Branch, a.Git.Tag = "main", "v1" },
		"add git.sshKey and git.knownHosts":             func(a *args) { a.Git.URL = pulumi.String("git@github.com:acme/apps") },
		"interval: 1ms is too short":                    func(a *args) { a.Interval = time.Millisecond },
		"commitStatus: it needs a token":                func(a *args) { a.CommitStatus = "gitlab" },
		"soak: needs promoteFrom":                       func(a *args) { a.Soak = time.Hour },
		"promoteFrom: this is the ID of the whole": func(a *args) {
			a.PromoteFrom = pulumi.String(platform + "Microsoft.Storage/storageAccounts/dev")
		},
	} {
		stack, err := fluxtest.Options{}.Try(t, program(change))
		if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), "hush")
		}
		assert.Empty(t, stack.Resources, want)
	}
}

func TestTheAgentsOwnGroupIsRefusedAsTheTarget(t *testing.T) {
	const (
		environment = platform + "Microsoft.App/managedEnvironments/prod"
		ownGroup    = "/subscriptions/0/resourcegroups/PLATFORM"
		want        = "resourceGroup: platform is the environment's resource group, which holds the agent"
	)
	for name, c := range map[string]struct {
		environment, group pulumi.StringInput
		appsOnly, literals bool
	}{
		"literals":                  {environment: pulumi.String(environment), group: pulumi.String(ownGroup), literals: true},
		"the group is an output":    {environment: pulumi.String(environment), group: later(ownGroup)},
		"the environment is one":    {environment: later(environment), group: pulumi.String(ownGroup)},
		"both are, with apps alone": {environment: later(environment), group: later(ownGroup), appsOnly: true},
	} {
		t.Run(name, func(t *testing.T) {
			stack, err := fluxtest.Options{}.Try(t, program(func(a *containerapps.AgentArgs) {
				a.Environment = c.environment
				a.ResourceGroup = c.group
				a.AppsOnly = c.appsOnly
			}))
			assert.ErrorContains(t, err, want)
			assert.Empty(t, stack.OfType("ContainerApp"))
			assert.NotContains(t, strings.Join(roles(stack), "\n"), "platform")
			if c.literals {
				assert.Empty(t, stack.Resources)
			}
		})
	}
}

func TestAGroupOfTheSameNameInAnotherSubscriptionIsAccepted(t *testing.T) {
	const group = "/subscriptions/1/resourceGroups/platform"
	for _, given := range []pulumi.StringInput{pulumi.String(group), later(group)} {
		stack := fluxtest.Run(t, program(func(a *containerapps.AgentArgs) { a.ResourceGroup = given }))
		assert.Contains(t, roles(stack), "b24988ac platform")
		assert.Contains(t, stack.Resource("ContainerApp", "prod").Get("template.containers[0].args"), "--resource-group="+group)
	}
}

func TestAPreviewShowsTheAppWhileTheTargetGroupIsUnknown(t *testing.T) {
	stack := fluxtest.Options{Preview: true}.Run(t, program(func(a *containerapps.AgentArgs) {
		a.ResourceGroup = pulumi.UnsafeUnknownOutput(nil).ApplyT(func(any) string { return "" }).(pulumi.StringOutput)
	}))
	assert.Equal(t, "platform", stack.Resource("ContainerApp", "prod").Get("resourceGroupName"))
}

func TestTheCloudIsThatOfAnInheritedProvider(t *testing.T) {
	stack := fluxtest.Run(t, func(ctx *pulumi.Context) error {
		provider, parent := new(pulumi.ProviderResourceState), new(pulumi.ResourceState)
		require.NoError(t, ctx.RegisterResource("pulumi:providers:azure-native", "own", pulumi.Map{"environment": pulumi.String("china")}, provider, pulumi.Version("3.30.0")))
		require.NoError(t, ctx.RegisterComponentResource("acme:index:Platform", "platform", parent, pulumi.Providers(provider)))
		return program(func(*containerapps.AgentArgs) {}, pulumi.Parent(parent))(ctx)
	})
	app := stack.Resource("ContainerApp", "prod")
	assert.Equal(t, "own", app.Provider.Name)
	assert.Regexp(t, `--state=https://\w+\.blob\.core\.chinacloudapi\.cn/state.*ARM_ENVIRONMENT value:china`, fmt.Sprint(app.Get("template.containers")))
}

func TestAnErrorDoesNotQuoteASecretThatWasGivenInPlaceOfItsID(t *testing.T) {
	secret := pulumi.ToSecret(pulumi.String("hunter2")).(pulumi.StringOutput)
	for name, change := range map[string]func(*containerapps.AgentArgs){
		"a password":       func(a *containerapps.AgentArgs) { a.Git.Password = secret },
		"the environment":  func(a *containerapps.AgentArgs) { a.Environment = secret },
		"a resource group": func(a *containerapps.AgentArgs) { a.ResourceGroup = secret },
	} {
		_, err := fluxtest.Options{}.Try(t, program(change))
		require.Error(t, err, name)
		assert.NotContains(t, err.Error(), "hunter2", name)
	}
}
