// Package awsprovider chooses the aws provider of a component for one EKS cluster, and the way in which it signs in.
package awsprovider

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/pulumi/pulumi-aws/sdk/v6/go/aws"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
)

// Role has the fields of eks.AssumeRole, which documents them.
type Role struct {
	ARN, ExternalID pulumi.StringInput
	SessionName     string
}

// Provider is a component's provider.
type Provider struct {
	Resource pulumi.ProviderResource
	// Access resolves to the amazon.Access with which the aws command signs in.
	Access pulumi.Output
	// Scope asks the provider at its first call, and so may block.
	Scope func() Scope
}

// Choose returns the provider that a component was given. If there is none, it creates one of version 6, which runs
// beside any other version that the program uses. cluster is a normalised ARN. The profile and the role are optional.
func Choose(ctx *pulumi.Context, name string, parent ownership.Component, cluster pulumi.StringOutput, profile string, role *Role) (*Provider, error) {
	profile = cmp.Or(profile, config.Get(ctx, "aws:profile"))
	if given := parent.GetProvider("aws:iam/role:Role"); given != nil {
		scope := sync.OnceValue(func() Scope { return scopeOf(ctx, given) })
		return &Provider{Resource: given, Access: resolveAccess(cluster, profile, role, false), Scope: scope}, nil
	}
	isFromConfig := role == nil
	if isFromConfig {
		role = roleInConfig(ctx)
	}
	access := resolveAccess(cluster, profile, role, isFromConfig)

	fromARN := func(pick func(amazon.ARN) string) pulumi.StringOutput {
		return input.Convert(cluster, func(text string) (string, error) {
			arn, err := amazon.Cluster.Parse(text)
			return pick(arn), err
		})
	}
	settings := &aws.ProviderArgs{
		Region: fromARN(func(c amazon.ARN) string { return c.Region }),
		// Without this, credentials for another account would create the roles in that account.
		AllowedAccountIds: pulumi.StringArray{fromARN(func(c amazon.ARN) string { return c.Account })},
	}
	if profile != "" {
		settings.Profile = pulumi.String(profile)
	}
	if role != nil {
		setting := access.ApplyT(assumeRoleSetting).(aws.ProviderAssumeRolePtrOutput)
		if role.ExternalID != nil {
			setting = input.Secret(setting)
		}
		settings.AssumeRole = setting
	}
	created, err := aws.NewProvider(ctx, name, settings, pulumi.Parent(parent))
	return &Provider{Resource: created, Access: access, Scope: func() Scope { return Scope{} }}, err
}

// assumeRoleSetting sets no duration, since a role that another role assumes may last an hour at most. The provider
// assumes the role again when a session ends.
func assumeRoleSetting(resolved any) *aws.ProviderAssumeRole {
	access := resolved.(amazon.Access)
	if access.RoleARN == "" {
		return nil
	}
	setting := &aws.ProviderAssumeRole{RoleArn: &access.RoleARN, SessionName: new(access.Session())}
	if access.ExternalID != "" {
		setting.ExternalId = &access.ExternalID
	}
	return setting
}

// resolveAccess returns an output of an amazon.Access. The role may be nil.
func resolveAccess(clusterARN pulumi.StringOutput, profile string, role *Role, isFromConfig bool) pulumi.Output {
	if role == nil {
		return pulumi.Bool(true).ToBoolOutput().ApplyT(func(bool) any { return amazon.Access{Profile: profile} })
	}
	externalID := cmp.Or(role.ExternalID, pulumi.StringInput(pulumi.String("")))
	return input.Combine(pulumi.StringArray{clusterARN, role.ARN, externalID}, func(known []string) (any, error) {
		cluster, _ := amazon.Cluster.Parse(known[0]) // it is normalised
		arn, err := amazon.ParseRoleFor(cluster, known[1])
		if err != nil && isFromConfig { // the stack's role serves the program's resources in another account
			return amazon.Access{Profile: profile}, nil
		}
		if err == nil && known[2] != "" {
			err = amazon.CheckExternalID(known[2])
		}
		if err != nil {
			return nil, fmt.Errorf("assumeRole: %w", err)
		}
		return amazon.Access{Profile: profile, RoleARN: arn, ExternalID: known[2], SessionName: role.SessionName}, nil
	})
}

// roleInConfig returns the role that the stack's default provider assumes: aws:assumeRole in version 6, or the one
// entry of aws:assumeRoles in version 7. It returns nil if there is none, or if a Role cannot express it.
func roleInConfig(ctx *pulumi.Context) *Role {
	list, _ := ctx.GetConfig("aws:assumeRoles")
	if single, _ := ctx.GetConfig("aws:assumeRole"); single != "" {
		list = "[" + single + "]"
	}
	if list == "" {
		return nil
	}
	var roles []struct{ RoleARN, ExternalID, SessionName, Duration string }
	decoder := json.NewDecoder(bytes.NewBufferString(list))
	decoder.DisallowUnknownFields() // without its session policy, for example, the role would allow more than was meant
	if decoder.Decode(&roles) != nil || len(roles) != 1 {
		const warning = "the stack's configuration has a chain of AWS roles, or settings besides roleArn, externalId, sessionName and duration, " +
			"so this component assumes no role; set assumeRole, or give it a provider"
		_ = ctx.Log.Warn(warning, nil) // the provider still refuses another account's credentials
		return nil
	}
	role := &Role{ARN: pulumi.String(roles[0].RoleARN), SessionName: roles[0].SessionName}
	if roles[0].ExternalID != "" {
		role.ExternalID = pulumi.String(roles[0].ExternalID)
	}
	return role
}
