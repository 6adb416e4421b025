package eks

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	awseks "github.com/pulumi/pulumi-aws/sdk/v6/go/aws/eks"
	"github.com/pulumi/pulumi-aws/sdk/v6/go/aws/iam"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
)

// Roles are the roles of a cluster's Flux controllers, add-ons and tenants.
type Roles struct {
	pulumi.ResourceState
	arns pulumi.StringMap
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
	s, err := newSite(guard, rolesToken, name, roles, args, opts)
	if err != nil {
		return nil, err
	}
	if roles.arns, err = s.registerRoles(); err != nil {
		return nil, err
	}
	return roles, guard.Finish(roles, pulumi.Map{"roleArns": roles.arns})
}

// RoleARN returns a controller's role, once that can be used. It is empty if the controller needs none.
func (r *Roles) RoleARN(c flux.Controller) pulumi.StringOutput { return arnOf(r.arns, c) }

func arnOf(arns pulumi.StringMap, c flux.Controller) pulumi.StringOutput {
	return cmp.Or(arns[string(c)], pulumi.StringInput(pulumi.String(""))).ToStringOutput()
}

// roleName fits IAM's 64 characters. The hash keeps it distinct where the names are cut, differ only
// in letter case, or are used in several regions. A role that moves to another path gets another
// name, so that whatever refers to it by name is replaced with it.
func roleName(cluster amazon.ARN, h holder) string {
	return fmt.Sprintf("flux-%.20s-%.27s-%.5x", cluster.Name(), h.name, sha256.Sum256([]byte(cluster.String()+" "+h.name+" "+h.path)))
}

// plannedARN is known without the role, and so also in a stack that does not hold it.
func (s *site) plannedARN(h holder) pulumi.StringOutput {
	return s.part(func(c amazon.ARN) string {
		return fmt.Sprintf("arn:%s:iam::%s:role%s%s", c.Partition, c.Account, h.path, roleName(c, h))
	})
}

// registerRoles returns the ARNs by holder. Each is known only when all that its role needs is in
// place, which is what makes the pods wait.
func (s *site) registerRoles() (pulumi.StringMap, error) {
	arns := pulumi.StringMap{}
	for _, h := range s.holders() {
		arn, needs := h.existing, []any{}
		if arn == nil {
			role, err := s.registerRole(h)
			if err != nil {
				return nil, err
			}
			if needs, err = s.registerPolicies(h, role); err != nil {
				return nil, err
			}
			arn = once(s.plannedARN(h), role.URN())
		}
		if s.usesPodIdentity(h) {
			association, err := awseks.NewPodIdentityAssociation(s.ctx, s.name+"/"+h.name, &awseks.PodIdentityAssociationArgs{
				ClusterName: s.part(amazon.ARN.Name), Namespace: pulumi.String(h.namespace), ServiceAccount: pulumi.String(h.account), RoleArn: arn,
			}, s.options()...)
			if err != nil {
				return nil, err
			}
			needs = append(needs, association.URN())
		}
		arns[h.name] = once(arn, needs...)
	}
	return arns, nil
}

// once returns text that depends on some resources, given by their URNs, and is known even in a
// preview that does not know them.
func once(text pulumi.StringInput, urns ...any) pulumi.StringOutput {
	return pulumi.All(append([]any{text}, urns...)...).ApplyT(func(all []any) string { return all[0].(string) }).(pulumi.StringOutput)
}

// Flux can assume a tenant's role only with a web identity.
func (a *FluxArgs) usesPodIdentity(h holder) bool { return a.PodIdentity && !h.isTenant }

func (s *site) registerRole(h holder) (*iam.Role, error) {
	args := &iam.RoleArgs{
		Name: s.part(func(c amazon.ARN) string { return roleName(c, h) }), Path: pulumi.String(h.path),
		Description:      pulumi.Sprintf("For the service account %s/%s in %s", h.namespace, h.account, s.arn),
		AssumeRolePolicy: s.part(func(c amazon.ARN) string { return podIdentityTrust(c, h) }),
	}
	if !s.usesPodIdentity(h) {
		provider, err := s.oidcProvider()
		if err != nil {
			return nil, err
		}
		args.AssumeRolePolicy = provider.ApplyT(func(arn string) string { return webIdentityTrust(arn, h) })
	}
	if s.Roles.PermissionsBoundary != nil {
		args.PermissionsBoundary = s.Roles.PermissionsBoundary.ToStringOutput()
	}
	if len(s.Roles.Tags) > 0 {
		args.Tags = pulumi.ToStringMap(s.Roles.Tags)
	}
	return iam.NewRole(s.ctx, s.name+"/"+h.name, args, append(s.options(), s.claimRole(h))...)
}

// claimRole knows a role by its name in IAM, which is distinct for each cluster.
func (s *site) claimRole(h holder) pulumi.ResourceOption {
	return s.guard.Claim(ownership.Claim{
		Token: "aws:iam/role:Role", Name: s.name + "/" + h.name,
		Resembles: func(old ownership.Resource) bool { return strings.HasSuffix(old.URN.Name(), "/"+h.name) },
		IsSame: func(old ownership.Resource) (bool, error) {
			name, known, err := ownership.Await[string](s.ctx, s.part(func(c amazon.ARN) string { return roleName(c, h) }))
			return known && name == old.Name, err
		},
	})
}

// registerPolicies returns their URNs.
func (s *site) registerPolicies(h holder, role *iam.Role) (urns []any, err error) {
	// The name is given, and not read from the role, so that a preview shows it.
	name, options := once(s.part(func(c amazon.ARN) string { return roleName(c, h) }), role.URN()), s.options()
	if len(h.rights) > 0 || h.Policy != nil {
		document := append(pulumi.StringArray{s.arn}, h.inputs()...).ToStringArrayOutput().ApplyT(func(texts []string) (string, error) {
			cluster, _ := amazon.Cluster.Parse(texts[0]) // it is normalised
			policy, foreign, err := h.policy(cluster, texts[1:])
			for _, need := range foreign {
				err = cmp.Or(err, s.ctx.Log.Warn(fmt.Sprintf("another account must allow the role %s %s, in that resource's own policy (EKS and CodeCommit have none)",
					roleName(cluster, h), need), &pulumi.LogArgs{Resource: s.parent}))
			}
			return policy, err
		})
		policy, err := iam.NewRolePolicy(s.ctx, s.name+"/"+h.name, &iam.RolePolicyArgs{Name: pulumi.String("flux"), Role: name, Policy: document}, options...)
		if err != nil {
			return nil, err
		}
		urns = append(urns, policy.URN())
	}
	for i, arn := range h.PolicyARNs {
		// Named by its place in the list, an attachment that moved would be made and then removed.
		literal, _ := input.Literal(arn)
		attachment, err := iam.NewRolePolicyAttachment(s.ctx, s.name+"/"+h.name+"/"+cmp.Or(literal[strings.LastIndex(literal, "/")+1:], strconv.Itoa(i)),
			&iam.RolePolicyAttachmentArgs{Role: name, PolicyArn: arn}, options...)
		if err != nil {
			return nil, err
		}
		urns = append(urns, attachment.URN())
	}
	return urns, nil
}
