package importer

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/release"
	"github.com/fluxfleet/fluxfleet/internal/scratch"
	"github.com/fluxfleet/fluxfleet/stacks"
)

const standInController = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.fluxcd.io}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: %[1]s}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: manager
          image: fluxcd/%[1]s:v1.0.0
          args: [a, b, c, --log-encoding=json, --enable-leader-election, --storage-path=/data, --last]
          resources: {limits: {memory: 1Gi}}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, emptyDir: {}}]
`

// withStandInRelease gives every version of Flux the same small manifests.
func withStandInRelease(t *testing.T) context.Context {
	files := fstest.MapFS{
		"rbac.yaml":     {Data: []byte("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: crd-controller}}"), Mode: 0o644},
		"policies.yaml": {Data: []byte("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: allow-egress}}"), Mode: 0o644},
	}
	for _, c := range flux.Controllers() {
		files[string(c)+".yaml"] = &fstest.MapFile{Data: fmt.Appendf(nil, standInController, c), Mode: 0o644}
	}
	bundle, err := release.Pack(files)
	require.NoError(t, err)
	return release.WithStandIn(t.Context(), bundle)
}

const gotkSync = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec:
  interval: 1m0s
  ref: {branch: main}
  secretRef: {name: flux-system}
  url: ssh://git@example.com/acme/fleet
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system, namespace: flux-system}
spec:
  interval: 10m0s
  path: ./clusters/prod
  prune: true
  sourceRef: {kind: GitRepository, name: flux-system}
`

const bothFiles = "resources: [gotk-components.yaml, gotk-sync.yaml]\n"

type fileSet = map[string]string

func write(t *testing.T, dir string, files fileSet) {
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
}

func exported(t *testing.T, install flux.InstallArgs) string {
	manifests, err := install.Export(withStandInRelease(t))
	require.NoError(t, err)
	return string(manifests)
}

// bootstrapped returns a flux-system folder of Flux 2.8.8, with some files added or replaced.
func bootstrapped(t *testing.T, files fileSet) string {
	dir := filepath.Join(t.TempDir(), "flux-system")
	write(t, dir, fileSet{"gotk-components.yaml": exported(t, flux.InstallArgs{Version: "2.8.8"}), "gotk-sync.yaml": gotkSync, "kustomization.yaml": bothFiles})
	write(t, dir, files)
	return dir
}

func imported(ctx context.Context, t *testing.T, path string) (cluster stacks.Cluster, text string) {
	t.Helper()
	text, err := Path(ctx, path)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal([]byte(text), &cluster))
	return cluster, text
}

// installed returns what an imported install consists of.
func installed(t *testing.T, install flux.InstallArgs) []*object {
	objects, err := manifest.Parse(exported(t, install))
	require.NoError(t, err)
	return objects
}

func controllerIn(t *testing.T, objects []*object, name flux.Controller) manifest.Pod {
	i := slices.IndexFunc(objects, func(o *object) bool { return manifest.IsController(o) && o.GetName() == string(name) })
	require.GreaterOrEqual(t, i, 0, name)
	return manifest.PodOf(objects[i])
}

func TestEachOptionOfFluxInstallIsRecognised(t *testing.T) {
	for name, install := range map[string]flux.InstallArgs{
		"defaults": {},
		"fewer":    {Components: []flux.Controller{flux.SourceController, flux.KustomizeController}},
		"all": {
			Namespace: "gitops", ComponentsExtra: []flux.Controller{flux.ImageReflectorController}, Registry: "mirror.example.com/flux",
			ImagePullSecret: "pull", WatchAllNamespaces: new(false), NetworkPolicy: new(false), LogLevel: "debug", ClusterDomain: "corp.internal",
			TolerationKeys: []string{"a", "b.io/c"},
		},
	} {
		install.Version, install.Force = "2.7.1", true
		cluster, _ := imported(withStandInRelease(t), t, bootstrapped(t, fileSet{"gotk-components.yaml": exported(t, install), "gotk-sync.yaml": ""}))
		assert.Equal(t, install, cluster.Flux.InstallArgs, name)
	}
}

const (
	addFlagPatch = "- {op: add, path: /spec/template/spec/containers/0/args/-, value: --no-cross-namespace-refs=true}\n"
	rolePatch    = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: kustomize-controller, namespace: flux-system, annotations: {role: sops}}\n"
)

func TestTheEntryGivesWhatKustomizeBuilds(t *testing.T) {
	edited := strings.Replace(exported(t, flux.InstallArgs{Version: "2.8.8"}), "memory: 1Gi", "memory: 4Gi", 1)
	overlay := func(lines string, files fileSet) fileSet {
		files["kustomization.yaml"] = bothFiles + lines
		return files
	}
	for name, c := range map[string]struct {
		files fileSet
		// want is a text that the entry must contain.
		want string
	}{
		"inline patch":   {overlay(fmt.Sprintf("patches: [{target: {kind: Deployment}, patch: %q}]", addFlagPatch), fileSet{}), addFlagPatch},
		"patch file":     {overlay("patches: [{path: role.yaml}]", fileSet{"role.yaml": rolePatch}), "annotations: {role: sops}"},
		"strategic file": {overlay("patchesStrategicMerge: [role.yaml]", fileSet{"role.yaml": rolePatch}), "annotations: {role: sops}"},
		"JSON 6902": {overlay("patchesJson6902: [{path: flag.yaml, target: {group: apps, version: v1, kind: Deployment, name: helm-controller}}]",
			fileSet{"flag.yaml": addFlagPatch}), addFlagPatch},
		"deletion": {overlay(`patches: [{target: {kind: NetworkPolicy}, patch: "{$patch: delete, apiVersion: v1, kind: X, metadata: {name: x}}"}]`, fileSet{}), "$patch: delete"},
		"one file for the install and the sync": {overlay("patches: [{path: both.yaml}]", fileSet{"both.yaml": rolePatch +
			"---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: flux-system, namespace: flux-system}, spec: {ignore: docs}}"}), "ignore: docs"},
		"image tag": {overlay("images: [{name: ghcr.io/fluxcd/helm-controller, newTag: rc-1}]", fileSet{}), "A patch sets the image of helm-controller"},
		"mirror": {overlay(`images:
- {name: ghcr.io/fluxcd/source-controller, newName: mirror.io/source-controller}
- {name: ghcr.io/fluxcd/kustomize-controller, newName: mirror.io/kustomize-controller}
- {name: ghcr.io/fluxcd/helm-controller, newName: mirror.io/helm-controller}
- {name: ghcr.io/fluxcd/notification-controller, newName: mirror.io/notification-controller}`, fileSet{}), "registry: mirror.io\n"},
		"labels":   {overlay("labels: [{pairs: {acme.io/team: sre}}]", fileSet{}), "kind: All"},
		"replicas": {overlay("replicas: [{name: helm-controller, count: 0}]", fileSet{}), "value: 0"},
		"component": {overlay("components: [../lockdown]", fileSet{"../lockdown/flag.yaml": addFlagPatch,
			"../lockdown/kustomization.yaml": "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, patches: [{path: flag.yaml, target: {kind: Deployment}}]}"}), addFlagPatch},
		"edit to the generated file": {fileSet{"gotk-components.yaml": edited}, "value: 4Gi"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := bootstrapped(t, c.files)
			cluster, text := imported(withStandInRelease(t), t, dir)
			assert.Contains(t, text, c.want)
			built, err := manifest.Build(filesys.MakeFsOnDisk(), dir)
			require.NoError(t, err)
			built = slices.DeleteFunc(built, func(o *object) bool { return manifest.IsSource(o) || manifest.IsKustomization(o) })
			assert.ElementsMatch(t, built, installed(t, cluster.Flux.InstallArgs))
		})
	}
}

func TestAnOlderGeneratorNeedsNoPatch(t *testing.T) {
	older := strings.ReplaceAll(exported(t, flux.InstallArgs{Version: "2.8.8"}), "notification-controller.$(RUNTIME_NAMESPACE)", "notification-controller.flux-system")
	older = strings.ReplaceAll(older, "        app.kubernetes.io/version: v2.8.8\n", "")
	cluster, _ := imported(withStandInRelease(t), t, bootstrapped(t, fileSet{"gotk-components.yaml": older}))
	assert.Empty(t, cluster.Flux.Patches)
}

func TestPatchesOfTheSyncObjectsBecomeKeys(t *testing.T) {
	cluster, _ := imported(withStandInRelease(t), t, filepath.Dir(bootstrapped(t, fileSet{"kustomization.yaml": bothFiles + `patches:
- target: {kind: Kustomization}
  patch: |
    - {op: add, path: /spec/serviceAccountName, value: kustomize-controller}
    - {op: add, path: /spec/decryption, value: {provider: sops, secretRef: {name: age}}}
- target: {kind: GitRepository}
  patch: |
    - {op: add, path: /spec/ref/name, value: refs/tags/v1}
    - {op: add, path: /spec/timeout, value: 20s}
`})))
	assert.Empty(t, cluster.Flux.Patches)
	sync := cluster.Syncs["flux-system"]
	assert.Equal(t, "kustomize-controller", sync.ServiceAccountName)
	assert.Equal(t, []string{"v1", ""}, []string{sync.Git.Tag, sync.Git.Branch})
	k := sync.Kustomizations["flux-system"]
	assert.Equal(t, &gitops.SOPS{SecretRef: "age"}, k.SOPS)
	assert.Equal(t, k.Interval, k.Timeout, "the source's timeout must not become the kustomization's")
}

func TestTheRootKustomizationPatchesFluxToo(t *testing.T) {
	sync := gotkSync + fmt.Sprintf("  patches: [{target: {kind: Deployment, name: helm-controller}, patch: %q}]\n", addFlagPatch)
	cluster, _ := imported(withStandInRelease(t), t, bootstrapped(t, fileSet{"gotk-sync.yaml": sync}))
	assert.Contains(t, controllerIn(t, installed(t, cluster.Flux.InstallArgs), flux.HelmController).Args(), "--no-cross-namespace-refs=true")
}

func TestASyncFileAloneGivesOnlyTheSyncs(t *testing.T) {
	cluster, text := imported(t.Context(), t, filepath.Join(bootstrapped(t, nil), "gotk-sync.yaml"))
	assert.Zero(t, cluster.Flux)
	assert.Contains(t, text, "import the whole flux-system folder")
	assert.Equal(t, "./clusters/prod", cluster.Syncs["flux-system"].Kustomizations["flux-system"].Path)
}

func TestAReleaseThatCannotBeFetchedIsNamedAsUnchecked(t *testing.T) {
	mirror := httptest.NewServer(http.NotFoundHandler())
	defer mirror.Close()
	t.Setenv(release.URLVariable, mirror.URL)
	t.Setenv(scratch.CacheVariable, t.TempDir())
	cluster, text := imported(t.Context(), t, bootstrapped(t, fileSet{"kustomization.yaml": bothFiles + "patches: [{path: role.yaml}]", "role.yaml": rolePatch}))
	assert.Contains(t, text, "# Unchecked: edits to the generated manifests")
	assert.Equal(t, []gitops.Patch{{Patch: rolePatch}}, cluster.Flux.Patches)
}

func aliasBomb() string {
	bomb := "a0: &a0 [" + strings.Repeat("x", 1000) + "]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	return bomb
}

func TestWhatCannotBeExpressedIsAnErrorThatNamesIt(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	const password = "hunter2"
	for want, files := range map[string]fileSet{
		"Secret flux-system/extra is part of neither": {
			"kustomization.yaml": "resources: [gotk-components.yaml, gotk-sync.yaml, extra.yaml]",
			"extra.yaml":         "{apiVersion: v1, kind: Secret, metadata: {name: extra, namespace: flux-system}, stringData: {key: " + password + "}}",
		},
		"spec.recurseSubmodules.*\n.*spec.verify.mode": {"gotk-sync.yaml": strings.Replace(gotkSync, "  ref:", "  recurseSubmodules: true\n  verify: {mode: HEAD}\n  ref:", 1)},
		"spec.healthChecks":                            {"gotk-sync.yaml": gotkSync + "  healthChecks: [{kind: Deployment, name: web}]\n"},
		"depends on other":                             {"gotk-sync.yaml": gotkSync + "  dependsOn: [{name: other}]\n"},
		"refs/pull/1/head":                             {"gotk-sync.yaml": strings.Replace(gotkSync, "branch: main", "name: refs/pull/1/head", 1)},
		"is suspended while":                           {"gotk-sync.yaml": strings.Replace(gotkSync, "  ref:", "  suspend: true\n  ref:", 1)},
		"syncs.flux-system.git.url":                    {"gotk-sync.yaml": strings.Replace(gotkSync, "ssh://git@", "https://me:"+password+"@", 1)},
		"flux.version: Flux 2.4.0":                     {"gotk-components.yaml": exported(t, flux.InstallArgs{Version: "2.4.0"})},
		`substitutes \$\{role\}`: {
			"gotk-sync.yaml":     gotkSync + "  postBuild: {substituteFrom: [{kind: ConfigMap, name: cluster}]}\n",
			"kustomization.yaml": bothFiles + "patches: [{path: role.yaml}]", "role.yaml": strings.Replace(rolePatch, "sops", `"${role}"`, 1),
		},
		"its resources names a remote":               {"kustomization.yaml": "resources: [" + server.URL + "/install.yaml]"},
		"its path names a remote":                    {"kustomization.yaml": bothFiles + "patches: [{path: '" + server.URL + "/patch.yaml'}]"},
		"kind should be Kustomization":               {"kustomization.yaml": "kind: Other\n" + bothFiles},
		"it does not build":                          {"kustomization.yaml": "resources: [missing.yaml]"},
		"gotk-sync.yaml: .*aliases are expanded":     {"gotk-sync.yaml": gotkSync + aliasBomb()},
		"kustomization.yaml: .*aliases are expanded": {"kustomization.yaml": bothFiles + fmt.Sprintf("patches: [{patch: %q}]", rolePatch+aliasBomb())},
		"role.yaml: .*aliases are expanded":          {"kustomization.yaml": bothFiles + "patches: [{path: role.yaml}]", "role.yaml": rolePatch + "self: &self [*self]"},
	} {
		text, err := Path(withStandInRelease(t), bootstrapped(t, files))
		require.ErrorIs(t, err, problem.ErrInvalid, want)
		assert.Regexp(t, want, err.Error())
		assert.NotContains(t, err.Error(), password)
		assert.Empty(t, text)
	}
	assert.Zero(t, requests.Load())
}
