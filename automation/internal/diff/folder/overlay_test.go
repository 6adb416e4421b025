package folder

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/fluxcd/pkg/kustomize"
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
	resources := []string{"../base", "../base/", "../base, ../more.yaml", "../more.yaml, ../base", "../base, ../base/all.yaml", "../renaming", "../renaming, ../more.yaml", "../base, .."}
	contents := map[string]string{
		"base/all.yaml": overlaidDocuments, "base/kustomization.yaml": "resources: [all.yaml]", "kustomization.yaml": "resources: [more.yaml]",
		"renaming/kustomization.yaml": "resources: [../base/all.yaml]\nnamePrefix: x-",
		"more.yaml":                   "{apiVersion: v1, kind: Pod, metadata: {name: more, namespace: a}, spec: {serviceAccountName: robot}}",
		"patch.yaml":                  config + "data: {file: x}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: config, namespace: b}, data: {k: v}}",
	}
	random := rand.New(rand.NewPCG(1, 1))
	const overlays = 80
	for n := range overlays {
		settings := []string{"", "", "", "", "", "namespace: c", "commonAnnotations: {k: v}"}
		contents[fmt.Sprintf("o%d/kustomization.yaml", n)] = fmt.Sprintf("resources: [%s]\npatches: [%s, %s]\n%s",
			resources[random.IntN(len(resources))], patches[random.IntN(4)], patches[n%len(patches)], settings[random.IntN(len(settings))])
	}
	root := writeArtifact(t, contents).Root

	b := NewBuilder()
	shortcuts := 0
	for n := range overlays {
		f := Folder{Root: root, Path: fmt.Sprint("o", n)}
		generated, path, _, err := kustomize.NewGenerator(root, *plainKustomization()).GenerateManifest(filepath.Join(root, f.Path))
		require.NoError(t, err)
		got, isBuilt := b.buildOverlay(f, path, generated)
		if !isBuilt {
			continue
		}
		shortcuts++
		want, err := NewBuilder().reuseOrRun(f, path, map[string][]byte{path: generated})
		require.NoError(t, err, "%s", generated)
		require.Equal(t, want, got, "%s", generated)
	}
	assert.Greater(t, shortcuts, 8)
}
