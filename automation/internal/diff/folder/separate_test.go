package folder

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/kustomize"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

func writeArtifact(t *testing.T, contents map[string]string) Folder {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for name, content := range contents {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
	}
	return Folder{Root: root, Path: "apps"}
}

func plainKustomization() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{}}}
}

// textsOf returns what a builder makes of a folder.
func textsOf(t *testing.T, b *Builder, f Folder) (texts []string) {
	manifests, err := b.Build(f, plainKustomization())
	require.NoError(t, err)
	for _, manifest := range manifests {
		texts = append(texts, manifest.YAML)
	}
	return texts
}

// builtByFlux returns the texts that Flux's own library makes of a folder, into which it writes a kustomization file.
func builtByFlux(f Folder, kustomization *unstructured.Unstructured) (texts []string, err error) {
	if _, err := kustomize.NewGenerator(f.Root, *kustomization).WriteFile(f.dir()); err != nil {
		return nil, err
	}
	resources, err := kustomize.SecureBuild(f.Root, f.dir(), false)
	if err != nil {
		return nil, err
	}
	for _, r := range resources.Resources() {
		texts = append(texts, r.MustYaml())
	}
	return texts, nil
}

// requireSameManifest requires the same text if Flux may substitute in it, and otherwise the same data.
func requireSameManifest(t *testing.T, want, got, message string) {
	t.Helper()
	if strings.Contains(want, "$") {
		require.Equal(t, want, got, message)
		return
	}
	wanted, err := object.Parse(want)
	require.NoError(t, err, message)
	parsed, err := object.Parse(got)
	require.NoError(t, err, message)
	require.Equal(t, wanted, parsed, message)
}

// countPieces returns how many pieces a builder has built without patches.
func countPieces(b *Builder) (count int) {
	for _, past := range b.runs.byKey {
		if past.reads == nil {
			count++
		}
	}
	return count
}

// manyDocuments returns two files whose Pods refer to the ConfigMaps in the other, written in several ways.
func manyDocuments() map[string]string {
	random := rand.New(rand.NewPCG(1, 2))
	separators := []string{"---\n", "---\n", "--- # a comment\n", "---\n---\n", "---\n# only a comment\n---\n", "\n---\r\n"}
	var configs, pods strings.Builder
	for n := range 90 {
		fmt.Fprintf(&configs, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d}\ndata:\n  a: &a x\n  b: *a\n  text: |+\n    line\n\n%s", n, separators[random.IntN(len(separators))])
		fmt.Fprintf(&pods, "{apiVersion: v1, kind: Pod, metadata: {name: p%d}, spec: {containers: [{name: a, image: web, envFrom: [{configMapRef: {name: c%d}}]}]}}\n---\n", n, random.IntN(90))
	}
	return map[string]string{"apps/configs.yaml": configs.String(), "apps/pods.yaml": pods.String()}
}

func TestALargeFolderBuildsAsItDoesForFlux(t *testing.T) {
	const listed = "resources: [pods.yaml, configs.yaml]\n"
	for name, c := range map[string]struct {
		path, addition string
		isSeparate     bool
	}{
		"no kustomization file": {"apps/empty.yaml", "# nothing\n", true},
		"images and labels":     {"apps/kustomization.yaml", listed + "images: [{name: web, newTag: v2}]\nlabels: [{pairs: {a: b}}]\nbuildMetadata: [originAnnotations]", true},
		"commonLabels":          {"apps/kustomization.yaml", listed + "labels: [{pairs: {a: b}}]\ncommonLabels: {a: c}", true},
		"a List":                {"apps/pods.yaml", "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: listed}}]}\n---\n" + strings.ReplaceAll(manyDocuments()["apps/pods.yaml"], "name: p", "name: q"), true},
		"a plain base":          {"apps/base/kustomization.yaml", "resources: [more.txt]", true},
		"a prefix":              {"apps/kustomization.yaml", listed + "namePrefix: my-", false},
		"an order":              {"apps/kustomization.yaml", listed + "sortOptions: {order: legacy}", false},
		"a base":                {"apps/base/kustomization.yaml", "configMapGenerator: [{name: more}]", false},
		"an earlier name": {"apps/renamed.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: new, annotations: {internal.config.kubernetes.io/previousNames: c1, " +
			"internal.config.kubernetes.io/previousKinds: ConfigMap, internal.config.kubernetes.io/previousNamespaces: default}}}", false},
	} {
		contents := manyDocuments()
		contents["apps/base/more.txt"] = "{apiVersion: v1, kind: Secret, metadata: {name: more}}"
		contents[c.path] += c.addition
		if name == "a List" {
			contents["apps/more.yaml"] = strings.ReplaceAll(manyDocuments()["apps/pods.yaml"], "name: p", "name: r")
		}
		f, b := writeArtifact(t, contents), NewBuilder()
		got := textsOf(t, b, f)
		assert.Equal(t, c.isSeparate, countPieces(b) > 0, name)

		want, err := builtByFlux(f, plainKustomization())
		require.NoError(t, err)
		require.Len(t, got, len(want), name)
		for i := range want {
			requireSameManifest(t, want[i], got[i], name)
		}
	}
}

func TestEachPieceGetsItsOwnManifests(t *testing.T) {
	configMap := func(name string) string { return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}" }
	// In each folder, one file has a manifest too many and another one too few.
	for _, empty := range []string{"{}", "# nothing", "# ничего"} {
		contents := map[string]string{
			"apps/a.yaml": "{apiVersion: v1, kind: List, items: [" + configMap("a1") + ", " + configMap("a2") + "]}",
			"apps/b.yaml": configMap("b"),
			"apps/c.yaml": empty,
			"apps/d.yaml": configMap("d"),
		}
		b := NewBuilder()
		all := textsOf(t, b, writeArtifact(t, contents))
		require.Len(t, all, 4)
		delete(contents, "apps/a.yaml")
		delete(contents, "apps/d.yaml")
		assert.Equal(t, all[2:3], textsOf(t, b, writeArtifact(t, contents)), empty)
	}
}

func TestADuplicateInAnotherBatchFailsTheBuild(t *testing.T) {
	contents := manyDocuments()
	contents["apps/pods.yaml"] += "{apiVersion: v1, kind: ConfigMap, metadata: {name: c0, namespace: default}}"
	_, err := NewBuilder().Build(writeArtifact(t, contents), plainKustomization())
	assert.ErrorContains(t, err, "already registered id: ConfigMap.v1.[noGrp]/c0")
}

func TestAnotherRevisionBuildsOnlyTheDocumentsThatChange(t *testing.T) {
	contents, b := manyDocuments(), NewBuilder()
	before := textsOf(t, b, writeArtifact(t, contents))
	built := countPieces(b)
	contents["apps/configs.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: first}}\n---\n" + contents["apps/configs.yaml"]
	after := textsOf(t, b, writeArtifact(t, contents))
	assert.Equal(t, before, after[1:])
	assert.Equal(t, built+1, countPieces(b))
}

func TestARunIsReusedOnlyIfEverythingThatItReadIsTheSame(t *testing.T) {
	contents := map[string]string{
		"apps/kustomization.yaml": "resources: [../base]",
		"base/kustomization.yaml": "configMapGenerator: [{name: app, files: [settings]}]",
		"base/settings":           "one",
	}
	b := NewBuilder()
	buildWith := func(path, content string) ([]Manifest, error) {
		changed := maps.Clone(contents)
		changed[path] = content
		return b.Build(writeArtifact(t, changed), plainKustomization())
	}
	first, err := buildWith("README.md", "one")
	require.NoError(t, err)
	second, err := buildWith("README.md", "two")
	require.NoError(t, err)
	assert.Same(t, &first[0], &second[0])

	_, err = buildWith("base/kustomization.yml", "resources: []")
	assert.ErrorContains(t, err, "multiple kustomization files", "a file that was missing counts too")
	edited, err := buildWith("base/settings", "two")
	require.NoError(t, err)
	assert.Contains(t, edited[0].YAML, `"settings":"two"`)
}

func TestASecondKustomizationFileFailsAFolderThatWasBuiltBefore(t *testing.T) {
	contents, b := map[string]string{"apps/kustomization.yaml": "resources: [a.yaml]", "apps/a.yaml": oneConfigMap}, NewBuilder()
	requireBuildsAsForFlux(t, b, contents)
	contents["apps/kustomization.yml"] = "resources: [a.yaml]"
	_, err := b.Build(writeArtifact(t, contents), plainKustomization())
	assert.ErrorContains(t, err, "multiple kustomization files")
}

func TestAKustomizationFileThatListsItselfIsBuiltAsFluxWritesIt(t *testing.T) {
	contents := manyDocuments()
	contents["apps/kustomization.yaml"] = "metadata: {name: itself}\nresources: [configs.yaml, pods.yaml, kustomization.yaml]"
	requireBuildsAsForFlux(t, NewBuilder(), contents)
}
