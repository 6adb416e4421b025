package eks_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/components/eks"
	"github.com/fluxfleet/fluxfleet/components/fluxtest"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

func addImageAutomation(s *gitops.Sync) {
	s.OCI.URL = text("oci://ghcr.io/acme/platform")
	s.Images = gitops.Images{
		"app":    {Repository: text(strings.TrimPrefix(registry, "oci://") + "team/app"), SemVer: "1.x"},
		"public": {Repository: text("nginx"), SemVer: "1.x"},
	}
	s.ImageUpdates = &gitops.ImageUpdates{Git: &gitops.Git{URL: text("https://git-codecommit.eu-west-1.amazonaws.com/v1/repos/platform")}}
}

func TestImagesEnableTheirControllersWithTheNarrowestPermissions(t *testing.T) {
	stack := fluxtest.Run(t, program(func(_ *eks.FluxArgs, s *gitops.Sync) { addImageAutomation(s) }))
	const repository = `"Resource": ["arn:aws:codecommit:eu-west-1:012345678901:platform"]`
	for controller, statements := range map[string]string{
		"image-reflector-controller": `{"Effect": "Allow", "Action": ["ecr:BatchGetImage", "ecr:ListImages"], "Resource": ["arn:aws:ecr:eu-west-1:012345678901:repository/team/app"]},
			{"Effect": "Allow", "Action": ["ecr:GetAuthorizationToken"], "Resource": ["*"]}`,
		"image-automation-controller": `{"Effect": "Allow", "Action": ["codecommit:GitPull", "codecommit:GitPush"], ` + repository + `}`,
		"source-controller":           `{"Effect": "Allow", "Action": ["codecommit:GitPull"], ` + repository + `}`,
	} {
		assert.JSONEq(t, `{"Version": "2012-10-17", "Statement": [`+statements+`]}`, stack.Resource("RolePolicy", controller).Get("policy").(string))
		assert.NotNil(t, stack.Object("Deployment", controller).Get("spec.template.metadata."+roleKey))
	}
	assert.Equal(t, "aws", stack.Object("ImageRepository", "app").Get("spec.provider"))
	assert.Nil(t, stack.Object("ImageRepository", "public").Get("spec.provider"))
	assert.Equal(t, "aws", stack.Object("GitRepository", "platform-push").Get("spec.provider"))
}

func TestATenantScansAndPushesWithItsOwnRole(t *testing.T) {
	stack := fluxtest.Run(t, program(func(a *eks.FluxArgs, s *gitops.Sync) {
		addImageAutomation(s)
		a.Tenants, s.Namespace = map[string]eks.Rights{"team": {}}, "team"
	}))
	policy := stack.Resource("RolePolicy", "").Get("policy")
	assert.Contains(t, policy, "repository/team/app")
	assert.Contains(t, policy, "codecommit:GitPush")
	assert.Equal(t, "flux", stack.Object("ImageRepository", "app").Get("spec.serviceAccountName"))
	assert.Equal(t, "flux", stack.Object("GitRepository", "platform-push").Get("spec.serviceAccountName"))
	for _, controller := range []string{"image-reflector-controller", "image-automation-controller"} {
		assert.Contains(t, stack.Object("Deployment", controller).Get("spec.template.spec.containers[0].args"), "--feature-gates=ObjectLevelWorkloadIdentity=true")
		assert.Contains(t, stack.Object("RoleBinding", "flux-token").Get("subjects"), map[string]any{"kind": "ServiceAccount", "name": controller, "namespace": "flux-system"})
	}
}
