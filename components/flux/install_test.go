package flux_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/fluxtest"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

const (
	pod   = "spec.template.spec."
	flags = pod + "containers[0].args"
)

func installProgram(args *flux.InstallArgs) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		_, err := flux.NewInstall(ctx, "flux", args)
		return err
	}
}

func TestControllersComeLastAndCRDsAndTheNamespaceAreRetained(t *testing.T) {
	stack := fluxtest.Run(t, installProgram(nil))
	deployments, crds := stack.OfType("Deployment"), stack.OfType("CustomResourceDefinition")
	require.Len(t, deployments, 4)
	require.NotEmpty(t, crds)
	for _, deployment := range deployments {
		assert.False(t, deployment.Retained)
		assert.Equal(t, "flux", deployment.Get(`metadata.annotations["pulumi.com/patchFieldManager"]`))
		for _, crd := range crds {
			assert.True(t, deployment.After(crd))
			assert.True(t, crd.Retained)
		}
	}
	assert.True(t, stack.Object("Namespace", "flux-system").Retained)
}

// The lab's provider is older than some of these settings, so only this test notices if one is missing.
func TestWithoutAProviderOneIsMadeThatUpdatesInPlaceAndAdopts(t *testing.T) {
	t.Setenv("PULUMI_K8S_DELETE_UNREACHABLE", "true")
	stack := fluxtest.Options{Config: map[string]string{"kubernetes:context": "prod"}}.Run(t, installProgram(nil))
	provider := stack.Object("Deployment", "source-controller").Provider
	require.NotNil(t, provider)
	for key, want := range map[string]any{
		"enableConfigMapMutable": true, "enableSecretMutable": true, "upsertExistingObjects": true, "deleteUnreachable": false,
		"clusterIdentifier": "flux", "context": "prod",
	} {
		assert.Equal(t, want, provider.Get(key), key)
	}
}

func TestAGivenProviderIsUsedByTheSyncsToo(t *testing.T) {
	stack := fluxtest.Run(t, func(ctx *pulumi.Context) error {
		provider, err := flux.NewProvider(ctx, "prod", &flux.ProviderArgs{Kubeconfig: pulumi.String("token: abc")})
		require.NoError(t, err)
		install, err := flux.NewInstall(ctx, "flux", nil, pulumi.Provider(provider))
		require.NoError(t, err)
		_, err = flux.NewSync(ctx, "sync", &flux.SyncArgs{Install: install, Syncs: gitops.Syncs{"platform": platform()}})
		return err
	})
	provider := stack.Resource("kubernetes", "")
	assert.Same(t, provider, stack.Object("GitRepository", "platform").Provider)
	assert.True(t, provider.IsSecret("kubeconfig"))
}

func TestSettingsAndPatchesReachOneController(t *testing.T) {
	stack := fluxtest.Run(t, installProgram(&flux.InstallArgs{
		TolerationKeys: []string{"all"},
		Patches: []gitops.Patch{{
			Target: &gitops.Target{Kind: "Deployment", Name: "helm-controller"},
			Patch:  "- {op: add, path: /spec/template/spec/containers/0/args/-, value: --concurrent=9}",
		}},
		Controllers: map[flux.Controller]flux.ControllerSettings{flux.HelmController: {
			Resources:                 flux.Resources{Limits: map[string]string{"memory": "2Gi"}},
			NodeSelector:              map[string]string{"pool": "system"},
			Tolerations:               []flux.Toleration{{Key: "own", Operator: "Exists"}},
			Affinity:                  pulumi.Map{"nodeAffinity": pulumi.Map{"x": pulumi.Int(1)}},
			FeatureGates:              map[string]bool{"OOMWatch": true},
			ServiceAccountAnnotations: pulumi.StringMap{"role": pulumi.String("r").ToStringOutput()},
		}},
	}))
	helm := stack.Object("Deployment", "helm-controller")
	assert.Subset(t, helm.Get(flags), []any{"--concurrent=9", "--feature-gates=OOMWatch=true"})
	assert.Equal(t, "2Gi", helm.Get(pod+"containers[0].resources.limits.memory"))
	assert.Equal(t, map[string]any{"kubernetes.io/os": "linux", "pool": "system"}, helm.Get(pod+"nodeSelector"))
	assert.Equal(t, "all", helm.Get(pod+"tolerations[0].key"))
	assert.Equal(t, "own", helm.Get(pod+"tolerations[1].key"))
	assert.EqualValues(t, 1, helm.Get(pod+"affinity.nodeAffinity.x"))
	assert.Equal(t, "r", helm.Get("spec.template.metadata.annotations.role"), "a new identity must roll the pod")
	assert.Equal(t, "r", stack.Object("ServiceAccount", "helm-controller").Get("metadata.annotations.role"))
	assert.NotContains(t, stack.Object("Deployment", "source-controller").Get(flags), "--concurrent=9")
}

func TestKustomizeControllersFeatureGates(t *testing.T) {
	const cancel, strict = "--feature-gates=CancelHealthCheckOnNewRevision=", "--feature-gates=StrictPostBuildSubstitutions="
	of := func(args flux.InstallArgs) any {
		return fluxtest.Run(t, installProgram(&args)).Object("Deployment", "kustomize-controller").Get(flags)
	}
	assert.Contains(t, of(flux.InstallArgs{Version: "v2.7.0"}), cancel+"true")
	assert.NotContains(t, of(flux.InstallArgs{Version: "2.6.4"}), cancel+"true", "an unknown gate stops the controller")
	assert.Contains(t, of(flux.InstallArgs{StrictSubstitution: new(false)}), strict+"false")
}

func TestInstallingTheUsersOwnManifests(t *testing.T) {
	path := filepath.Join(t.TempDir(), "flux.yaml")
	require.NoError(t, os.WriteFile(path, []byte("\ufeff---\r\napiVersion: apps/v1\r\nkind: Deployment\r\nmetadata: {name: source-controller, namespace: gitops}\r\n"), 0o600))
	stack := fluxtest.Run(t, installProgram(&flux.InstallArgs{Manifests: path, Namespace: "gitops"}))
	assert.Len(t, stack.OfType("Deployment"), 1)

	_, err := fluxtest.Options{}.Try(t, installProgram(&flux.InstallArgs{Manifests: path}))
	assert.ErrorContains(t, err, `manifests: the manifests put source-controller in the namespace "gitops"`)
}

func TestABadInstallRegistersNothing(t *testing.T) {
	for want, args := range map[string]flux.InstallArgs{
		"give all three numbers":               {Version: "latest"},
		"use 2.5.0 or later":                   {Version: "2.4.0"},
		`did you mean "helm-controller"`:       {Components: []flux.Controller{"helm-controler"}},
		"source-watcher is not installed":      {Controllers: map[flux.Controller]flux.ControllerSettings{flux.SourceWatcher: {}}},
		"is not a taint key":                   {TolerationKeys: []string{"a\"\n  hostNetwork: true"}},
		"registry: cannot be combined":         {Manifests: "flux.yaml", Registry: "mirror"},
		"patches: kustomize cannot apply":      {Patches: []gitops.Patch{{Patch: "{apiVersion: v1, kind: Service, metadata: {name: none}}"}}},
		`limits.cpu: "lots" is not a quantity`: {Controllers: map[flux.Controller]flux.ControllerSettings{flux.SourceController: {Resources: flux.Resources{Limits: map[string]string{"cpu": "lots"}}}}},
	} {
		stack, err := fluxtest.Options{}.Try(t, installProgram(&args))
		assert.ErrorContains(t, err, want)
		assert.Empty(t, stack.Resources)
	}
}
