package flux_test

import (
	"strings"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/fluxtest"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/markers"
)

// imageProgram is syncProgram with the image app, and updates that use the sync's credentials.
func imageProgram(change func(*flux.InstallArgs, *gitops.Sync, *gitops.Image)) pulumi.RunFunc {
	return syncProgram(func(install *flux.InstallArgs, _ *flux.SyncArgs, s *gitops.Sync) {
		image := gitops.Image{Repository: pulumi.String("ghcr.io/acme/app"), SemVer: "1.x"}
		s.Git.SecretRef, s.ImageUpdates = "key", &gitops.ImageUpdates{}
		*install = install.WithControllersFor(gitops.Syncs{"": *s})
		change(install, s, &image)
		s.Images = gitops.Images{"app": image}
	})
}

func TestUpdatesReadTheBranchOfASourceThatIsPinned(t *testing.T) {
	stack := fluxtest.Run(t, imageProgram(func(_ *flux.InstallArgs, s *gitops.Sync, _ *gitops.Image) {
		s.Git.Branch, s.Git.Commit = "release", strings.Repeat("a", 40)
	}))
	automation := stack.Object("ImageUpdateAutomation", "flux-system/platform")
	assert.Equal(t, map[string]any{"branch": "release"}, automation.Get("spec.git.checkout.ref"))
	assert.Equal(t, "release", automation.Get("spec.git.push.branch"))
	assert.Equal(t, "platform", automation.Get("spec.sourceRef.name"))
	assert.Equal(t, map[string]any{"image": "ghcr.io/acme/app", "interval": "5m"}, stack.Object("ImageRepository", "app").Get("spec"))
	assert.Equal(t, "1.x", stack.Object("ImagePolicy", "app").Get("spec.policy.semver.range"))
	assert.True(t, automation.After(stack.Object("Deployment", "image-automation-controller")))
	assert.True(t, stack.Object("ImagePolicy", "app").After(stack.Object("Deployment", "image-reflector-controller")))
}

func TestPushCredentialsGetASeparateSource(t *testing.T) {
	stack := fluxtest.Run(t, imageProgram(func(_ *flux.InstallArgs, s *gitops.Sync, i *gitops.Image) {
		s.ImageUpdates = &gitops.ImageUpdates{
			PushBranch: "images", Git: &gitops.Git{Username: pulumi.String("bot"), Password: pulumi.String("s3cret-push")},
			SigningKey: pulumi.String("-----BEGIN PGP PRIVATE KEY BLOCK-----\ns3cret"),
		}
		*i = gitops.Image{
			Repository: asOutput("acme/app"), Username: pulumi.String("me"), Password: pulumi.String("s3cret-pull"),
			Numerical: "asc", Pattern: `^main-(?P<n>\d+)$`, Extract: "$n", Digest: "Always", Interval: time.Hour,
		}
	}))
	automation, push := stack.Object("ImageUpdateAutomation", "platform"), stack.Object("GitRepository", "platform-push")
	assert.Equal(t, "platform-push", automation.Get("spec.sourceRef.name"))
	assert.Equal(t, "images", automation.Get("spec.git.push.branch"))
	assert.Equal(t, "platform-signing-key", automation.Get("spec.git.commit.signingKey.secretRef.name"))
	assert.Subset(t, push.Get("spec"), map[string]any{
		"url": "https://git.example.com/acme/platform", "ref": map[string]any{"branch": "main"}, "secretRef": map[string]any{"name": "platform-push-auth"},
	})
	assert.True(t, automation.After(push))
	assert.Equal(t, "key", stack.Object("GitRepository", "flux-system/platform").Get("spec.secretRef.name"))
	assert.Equal(t, "s3cret-push", stack.Object("Secret", "platform-push-auth").Decoded("data.password"))
	assert.Contains(t, stack.Object("Secret", "app-image-login").Decoded(`data[".dockerconfigjson"]`), `{"index.docker.io":{"username":"me"`)
	assert.Subset(t, stack.Object("ImagePolicy", "app").Get("spec"), map[string]any{
		"interval": "1h", "digestReflectionPolicy": "Always", "filterTags": map[string]any{"pattern": `^main-(?P<n>\d+)$`, "extract": "$n"},
	})
	assert.Empty(t, stack.Exposing("s3cret"))
}

func TestImageErrorsAreReportedBeforeTheSyncIsRegistered(t *testing.T) {
	type (
		install = *flux.InstallArgs
		sync    = *gitops.Sync
		image   = *gitops.Image
	)
	for want, change := range map[string]func(install, sync, image){
		"images.app.repository: not an image repository":       func(_ install, _ sync, i image) { i.Repository = pulumi.String("ghcr.io/acme/app:1") },
		"images.app: the order is missing":                     func(_ install, _ sync, i image) { i.SemVer = "" },
		"semver and numerical are mutually exclusive":          func(_ install, _ sync, i image) { i.Numerical = "asc" },
		"images.app.pattern: error parsing regexp":             func(_ install, _ sync, i image) { i.Pattern = "(" },
		`images.app.extract: "$ts" uses no capture group`:      func(_ install, _ sync, i image) { i.Pattern, i.Extract = "(?P<n>.*)", "$ts" },
		"imageUpdates: needs image-automation-controller":      func(a install, _ sync, _ image) { a.ComponentsExtra = nil },
		"Flux 2.6.4 has only the beta of the image API":        func(a install, _ sync, _ image) { a.Version = "2.6.4" },
		"Flux cannot push without credentials":                 func(_ install, s sync, _ image) { s.Git.SecretRef = "" },
		"imageUpdates: branch is missing":                      func(_ install, s sync, _ image) { s.Git.SemVer = "1.x" },
		"imageUpdates.git.branch: imageUpdates.git holds only": func(_ install, s sync, _ image) { s.ImageUpdates.Git = &gitops.Git{Branch: "b"} },
		"imageUpdates.path: \"../a\" is not a folder":          func(_ install, s sync, _ image) { s.ImageUpdates.Path = "../a" },
		"imageUpdates: git is missing":                         func(_ install, s sync, _ image) { s.Git, s.OCI = nil, &gitops.OCI{URL: pulumi.String("oci://h/a")} },
	} {
		stack, err := fluxtest.Options{}.Try(t, imageProgram(change))
		assert.ErrorContains(t, err, want)
		assert.Empty(t, stack.OfType("GitRepository"), want)
	}

	twice := platform()
	twice.Images = gitops.Images{"app": {Repository: pulumi.String("acme/app"), SemVer: "1.x"}}
	assert.ErrorContains(t, gitops.Syncs{"a": twice, "b": twice}.Validate("flux-system", nil), "b.images.app: the sync a has an image of this name")
}

func TestImageAutomationWithoutASync(t *testing.T) {
	program := func(source, branch string) pulumi.RunFunc {
		return func(ctx *pulumi.Context) error {
			_, err := flux.NewImageAutomation(ctx, "shop", &flux.ImageAutomationArgs{
				Namespace: "team", Source: source, ImageUpdates: &gitops.ImageUpdates{Branch: branch, Path: "apps"},
				Images: gitops.Images{"app": {Repository: pulumi.String("acme/app"), Alphabetical: "asc"}},
			})
			return err
		}
	}
	stack := fluxtest.Run(t, program("flux-system", "trunk"))
	automation := stack.Object("ImageUpdateAutomation", "team/shop")
	assert.Equal(t, "flux-system", automation.Get("spec.sourceRef.name"))
	assert.Equal(t, "trunk", automation.Get("spec.git.checkout.ref.branch"))
	assert.Equal(t, "asc", stack.Object("ImagePolicy", "team/app").Get("spec.policy.alphabetical.order"))
	assert.Empty(t, stack.OfType("GitRepository"))

	_, err := fluxtest.Options{}.Try(t, program("", "trunk"))
	assert.ErrorContains(t, err, "exactly one repository to push to")
	_, err = fluxtest.Options{}.Try(t, program("flux-system", ""))
	assert.ErrorContains(t, err, "branch is missing")
}

func TestMarkersGivesAnAnnotationThatApplyReads(t *testing.T) {
	annotations, err := flux.Markers(map[string]string{`data["app.image"]`: "flux-system:app"})
	require.NoError(t, err)
	rendered, err := markers.ReadStream("", strings.NewReader(
		"metadata:\n  annotations:\n    fluxcd.io/markers: '"+string(annotations["fluxcd.io/markers"].(pulumi.String))+"'\ndata:\n  app.image: x\n"))
	require.NoError(t, err)
	result, err := markers.Apply([]markers.File{rendered}, nil)
	require.NoError(t, err)
	assert.Contains(t, result.Files[0].Text, `app.image: x # {"$imagepolicy": "flux-system:app"}`)

	_, err = flux.Markers(map[string]string{"a..b": "ns:app", "image": "ns:app:image"})
	assert.ErrorContains(t, err, "is not a path")
	assert.ErrorContains(t, err, `image: unknown image part "image"`)
}
