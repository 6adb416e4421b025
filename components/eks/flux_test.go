package eks_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/components/eks"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/fluxtest"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

const (
	cluster  = "arn:aws:eks:eu-west-1:012345678901:cluster/prod"
	registry = "oci://012345678901.dkr.ecr.eu-west-1.amazonaws.com/"
	role     = "aws:iam/role:Role"
	roleKey  = `annotations["eks.amazonaws.com/role-arn"]`
)

type text = pulumi.String

func list(items ...string) pulumi.StringArray { return pulumi.ToStringArray(items) }

// program has one sync, platform, from ECR, until change says otherwise.
func program(change func(*eks.FluxArgs, *gitops.Sync)) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		sync := gitops.Sync{OCI: &gitops.OCI{URL: text(registry + "platform")}, Kustomizations: map[string]gitops.Kustomization{"apps": {}}}
		args := &eks.FluxArgs{Cluster: text(cluster)}
		change(args, &sync)
		args.Syncs = gitops.Syncs{"platform": sync}
		_, err := eks.NewFlux(ctx, "prod", args)
		return err
	}
}

func TestAnECRSourceGetsARole(t *testing.T) {
	for _, url := range []pulumi.StringInput{text(registry + "platform"), text(registry + "platform").ToStringOutput()} {
		stack := fluxtest.Run(t, program(func(_ *eks.FluxArgs, s *gitops.Sync) { s.OCI.URL = url }))
		only, policy, deployment := stack.Resource(role, ""), stack.Resource("RolePolicy", "source-controller"), stack.Object("Deployment", "source-controller")
		assert.JSONEq(t, `{"Version": "2012-10-17", "Statement": [{
			"Effect": "Allow", "Action": ["sts:AssumeRoleWithWebIdentity"],
			"Principal": {"Federated": "arn:aws:iam::012345678901:oidc-provider/oidc.example.com/id/1"},
			"Condition": {"StringEquals": {
				"oidc.example.com/id/1:aud": "sts.amazonaws.com", "oidc.example.com/id/1:sub": "system:serviceaccount:flux-system:source-controller"}}
		}]}`, only.Get("assumeRolePolicy").(string))
		assert.Equal(t, "aws", stack.Object("OCIRepository", "platform").Get("spec.provider"))

		arn := fmt.Sprint("arn:aws:iam::012345678901:role/", only.Get("name"))
		assert.Equal(t, arn, stack.Object("ServiceAccount", "source-controller").Get("metadata."+roleKey))
		assert.Equal(t, arn, deployment.Get("spec.template.metadata."+roleKey), "a changed role must roll the pod")
		assert.True(t, deployment.After(policy) && policy.After(only) && stack.Object("OCIRepository", "platform").After(policy))
		assert.Contains(t, deployment.Provider.Get("kubeconfig"), `"get-token"`)
	}
}

func TestEachPartitionComesFromTheARNAlone(t *testing.T) {
	names := map[any]bool{}
	for partition, region := range map[string]string{"aws": "us-east-1", "aws-cn": "cn-northwest-1", "aws-us-gov": "us-gov-west-1"} {
		key := fmt.Sprintf("arn:%s:kms:%s:012345678901:key/1", partition, region)
		stack := fluxtest.Run(t, program(func(a *eks.FluxArgs, s *gitops.Sync) {
			a.Cluster, a.Access.KMS = text(fmt.Sprintf("arn:%s:eks:%s:012345678901:cluster/%s", partition, region, strings.Repeat("long", 25))), list(key)
			s.OCI.URL = text("oci://ghcr.io/acme/platform")
		}))
		only := stack.Resource(role, "")
		assert.Contains(t, only.Get("assumeRolePolicy"), `"arn:`+partition+`:iam::012345678901:oidc-provider/`)
		assert.Contains(t, only.Get("assumeRolePolicy"), `:aud":"sts.amazonaws.com"`)
		assert.Contains(t, stack.Resource("RolePolicy", "kustomize-controller").Get("policy"), key)
		assert.Equal(t, region, only.Provider.Get("region"))
		assert.Equal(t, "sops", stack.Object("Kustomization", "platform-apps").Get("spec.decryption.provider"))
		assert.Regexp(t, `^[\w-]{1,64}$`, only.Get("name"))
		names[only.Get("name")] = true
	}
	assert.Len(t, names, 3)
}

func TestPodIdentitySetsNoIRSAAnnotation(t *testing.T) {
	stack := fluxtest.Run(t, program(func(a *eks.FluxArgs, _ *gitops.Sync) { a.PodIdentity = true }))
	assert.Nil(t, stack.Object("ServiceAccount", "source-controller").Get("metadata."+roleKey))
	assert.True(t, stack.Object("Deployment", "source-controller").After(stack.Resource("PodIdentityAssociation", "")))
	assert.Contains(t, stack.Resource(role, "").Get("assumeRolePolicy"), `"aws:RequestTag/kubernetes-service-account":"source-controller"`)
}

func TestOptionsOfTheRoles(t *testing.T) {
	const boundary, own = "arn:aws:iam::012345678901:policy/boundary", "arn:aws:iam::012345678901:role/own"
	stack := fluxtest.Run(t, program(func(a *eks.FluxArgs, _ *gitops.Sync) {
		a.Fargate, a.Roles = true, eks.RoleSettings{
			CreateOIDCProvider: true, PermissionsBoundary: text(boundary), Path: "/flux/", Tags: map[string]string{"team": "platform"},
			Existing: map[flux.Controller]pulumi.StringInput{flux.KustomizeController: text(own)},
		}
	}))
	only := stack.Resource(role, "")
	assert.Subset(t, only.Get(""), map[string]any{"permissionsBoundary": boundary, "path": "/flux/", "tags": map[string]any{"team": "platform"}})
	assert.True(t, only.After(stack.Resource("OpenIdConnectProvider", "")))
	assert.Equal(t, own, stack.Object("ServiceAccount", "kustomize-controller").Get("metadata."+roleKey))
	assert.Equal(t, "1Gi", stack.Object("Deployment", "helm-controller").Get("spec.template.spec.containers[0].resources.requests.memory"))
}

func TestATenantAuthenticatesWithItsOwnRole(t *testing.T) {
	stack := fluxtest.Run(t, program(func(a *eks.FluxArgs, s *gitops.Sync) {
		a.Tenants, s.Namespace = map[string]eks.Rights{"team": {KMS: list("alias/team")}}, "team"
	}))
	assert.Contains(t, stack.Resource(role, "").Get("assumeRolePolicy"), "system:serviceaccount:team:flux", "and the controllers get none")
	assert.NotNil(t, stack.Object("ServiceAccount", "team/flux").Get("metadata."+roleKey))
	assert.Subset(t, stack.Object("OCIRepository", "platform").Get("spec"), map[string]any{"provider": "aws", "serviceAccountName": "flux"})
	assert.Equal(t, "flux", stack.Object("Kustomization", "platform-apps").Get("spec.decryption.serviceAccountName"))
	assert.Contains(t, stack.Object("Deployment", "source-controller").Get("spec.template.spec.containers[0].args"), "--feature-gates=ObjectLevelWorkloadIdentity=true")
}

func TestNewRolesInstallsNothing(t *testing.T) {
	stack := fluxtest.Run(t, func(ctx *pulumi.Context) error {
		_, err := eks.NewRoles(ctx, "prod", &eks.FluxArgs{Cluster: text(cluster), Access: eks.Access{S3: list("arn:aws:s3:::b")}})
		return err
	})
	assert.Contains(t, stack.Resource("RolePolicy", "source-controller").Get("policy"), "arn:aws:s3:::b/*")
	assert.Empty(t, stack.OfType("Deployment"))
}

func TestInvalidArgumentsAreRejectedInAPreview(t *testing.T) {
	var many []string
	for i := range 200 {
		many = append(many, fmt.Sprint("arn:aws:ecr:eu-west-1:012345678901:repository/", i))
	}
	for want, change := range map[string]func(*eks.FluxArgs, *gitops.Sync){
		"cluster: \"prod\" is not the right kind of ARN": func(a *eks.FluxArgs, _ *gitops.Sync) { a.Cluster = text("prod") },
		"the region cn-north-1 is not in the partition aws": func(a *eks.FluxArgs, _ *gitops.Sync) {
			a.Cluster = text("arn:aws:eks:cn-north-1:012345678901:cluster/a")
		},
		"access.s3.0: arn:aws-cn:s3:::b is in the partition": func(a *eks.FluxArgs, _ *gitops.Sync) { a.Access.S3 = list("arn:aws-cn:s3:::b") },
		"does not work on Fargate":                           func(a *eks.FluxArgs, _ *gitops.Sync) { a.PodIdentity, a.Fargate = true, true },
		"the policy of source-controller takes":              func(a *eks.FluxArgs, _ *gitops.Sync) { a.Access.ECR = list(many...) },
		"Flux 2.8.8 cannot authenticate to CodeCommit": func(a *eks.FluxArgs, s *gitops.Sync) {
			a.Install.Version, s.OCI, s.Git = "2.8.8", nil, &gitops.Git{URL: text("https://git-codecommit.eu-west-1.amazonaws.com/v1/repos/a")}
		},
	} {
		stack, err := fluxtest.Options{Preview: true}.Try(t, program(change))
		assert.ErrorContains(t, err, want)
		assert.Empty(t, stack.Resources)
	}
}
