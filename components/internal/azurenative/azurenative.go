// Package azurenative holds what components need of the azure-native provider, beyond its generated packages.
package azurenative

import (
	"cmp"
	"encoding/json"
	"os"
	"regexp"
	"strings"

	"github.com/google/uuid"
	"github.com/pulumi/pulumi-azure-native-sdk/authorization/v2"
	sdk "github.com/pulumi/pulumi-azure-native-sdk/v2"
	"github.com/pulumi/pulumi-azure-native-sdk/v2/utilities"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"
)

// Component is a registered component.
type Component interface {
	pulumi.Resource
	GetProvider(token string) pulumi.ProviderResource
}

// Cloud returns the name of the stack's cloud: public, usgovernment or china.
func Cloud(ctx *pulumi.Context) string {
	return strings.ToLower(cmp.Or(config.Get(ctx, "azure-native:environment"), os.Getenv("ARM_ENVIRONMENT"), "public"))
}

// Provider returns the provider that a component was given, or else a new one for the subscription, because
// resources have no subscription input. A provider that is created in code does not read the stack's config, so
// the settings are copied to it.
func Provider(ctx *pulumi.Context, name string, parent Component, subscription pulumi.StringOutput) (pulumi.ProviderResource, error) {
	if given := parent.GetProvider("azure-native:resources:Resource"); given != nil {
		return given, nil
	}
	stack := config.New(ctx, "azure-native")
	args := &sdk.ProviderArgs{SubscriptionId: subscription, Environment: pulumi.String(Cloud(ctx))}
	for key, field := range map[string]*pulumi.StringPtrInput{
		"tenantId": &args.TenantId, "clientId": &args.ClientId, "clientSecret": &args.ClientSecret,
		"clientCertificatePath": &args.ClientCertificatePath, "clientCertificatePassword": &args.ClientCertificatePassword,
	} {
		if value := stack.Get(key); value != "" {
			*field = pulumi.String(value)
		}
	}
	for key, field := range map[string]*pulumi.BoolPtrInput{"useMsi": &args.UseMsi, "useOidc": &args.UseOidc} {
		if stack.GetBool(key) {
			*field = pulumi.Bool(true)
		}
	}
	return sdk.NewProvider(ctx, name, args, pulumi.Parent(parent))
}

// Invoke calls a provider function by its token. The generated packages for these are large or unavailable.
func Invoke(ctx *pulumi.Context, provider pulumi.ProviderResource, token string, args map[string]any, result any) error {
	var outputs map[string]any
	if err := ctx.Invoke(token, args, &outputs, utilities.PkgInvokeDefaultOpts([]pulumi.InvokeOption{pulumi.Provider(provider)})...); err != nil {
		return err
	}
	data, err := json.Marshal(outputs)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, result)
}

// httpStatus finds the status in a provider's error, which reaches a program only as text. The provider
// has written it as Status=404, StatusCode=404 and RESPONSE 404.
var httpStatus = regexp.MustCompile(`(?:Status=|StatusCode=|RESPONSE )(\d{3})\b`)

// IsNotFound reports whether Invoke failed because ARM has no such resource. Under mocks, an error without a
// status counts too, since it means that the mocks have no answer for the lookup.
func IsNotFound(ctx *pulumi.Context, err error) bool {
	if err == nil {
		return false
	}
	status := httpStatus.FindStringSubmatch(err.Error())
	if status == nil {
		return ctx.RunningWithMocks()
	}
	return status[1] == "404"
}

// AssignRole gives a managed identity a built-in role at a normalised scope.
func AssignRole(ctx *pulumi.Context, name string, principal pulumi.StringInput, role string, scope pulumi.StringInput, opts ...pulumi.ResourceOption) (pulumi.Resource, error) {
	return authorization.NewRoleAssignment(ctx, name, &authorization.RoleAssignmentArgs{
		RoleAssignmentName: pulumi.Sprintf("%s%s%s", scope, role, principal).ApplyT(func(all string) string {
			return uuid.NewSHA1(uuid.NameSpaceURL, []byte(all)).String()
		}).(pulumi.StringOutput),
		Scope: scope,
		RoleDefinitionId: scope.ToStringOutput().ApplyT(func(scope string) string {
			return "/subscriptions/" + strings.Split(scope, "/")[2] + "/providers/Microsoft.Authorization/roleDefinitions/" + role
		}).(pulumi.StringOutput),
		PrincipalId: principal,
		// Without the type, Azure looks for a principal that may not have replicated yet.
		PrincipalType: pulumi.String("ServicePrincipal"),
	}, opts...)
}
