package diff_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
)

func TestPreChecks(t *testing.T) {
	const replicas = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web, namespace: default}\nspec:\n  replicas: ${count}\n"
	const substitutes = ", postBuild: {substitute: {a: b}}"
	const generator = "apiVersion: source.extensions.fluxcd.io/v1beta1\nkind: ArtifactGenerator\nmetadata: {name: parts, namespace: flux}\n"
	one := func(content string) files { return files{"apps/a.yaml": content} }
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"a value":                  {one(config("a: ${word}")), ""},
		"a default":                {one(config("a: ${other:=x}")), ""},
		"an escape":                {one(config("a: echo $${HOME} $1")), ""},
		"a number for a number":    {one(replicas), ""},
		"a JSON variant":           {one(config("a: ${account_json}")), ""},
		"a number within text":     {one(config("a: arn:${account}")), ""},
		"a number in Helm values":  {one(release("suspend: true, values: {annotations: {port: '${count}'}}")), ""},
		"a default in quotes":      {one(config(`a: ${port:="8080"}`)), ""},
		"an alias bomb":            {one(config("a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]")), "apps/a.yaml: .*64 MiB"},
		"a syntax error":           {one(config("a: ${other} ${")), `Flux cannot read a \$\{…\} in data.a`},
		"no value after a default": {one(config("a: ${first:=x} ${second}")), `\$\{second\} has no value`},
		"no folder":                {files{"other/a.yaml": config("a: b")}, "^apps: Kustomization flux/apps: this revision has no such folder"},
		"no build":                 {files{"apps/kustomization.yaml": "resources: [gone.yaml]\n"}, "does not build.*gone.yaml"},
		"no value":                 {one(config("run: |\n    #!/bin/sh\n    echo ${HOME}")), `^apps/a.yaml:7: \$\{HOME\} has no value.*\$\$`},
		"a retyped value":          {one(config(`a: "${account}"`)), `^apps/a.yaml:5: .*\$\{account_json\}`},
		"a number for text":        {one(config("a: ${count}")), `count_json`},
		"a number as a default":    {one(config("a: ${port:=8080}")), `^apps/a.yaml:5: .*default of port`},
		"no namespace":             {one(config("a: b") + "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n"), `^apps/a.yaml:9: ConfigMap b has no namespace`},
		"no nested folder":         {one(kustomization("child", "path: gone")), "^gone: Kustomization flux/child"},
		"no value, further down":   {one(kustomization("child", "path: deep"+substitutes)).with("deep/b.yaml", config("a: ${word}")), `^deep/b.yaml:5: \$\{word\}`},
		"a child that is a cycle":  {one(kustomization("child", "path: apps")), ""},
		"substitution without variables": {
			one(kustomization("child", "path: deep, postBuild: {substituteStrategy: Always}")).with("deep/b.yaml", config("a: ${word}")), `\$\{word\} has no value`,
		},
		"a key that is no variable": {
			one(kustomization("child", "path: apps, postBuild: {substitute: {a.b: c}}")), `^apps/a.yaml:6: .* "a.b", which is not a valid name`,
		},
		"a missing dependency": {
			one(kustomization("child", "path: deep, dependsOn: [{name: infra}]")).with("deep/b.yaml", config("a: b")),
			"^apps/a.yaml:6: Kustomization flux/child depends on Kustomization flux/infra, but neither",
		},
		"a cycle of dependencies": {
			one(kustomization("a", "path: a, dependsOn: [{name: b}]")).with("apps/b.yaml", kustomization("b", "path: b, dependsOn: [{name: a}]"), "a/.keep", "\n", "b/.keep", "\n"),
			"break the cycle",
		},
		"a missing source":     {one(kustomization("child", "sourceRef: {kind: GitRepository, name: other}")), "^apps/a.yaml:6: .* reads GitRepository flux/other, but neither"},
		"a missing controller": {one(generator), "^apps/a.yaml:2: ArtifactGenerator flux/parts needs source-watcher"},
	} {
		t.Run(name, func(t *testing.T) {
			failures := plan(t, nil, c.files, onCluster(), func(in *diff.Input) { in.Flux.Controllers = []string{"helm-controller"} }).Failures
			if c.want == "" {
				assert.Empty(t, failures)
			} else if assert.Len(t, failures, 1) {
				assert.Regexp(t, c.want, failures[0])
			}
		})
	}
}

func TestAReferenceIsNoFailureIfSomethingUnreadMayCreateItsTarget(t *testing.T) {
	waiting := files{"apps/a.yaml": kustomization("child", "path: deep, dependsOn: [{name: infra}]"), "deep/b.yaml": config("a: b")}
	p := plan(t, nil, waiting.with("apps/b.yaml", kustomization("other", "sourceRef: {kind: Bucket, name: files}")), onCluster())
	assert.Empty(t, p.Failures)
	assert.Contains(t, everything(p), "depends on Kustomization flux/infra")

	assert.Empty(t, plan(t, nil, waiting).Failures, "a cluster that cannot be read may have it")
	assert.Empty(t, plan(t, nil, waiting, onCluster(parseAll(t, kustomization("infra", "sourceRef: {kind: Bucket, name: files}"))...)).Failures)
}

func TestAzuresMultiTenancy(t *testing.T) {
	tenant := strings.Replace(kustomization("child", "path: team, sourceRef: {kind: GitRepository, namespace: flux, name: platform}"), "namespace: flux\n", "namespace: team\n", 1)
	revision := files{"apps/a.yaml": tenant, "team/b.yaml": config("a: b")}
	assert.Empty(t, plan(t, nil, revision).Failures)
	failures := plan(t, nil, revision, func(in *diff.Input) { in.MultiTenancy = true }).Failures
	require.Len(t, failures, 1)
	assert.Regexp(t, "^apps/a.yaml:4: Azure's multi-tenancy refuses Kustomization team/child", failures[0])

	lockedDown := parseAll(t, "{apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {containers: [{args: [--no-cross-namespace-refs=true]}]}}}}")[0]
	assert.Contains(t, everything(plan(t, nil, revision, func(in *diff.Input) { in.Flux.KustomizeController = lockedDown })), "a source in another namespace")
}

func TestNothingRemoteIsFetchedForABuild(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was fetched") }))
	defer server.Close()
	for _, settings := range []string{
		"resources: ['" + server.URL + "/acme/base.git//x?ref=main']",
		"resources: [github.com/org/repo//x]",
		"resources: ['git@github.com:org/repo.git']",
		"patches: [{path: '" + server.URL + "/patch.yaml'}]",
		"configMapGenerator: [{name: a, files: ['a=" + server.URL + "/a']}]",
	} {
		p := plan(t, nil, files{"apps/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": settings})
		assert.Equal(t, "Kustomization flux/apps has a remote base, which the run does not pin or fetch", everything(p), settings)
	}
}

func TestValuesComeFromASiblingOrFromTheCluster(t *testing.T) {
	const substitutes = "path: first, postBuild: {substituteFrom: [{kind: ConfigMap, name: shared}, {kind: Secret, name: theirs}, {kind: ConfigMap, name: none, optional: true}]}"
	before := files{
		"apps/a.yaml": kustomization("first", substitutes), "first/a.yaml": config("a: ${size}\n  b: ${token}\n  c: ${other:=x}"),
		"apps/b.yaml": kustomization("second", "path: second"), "second/a.yaml": kustomization("third", "path: third"),
		"third/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: shared, namespace: flux}, data: {size: small}}",
	}
	after := before.with("third/a.yaml", strings.Replace(before["third/a.yaml"], "small", "large", 1), "first/a.yaml", config("a: ${size}\n  b: x${token}\n  c: ${other:=z}"))
	cluster := onCluster(parseAll(t, `{apiVersion: v1, kind: Secret, metadata: {name: theirs, namespace: flux}, data: {token: aHVzaA==}}
---
{apiVersion: v1, kind: ConfigMap, data: {size: stale}, metadata: {name: shared, namespace: flux,
  labels: {kustomize.toolkit.fluxcd.io/name: third, kustomize.toolkit.fluxcd.io/namespace: flux}}}`)...)
	assert.Equal(t, []string{
		"~ ConfigMap flux/shared", `    data.size: "small" -> "large"`,
		"~ ConfigMap default/app", `    data.a: "small" -> "large"`, "    data.b: [secret] -> [secret]", `    data.c: "x" -> "z"`,
	}, diffOf(t, plan(t, before, after, cluster)))
}

func TestAKustomizationThatNoSyncAppliesStillGetsTheCommit(t *testing.T) {
	byHand := onCluster(parseAll(t, kustomization("by-hand", "path: extra, prune: true"))...)
	before := files{"apps/a.yaml": config("a: b"), "extra/a.yaml": named("one", "a: b")}
	assert.Equal(t, []string{"+ ConfigMap default/two", "- ConfigMap default/one"}, diffOf(t, plan(t, before, before.with("extra/a.yaml", named("two", "a: b")), byHand)))

	p := plan(t, before, before.with("extra/a.yaml", ""), byHand)
	assert.Empty(t, p.Failures)
	assert.Contains(t, everything(p), "no such folder")
}

func TestADiffHidesWhereASecretWasOrIs(t *testing.T) {
	before := files{"apps/a.yaml": config("a: x${password}\n  b: one")}
	after := files{"apps/a.yaml": config("a: plain\n  b: ${word}\n  c: y${password}")}
	assert.Equal(t, []string{
		"~ ConfigMap default/app", "    data.a: [secret] -> [secret]", `    data.b: "one" -> "red"`, "    data.c: (none) -> [secret]",
	}, diffOf(t, plan(t, before, after)))
}

func TestASecretIsHiddenWhereverItGoes(t *testing.T) {
	revision := func(n string) files {
		return files{
			"apps/named.yaml": named(`"cfg-${word}-${password:2:4}"`, "a: v"+n),
			"apps/keyed.yaml": config("key-${password}: v" + n + "\n  plain: v" + n),
			"apps/child.yaml": kustomization("child", "path: deep, postBuild: {substitute: {renamed: '${password}'}}"),
			"deep/a.yaml":     named("deep", "a: ${renamed}"+n),
		}
	}
	assert.ElementsMatch(t, []string{
		"~ ConfigMap default/app", "    data.key-[secret]: [secret] -> [secret]", `    data.plain: "v1" -> "v2"`,
		"~ ConfigMap default/cfg-red-[secret]", `    data.a: "v1" -> "v2"`,
		"~ ConfigMap default/deep", "    data.a: [secret] -> [secret]",
	}, diffOf(t, plan(t, revision("1"), revision("2"))))
	uses := build(t, revision("2")).SecretUses
	assert.Equal(t, []string{"ConfigMap default/cfg-red-[secret]"}, uses.Names)
	assert.Equal(t, []string{"${password:2:4}"}, uses.Expressions)
}

func TestAnObjectThatCannotBeBuiltHidesItsSecretNamespace(t *testing.T) {
	parent := kustomization("child", "path: deep, targetNamespace: 't-${password:0:4}', postBuild: {substituteFrom: [{kind: Secret, name: theirs}]}")
	built := build(t, files{"apps/child.yaml": parent, "deep/a.yaml": named("'c-${theirs}'", "a: b")})
	assert.Equal(t, []string{"ConfigMap [secret]/c-[secret] is named after a value that only the cluster has"}, built.Unchecked)
}

func TestAFoldersOwnSchemaDoesNotReachOtherFolders(t *testing.T) {
	const schema = `{"definitions": {"cart": {"x-kubernetes-group-version-kind": [{"group": "shop.io", "version": "v1", "kind": "Cart"}], "properties": {
		"items": {"type": "array", "items": {"type": "object"}, "x-kubernetes-patch-strategy": "merge", "x-kubernetes-patch-merge-key": "name"}}}}}`
	const cart = "{apiVersion: shop.io/v1, kind: Cart, metadata: {name: a}, items: [{name: %s}]}"
	plain := files{
		"apps/kustomization.yaml": "resources: [cart.yaml]\npatches: [{path: patch.yaml}]\n",
		"apps/cart.yaml":          fmt.Sprintf(cart, "old"), "apps/patch.yaml": fmt.Sprintf(cart, "new"),
	}
	merging := plain.with("apps/schema.json", schema, "apps/kustomization.yaml", plain["apps/kustomization.yaml"]+"openapi: {path: schema.json}\n")
	assert.Len(t, build(t, merging).Objects[0].Object["items"], 2)
	assert.Len(t, build(t, plain).Objects[0].Object["items"], 1)
}

func TestALiveKustomizationDoesNotShowWhatItsParentSubstituted(t *testing.T) {
	child := strings.Replace(kustomization("child", "path: deep, postBuild: {substitute: {pw: hunter2}}"),
		"  name: child", "  name: child\n  labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux}", 1)
	before := files{"apps/a.yaml": "a: [", "deep/a.yaml": config("a: b")}
	assert.Contains(t, everything(plan(t, before, before.with("deep/a.yaml", config("a: x-${pw}")), onCluster(parseAll(t, child)...))), "data.a: [secret] -> [secret]")
}

func TestCopiedLabelsDoNotMakeAnObjectPruned(t *testing.T) {
	const copied = `{apiVersion: v1, kind: Secret, data: {colour: Ymx1ZQ==}, metadata: {name: synced, namespace: flux,
  labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux}}}`
	revision := files{
		"apps/a.yaml": kustomization("child", "path: deep, postBuild: {substitute: {a: b}, substituteFrom: [{kind: Secret, name: synced, optional: true}]}"),
		"deep/a.yaml": config("a: ${colour:=red}"),
	}
	for inventory, want := range map[string]string{"": "blue", "{id: flux_synced__Secret, v: v1}": "red"} {
		cluster := onCluster(parseAll(t, copied+"\n---\n"+kustomization("apps", "path: apps")+"status: {inventory: {entries: ["+inventory+"]}}")...)
		assert.Equal(t, map[string]any{"a": want}, build(t, revision, cluster).Objects[1].Object["data"])
	}
}
