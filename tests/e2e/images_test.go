package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/markers"
	"github.com/fluxfleet/fluxfleet/tests/oracle"
)

const imageKeys = `        images:
          web: {repository: example.com/web, semver: 1.x, username: me, password: {env: REGISTRY_TOKEN}, insecure: true}
          builds: {repository: example.com/builds, numerical: asc, pattern: '^main-(?P<n>\d+)$', extract: $n, digest: Always, interval: 1h}
          dated: {repository: example.com/dated, alphabetical: desc, provider: gcp, serviceAccountName: scanner, digest: IfNotPresent}
        imageUpdates:
          path: apps
          message: Update the images
          signingKey: {file: signing-key}
          git: {url: "SSH_URL", sshKey: {file: deploy-key}, knownHosts: {file: known_hosts}}
`

// The image controllers do not run in the lab. Their objects are validated against the real CRDs, and the oracle commits in
// their place.
func TestFluxCommitsAnImageAndARolloutDeploysIt(t *testing.T) {
	s := newSceneWithoutFlux(t, "dev")
	annotated := func(name, annotations string) string {
		return strings.Replace(deployment(name, "1.0.0"), "namespace: default}", "namespace: default, annotations: {"+annotations+"}}", 1)
	}
	generated, err := markers.ReadStream("generated", strings.NewReader(
		annotated("web", `"fluxcd.io/marker.spec.template.spec.containers.[name=main].image": {$imagepolicy: "flux-system:web"}`)))
	require.NoError(t, err)
	applied, err := markers.Apply([]markers.File{generated}, nil)
	require.NoError(t, err)
	first := s.push("apps/web.yaml", applied.Files[0].Text)
	s.env = append(s.env, "REGISTRY_TOKEN=s3cret-token")
	s.write("deploy-key", theLab.Git.Key)
	s.write("known_hosts", theLab.Git.KnownHosts)
	s.write("signing-key", "-----BEGIN PGP PRIVATE KEY BLOCK-----\ns3cret-key\n")
	s.writeFleet(oneCluster(strings.Replace(imageKeys, "SSH_URL", theLab.Git.SSH+s.repo.Path, 1)))

	s.rollout()
	const automation, image = "flux-system/imageupdateautomation/platform", ".spec.template.spec.containers[0].image"
	assert.Equal(t, "1", s.get("dev", "flux-system/deployment/image-automation-controller", ".status.readyReplicas"))
	assert.Equal(t, `{"extract":"$n","pattern":"^main-(?P\u003cn\u003e\\d+)$"}`, s.get("dev", "flux-system/imagepolicy/builds", ".spec.filterTags"))
	assert.Equal(t, "web-image-login", s.get("dev", "flux-system/imagerepository/web", ".spec.secretRef.name"))
	assert.Equal(t, "platform-signing-key", s.get("dev", automation, ".spec.git.commit.signingKey.secretRef.name"))
	pushSource := "flux-system/gitrepository/" + s.get("dev", automation, ".spec.sourceRef.name")
	assert.Equal(t, "main@sha1:"+first, s.get("dev", pushSource, ".status.artifact.revision"), "the key that pushes must sign in")

	require.NoError(t, oracle.Update(filepath.Join(s.repo.Dir, s.get("dev", automation, ".spec.update.path")),
		oracle.Policies{"flux-system:web": {Name: "example.com/web", Tag: "1.1.0"}}))
	second := s.push()
	assert.Equal(t, first, s.get("dev", "flux-system/gitrepository/platform", ".spec.ref.commit"))
	assert.Equal(t, "example.com/web:1.0.0", s.get("dev", "default/deployment/web", image))
	s.rollout("--revision", "platform="+second)
	assert.Equal(t, "example.com/web:1.1.0", s.get("dev", "default/deployment/web", image))
	assert.Equal(t, `{"commit":"`+second+`"}`, s.get("dev", "flux-system/gitrepository/platform", ".spec.ref"))
	assert.Equal(t, `{"branch":"main"}`, s.get("dev", automation, ".spec.git.checkout.ref"))

	s.write("v1/old.yaml", annotated("old", `fluxcd.io/automated: "true", fluxcd.io/tag.main: "semver:1"`))
	old, err := markers.Read(filepath.Join(s.dir, "v1"))
	require.NoError(t, err)
	migration, err := markers.Migrate(old, markers.MigrateOptions{Namespace: "flux-system"})
	require.NoError(t, err)
	s.write("migrated.yaml", migration.Text)
	assert.Contains(t, s.kubectl("dev", "apply --dry-run=server --validate=strict --filename migrated.yaml"), "imagepolicy.image.toolkit.fluxcd.io/old-main created")

	s.writeFleet(oneCluster(""))
	s.rollout()
	assert.Empty(t, s.kubectl("dev", "get imagerepositories,imagepolicies,imageupdateautomations --all-namespaces --output name"))
	assert.Empty(t, s.get("dev", "flux-system/deployment/image-automation-controller", ".metadata.name"))
	assert.NotContains(t, s.transcript.String(), "s3cret")
}
