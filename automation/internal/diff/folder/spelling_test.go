package folder

import (
	"encoding/binary"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func configMapNamed(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}"
}

// inUTF16 encodes a text as Windows PowerShell writes it to a file.
func inUTF16(text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		encoded = binary.LittleEndian.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

// requireBuildsAsForFlux requires the same manifests in the same order, or the same error.
func requireBuildsAsForFlux(t *testing.T, b *Builder, contents map[string]string) {
	t.Helper()
	f := writeArtifact(t, contents)
	got, gotErr := b.Build(f, plainKustomization())
	want, wantErr := builtByFlux(f, plainKustomization())
	if wantErr != nil {
		require.ErrorContains(t, gotErr, wantErr.Error())
		return
	}
	require.NoError(t, gotErr)
	require.Len(t, got, len(want))
	for i := range want {
		requireSameManifest(t, want[i], got[i].YAML, "")
	}
}

func TestAListKeepsItsOrderHoweverItsKindIsSpelt(t *testing.T) {
	for _, kind := range []string{
		"kind: !!str List", "kind: >-\n  List", "kind: # comment\n  List", `kind: "\x4cist"`, "kind: my-List", "a: &a List\nkind: *a", "<<: {kind: List}",
	} {
		t.Run(kind, func(t *testing.T) {
			list := "apiVersion: v1\n" + kind + "\nitems: [" + configMapNamed("a") + ", " + configMapNamed("b") + "]"
			requireBuildsAsForFlux(t, NewBuilder(), map[string]string{"apps/all.yaml": list + "\n---\n" + configMapNamed("c")})
		})
	}
}

func TestTheItemsOfAListInUTF16StayWithTheirFile(t *testing.T) {
	list := "{apiVersion: v1, kind: List, items: [" + configMapNamed("a") + ", " + configMapNamed("b") + "]}"
	contents, b := map[string]string{"apps/a.yaml": inUTF16(list), "apps/b.yaml": "{}"}, NewBuilder()
	requireBuildsAsForFlux(t, b, contents)
	delete(contents, "apps/b.yaml")
	requireBuildsAsForFlux(t, b, contents)
}

func TestALocalConfigIsADuplicateHoweverItIsSpelt(t *testing.T) {
	annotated := func(key string) string { return configMapNamed("a, annotations: {" + key + ": 'true'}") }
	for name, text := range map[string]string{
		"plain":   annotated("config.kubernetes.io/local-config"),
		"escaped": annotated(`"config.kubernetes.io\u002flocal-config"`),
		"UTF-16":  inUTF16(annotated("config.kubernetes.io/local-config")),
	} {
		t.Run(name, func(t *testing.T) {
			contents, b := map[string]string{"apps/a.yaml": configMapNamed("a")}, NewBuilder()
			requireBuildsAsForFlux(t, b, contents)
			contents["apps/b.yaml"] = text
			requireBuildsAsForFlux(t, b, contents)
		})
	}
}

func TestAPatchRenamesReferencesHoweverItsAnnotationIsSpelt(t *testing.T) {
	const previous = `"internal.config.kubernetes.io\x2fprevious`
	requireBuildsAsForFlux(t, NewBuilder(), map[string]string{
		"apps/kustomization.yaml": "resources: [config.yaml, pod.yaml]\npatches: [{path: patch.yaml}]",
		"apps/config.yaml":        configMapNamed("first"),
		"apps/pod.yaml":           "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {volumes: [{name: a, configMap: {name: older}}]}}",
		"apps/patch.yaml": configMapNamed("first, annotations: {" + previous + `Names": "first,older", ` +
			previous + `Kinds": "ConfigMap,ConfigMap", ` + previous + `Namespaces": "default,default"}`),
	})
}

func TestEscapesAndTheWordListKeepTheShortcut(t *testing.T) {
	b := NewBuilder()
	text := configMapNamed("a") + "\n---\n" + configMapNamed(`b, annotations: {listKind: PodList, text: "\u003c"}`)
	requireBuildsAsForFlux(t, b, map[string]string{"apps/all.yaml": text})
	assert.Equal(t, 2, countPieces(b))
}
