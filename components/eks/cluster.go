package eks

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/pulumi/pulumi-aws/sdk/v6/go/aws"
	awseks "github.com/pulumi/pulumi-aws/sdk/v6/go/aws/eks"
	"github.com/pulumi/pulumi-aws/sdk/v6/go/aws/iam"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/components/internal/ownership"
	"github.com/fluxfleet/fluxfleet/internal/amazon"
)

const (
	fluxToken  = "fluxfleet:eks:Flux"
	rolesToken = "fluxfleet:eks:Roles"
)

// site is a cluster, and the means to register resources for it under one component.
type site struct {
	*FluxArgs
	ctx      *pulumi.Context
	name     string
	parent   ownership.Component
	guard    *ownership.Guard
	provider pulumi.ProviderResource
	// arn is the cluster's, normalised.
	arn pulumi.StringOutput

	// These are done once, and only if they are needed.
	lookUp       func() pulumi.Output
	oidcProvider func() (pulumi.StringOutput, error)
}

func normal(form amazon.Form) func(string) (string, error) {
	return func(text string) (string, error) {
		arn, err := form.Parse(text)
		return arn.String(), err
	}
}

// newSite registers a component, with a provider for the cluster's region unless it has one.
func newSite(guard *ownership.Guard, token, name string, parent ownership.Component, args *FluxArgs, opts []pulumi.ResourceOption) (s *site, err error) {
	if err := guard.Register(token, name, parent, opts); err != nil {
		return nil, err
	}
	ctx := guard.Context()
	s = &site{FluxArgs: args, ctx: ctx, name: name, parent: parent, guard: guard, arn: input.Convert(args.Cluster, normal(amazon.Cluster))}
	guard.SetClusterID(s.arn)
	s.lookUp, s.oidcProvider = sync.OnceValue(s.describe), sync.OnceValues(s.findOIDCProvider)
	if s.provider = parent.GetProvider("aws:iam/role:Role"); s.provider != nil {
		return s, nil
	}
	settings := &aws.ProviderArgs{
		Region: s.part(func(c amazon.ARN) string { return c.Region }),
		// Signed in to another account, it would make the roles there.
		AllowedAccountIds: pulumi.StringArray{s.part(func(c amazon.ARN) string { return c.Account })},
	}
	if s.profile() != "" {
		settings.Profile = pulumi.String(s.profile())
	}
	s.provider, err = aws.NewProvider(ctx, name, settings, pulumi.Parent(parent))
	return s, err
}

func (s *site) profile() string { return cmp.Or(s.Profile, config.Get(s.ctx, "aws:profile")) }

func (s *site) options() []pulumi.ResourceOption {
	return []pulumi.ResourceOption{pulumi.Parent(s.parent), pulumi.Provider(s.provider)}
}

func (s *site) part(pick func(amazon.ARN) string) pulumi.StringOutput {
	return input.Convert(s.arn, func(text string) (string, error) {
		cluster, err := amazon.Cluster.Parse(text)
		return pick(cluster), err
	})
}

// facts are what a look-up says of a cluster.
type facts struct{ kubeconfig, issuer, vpc string }

func (s *site) describe() pulumi.Output {
	return s.arn.ApplyT(func(text string) (any, error) {
		cluster, _ := amazon.Cluster.Parse(text) // it is normalised
		found, err := awseks.LookupCluster(s.ctx, &awseks.LookupClusterArgs{Name: cluster.Name()}, pulumi.Provider(s.provider))
		if err != nil {
			return nil, fmt.Errorf("cannot look %s up: %w", cluster, err)
		}
		if len(found.CertificateAuthorities) == 0 || len(found.Identities) == 0 || len(found.Identities[0].Oidcs) == 0 {
			return nil, errors.New(cluster.Name() + " has no endpoint or issuer yet; wait until it is active")
		}
		return facts{amazon.Kubeconfig(cluster, found.Endpoint, found.CertificateAuthorities[0].Data, s.profile()), found.Identities[0].Oidcs[0].Issuer, found.VpcConfig.VpcId}, nil
	})
}

func (s *site) fact(pick func(facts) string) pulumi.StringOutput {
	return s.lookUp().ApplyT(func(found any) string { return pick(found.(facts)) }).(pulumi.StringOutput)
}

// findOIDCProvider returns its ARN. There is one for each issuer, and often the cluster came with it.
func (s *site) findOIDCProvider() (pulumi.StringOutput, error) {
	if s.Roles.OIDCProvider != nil {
		return input.Convert(s.Roles.OIDCProvider, normal(amazon.OIDCProvider)), nil
	}
	issuer := s.OIDCIssuer
	if issuer == nil {
		issuer = s.fact(func(f facts) string { return f.issuer })
	}
	url := input.Convert(issuer, func(text string) (string, error) {
		return "https://" + strings.TrimPrefix(strings.TrimRight(strings.TrimSpace(text), "/"), "https://"), nil
	})
	inputs := []any{s.arn, url}
	if s.Roles.CreateOIDCProvider {
		created, err := iam.NewOpenIdConnectProvider(s.ctx, s.name, &iam.OpenIdConnectProviderArgs{
			Url: url, ClientIdLists: pulumi.ToStringArray([]string{"sts.amazonaws.com"}),
		}, s.options()...)
		if err != nil {
			return pulumi.StringOutput{}, err
		}
		inputs = append(inputs, created.URN())
	}
	return pulumi.All(inputs...).ApplyT(func(known []any) (string, error) {
		cluster, _ := amazon.Cluster.Parse(known[0].(string))
		url := known[1].(string)
		if !s.Roles.CreateOIDCProvider {
			if _, err := iam.LookupOpenIdConnectProvider(s.ctx, &iam.LookupOpenIdConnectProviderArgs{Url: &url}, pulumi.Provider(s.provider)); err != nil {
				return "", fmt.Errorf("cannot look up the IAM OIDC provider for %s: %w; if the cluster has none, set roles.createOidcProvider, or podIdentity", url, err)
			}
		}
		return fmt.Sprintf("arn:%s:iam::%s:oidc-provider/%s", cluster.Partition, cluster.Account, strings.TrimPrefix(url, "https://")), nil
	}).(pulumi.StringOutput), nil
}

// kubernetes returns the provider that the component was given, or one that signs in by exec.
func (s *site) kubernetes() (pulumi.ProviderResource, error) {
	if given := s.parent.GetProvider("kubernetes:core/v1:Namespace"); given != nil {
		return given, nil
	}
	args := &flux.ProviderArgs{Kubeconfig: s.Kubeconfig, Context: s.Context, ClusterID: s.arn}
	if s.Kubeconfig == nil && s.Context == "" {
		args.Kubeconfig = s.fact(func(f facts) string { return f.kubeconfig })
	}
	return flux.NewProvider(s.ctx, s.name, args, pulumi.Parent(s.parent))
}
