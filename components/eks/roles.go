package eks

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi-aws/sdk/v6/go/aws/iam"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/components/internal/output"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
)

// Roles are the IAM roles of an EKS cluster's Flux controllers, add-ons and tenants, for a Flux that is installed in
// another way.
type Roles struct {
	pulumi.ResourceState
	RoleOutputs
}

// RoleOutputs are the outputs of a cluster's roles.
type RoleOutputs struct {
	// RoleARNs holds each role by the name of its controller, or as addon-NAME or tenant-NAMESPACE. It resolves once the
	// roles can be used.
	RoleARNs pulumi.StringMapOutput `pulumi:"roleArns"`

	arns pulumi.StringMap
}

func newRoleOutputs(arns pulumi.StringMap) RoleOutputs {
	return RoleOutputs{RoleARNs: arns.ToStringMapOutput(), arns: arns}
}

// NewRoles registers the roles that NewFlux would, and nothing in the cluster, for a Flux that is
// installed in another way. With IRSA, annotate each service account with its RoleARN.
func NewRoles(ctx *pulumi.Context, name string, args *FluxArgs, opts ...pulumi.ResourceOption) (*Roles, error) {
	if err := args.Validate(); err != nil {
		return nil, err
	}
	roles := new(Roles)
	guard, err := ownership.NewGuard(ctx, rolesToken, name, args.Fleet != nil, opts)
	if err != nil {
		return nil, err
	}
	defer guard.Close()
	r, err := newRegistrar(guard, rolesToken, name, roles, args, opts)
	if err != nil {
		return nil, err
	}
	arns, err := r.registerRoles()
	if err != nil {
		return nil, err
	}
	roles.RoleOutputs = newRoleOutputs(arns)
	return roles, guard.Finish(roles, output.Of(roles))
}

// RoleARN returns a controller's role, once that can be used. It is empty if the controller needs none.
func (r *Roles) RoleARN(c flux.Controller) pulumi.StringOutput { return r.arnOf(c) }

func (r RoleOutputs) arnOf(c flux.Controller) pulumi.StringOutput {
	return cmp.Or(r.arns[string(c)], pulumi.StringInput(pulumi.String(""))).ToStringOutput()
}

// roleName returns a name within IAM's limit of 64 characters. The hash keeps names distinct when they are
// truncated, differ only in letter case, or are used in several regions. A role that moves to another path gets
// another name, so that whatever refers to it by name is replaced with it.
func roleName(cluster amazon.ARN, g grantee) string {
	return fmt.Sprintf("flux-%.20s-%.27s-%.5x", cluster.Name(), g.name, sha256.Sum256([]byte(cluster.String()+" "+g.name+" "+g.path)))
}

// plannedARN computes a role's ARN without the role, so it also works in a stack that does not hold the role.
func (r *registrar) plannedARN(g grantee) pulumi.StringOutput {
	return r.fromARN(func(c amazon.ARN) string {
		return fmt.Sprintf("arn:%s:iam::%s:role%s%s", c.Partition, c.Account, g.path, roleName(c, g))
	})
}

// registerRoles returns the roles' ARNs by grantee name. Each resolves only when the role and its policies are in
// place, which makes the pods wait for them.
func (r *registrar) registerRoles() (pulumi.StringMap, error) {
	arns := pulumi.StringMap{}
	for _, g := range r.grantees() {
		arn := g.existing
		var needs []pulumi.URNOutput
		if arn == nil {
			role, err := r.registerRole(g)
			if err != nil {
				return nil, err
			}
			needs, err = r.registerPolicies(g, role)
			if err != nil {
				return nil, err
			}
			arn = afterResources(r.plannedARN(g), role.URN())
		}
		if r.usesPodIdentity(g) {
			association, err := r.registerAssociation(g, arn)
			if err != nil {
				return nil, err
			}
			needs = append(needs, association)
		}
		arns[g.name] = afterResources(arn, needs...)
	}
	return arns, nil
}

// afterResources returns a string that depends on the resources with the given URNs. Unlike their other
// outputs, it is known in a preview.
func afterResources(text pulumi.StringInput, urns ...pulumi.URNOutput) pulumi.StringOutput {
	inputs := []any{text}
	for _, urn := range urns {
		inputs = append(inputs, urn)
	}
	return pulumi.All(inputs...).ApplyT(func(all []any) string { return all[0].(string) }).(pulumi.StringOutput)
}

// descriptionPrefix begins each role's description, which ends with the cluster's ARN. That marks the role as ours.
const descriptionPrefix = "For the service account "

func (r *registrar) registerRole(g grantee) (*iam.Role, error) {
	args := &iam.RoleArgs{
		Name: r.fromARN(func(c amazon.ARN) string { return roleName(c, g) }), Path: pulumi.String(g.path),
		Description:      pulumi.Sprintf("%s%s/%s in %s", descriptionPrefix, g.namespace, g.account, r.arn),
		AssumeRolePolicy: r.fromARN(func(c amazon.ARN) string { return podIdentityTrust(c, g) }),
	}
	if !r.usesPodIdentity(g) {
		provider, err := r.oidcProvider()
		if err != nil {
			return nil, err
		}
		args.AssumeRolePolicy = provider.ApplyT(func(arn string) string { return webIdentityTrust(arn, g) })
	}
	if r.Roles.PermissionsBoundary != nil {
		args.PermissionsBoundary = r.Roles.PermissionsBoundary.ToStringOutput()
	}
	if len(r.Roles.Tags) > 0 {
		args.Tags = pulumi.ToStringMap(r.Roles.Tags)
	}
	decided := r.adoptRole(g)
	role, err := iam.NewRole(r.ctx, r.name+"/"+g.name, args, append(r.options(), r.claimRole(g), decided.option())...)
	if err != nil {
		return nil, err
	}
	r.warnOfOtherPolicies(g, role, decided)
	return role, nil
}

// claimRole identifies a role by its name in IAM, which is distinct for each cluster.
func (r *registrar) claimRole(g grantee) pulumi.ResourceOption {
	return r.guard.Claim(ownership.Claim{
		Token: roleToken, Name: r.name + "/" + g.name,
		Resembles: func(old ownership.Resource) bool { return strings.HasSuffix(old.URN.Name(), "/"+g.name) },
		IsSame: func(old ownership.Resource) (bool, error) {
			name, known, err := ownership.Await[string](r.ctx, r.fromARN(func(c amazon.ARN) string { return roleName(c, g) }))
			return known && name == old.Name, err
		},
	})
}

const inlinePolicyName = "flux"

func (g grantee) hasInlinePolicy() bool { return len(g.permissions) > 0 || g.Policy != nil }

// registerPolicies registers a role's inline policy and its attachments, and returns their URNs.
func (r *registrar) registerPolicies(g grantee, role *iam.Role) (urns []pulumi.URNOutput, err error) {
	// The name is computed, not read from the role, so that a preview shows it.
	name := afterResources(r.fromARN(func(c amazon.ARN) string { return roleName(c, g) }), role.URN())
	options := r.options()
	if g.hasInlinePolicy() {
		document := input.Combine(append(pulumi.StringArray{r.arn}, g.inputs()...), func(texts []string) (string, error) {
			cluster, _ := amazon.Cluster.Parse(texts[0]) // it is normalised
			policy, foreign, err := g.policy(cluster, texts[1:])
			warnErr := r.warnOfOtherAccounts(roleName(cluster, g), foreign)
			if err != nil {
				return "", err
			}
			return policy, warnErr
		})
		policy, err := iam.NewRolePolicy(r.ctx, r.name+"/"+g.name, &iam.RolePolicyArgs{Name: pulumi.String(inlinePolicyName), Role: name, Policy: document}, options...)
		if err != nil {
			return nil, err
		}
		urns = append(urns, policy.URN())
	}
	for i, arn := range g.PolicyARNs {
		// An attachment is named after its policy where possible. If it were named by its position, reordering the
		// list would attach the policy again and then detach it.
		literal, _ := input.Literal(arn)
		attachment, err := iam.NewRolePolicyAttachment(r.ctx, r.name+"/"+g.name+"/"+cmp.Or(literal[strings.LastIndex(literal, "/")+1:], strconv.Itoa(i)),
			&iam.RolePolicyAttachmentArgs{Role: name, PolicyArn: arn}, options...)
		if err != nil {
			return nil, err
		}
		urns = append(urns, attachment.URN())
	}
	return urns, nil
}

// warnOfOtherAccounts logs each permission that the resource's own account has to allow too.
func (r *registrar) warnOfOtherAccounts(role string, permissions []string) error {
	for _, description := range permissions {
		err := r.warn("another account must allow the role %s %s, in that resource's own policy (EKS and CodeCommit have none)", role, description)
		if err != nil {
			return err
		}
	}
	return nil
}
