package diff

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const ours = `{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps, namespace: flux}, spec: {path: apps, prune: true,
  sourceRef: {kind: GitRepository, name: platform}, postBuild: {substituteFrom: [{kind: ConfigMap, name: values}, {kind: Secret, name: secrets}]}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: values, namespace: flux}, data: {account: "012345678901", account_json: '"012345678901"', count: "3", word: red}}
---
{apiVersion: v1, kind: Secret, metadata: {name: secrets, namespace: flux}, stringData: {password: sesame}}`

// build takes files as names and contents in turn.
func build(t *testing.T, confined bool, files ...string) Result {
	in := Input{Checkouts: map[string]string{"GitRepository flux/platform": t.TempDir()}, MultiTenancy: confined}
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(in.Checkouts["GitRepository flux/platform"], files[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(files[i+1]), 0o600))
	}
	for manifest := range strings.SplitSeq(ours, "---") {
		o, err := parse(manifest)
		require.NoError(t, err)
		in.Managed = append(in.Managed, o)
	}
	return new(Builder).Build(in)
}

func config(data string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app, namespace: default}\ndata:\n  " + data + "\n"
}

func child(namespace, source, path string) string {
	return "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata:\n  name: child\n  namespace: " + namespace +
		"\nspec: {path: " + path + ", sourceRef: {kind: GitRepository, namespace: flux, name: " + source + "}, postBuild: {substitute: {a: b}}}\n"
}

func TestPreChecks(t *testing.T) {
	const replicas = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  replicas: ${count}\n"
	for name, c := range map[string]struct {
		files []string
		want  string
	}{
		"a value":                  {[]string{"apps/a.yaml", config("a: ${word}")}, ""},
		"a default":                {[]string{"apps/a.yaml", config("a: ${other:=x}")}, ""},
		"an escape":                {[]string{"apps/a.yaml", config("a: echo $${HOME} $1")}, ""},
		"a number for a number":    {[]string{"apps/a.yaml", replicas}, ""},
		"a JSON variant":           {[]string{"apps/a.yaml", config("a: ${account_json}")}, ""},
		"a number within text":     {[]string{"apps/a.yaml", config("a: arn:${account}")}, ""},
		"an alias bomb":            {[]string{"apps/a.yaml", config("a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]")}, "apps/a.yaml: .*64 MiB"},
		"a syntax error":           {[]string{"apps/a.yaml", config("a: ${other} ${")}, `Flux cannot read a \$\{…\} in data.a`},
		"no value after a default": {[]string{"apps/a.yaml", config("a: ${first:=x} ${second}")}, `\$\{second\} has no value`},
		"no folder":                {[]string{"other/a.yaml", config("a: b")}, "^apps: Kustomization flux/apps: this revision has no such folder"},
		"no build":                 {[]string{"apps/kustomization.yaml", "resources: [gone.yaml]\n"}, "does not build.*gone.yaml"},
		"no value":                 {[]string{"apps/a.yaml", config("run: |\n    #!/bin/sh\n    echo ${HOME}")}, `^apps/a.yaml:7: \$\{HOME\} has no value.*\$\$`},
		"a retyped value":          {[]string{"apps/a.yaml", config(`a: "${account}"`)}, `^apps/a.yaml:5: .*\$\{account_json\}`},
		"a number for text":        {[]string{"apps/a.yaml", config("a: ${count}")}, `count_json`},
		"no nested folder":         {[]string{"apps/a.yaml", child("flux", "platform", "gone")}, "^gone: Kustomization flux/child"},
		"no value, further down":   {[]string{"apps/a.yaml", child("flux", "platform", "deep"), "deep/b.yaml", config("a: ${word}")}, `^deep/b.yaml:5: \$\{word\}`},
		"a child that is a cycle":  {[]string{"apps/a.yaml", child("flux", "platform", "apps")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			failures := build(t, false, c.files...).Failures
			if c.want == "" {
				assert.Empty(t, failures)
			} else if assert.Len(t, failures, 1) {
				assert.Regexp(t, c.want, failures[0])
			}
		})
	}
}

func TestAzuresMultiTenancy(t *testing.T) {
	files := []string{"apps/a.yaml", child("team", "platform", "team"), "team/b.yaml", config("a: b")}
	assert.Empty(t, build(t, false, files...).Failures)
	failures := build(t, true, files...).Failures
	require.Len(t, failures, 1)
	assert.Regexp(t, "^apps/a.yaml:4: Azure's multi-tenancy refuses Kustomization team/child", failures[0])
}

func TestANestedSourceIsNoted(t *testing.T) {
	assert.Equal(t, []string{"Kustomization flux/child reads GitRepository flux/other, which the run does not pin or cannot read"},
		build(t, false, "apps/a.yaml", child("flux", "other", "x")).Notes)
}

func TestADiffHidesWhereASecretWasOrIs(t *testing.T) {
	before := build(t, false, "apps/a.yaml", config("a: x${password}\n  b: one"), "apps/b.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: old}}")
	after := build(t, false, "apps/a.yaml", config("a: plain\n  b: ${word}\n  c: y${password}"))
	assert.Equal(t, []string{
		"~ ConfigMap default/app", "    data.a: [secret] -> [secret]", `    data.b: "one" -> "red"`, "    data.c: (none) -> [secret]",
	}, after.Since(before, unmasked))
}

func unmasked(text string) string { return text }

func TestASecretIsHiddenWhereverItGoes(t *testing.T) {
	passesOn := strings.Replace(child("flux", "platform", "deep"), "{a: b}", "{renamed: '${password}'}", 1)
	files := func(n string) []string {
		return []string{
			"apps/named.yaml", strings.Replace(config("a: v"+n), "name: app", `name: "cfg-${word}-${password:2:4}"`, 1),
			"apps/keyed.yaml", config("key-${password}: v" + n + "\n  plain: v" + n),
			"apps/child.yaml", passesOn, "deep/a.yaml", strings.Replace(config("a: ${renamed}"+n), "name: app", "name: deep", 1),
		}
	}
	before, after := build(t, false, files("1")...), build(t, false, files("2")...)
	assert.ElementsMatch(t, []string{
		"~ ConfigMap default/app", "    data.key-[secret]: [secret] -> [secret]", `    data.plain: "v1" -> "v2"`,
		"~ ConfigMap default/cfg-red-[secret]", `    data.a: "v1" -> "v2"`,
		"~ ConfigMap default/deep", "    data.a: [secret] -> [secret]",
	}, after.Since(before, unmasked))
	assert.Empty(t, after.DeletionsSince(before))
	assert.Equal(t, []string{"ConfigMap default/cfg-red-[secret]"}, after.SecretUses.Names)
	assert.Equal(t, []string{"same"}, EvaluateExpressions(after.SecretUses.Expressions, map[string]string{"password": "sesame"}))
}

func TestDeletionsOfAClusterThatCannotBeRead(t *testing.T) {
	const spared = "{apiVersion: v1, kind: Namespace, metadata: {name: kept, annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}}"
	before := build(t, false, "apps/a.yaml", config("a: b"), "apps/kept.yaml", spared,
		"apps/child.yaml", strings.Replace(child("flux", "platform", "deep"), "spec: {", "spec: {prune: true, ", 1),
		"deep/a.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: data}}",
		"deep/b.yaml", "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: data}}")
	// The ConfigMap no longer builds, which does not make it a deletion.
	assert.Equal(t, []Deletion{
		{Kind: "Kustomization", Namespace: "flux", Name: "child", DisplayName: "Kustomization flux/child"},
		{Kind: "Namespace", Name: "data", DisplayName: "Namespace data", DeletesClaims: true},
		{Kind: "StatefulSet", Namespace: "data", Name: "db", DisplayName: "StatefulSet data/db"},
	}, build(t, false, "apps/a.yaml", config("a: ${account}")).DeletionsSince(before))
}

func TestARemoteBaseIsNotFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was fetched") }))
	defer server.Close()
	result := build(t, false, "apps/kustomization.yaml", "resources: [../base]", "base/kustomization.yaml", "resources: ['"+server.URL+"/acme/base.git//x?ref=main']")
	assert.Empty(t, result.Failures)
	assert.Equal(t, []string{"Kustomization flux/apps has a remote base, which the run does not pin or fetch"}, result.Notes)
}

func TestAProtectedDeletionIsNotOverlooked(t *testing.T) {
	const shop = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"
	nested := func(name, settings string) string {
		return strings.NewReplacer("name: child", "name: "+name, "postBuild: {substitute: {a: b}}", settings).Replace(child("flux", "platform", name))
	}
	const open = "prune: true, postBuild: {substituteFrom: [{kind: ConfigMap, name: theirs}]}"
	before := build(t, false, "apps/a.yaml", nested("a", "prune: true"), "a/shop.yaml", shop)
	for name, c := range map[string]struct {
		files []string
		want  []string
	}{
		"pruning is turned off with it": {[]string{"apps/a.yaml", nested("a", "prune: false"), "a/c.yaml", config("a: b")}, []string{"- Namespace shop"}},
		"another has an unknown name":   {[]string{"apps/a.yaml", nested("a", open), "a/t.yaml", strings.Replace(shop, "shop", "'${tenant}'", 1)}, []string{"- Namespace shop"}},
		"it moves": {
			[]string{"apps/a.yaml", nested("a", "prune: true"), "a/c.yaml", config("a: b"), "apps/b.yaml", nested("b", "prune: true"), "b/shop.yaml", shop},
			[]string{"- Namespace shop (unless Kustomization flux/b applies it first)"},
		},
		"it moves to what goes first": {
			[]string{"apps/a.yaml", nested("a", "prune: true, dependsOn: [{name: b}]"), "a/c.yaml", config("a: b"), "apps/b.yaml", nested("b", "prune: true"), "b/shop.yaml", shop}, nil,
		},
		"it moves to the parent that deletes its owner": {[]string{"apps/shop.yaml", shop}, []string{"- Kustomization flux/a"}},
	} {
		var lines []string
		for _, d := range build(t, false, c.files...).DeletionsSince(before) {
			lines = append(lines, d.String())
		}
		assert.Equal(t, c.want, lines, name)
	}
}

func TestAnObjectThatCannotBeBuiltHidesItsSecretNamespace(t *testing.T) {
	parent := strings.Replace(child("flux", "platform", "deep"), "postBuild: {substitute: {a: b}}", "targetNamespace: 't-${password:0:4}', postBuild: {substituteFrom: [{kind: Secret, name: theirs}]}", 1)
	result := build(t, false, "apps/child.yaml", parent, "deep/a.yaml", strings.Replace(config("a: b"), "name: app", "name: 'c-${theirs}'", 1))
	assert.Equal(t, []string{"ConfigMap [secret]/c-[secret] is named after a value that only the cluster has"}, result.Notes)
}
