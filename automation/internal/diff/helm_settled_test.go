package diff_test

import (
	"strings"
	"testing"

	"github.com/fluxcd/pkg/chartutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// installed returns the release of inGit("values: {tag: v2}"), as a cluster has it after Helm has installed it.
func installed() string {
	digest := chartutil.DigestValues("sha256", map[string]any{"tag": "v2"})
	return strings.Replace(release(fromGit+", values: {tag: v2}"), "name: web,", "name: web, generation: 2,", 1) +
		"status: {observedGeneration: 2, storageNamespace: flux, conditions: [{type: Ready, status: 'True'}], history: [" +
		"{name: web, namespace: flux, version: 1, chartName: web, chartVersion: 1.0.0, status: deployed, configDigest: '" + digest.String() + "'}]}"
}

func TestOnlyAReleaseThatIsInstalledAsItIsGoesUnrendered(t *testing.T) {
	// The template shows each rendering.
	revision := inGit("values: {tag: v2}", "templates/x.yaml", `{{ fail "it was rendered" }}`)
	assert.Empty(t, everything(plan(t, revision, revision, onCluster(parseAll(t, installed())...))))

	for name, edit := range map[string][2]string{
		"it is not ready":          {"'True'", "'False'"},
		"its status is stale":      {"observedGeneration: 2", "observedGeneration: 1"},
		"its upgrade failed":       {"deployed", "failed"},
		"it runs another chart":    {"chartVersion: 1.0.0", "chartVersion: 0.9.0"},
		"it runs other values":     {"configDigest: 'sha256:", "configDigest: '', other: '"},
		"it has another name":      {"[{name: web", "[{name: other"},
		"its spec has been edited": {"values: {tag: v2}", "values: {tag: v2}, commonMetadata: {labels: {a: b}}"},
	} {
		require.Contains(t, installed(), edit[0], name)
		cluster := onCluster(parseAll(t, strings.Replace(installed(), edit[0], edit[1], 1))...)
		assert.Regexp(t, "it was rendered", plan(t, revision, revision, cluster).Failures, name)
	}
	earlier := inGit("values: {tag: v1}", "templates/x.yaml", `{{ fail "it was rendered" }}`)
	assert.Regexp(t, "it was rendered", plan(t, earlier, revision, onCluster(parseAll(t, installed())...)).Failures)

	const forcing = "name: web, annotations: {reconcile.fluxcd.io/requestedAt: now, reconcile.fluxcd.io/forceAt: now},"
	forced := revision.with("apps/web.yaml", strings.Replace(revision["apps/web.yaml"], "name: web,", forcing, 1))
	assert.Regexp(t, "it was rendered", plan(t, revision, forced, onCluster(parseAll(t, installed())...)).Failures, "an upgrade is forced")
}

func TestAnUnchangedReleaseIsRenderedWhenItsObjectsMatter(t *testing.T) {
	cluster := onCluster(parseAll(t, installed())...)
	revision := inGit("values: {tag: v2}", "templates/source.yaml", sourceObject("GitRepository", "team", "url: none"), "templates/shared.yaml", config("a: b"))

	p := plan(t, revision, revision.with("apps/team.yaml", kustomization("team", "sourceRef: {kind: GitRepository, name: team}")), cluster)
	assert.Empty(t, p.Failures)
	assert.Regexp(t, "GitRepository flux/team.*unless another part of the change creates it", p.Warnings)

	other := strings.NewReplacer("name: web", "name: other", "./chart", "./other").Replace(release(fromGit))
	with := func(version, template string) files {
		return revision.with("apps/other.yaml", other, "other/Chart.yaml", "{apiVersion: v2, name: other, version: "+version+"}", "other/templates/shared.yaml", template)
	}
	cluster = onCluster(parseAll(t, installed()+"\n---\n"+other)...)
	assert.Contains(t, everything(plan(t, with("1.0.0", config("a: b")), with("2.0.0", ""), cluster)), "it leaves this release, and is applied elsewhere")
}
