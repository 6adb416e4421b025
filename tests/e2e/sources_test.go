package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/tests/lab"
)

func TestPodinfoOverSSH(t *testing.T) {
	podinfo := conformanceData(t, "podinfo/kustomize")
	s := newSceneWithFlux(t, "dev")
	require.NoError(t, os.CopyFS(filepath.Join(s.repo.Dir, "apps"), os.DirFS(podinfo)))
	commit := s.push()
	s.write("deploy-key", theLab.Git.Key)
	s.write("known_hosts", theLab.Git.KnownHosts)
	s.writeFleet(oneCluster(""))
	s.edit("url: "+s.repo.URL, "url: "+theLab.Git.SSH+s.repo.Path+", sshKey: {file: deploy-key}, knownHosts: {file: known_hosts}")
	s.edit("prune: true", `targetNamespace: default, patches: [{target: {kind: Deployment}, patch: '- {op: add, path: /spec/replicas, value: 2}'}]`)

	assert.Equal(t, map[string]string{"platform": commit}, s.rollout().of("dev").Revisions)
	assert.Equal(t, "2", s.get("dev", "default/deployment/podinfo", ".status.readyReplicas"))
	assert.Equal(t, "podinfo", s.get("dev", "default/horizontalpodautoscaler/podinfo", ".spec.scaleTargetRef.name"))
	assert.Empty(t, s.get("dev", "flux-system/kustomization/platform-apps", ".spec.postBuild"), "without values, nothing is substituted")

	_, unknownKey, err := lab.NewSSHKey()
	require.NoError(t, err)
	s.write("deploy-key", unknownKey)
	assert.Contains(t, s.exits(2, fluxfleet, "rollout").stderr, "the host refused access")
}

func TestSourcesArePinned(t *testing.T) {
	s := newSceneWithFlux(t, "dev")
	artifact := "oci://" + theLab.Registry + "/pinned/app"
	pushArtifact := func(tag string) {
		s.write("artifact/config.yaml", configMap("from-oci", "tag: v"+tag))
		s.exits(0, "flux", "push", "artifact", artifact+":"+tag, "--path=artifact", "--source=lab", "--revision=none", "--insecure-registry")
	}
	commitTagged := func(tag string) string {
		commit := s.push("apps/config.yaml", configMap("from-git", "tag: "+tag))
		s.git("tag", "--annotate", "--message", tag, tag)
		s.git("push", "origin", tag)
		return commit
	}
	pushArtifact("1.0.0")
	pushArtifact("1.1.0")
	pushArtifact("2.0.0")
	first, second := commitTagged("v1.0.0"), commitTagged("v1.1.0")
	commitTagged("v2.0.0")
	s.writeFleet(oneCluster(fmt.Sprintf(`
      packaged:
        oci: {url: "%s", semver: 1.x, insecure: true}
        kustomizations: {all: {}}
`, artifact)))
	s.edit("{url: "+s.repo.URL, "{semver: 1.x, url: "+s.repo.URL)

	revisions := s.rollout().of("dev").Revisions
	assert.Equal(t, "v1.1.0", s.get("dev", "default/configmap/from-oci", ".data.tag"))
	assert.Equal(t, `{"digest":"`+revisions["packaged"]+`"}`, s.get("dev", "flux-system/ocirepository/packaged", ".spec.ref"))
	assert.Equal(t, `{"branch":"main","commit":"`+second+`"}`, s.get("dev", "flux-system/gitrepository/platform", ".spec.ref"))

	// Flux can fetch a commit that is on no branch only by its tag.
	s.git("switch", "--detach", first)
	s.git("commit", "--allow-empty", "--message", "Fix it")
	s.git("tag", "v1.0.1")
	s.git("push", "origin", "v1.0.1")
	revisions = s.rollout("--revision", "platform=v1.0.1", "--revision", "packaged=2.0.0").of("dev").Revisions
	assert.Equal(t, s.git("rev-parse", "HEAD"), revisions["platform"])
	assert.Equal(t, `{"tag":"v1.0.1"}`, s.get("dev", "flux-system/gitrepository/platform", ".spec.ref"))
	assert.Equal(t, "v2.0.0", s.get("dev", "default/configmap/from-oci", ".data.tag"))

	s.edit("{semver: 1.x, url: "+s.repo.URL+"}", "{url: "+s.repo.URL+"}\n        follow: true")
	s.rollout()
	assert.Equal(t, `{"branch":"main"}`, s.get("dev", "flux-system/gitrepository/platform", ".spec.ref"))
}

// What the lab cannot run is at least accepted, field for field, by the real CRDs.
func TestEveryFieldFitsFluxsSchemas(t *testing.T) {
	s := newSceneWithFlux(t, "dev")
	s.env = []string{"SECRET=not-a-real-one"}
	s.write("key.pem", theLab.Git.Key)
	s.writeFleet(`name: test
x-quiet: &quiet {suspend: true, follow: true, kustomizations: {}}
clusters:
  dev:
    kubernetes: {kubeconfig: dev.kubeconfig}
    syncs:
      app:
        <<: *quiet
        timeout: 2h
        git:
          url: https://git.invalid/acme/app
          ignore: "*.md"
          githubApp: {appId: 1, installationId: 2, privateKey: {file: key.pem}, baseUrl: https://git.invalid/api/v3}
        receiver: {type: github, events: [push], token: {env: SECRET}}
        kustomizations:
          all:
            force: true
            wait: false
            sops: {ageKey: {env: SECRET}}
            values: {tier: web}
            substituteFrom: [{kind: Secret, name: more, optional: true}]
      signed:
        <<: *quiet
        oci:
          url: registry.invalid/acme/app
          username: me
          password: {env: SECRET}
          ca: {file: key.pem}
          layer: {mediaType: application/x-tar, operation: copy}
          verify: {files: {cosign.pub: abc}, identities: [{issuer: a, subject: b}]}
      s3:
        <<: *quiet
        bucket: {url: "http://store.invalid:9000", name: b, region: eu, prefix: p/, accessKey: id, secretKey: {env: SECRET}}
      blob:
        <<: *quiet
        namespace: tenant
        azureBlob: {url: https://acme.invalid, container: c, sasToken: {env: SECRET}}
`)
	s.rollout()
	for _, field := range [][3]string{
		{"flux-system/gitrepository/app", ".spec.provider", "github"},
		{"flux-system/receiver/app", ".spec.resources[0].kind", "GitRepository"},
		{"flux-system/kustomization/app-all", ".spec.decryption.secretRef.name", "app-all-sops"},
		{"flux-system/kustomization/app-all", ".spec.postBuild.substituteFrom[0].optional", "true"},
		{"flux-system/ocirepository/signed", ".spec.verify.matchOIDCIdentity[0].subject", "b"},
		{"flux-system/ocirepository/signed", ".spec.layerSelector.operation", "copy"},
		{"flux-system/bucket/s3", ".spec.endpoint", "store.invalid:9000"},
		{"tenant/bucket/blob", ".spec.provider", "azure"},
	} {
		assert.Equal(t, field[2], s.get("dev", field[0], field[1]), field[0])
	}
}
