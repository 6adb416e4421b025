package folder

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

const oneConfigMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: one}}"

func TestAFolderIsListedAsFluxListsIt(t *testing.T) {
	contents := map[string]string{}
	for _, name := range []string{
		"b.yaml", "a.yml", "B.yaml", "a/z.yaml", "a-b.yaml", ".hidden.yaml", ".git/x.yaml", "upper.YAML", "data.json", "README.md", "dir.yaml/x.yaml",
		"base/kustomization.yaml", "base/x.yaml", "deep/er/Kustomization", "deep/er/x.yaml", "deep/x.yaml", "odd/kustomization.yml/x.yaml",
	} {
		contents["apps/"+name] = oneConfigMap
	}
	contents["bases/one/kustomization.yaml"] = ""
	contents["empty/README.md"] = ""
	root := writeArtifact(t, contents).Root
	for spec, isSupported := range map[string]bool{
		`{}`: true,
		`{images: [{name: a, newTag: "1"}], patches: [{patch: "a: b\n", target: {kind: Pod}}], namePrefix: a-, buildMetadata: [originAnnotations]}`: true,
		`{targetNamespace: a}`:                                false,
		`{components: [base], ignoreMissingComponents: true}`: false,
	} {
		kustomization, err := object.Parse("{kind: Kustomization, spec: " + spec + "}")
		require.NoError(t, err)
		for _, path := range []string{"apps", "./apps/", "/", "bases", "empty"} {
			f := Folder{Root: root, Path: path}
			got, err := generateUnparsed(f, kustomization)
			if !isSupported {
				assert.ErrorIs(t, err, errNoShortcut, spec)
				continue
			}
			require.NoError(t, err)
			want, err := generate(root, f.dir(), kustomization)
			require.NoError(t, err)
			assert.Equal(t, want.path, got.path)
			assert.Equal(t, string(want.text), string(got.text), "%s in %s", spec, path)
		}
	}
}

func TestAFileThatFluxCannotParseFailsWithItsError(t *testing.T) {
	for _, text := range []string{"a: [", "replicas: 1", "- a", "text", "{}\n--- text\n", "{apiVersion: v1, kind: PodList, items: 1}", "\t"} {
		f := writeArtifact(t, map[string]string{"apps/a.yaml": oneConfigMap, "apps/b.yaml": text})
		_, got := NewBuilder().Build(f, plainKustomization())
		_, want := builtByFlux(f, plainKustomization())
		require.Error(t, want, text)
		assert.ErrorContains(t, got, want.Error(), text)
	}
}
