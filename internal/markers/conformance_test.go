package markers

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/tests/oracle"
)

func TestTheControllersFixturesAreCheckedAndCarriedOver(t *testing.T) {
	dir := samples(t, "controller/setters")
	original, expected := filepath.Join(dir, "original"), filepath.Join(dir, "expected")
	report := checked(t, original, CheckOptions{Policies: []string{"automation-ns:policy", "automation-ns:unchanged", "automation-ns:policy-with-digest"}})
	assert.Equal(t, 8, report.Markers)
	assert.Empty(t, report.Warnings)
	assert.Equal(t, filepath.Join(original, "otherns.yaml")+":11: the policy policy is in the namespace automation-ns, not in other-namespace; correct the marker", report.Errors.Error())

	// There, Flux changed the repositories too, but for this one.
	result, err := Apply(readAll(t, original), readAll(t, expected))
	require.NoError(t, err)
	require.Len(t, result.Files, 1)
	assert.Contains(t, result.Files[0].Text, "image: image:v1.0.0@sha256:6745aaad")
	assert.Contains(t, result.Files[0].Text, "newTag: v1 #")
}

func TestAKustomizationKeepsItsThreeParts(t *testing.T) {
	dir := samples(t, "real/flux2-e2e")
	before := contentOf(t, dir)["kustomization.yaml"]
	assert.Equal(t, Report{Markers: 3}, checked(t, dir, CheckOptions{Policies: []string{"flux-system:podinfo"}}))
	assert.Equal(t, before, filter(t, before))

	require.NoError(t, oracle.Update(dir, oracle.Policies{"flux-system:podinfo": {Name: "ghcr.io/stefanprodan/podinfo", Tag: "6.9.0", Digest: "sha256:abc"}}))
	after := contentOf(t, dir)["kustomization.yaml"]
	assert.Contains(t, after, "newTag: 6.9.0")
	assert.Equal(t, after, filter(t, before, readAll(t, dir)...))
}

func TestTheExampleOfKyamlA2C(t *testing.T) {
	dir := samples(t, "real/kyaml-a2c")
	_, err := Apply(readAll(t, dir), nil)
	assert.ErrorContains(t, err, `manifests.yaml:20: Pod mc1: unknown image part "image"`)

	out := filter(t, strings.ReplaceAll(contentOf(t, dir)["manifests.yaml"], `:image"`, `"`))
	assert.NotContains(t, out, "[name=1st]")
	dir = folder(t, files{"a.yaml": out})
	require.NoError(t, oracle.Update(dir, oracle.Policies{
		"flux-system:podinfo": {Name: "podinfo", Tag: "6.0"}, "flux-system:nginx": {Name: "nginx", Tag: "1"}, "flux-system:debian": {Name: "debian", Tag: "2"},
	}))
	updated := asJSON(t, contentOf(t, dir)["a.yaml"])
	assert.Contains(t, updated[0], `{"repository":"podinfo","tag":"6.0"}`)
	assert.Contains(t, updated[1], `"image":"nginx:1","name":"1st"`)
	assert.Contains(t, updated[1], `"image":"debian:2","name":"2nd"`)
}

func TestTheFluxV1TutorialIsMigrated(t *testing.T) {
	dir := samples(t, "real/flux-get-started")
	before := contentOf(t, dir)
	migration := migrated(t, dir)
	require.Len(t, migration.Undecided, 1)
	assert.Contains(t, migration.Undecided.Error(), "podinfo-dep.yaml:11: Deployment demo/podinfo: init: Flux v1 selected the most recently built tag")
	assert.Contains(t, migration.Notes.Error(), "HelmRelease demo/ghost: not migrated, because it is not automated")
	assert.Contains(t, migration.Notes.Error(), "HelmRelease demo/redis: not migrated, because it is locked")
	after := contentOf(t, dir)
	assert.Equal(t, strings.Replace(before["podinfo-dep.yaml"], ":3.1.0", `:3.1.0 # {"$imagepolicy": "ns:podinfo-podinfod"}`, 1), after["podinfo-dep.yaml"])
	assert.Equal(t, before["redis.yaml"]+before["ghost.yaml"], after["redis.yaml"]+after["ghost.yaml"])

	// The user takes the first option, and unlocks redis.
	require.NoError(t, Write([]File{
		{Path: filepath.Join(dir, "podinfo-dep.yaml"), Text: strings.Replace(after["podinfo-dep.yaml"], "regex:^3.10.*", "semver:~3.10", 1)},
		{Path: filepath.Join(dir, "redis.yaml"), Text: strings.Replace(after["redis.yaml"], `locked: "true"`, `locked: "false"`, 1)},
	}))
	assert.Empty(t, migrated(t, dir).Undecided)
	assert.Equal(t, Report{Markers: 4}, checked(t, dir, CheckOptions{}))
	require.NoError(t, oracle.Update(dir, oracle.Policies{
		"ns:podinfo-podinfod": {Name: "stefanprodan/podinfo", Tag: "3.1.5"}, "ns:podinfo-init": {Name: "alpine", Tag: "3.10.9"}, "ns:redis": {Name: "bitnami/redis", Tag: "5.0.14"},
	}))
	after = contentOf(t, dir)
	for _, want := range []string{"image: alpine:3.10.9", "image: stefanprodan/podinfo:3.1.5", "tag: 5.0.14"} {
		assert.Contains(t, after["podinfo-dep.yaml"]+after["redis.yaml"], want)
	}
	assert.NotContains(t, after["podinfo-dep.yaml"], "fluxcd.io/")
}
