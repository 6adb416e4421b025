package eks

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pulumi/pulumi-aws/sdk/v6/go/aws/iam"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
)

// AWS refuses to create a role, an OIDC provider or an association that exists, as one may after a crash or the loss
// of a state. So each that the state lacks is looked up first. It is imported if it is ours, and refused if not. If the
// look-up fails, the resource is created, which harms none that exists. Policies and attachments need none of this,
// because the calls that create them also overwrite them.

const (
	roleToken         = "aws:iam/role:Role"
	oidcProviderToken = "aws:iam/openIdConnectProvider:OpenIdConnectProvider"
	associationToken  = "aws:eks/podIdentityAssociation:PodIdentityAssociation"
)

// clusterTag holds the cluster's ARN on an OIDC provider or an association, and so marks it as ours. A role is known
// by its description.
const clusterTag = "fluxfleet.io/cluster"

// adoption says how to register a resource. The zero value leaves that to Pulumi.
type adoption struct {
	// importID is set if the resource exists, and is ours.
	importID string
	// isNew says that the state lacks the resource.
	isNew bool
	// isUsedAsItIs says that the resource exists and may be someone else's, so it is not to be registered.
	isUsedAsItIs bool
	// tags are nil for a resource that is in the state without them, so that it does not change.
	tags map[string]string
}

// adoptionOutput is an output of an adoption.
type adoptionOutput struct{ pulumi.Output }

func (o adoptionOutput) option() pulumi.ResourceOption {
	return pulumi.Import(o.ApplyT(func(a any) pulumi.ID { return pulumi.ID(a.(adoption).importID) }).(pulumi.IDOutput))
}

func (o adoptionOutput) tags() pulumi.StringMapOutput {
	return o.ApplyT(func(a any) map[string]string { return a.(adoption).tags }).(pulumi.StringMapOutput)
}

// whenKnown returns the result of a function of the cluster and some inputs, or the zero value if a preview does not
// know those. The output has no dependencies, so as an input that is nil it is not sent to the provider at all.
func whenKnown[T any](r *registrar, inputs pulumi.StringArray, compute func(cluster amazon.ARN, texts []string) (T, error)) pulumi.Output {
	return pulumi.Bool(true).ToBoolOutput().ApplyT(func(bool) (any, error) {
		withCluster := append(pulumi.StringArray{r.arn}, inputs...)
		texts, known, err := ownership.Await[[]string](r.ctx, withCluster.ToStringArrayOutput())
		if err != nil || !known {
			return *new(T), err
		}
		cluster, _ := amazon.Cluster.Parse(texts[0]) // it is normalised
		result, err := compute(cluster, texts[1:])
		return result, input.Conceal(err, withCluster, texts)
	})
}

// decide returns the adoption of a resource. It is zero if there is no state to compare with, as under mocks.
func (r *registrar) decide(inputs pulumi.StringArray, choose func(cluster amazon.ARN, texts []string, state []ownership.Resource) (adoption, error)) adoptionOutput {
	return adoptionOutput{whenKnown(r, inputs, func(cluster amazon.ARN, texts []string) (adoption, error) {
		if err := r.provider.Scope().CheckAccount(cluster); err != nil {
			return adoption{}, err
		}
		state, err := r.state()
		if err != nil || state == nil {
			return adoption{}, err
		}
		return choose(cluster, texts, state)
	})}
}

// tagged returns the adoption of a resource that carries clusterTag. index is its position in the state, or -1.
func tagged(cluster amazon.ARN, state []ownership.Resource, index int) adoption {
	if index >= 0 && state[index].Tags[clusterTag] == "" {
		return adoption{}
	}
	return adoption{isNew: index < 0, tags: map[string]string{clusterTag: cluster.String()}}
}

// readState returns nil if there is no state to read, and otherwise a list that may be empty.
func (r *registrar) readState() ([]ownership.Resource, error) {
	state, isReadable, err := ownership.CloudResources(r.ctx, r.Fleet)
	if err != nil {
		return nil, fmt.Errorf("cannot read the stack's state, to see which roles it has: %w", err)
	}
	if !isReadable {
		return nil, nil
	}
	return append([]ownership.Resource{}, state...), nil
}

func (r *registrar) warn(format string, args ...any) error {
	return r.ctx.Log.Warn(fmt.Sprintf(format, args...), &pulumi.LogArgs{Resource: r.parent})
}

func (r *registrar) adoptRole(g grantee) adoptionOutput {
	return r.decide(nil, func(cluster amazon.ARN, _ []string, state []ownership.Resource) (adoption, error) {
		found := r.findUnmanagedRole(cluster, g, state)
		switch {
		case found == nil:
			return adoption{}, nil
		case !isOurRole(cluster, g, found):
			return adoption{}, fmt.Errorf("the IAM role %s exists, and fluxfleet did not create it for this cluster; "+
				"delete it, or set roles.path so that ours get other names", roleName(cluster, g))
		default:
			return adoption{importID: roleName(cluster, g)}, r.warn("adopting the IAM role %s, which an interrupted update or another state created", roleName(cluster, g))
		}
	})
}

// findUnmanagedRole returns the role that has the name of a grantee's, unless the state has it.
func (r *registrar) findUnmanagedRole(cluster amazon.ARN, g grantee, state []ownership.Resource) *iam.LookupRoleResult {
	name := roleName(cluster, g)
	if slices.ContainsFunc(state, func(old ownership.Resource) bool {
		return old.Token() == roleToken && (old.ID == name || old.Name == name)
	}) {
		return nil
	}
	return r.findRole(name)
}

func (r *registrar) findRole(name string) *iam.LookupRoleResult {
	found, err := iam.LookupRole(r.ctx, &iam.LookupRoleArgs{Name: name}, pulumi.Provider(r.provider.Resource))
	if err != nil || found.Arn == "" { // a preview may not have configured the provider
		return nil
	}
	return found
}

// isOurRole accepts any service account in the description, since an add-on's may have been changed.
func isOurRole(cluster amazon.ARN, g grantee, role *iam.LookupRoleResult) bool {
	return role.Path == g.path && strings.HasPrefix(role.Description, descriptionPrefix) && strings.HasSuffix(role.Description, " in "+cluster.String())
}

// warnOfOtherPolicies logs the policies that an adopted role has, and that its description does not list. They stay,
// because someone else may have attached them.
func (r *registrar) warnOfOtherPolicies(g grantee, role *iam.Role, decided adoptionOutput) {
	pulumi.All(decided.Output, role.ManagedPolicyArns, role.InlinePolicies, g.PolicyARNs).ApplyT(func(known []any) (bool, error) {
		name, listed := known[0].(adoption).importID, known[3].([]string)
		others := slices.DeleteFunc(slices.Clone(known[1].([]string)), func(arn string) bool { return slices.Contains(listed, arn) })
		for _, policy := range known[2].([]iam.RoleInlinePolicy) {
			if policy.Name != nil && (*policy.Name != inlinePolicyName || !g.hasInlinePolicy()) {
				others = append(others, *policy.Name)
			}
		}
		if name == "" || len(others) == 0 {
			return false, nil
		}
		return true, r.warn("the adopted role %s also has the policies %s; remove those that it no longer needs", name, strings.Join(others, ", "))
	})
}

func (r *registrar) adoptOIDCProvider(url pulumi.StringOutput) adoptionOutput {
	return r.decide(pulumi.StringArray{url}, func(cluster amazon.ARN, texts []string, state []ownership.Resource) (adoption, error) {
		issuer := strings.TrimPrefix(texts[0], "https://")
		decided := tagged(cluster, state, slices.IndexFunc(state, func(old ownership.Resource) bool {
			return old.Token() == oidcProviderToken && strings.HasSuffix(old.ID, "/"+issuer)
		}))
		if !decided.isNew {
			return decided, nil
		}
		found, err := iam.LookupOpenIdConnectProvider(r.ctx, &iam.LookupOpenIdConnectProviderArgs{Url: &texts[0]}, pulumi.Provider(r.provider.Resource))
		if err != nil || found.Arn == "" {
			return decided, nil //nolint:nilerr // it is created
		}
		switch {
		case found.Tags[clusterTag] == cluster.String():
			decided.importID = found.Arn
			return decided, r.warn("adopting the IAM OIDC provider for %s, which an interrupted update or another state created", texts[0])
		case len(found.Tags) == 0 && r.isTrustedByOurRoles(cluster, found.Arn):
			// An earlier build of fluxfleet set no tag, but our roles also trust a provider that was only looked up. If that
			// were adopted, a removal would take it from the cluster's other workloads.
			return adoption{isUsedAsItIs: true}, r.warn("the IAM OIDC provider for %s has no tag that shows who created it, so it is used as it is and never deleted; "+
				"remove roles.createOidcProvider or, to have it adopted, give it the tag %s=%s", texts[0], clusterTag, cluster)
		default:
			return decided, fmt.Errorf("the IAM OIDC provider for %s exists, and fluxfleet did not create it; remove roles.createOidcProvider, to use it as it is", texts[0])
		}
	})
}

func (r *registrar) isTrustedByOurRoles(cluster amazon.ARN, providerARN string) bool {
	return slices.ContainsFunc(r.grantees(), func(g grantee) bool {
		role := r.findRole(roleName(cluster, g))
		return role != nil && isOurRole(cluster, g, role) && strings.Contains(role.AssumeRolePolicy, `"`+providerARN+`"`)
	})
}

func (r *registrar) adoptAssociation(g grantee, role pulumi.StringInput) adoptionOutput {
	return r.decide(pulumi.StringArray{role}, func(cluster amazon.ARN, texts []string, state []ownership.Resource) (adoption, error) {
		// A stack may have clusters of one name in several regions or accounts.
		ofCluster := cluster
		ofCluster.Resource = "podidentityassociation/" + cluster.Name() + "/"
		decided := tagged(cluster, state, slices.IndexFunc(state, func(old ownership.Resource) bool {
			isOfCluster := strings.HasPrefix(old.AssociationARN, ofCluster.String())
			return old.Token() == associationToken && isOfCluster && old.Namespace == g.namespace && old.ServiceAccount == g.account
		}))
		region, err := r.provider.Scope().RegionArgument(cluster)
		if err != nil || !decided.isNew {
			return decided, err
		}
		access, known, err := ownership.Await[amazon.Access](r.ctx, r.provider.Access)
		if err != nil || !known {
			return decided, err
		}
		serviceAccount := g.namespace + "/" + g.account
		found, err := access.FindAssociation(r.ctx.Context(), r.Fleet.Environment(), cluster, g.namespace, g.account)
		if err != nil {
			return decided, r.warn("cannot check whether %s has a Pod Identity association, so one is created: %v", serviceAccount, err)
		}
		if found == nil {
			return decided, nil
		}
		if err := r.checkAssociation(cluster, g, found, texts[0]); err != nil {
			return decided, err
		}
		decided.importID = cluster.Name() + "," + found.AssociationID
		if region != nil {
			decided.importID += "@" + *region
		}
		return decided, r.warn("adopting the Pod Identity association of %s, which an interrupted update or another state created", serviceAccount)
	})
}

// checkAssociation returns an error unless an association is ours. One without the tag is ours if its role is, under any
// path. If it has the user's own role, only the user can say so.
func (r *registrar) checkAssociation(cluster amazon.ARN, g grantee, found *amazon.Association, wantedRole string) error {
	role, _ := amazon.Role.Parse(found.RoleARN) // otherwise it matches nothing
	g.path, _ = path.Split(strings.TrimPrefix(role.Resource, "role"))
	hasOurRole := role.Account == cluster.Account && role.Name() == roleName(cluster, g)
	isAsDescribed := found.RoleARN == wantedRole && len(found.Tags) == 0
	if found.Tags[clusterTag] == cluster.String() || hasOurRole || isAsDescribed && r.Fleet != nil && r.Fleet.TakeOver {
		return nil
	}
	remedy := fmt.Sprintf("delete it or, to have it adopted, give it the tag %s=%s", clusterTag, cluster)
	if isAsDescribed && r.Fleet != nil {
		remedy = "delete it or, to have it adopted, add --take-over"
	}
	return fmt.Errorf("the service account %s/%s has the Pod Identity association %s with %s, and fluxfleet did not create it; %s",
		g.namespace, g.account, found.AssociationID, found.RoleARN, remedy)
}
