package eks_test

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/components/eks"
	"github.com/fluxfleet/fluxfleet/components/fluxtest"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

const deployer = "arn:aws:iam::012345678901:role/deployer"

func assuming(role eks.AssumeRole) func(*eks.FluxArgs, *gitops.Sync) {
	return func(a *eks.FluxArgs, _ *gitops.Sync) { a.AssumeRole = &role }
}

func TestBothProvidersAssumeTheRole(t *testing.T) {
	stack := fluxtest.Run(t, program(assuming(eks.AssumeRole{ARN: text(deployer).ToStringOutput()})))
	assert.Equal(t, map[string]any{"roleArn": deployer, "sessionName": "fluxfleet"}, stack.Resource(role, "").Provider.Get("assumeRole"))
	assert.Contains(t, stack.Object("Deployment", "source-controller").Provider.Get("kubeconfig"), `"--role-arn=`+deployer+`"],"command":"aws"`)

	stack = fluxtest.Run(t, program(assuming(eks.AssumeRole{ARN: text(deployer), ExternalID: text("sesame")})))
	assert.Equal(t, "sesame", stack.Resource(role, "").Provider.Get("assumeRole.externalId"))
	assert.Contains(t, stack.Object("Deployment", "source-controller").Provider.Get("kubeconfig"), "sesame")
	assert.Empty(t, stack.Exposing("sesame"))
}

func TestTheDefaultProvidersRoleIsAssumedInItsOwnAccount(t *testing.T) {
	const entry = `{"roleArn": "` + deployer + `", "duration": "1h"}`
	for name, c := range map[string]struct {
		key, value string
		want       any
	}{
		"version 6":        {"aws:assumeRole", entry, deployer},
		"version 7":        {"aws:assumeRoles", "[" + entry + "]", deployer},
		"another account":  {"aws:assumeRole", `{"roleArn": "arn:aws:iam::999999999999:role/deployer"}`, nil},
		"a chain":          {"aws:assumeRoles", "[" + entry + "," + entry + "]", nil},
		"a session policy": {"aws:assumeRole", `{"roleArn": "` + deployer + `", "policy": "{}"}`, nil},
	} {
		stack := fluxtest.Options{Config: map[string]string{c.key: c.value}}.Run(t, program(func(*eks.FluxArgs, *gitops.Sync) {}))
		assert.Equal(t, c.want, stack.Resource(role, "").Provider.Get("assumeRole.roleArn"), name)
	}
}

func TestAnInvalidRoleToAssumeIsRejected(t *testing.T) {
	const elsewhere = "arn:aws:iam::999999999999:role/deployer"
	for want, role := range map[string]eks.AssumeRole{
		"assumeRole: arn is missing":                                     {},
		`assumeRole.arn: "deployer" is not the right kind`:               {ARN: text("deployer")},
		"assumeRole.arn: " + elsewhere + " is not in the cluster's":      {ARN: text(elsewhere)},
		"assumeRole: " + elsewhere + " is not in the cluster's":          {ARN: text(elsewhere).ToStringOutput()},
		"name a role that begins with arn:aws:iam::012345678901:role/":   {ARN: text("arn:aws-cn:iam::012345678901:role/deployer")},
		"assumeRole.externalId: this cannot be an external ID":           {ARN: text(deployer), ExternalID: text("file://id.txt")},
		`assumeRole.sessionName: "two words" cannot be a session's name`: {ARN: text(deployer), SessionName: "two words"},
	} {
		_, err := fluxtest.Options{}.Try(t, program(assuming(role)))
		assert.ErrorContains(t, err, want)
	}
}

func TestAnAssociationNamesNoRegionOnOurOwnProvider(t *testing.T) {
	stack := fluxtest.Run(t, program(func(a *eks.FluxArgs, _ *gitops.Sync) { a.PodIdentity = true }))
	assert.Equal(t, map[string]any{
		"clusterName": "prod", "namespace": "flux-system", "serviceAccount": "source-controller",
		"roleArn": "arn:aws:iam::012345678901:role/" + stack.Resource(role, "").Get("name").(string),
	}, stack.Resource("PodIdentityAssociation", "").Get(""))
}

func TestAnErrorDoesNotQuoteASecretOutput(t *testing.T) {
	secret := func(s string) pulumi.StringOutput { return pulumi.ToSecret(text(s)).(pulumi.StringOutput) }
	for name, change := range map[string]func(*eks.FluxArgs, *gitops.Sync){
		"the cluster":       func(a *eks.FluxArgs, _ *gitops.Sync) { a.Cluster = secret("hunter2") },
		"the OIDC provider": func(a *eks.FluxArgs, _ *gitops.Sync) { a.Roles.OIDCProvider = secret("hunter2") },
		"a key":             func(a *eks.FluxArgs, _ *gitops.Sync) { a.Access.KMS = pulumi.StringArray{secret("hunter2")} },
		"another partition": func(a *eks.FluxArgs, _ *gitops.Sync) {
			a.Access.S3 = pulumi.StringArray{secret(" ARN:aws-cn:s3:::hunter2")}
		},
		"the role": assuming(eks.AssumeRole{ARN: secret("arn:aws:iam::999999999999:role/hunter2")}),
	} {
		_, err := fluxtest.Options{}.Try(t, program(change))
		if assert.ErrorContains(t, err, "[secret] is ", name) {
			assert.NotContains(t, err.Error(), "hunter2", name)
		}
	}
}
