package folder

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const overlaidDocuments = `apiVersion: v1
kind: ServiceAccount
metadata: {name: robot, namespace: a}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: binding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: robot}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: config, namespace: a}, data: {count: "1"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: config, namespace: b}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {selector: {matchLabels: {k: u}}, template: {spec: {containers: [{name: a, image: "${x}"}]}}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "\x65scaped"}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: a}, spec: {containers: [{name: a, image: x, envFrom: [{configMapRef: {name: config}}]}]}}`

func TestAnOverlayBuildsAsItDoesAsAWhole(t *testing.T) {
	const config = `{apiVersion: v1, kind: ConfigMap, metadata: {name: config, namespace: a}, `
	patches := []string{
		`{patch: '` + config + `data: {count: 2}}'}`,
		`{patch: '{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: a}, spec: {containers: [{name: b, image: z}]}}'}`,
		`{patch: '{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: a, labels: {k: v}}}'}`,
		`{path: ../patch.yaml}`,
		`{patch: '` + config + `$patch: delete}'}`,
		`{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: escaped}, data: {k: v}}'}`,
		`{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: absent}}'}`,
		`{target: {kind: ConfigMap}, patch: '` + config + `data: {all: x}}'}`,
		`{target: {name: robot}, patch: '[{"op": "add", "path": "/secrets", "value": []}]'}`,
		`{target: {kind: ConfigMap, name: config, namespace: a}, patch: '[{"op": "replace", "path": "/metadata/name", "value": "other"}]'}`,
	}
	resources := []string{"../base", "../base/", "../base, ../more.yaml", "../more.yaml, ../base", "../base, ../base/all.yaml", "../renaming", "../renaming, ../more.yaml", "../base, ..",
		"../base, ../list.yaml", "../component", "../misnamed", "../twice", "../empty, ../base", "../versioned"}
	contents := map[string]string{
		"base/all.yaml": overlaidDocuments, "base/kustomization.yaml": "resources: [all.yaml]", "kustomization.yaml": "resources: [more.yaml]",
		"renaming/kustomization.yaml":  "resources: [../base/all.yaml]\nnamePrefix: x-",
		"component/kustomization.yaml": "kind: Component\nresources: [../base/all.yaml]",
		"misnamed/kustomization.yaml":  "apiVersion: v1\nresources: [../base/all.yaml]",
		"versioned/kustomization.yml":  "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: [../base/all.yaml]",
		"twice/kustomization.yaml":     "resources: [../base/all.yaml]", "twice/Kustomization": "resources: [../base/all.yaml]",
		"empty/kustomization.yaml": "kind: Kustomization",
		"list.yaml":                "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: one}}, {apiVersion: v1, kind: Secret, metadata: {name: two}}]}",
		"more.yaml":                "{apiVersion: v1, kind: Pod, metadata: {name: more, namespace: a}, spec: {serviceAccountName: robot}}",
		"patch.yaml":               config + "data: {file: x}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: config, namespace: b}, data: {k: v}}",
	}
	random := rand.New(rand.NewPCG(1, 1))
	const overlays = 300
	for n := range overlays {
		settings := []string{"", "", "namespace: c", "commonAnnotations: {k: v}", "commonAnnotations: {k: w}", "buildMetadata: [originAnnotations]",
			"images: [{name: z, newTag: '1.0'}, {name: x, newName: z}]", "labels: [{pairs: {k: 'true'}, includeSelectors: true}]", "labels: [{pairs: {k: v}}]\ncommonLabels: {k: w}"}
		contents[fmt.Sprintf("o%d/kustomization.yaml", n)] = fmt.Sprintf("resources: [%s]\npatches: [%s, %s]\n%s",
			resources[random.IntN(len(resources))], patches[random.IntN(4)], patches[n%len(patches)], settings[random.IntN(len(settings))])
	}
	root := writeArtifact(t, contents).Root

	b := NewBuilder()
	shortcuts := 0
	for n := range overlays {
		f := Folder{Root: root, Path: fmt.Sprint("o", n)}
		generated, err := generate(root, f.dir(), plainKustomization())
		require.NoError(t, err)
		got, err := b.buildSeparately(f, generated)
		if err != nil {
			continue
		}
		shortcuts++
		want, err := NewBuilder().buildWhole(f, generated)
		require.NoError(t, err, "%s", generated.text)
		require.Equal(t, want, got, "%s", generated.text)
	}
	assert.Greater(t, shortcuts, 40)
}

func TestOverlaysShareWhatTheirPatchesDoNotName(t *testing.T) {
	const overlay = "resources: [../base]\npatches: [{patch: '{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: a, labels: {site: %s}}}'}]"
	root := writeArtifact(t, map[string]string{
		"base/all.yaml": overlaidDocuments, "base/kustomization.yaml": "resources: [all.yaml]",
		"east/kustomization.yaml": fmt.Sprintf(overlay, "east"), "west/kustomization.yaml": fmt.Sprintf(overlay, "west"),
	}).Root
	b := NewBuilder()
	for _, site := range []string{"east", "west"} {
		assert.Contains(t, textsOf(t, b, Folder{Root: root, Path: site})[6], site)
		assert.Equal(t, 6, countPieces(b))
	}
}
