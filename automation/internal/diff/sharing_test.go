package diff_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/kustomize"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/predict"
)

// One builder serves all clusters, and shares what it can between them. These tests compare that with Flux's own library,
// and with builders that share nothing.

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// expressions are texts that Flux accepts if a and b are set.
var expressions = []string{
	"plain", "^x$", "$a", "$$", "$$a", "x$$$$y", "$${a}", "$$${a}", `\$a`, `\\`, "x-${a}", "x-${b}", "x-${a}${b}", "x${#a}", "x-${a^^}", "x-${a:0:1}",
	"x-${c:-none}", "x-${c:=${b}}", "x-${a/e/${b}}", "x-${c:-a long default that the encoder has to fold because it does not fit on one line ${b}}",
}

const (
	widget = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w, namespace: default}\nspec: {config: {name: m0}, parts: [{name: a}]}\n"
	// mergingSchema makes a patch merge a Widget's parts, where it would replace them.
	mergingSchema = `{"definitions": {"Widget": {"x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Widget"}],
  "properties": {"spec": {"properties": {"parts": {"type": "array", "x-kubernetes-patch-merge-key": "name", "x-kubernetes-patch-strategy": "merge"}}}}}}}`
	// referringCRD makes a Widget's config follow the name of its ConfigMap.
	referringCRD = `{"example.com/v1.Widget": {"Schema": {"properties": {"apiVersion": {}, "kind": {}, "metadata": {}, "spec": {"$ref": "example.com/v1.Spec"}}}},
  "example.com/v1.Spec": {"Schema": {"properties": {"config": {"x-kubernetes-object-ref-api-version": "v1", "x-kubernetes-object-ref-kind": "ConfigMap"}}}}}`
	pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: default}\nspec: {containers: [{name: a, image: 'web:1'}]}\n"

	patchesOfLists = `patches:
  - patch: '{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: default}, spec: {parts: [{name: b}]}}'
  - patch: '{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: default}, spec: {containers: [{name: b, image: other}]}}'
`
)

var overlays = []string{
	"", patchesOfLists, patchesOfLists + "openapi: {path: ../schema.json}\n", "namePrefix: x-\n", "namePrefix: x-\ncrds: [../crd.json]\n",
	"images: [{name: web, newTag: '2'}]\n", "commonAnnotations: {site: 'x-${a}'}\n", "configMapGenerator: [{name: g, namespace: default, literals: ['k=x-${b}']}]\n",
}

// randomRevision has a base of ConfigMaps with some of the texts, and the folders o0, o1 and so on, which are overlays of it.
func randomRevision(random *rand.Rand, texts []string) files {
	documents := []string{widget, pod}
	for n := range 6 {
		document := named(fmt.Sprint("m", n), fmt.Sprintf("k: '%s'", pick(random, texts...)))
		if random.IntN(6) == 0 {
			document = strings.Replace(document, "default}", "default, labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}}", 1)
		}
		documents = append(documents, document)
	}
	// The same characters are a number in one revision, and a string in another.
	documents = append(documents, "apiVersion: example.com/v1\nkind: Gadget\nmetadata: {name: g}\nspec: {size: "+pick(random, "1", `"1"`, "!!str 1")+"}\n")
	revision := files{
		"base/all.yaml": strings.Join(documents, "---\n"), "base/kustomization.yaml": "resources: [all.yaml]\n",
		"schema.json": mergingSchema, "crd.json": referringCRD,
	}
	for n, overlay := range overlays {
		revision[fmt.Sprintf("o%d/kustomization.yaml", n)] = "resources: [../base]\n" + overlay
	}
	return revision
}

func specOf(in *diff.Input) map[string]any { return in.Managed[0].Object["spec"].(map[string]any) }

// randomCluster chooses an overlay and values. Some of its clusters have no values at all.
func randomCluster(random *rand.Rand) option {
	path := fmt.Sprint("o", random.IntN(len(overlays)))
	values := map[string]any{"a": pick(random, "red", "green", "re"), "b": pick(random, "d", "", "blue")}
	if random.IntN(2) == 0 {
		values["c"] = pick(random, "", "set")
	}
	hasValues := random.IntN(8) > 0
	return func(in *diff.Input) {
		specOf(in)["path"] = path
		delete(specOf(in), "postBuild")
		if hasValues {
			specOf(in)["postBuild"] = map[string]any{"substitute": values}
		}
	}
}

// fluxBuild returns the objects that kustomize-controller's calls of Flux's library give.
func fluxBuild(t *testing.T, revision files, k *object.Manifest) []map[string]any {
	root := revision.write(t)
	dir := filepath.Join(root, object.KustomizationSpecOf(k).Path)
	_, err := kustomize.NewGenerator(root, *k).WriteFile(dir)
	require.NoError(t, err)
	resources, err := kustomize.SecureBuild(root, dir, false)
	require.NoError(t, err)
	var objects []map[string]any
	for _, r := range resources.Resources() {
		_, err := kustomize.SubstituteVariables(t.Context(), nil, *k, r, kustomize.SubstituteWithDryRun(true), kustomize.SubstituteWithStrict(true))
		require.NoError(t, err)
		objects = append(objects, parseAll(t, r.MustYaml())[0].Object)
	}
	return objects
}

func objectsOf(built diff.Result) []map[string]any {
	var objects []map[string]any
	for _, b := range built.Objects {
		objects = append(objects, b.DeepCopy().Object)
	}
	return objects
}

func TestASharedBuilderGivesWhatFluxsLibraryDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	builder := diff.Builder{Sources: newStore(t)}
	for n := range 2 * len(overlays) { // Flux loads Kubernetes' schema for each build, which is slow
		revision := randomRevision(random, expressions)
		in := inputOf(t, revision, randomCluster(random))
		specOf(&in)["path"] = fmt.Sprint("o", n%len(overlays))
		built, err := builder.Build(t.Context(), in)
		require.NoError(t, err)
		require.Empty(t, built.Failures)
		require.Equal(t, fluxBuild(t, revision, in.Managed[0]), objectsOf(built), "%v\n%s", specOf(&in), revision["base/all.yaml"])
	}
}

func TestEveryExpressionIsFilledInAsByFluxsLibrary(t *testing.T) {
	revision := files{}
	for n, expression := range expressions {
		revision[fmt.Sprintf("apps/m%02d.yaml", n)] = named(fmt.Sprint("m", n), fmt.Sprintf("k: '%s'", expression))
	}
	builder := diff.Builder{Sources: newStore(t)}
	for _, values := range []map[string]any{{"a": "red", "b": "d"}, {"a": "red", "b": "e"}, {"a": "green", "b": "d"}, {"a": "red", "b": "d", "c": "set"}} {
		in := inputOf(t, revision)
		specOf(&in)["postBuild"] = map[string]any{"substitute": values}
		built, err := builder.Build(t.Context(), in)
		require.NoError(t, err)
		assert.Equal(t, fluxBuild(t, revision, in.Managed[0]), objectsOf(built), values)
	}
}

// randomTrouble makes the value b a secret or unknown, or makes the Kustomization treat its objects differently.
func randomTrouble(random *rand.Rand) option {
	from := func(kind, name string, optional bool) option {
		return func(in *diff.Input) {
			in.Managed[2].Object["stringData"] = map[string]any{"b": "d"} // also one of its plain values
			source := map[string]any{"kind": kind, "name": name, "optional": optional}
			specOf(in)["postBuild"] = map[string]any{"substitute": map[string]any{"a": "red"}, "substituteFrom": []any{source}}
			in.Cluster = objectList{}
		}
	}
	return pick(random,
		func(*diff.Input) {}, from("Secret", "secrets", false), from("ConfigMap", "absent", true), from("ConfigMap", "absent", false), decrypting,
		func(in *diff.Input) { in.Lenient = true },
		func(in *diff.Input) { in.Managed[0].SetName("renamed") },
		func(in *diff.Input) {
			specOf(in)["commonMetadata"] = map[string]any{"labels": map[string]any{"team": "a"}}
		},
	)
}

func TestSharingChangesNoPlanAndNoOtherClustersObjects(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	const encrypted = "apiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: default}\n" +
		"stringData: {k: 'ENC[AES256_GCM,data:a,iv:b,tag:c,type:str]'}\nsops: {mac: x}\n"
	var revisions []diff.Input
	for n := range 3 {
		revision := randomRevision(random, append([]string{"x-${unset}", "x-${b}"}, expressions[9:]...))
		revision["base/all.yaml"] += strings.Repeat("---\n"+encrypted, n%2)
		delete(revision, "schema.json") // slow, and tested above
		revision["o2/kustomization.yaml"] = revision["o0/kustomization.yaml"]
		revisions = append(revisions, inputOf(t, revision))
	}
	store := newStore(t)
	shared := &diff.Builder{Sources: store}
	var results []diff.Result
	var copies [][]map[string]any
	changes := 0
	for range 60 {
		cluster := randomCluster(random)
		var together, apart []diff.Result
		for range 2 {
			in := pick(random, revisions...)
			in.Managed = parseAll(t, ours)
			cluster(&in)
			randomTrouble(random)(&in)
			built, err := shared.Build(t.Context(), in)
			require.NoError(t, err)
			alone, err := (&diff.Builder{Sources: store}).Build(t.Context(), in)
			require.NoError(t, err)
			require.Equal(t, objectsOf(alone), objectsOf(built))
			require.Equal(t, alone.Failures, built.Failures)
			for i, b := range built.Objects {
				require.Equal(t, alone.Objects[i].Masks, b.Masks)
			}
			together, apart = append(together, built), append(apart, alone)
			results, copies = append(results, built), append(copies, objectsOf(built))
		}
		got, err := predict.Predict(t.Context(), predict.Input{Built: together[0], Earlier: together[1:]})
		require.NoError(t, err)
		want, err := predict.Predict(t.Context(), predict.Input{Built: apart[0], Earlier: apart[1:]})
		require.NoError(t, err)
		require.Equal(t, everything(want), everything(got))
		changes += len(got.Changes)
	}
	assert.Greater(t, changes, 60)
	for i, built := range results {
		require.Equal(t, copies[i], objectsOf(built))
	}
}

func TestClustersShareTheManifestsThatAreTheSameAndHoldNoSecret(t *testing.T) {
	revision := files{
		"apps/a.yaml": named("constant", "k: '^x$'"), "apps/b.yaml": named("common", "k: x${count}"),
		"apps/c.yaml": named("own", "k: ${word}"), "apps/d.yaml": named("secret", "k: ${password}"),
	}
	builder := diff.Builder{Sources: newStore(t)}
	first, err := builder.Build(t.Context(), inputOf(t, revision))
	require.NoError(t, err)
	second, err := builder.Build(t.Context(), inputOf(t, revision.with("README", "another revision"), func(in *diff.Input) {
		in.Managed[1].Object["data"].(map[string]any)["word"] = "blue"
	}))
	require.NoError(t, err)
	var names []string
	for _, b := range first.Objects {
		if slices.ContainsFunc(second.Objects, func(other object.Built) bool { return other.Manifest == b.Manifest }) {
			names = append(names, b.GetName())
		}
	}
	assert.ElementsMatch(t, []string{"constant", "common"}, names)
}

func TestAFailuresLineIsLookedUpOnceForAllClusters(t *testing.T) {
	revision := files{
		"apps/kustomization.yaml": "resources: [app.yaml]\npatches: [{path: ../patch.yaml}]\n",
		"apps/app.yaml":           config("own: ${first}"), "patch.yaml": config("patched: ${second}"),
	}
	builder := diff.Builder{Sources: newStore(t)}
	in := inputOf(t, revision)
	first, err := builder.Build(t.Context(), in)
	require.NoError(t, err)
	require.Len(t, first.Failures, 2)
	assert.Contains(t, first.Failures[0].Text, "apps/app.yaml:5")
	assert.Contains(t, first.Failures[1].Text, "patch.yaml:5")

	artifact, err := first.Sources.Artifact(t.Context(), object.Ref{Kind: "GitRepository", Namespace: "flux", Name: "platform"})
	require.NoError(t, err)
	require.NoError(t, os.Remove(filepath.Join(artifact.Dir, "apps", "app.yaml")))
	require.NoError(t, os.Remove(filepath.Join(artifact.Dir, "patch.yaml")))
	second, err := builder.Build(t.Context(), in)
	require.NoError(t, err)
	assert.Equal(t, first.Failures, second.Failures)
}

func TestAnObjectThatJSONCannotHoldFailsTheBuild(t *testing.T) {
	built := build(t, files{"apps/app.yaml": config("limit: .inf")})
	require.Len(t, built.Failures, 1)
	assert.Contains(t, built.Failures[0].Text, "ConfigMap app")
}
