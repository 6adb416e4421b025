package eks

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	awseks "github.com/pulumi/pulumi-aws/sdk/v6/go/aws/eks"
	"github.com/pulumi/pulumi-aws/sdk/v6/go/aws/iam"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/internal/awsprovider"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
)

const (
	fluxToken  = "fluxfleet:eks:Flux"
	rolesToken = "fluxfleet:eks:Roles"
)

// registrar registers the resources of one component for one cluster.
type registrar struct {
	*FluxArgs
	ctx      *pulumi.Context
	name     string
	parent   ownership.Component
	guard    *ownership.Guard
	provider *awsprovider.Provider
	// arn is the cluster's normalised ARN.
	arn pulumi.StringOutput

	// Each of these runs at most once, and only if its result is needed.
	lookUp       func() pulumi.Output
	oidcProvider func() (pulumi.StringOutput, error)
	state        func() ([]ownership.Resource, error)
}

func normaliseARN(form amazon.Form) func(string) (string, error) {
	return func(text string) (string, error) {
		arn, err := form.Parse(text)
		return arn.String(), err
	}
}

// newRegistrar registers a component. Unless the component was given a provider, it creates one for the cluster's
// region.
func newRegistrar(guard *ownership.Guard, token, name string, parent ownership.Component, args *FluxArgs, opts []pulumi.ResourceOption) (r *registrar, err error) {
	if err := guard.Register(token, name, parent, opts); err != nil {
		return nil, err
	}
	ctx := guard.Context()
	r = &registrar{FluxArgs: args, ctx: ctx, name: name, parent: parent, guard: guard, arn: input.Convert(args.Cluster, normaliseARN(amazon.Cluster))}
	guard.SetClusterID(r.arn)
	r.lookUp = sync.OnceValue(r.describe)
	r.oidcProvider = sync.OnceValues(r.findOIDCProvider)
	r.state = sync.OnceValues(r.readState)
	r.provider, err = awsprovider.Choose(ctx, name, parent, r.arn, args.Profile, (*awsprovider.Role)(args.AssumeRole))
	return r, err
}

func (r *registrar) options() []pulumi.ResourceOption {
	return []pulumi.ResourceOption{pulumi.Parent(r.parent), pulumi.Provider(r.provider.Resource)}
}

// fromARN returns a string that is derived from the cluster's ARN.
func (r *registrar) fromARN(pick func(amazon.ARN) string) pulumi.StringOutput {
	return input.Convert(r.arn, func(text string) (string, error) {
		cluster, err := amazon.Cluster.Parse(text)
		return pick(cluster), err
	})
}

// clusterInfo is the result of looking up a cluster.
type clusterInfo struct {
	arn                              amazon.ARN
	endpoint, authority, issuer, vpc string
}

// lookUpClusterArgs are those of awseks.LookupCluster, with the region that version 7 of the provider added.
type lookUpClusterArgs struct {
	Name   string  `pulumi:"name"`
	Region *string `pulumi:"region"`
}

func (r *registrar) describe() pulumi.Output {
	return input.Combine(pulumi.StringArray{r.arn}, func(texts []string) (any, error) {
		cluster, _ := amazon.Cluster.Parse(texts[0]) // it is normalised
		region, err := r.provider.Scope().RegionArgument(cluster)
		if err != nil {
			return nil, err
		}
		var found awseks.LookupClusterResult
		err = r.ctx.Invoke("aws:eks/getCluster:getCluster", &lookUpClusterArgs{Name: cluster.Name(), Region: region}, &found, pulumi.Provider(r.provider.Resource))
		if err != nil {
			return nil, fmt.Errorf("cannot look up the cluster %s: %w", cluster, err)
		}
		if len(found.CertificateAuthorities) == 0 || len(found.Identities) == 0 || len(found.Identities[0].Oidcs) == 0 {
			return nil, errors.New(cluster.Name() + " has no endpoint or issuer yet; wait until it is active")
		}
		return clusterInfo{
			arn:       cluster,
			endpoint:  found.Endpoint,
			authority: found.CertificateAuthorities[0].Data,
			issuer:    found.Identities[0].Oidcs[0].Issuer,
			vpc:       found.VpcConfig.VpcId,
		}, nil
	})
}

func (r *registrar) fromClusterInfo(pick func(clusterInfo) string) pulumi.StringOutput {
	return r.lookUp().ApplyT(func(found any) string { return pick(found.(clusterInfo)) }).(pulumi.StringOutput)
}

// findOIDCProvider returns the ARN of the cluster's IAM OIDC provider. An issuer can have only one, and it was
// often created with the cluster.
func (r *registrar) findOIDCProvider() (pulumi.StringOutput, error) {
	if r.Roles.OIDCProvider != nil {
		return input.Convert(r.Roles.OIDCProvider, normaliseARN(amazon.OIDCProvider)), nil
	}
	issuer := r.OIDCIssuer
	if issuer == nil {
		issuer = r.fromClusterInfo(func(f clusterInfo) string { return f.issuer })
	}
	issuerURL := input.Convert(issuer, func(text string) (string, error) {
		return "https://" + strings.TrimPrefix(strings.TrimRight(strings.TrimSpace(text), "/"), "https://"), nil
	})
	inputs := []any{r.arn, issuerURL}
	if r.Roles.CreateOIDCProvider {
		inputs = append(inputs, r.registerOIDCProvider(issuerURL))
	}
	return pulumi.All(inputs...).ApplyT(func(known []any) (string, error) {
		cluster, _ := amazon.Cluster.Parse(known[0].(string))
		url := known[1].(string)
		if !r.Roles.CreateOIDCProvider {
			if _, err := iam.LookupOpenIdConnectProvider(r.ctx, &iam.LookupOpenIdConnectProviderArgs{Url: &url}, pulumi.Provider(r.provider.Resource)); err != nil {
				err = fmt.Errorf("cannot look up the IAM OIDC provider for %s: %w; if the cluster has none, set roles.createOidcProvider, or podIdentity", url, err)
				return "", input.Conceal(err, pulumi.StringArray{issuerURL}, []string{url})
			}
		}
		return fmt.Sprintf("arn:%s:iam::%s:oidc-provider/%s", cluster.Partition, cluster.Account, strings.TrimPrefix(url, "https://")), nil
	}).(pulumi.StringOutput), nil
}

// registerOIDCProvider returns the provider's URN, which is empty if one that exists is used as it is. An adoption is
// always known, so a preview shows the resource too.
func (r *registrar) registerOIDCProvider(url pulumi.StringOutput) pulumi.Output {
	decided := r.adoptOIDCProvider(url)
	return decided.ApplyT(func(known any) (pulumi.URNOutput, error) {
		if known.(adoption).isUsedAsItIs {
			return pulumi.URN("").ToURNOutput(), nil
		}
		args := &iam.OpenIdConnectProviderArgs{Url: url, ClientIdLists: pulumi.ToStringArray([]string{stsAudience}), Tags: decided.tags()}
		created, err := iam.NewOpenIdConnectProvider(r.ctx, r.name, args, append(r.options(), decided.option())...)
		if err != nil {
			return pulumi.URNOutput{}, err
		}
		return created.URN(), nil
	})
}

// kubernetes returns the provider that the component was given, or one that authenticates with an exec plugin.
func (r *registrar) kubernetes() (pulumi.ProviderResource, error) {
	if given := r.parent.GetProvider(ownership.AnyKubernetesType); given != nil {
		return given, nil
	}
	args := &flux.ProviderArgs{Kubeconfig: r.Kubeconfig, Context: r.Context, ClusterID: r.arn}
	if r.Kubeconfig == nil && r.Context == "" {
		args.Kubeconfig = pulumi.All(r.lookUp(), r.provider.Access).ApplyT(func(known []any) string {
			found := known[0].(clusterInfo)
			return known[1].(amazon.Access).Kubeconfig(found.arn, found.endpoint, found.authority)
		}).(pulumi.StringOutput)
	}
	return flux.NewProvider(r.ctx, r.name, args, pulumi.Parent(r.parent))
}
