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
		isBatched      bool
	}{
		"no kustomization file": {"apps/empty.yaml", "# nothing\n", true},
		"images and labels":     {"apps/kustomization.yaml", listed + "images: [{name: web, newTag: v2}]\nlabels: [{pairs: {a: b}}]\nbuildMetadata: [originAnnotations]", true},
		"a List":                {"apps/pods.yaml", "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: listed}}]}\n---\n" + strings.ReplaceAll(manyDocuments()["apps/pods.yaml"], "name: p", "name: q"), true},
		"a prefix":              {"apps/kustomization.yaml", listed + "namePrefix: my-", false},
		"an order":              {"apps/kustomization.yaml", listed + "sortOptions: {order: legacy}", false},
		"a base":                {"apps/base/kustomization.yaml", "configMapGenerator: [{name: more}]", false},
		"an earlier name": {"apps/renamed.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: new, annotations: {internal.config.kubernetes.io/previousNames: c1, " +
			"internal.config.kubernetes.io/previousKinds: ConfigMap, internal.config.kubernetes.io/previousNamespaces: default}}}", false},
	} {
		contents := manyDocuments()
		contents[c.path] += c.addition
		if name == "a List" {
			contents["apps/more.yaml"] = strings.ReplaceAll(manyDocuments()["apps/pods.yaml"], "name: p", "name: r")
		}
		f, b := writeArtifact(t, contents), NewBuilder()
		got := textsOf(t, b, f)
		assert.Equal(t, c.isBatched, len(b.runs.byKey) > 1, name)

		_, err := kustomize.NewGenerator(f.Root, *plainKustomization()).WriteFile(f.dir())
		require.NoError(t, err)
		resources, err := kustomize.SecureBuild(f.Root, f.dir(), false)
		require.NoError(t, err)
		var want []string
		for _, r := range resources.Resources() {
			want = append(want, r.MustYaml())
		}
		assert.Equal(t, want, got, name)
	}
}

func TestADuplicateInAnotherBatchFailsTheBuild(t *testing.T) {
	contents := manyDocuments()
	contents["apps/pods.yaml"] += "{apiVersion: v1, kind: ConfigMap, metadata: {name: c0, namespace: default}}"
	_, err := NewBuilder().Build(writeArtifact(t, contents), plainKustomization())
	assert.ErrorContains(t, err, "already registered id: ConfigMap.v1.[noGrp]/c0")
}

func TestAnotherRevisionRunsOnlyTheBatchesThatChange(t *testing.T) {
	contents, b := manyDocuments(), NewBuilder()
	before := textsOf(t, b, writeArtifact(t, contents))
	runs := len(b.runs.byKey)
	contents["apps/configs.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: first}}\n---\n" + contents["apps/configs.yaml"]
	after := textsOf(t, b, writeArtifact(t, contents))
	assert.Equal(t, before, after[1:])
	assert.Equal(t, runs+1, len(b.runs.byKey))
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
	assert.Contains(t, edited[0].YAML, "settings: two")
}
