package stacks

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/components/fluxtest"
	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
)

const withImages = base + `    images:
      app: {repository: 012345678901.dkr.ecr.eu-west-1.amazonaws.com/app, semver: 1.x}
    imageUpdates: {}
`

func fluxPart(t *testing.T, r *Resolved) *fluxtest.Stack {
	return fluxtest.Run(t, r.Program(fleetstack.Fleet{Part: fleetstack.Flux}))
}

func TestImageControllersRunForAsLongAsASyncHasImages(t *testing.T) {
	with, without := resolve(t, parse(t, withImages), nil), resolve(t, parse(t, base), nil)
	assert.Subset(t, with.Controllers(), []string{"image-reflector-controller", "image-automation-controller"})
	assert.Len(t, fluxPart(t, with.WithRightsOf()).OfType("Deployment"), 6)
	assert.Len(t, fluxPart(t, without.WithRightsOf(with)).OfType("Deployment"), 6, "they must clear the finalizers of what is removed")
	assert.Len(t, fluxPart(t, without.WithRightsOf()).OfType("Deployment"), 4)

	another := resolve(t, parse(t, strings.Replace(withImages, "app: {", "web: {repository: nginx, semver: 1.x}\n      app: {", 1)), nil)
	assert.Equal(t, with.literal.fluxStackInputs(), another.literal.fluxStackInputs(), "one more image must not run the large stack")

	assert.ErrorContains(t, parse(t, withImages+"flux: {install: false}").Validate("dev"), "needs image-reflector-controller, which is not installed")
}

func TestTheFluxPartHoldsTheRightsOfImages(t *testing.T) {
	inCloud := func(cloud string, changes ...string) *fluxtest.Stack {
		text := strings.NewReplacer(append(changes, "kubernetes: {context: dev}", cloud)...).Replace(withImages)
		return fluxPart(t, resolve(t, parse(t, text), nil).WithRightsOf())
	}
	const git = `"https://git.example.com/a/b", username: {env: USER_NAME}, password: {env: PASSWORD}`
	stack := inCloud("eks: {cluster: 'arn:aws:eks:eu-west-1:012345678901:cluster/dev'}", git, "https://git-codecommit.eu-west-1.amazonaws.com/v1/repos/a")
	assert.Contains(t, stack.Resource("RolePolicy", "image-reflector").Get("policy"), "repository/app")
	assert.Contains(t, stack.Resource("RolePolicy", "image-automation").Get("policy"), "GitPush")

	stack = inCloud("aks: {imagesInGit: true, cluster: /subscriptions/s/resourceGroups/g/providers/Microsoft.ContainerService/managedClusters/dev}",
		"012345678901.dkr.ecr.eu-west-1.amazonaws.com", "acme.azurecr.io")
	assert.Contains(t, stack.Resource("RoleAssignment", "").Get("scope"), "registries/acme")
	assert.Contains(t, stack.Resource("FederatedIdentityCredential", "").Get("subject"), "image-reflector-controller", "a password pushes")
	assert.Equal(t, "true", stack.Resource("Extension", "").Get(`configurationSettings["image-automation-controller.enabled"]`))
}

func TestUpdatesKeepTheirBranchWhenARunPinsAnother(t *testing.T) {
	c := parse(t, strings.Replace(withImages, "git: {", "git: {branch: trunk, ", 1))
	frozen := resolve(t, c, nil).Frozen
	require.Empty(t, c.Syncs["p"].ImageUpdates.Branch, "the caller's description must stay as it is")
	frozen.Syncs["p"].Git.Branch, frozen.Syncs["p"].Git.Commit = "hotfix", strings.Repeat("a", 40)
	stack := fluxtest.Run(t, resolve(t, frozen, nil).Program(fleetstack.Fleet{Part: fleetstack.Sync}))
	assert.Equal(t, "trunk", stack.Object("ImageUpdateAutomation", "p").Get("spec.git.push.branch"))
}

func TestImagesInStackConfig(t *testing.T) {
	stack := fluxtest.Options{Config: map[string]string{
		"project:kubernetes": `{"context": "dev"}`,
		"project:syncs":      `{"p": {"git": {"url": "https://git.example.com/a/b"}, "kustomizations": {}, "images": {"app": {"repository": "nginx", "semver": "1.x"}}}}`,
	}}.Run(t, Main)
	assert.True(t, stack.Object("ImagePolicy", "app").After(stack.Object("Deployment", "image-reflector-controller")))
	assert.Len(t, stack.OfType("Deployment"), 5)
}
