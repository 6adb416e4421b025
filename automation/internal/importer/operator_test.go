package importer

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

const instanceHead = `apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux, namespace: flux-system}
spec:
  distribution: {version: 2.8.8, registry: ghcr.io/fluxcd}
`

func instanceFile(t *testing.T, text string) string {
	dir := t.TempDir()
	write(t, dir, fileSet{"instance.yaml": text})
	return filepath.Join(dir, "instance.yaml")
}

func TestAFluxInstanceGivesTheInstallAndTheSync(t *testing.T) {
	cluster, text := imported(withStandInRelease(t), t, instanceFile(t, instanceHead+`  components: [source-controller, kustomize-controller]
  cluster: {type: aws, size: medium, multitenant: true, networkPolicy: false, domain: corp.internal, objectLevelWorkloadIdentity: true}
  storage: {class: fast, size: 10Gi}
  commonMetadata: {labels: {team: sre}}
  sync: {kind: GitRepository, url: "https://example.com/fleet", ref: refs/heads/stable, path: clusters/prod, pullSecret: token}
  kustomize:
    patches:
      - target: {kind: Deployment, name: kustomize-controller}
        patch: "- {op: add, path: /spec/template/spec/containers/0/args/-, value: --concurrent=3}"
      - target: {kind: Kustomization}
        patch: "- {op: add, path: /spec/wait, value: true}"
`))
	assert.Contains(t, text, "fluxcd.controlplane.io/reconcile=disabled")
	install := cluster.Flux.InstallArgs
	objects := installed(t, install)
	install.Patches = nil
	assert.Equal(t, flux.InstallArgs{
		Version: "2.8.8", Force: true, Multitenant: true, NetworkPolicy: new(false), ClusterDomain: "corp.internal",
		Components: []flux.Controller{flux.SourceController, flux.KustomizeController},
	}, install)

	applier, source := controllerIn(t, objects, flux.KustomizeController), controllerIn(t, objects, flux.SourceController)
	assert.Regexp(t, "ObjectLevelWorkloadIdentity=true --concurrent=10 .* --concurrent=3$", strings.Join(applier.Args(), " "), "the user's flag wins")
	assert.Equal(t, "2", applier.Containers[0].Resources.Limits.Cpu().String())
	assert.Equal(t, source.Volumes[1].Name, source.Containers[0].VolumeMounts[0].Name)
	assert.Equal(t, "source-controller", source.Volumes[1].PersistentVolumeClaim.ClaimName)
	for _, o := range objects {
		assert.Equal(t, "sre", o.GetLabels()["team"], manifest.Name(o))
	}

	sync := cluster.Syncs["flux-system"]
	assert.Equal(t, []string{"stable", "token"}, []string{sync.Git.Branch, sync.Git.SecretRef})
	k := sync.Kustomizations["flux-system"]
	assert.Equal(t, "clusters/prod", k.Path)
	assert.True(t, k.Prune && *k.Wait)
}

func TestATenantsOwnAccountIsNotOverridden(t *testing.T) {
	cluster, _ := imported(withStandInRelease(t), t, instanceFile(t, instanceHead+`  cluster: {multitenant: true, tenantDefaultServiceAccount: tenant}
  sync: {kind: OCIRepository, url: "oci://example.com/fleet", ref: stable, path: ., name: fleet}
`))
	assert.False(t, cluster.Flux.Multitenant)
	assert.Subset(t, controllerIn(t, installed(t, cluster.Flux.InstallArgs), flux.HelmController).Args(), []string{"--no-cross-namespace-refs=true", "--default-service-account=tenant"})
	assert.Equal(t, "kustomize-controller", cluster.Syncs["fleet"].ServiceAccountName)
	assert.Equal(t, "stable", cluster.Syncs["fleet"].OCI.Tag)
}

func TestTheStatusSaysWhichVersionOfARangeRuns(t *testing.T) {
	instance := strings.Replace(instanceHead, "2.8.8", "2.x", 1) + "  sync: {kind: Bucket, url: minio.example.com, ref: fleet, path: .}\nstatus: {lastAppliedRevision: 'v2.7.5@sha256:0'}"
	list := "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(instance, "\n", "\n  ")
	cluster, _ := imported(t.Context(), t, instanceFile(t, list))
	assert.Equal(t, "2.7.5", cluster.Flux.Version)
	assert.Equal(t, pulumi.String("https://minio.example.com"), cluster.Syncs["flux-system"].Bucket.URL)
}

func TestWhatAFluxInstanceCannotHandOverIsAnError(t *testing.T) {
	for want, instance := range map[string]string{
		"get fluxinstance flux -o yaml": strings.Replace(instanceHead, "2.8.8", "2.x", 1),
		"enterprise distribution":       strings.Replace(instanceHead, "ghcr.io/fluxcd", "mirror.io/flux, variant: enterprise-distroless", 1),
		"spec.sharding.shards":          instanceHead + "  sharding: {shards: [a]}",
		"spec.cluster.type openshift":   instanceHead + "  cluster: {type: openshift}",
		"spec.cluster.newSwitch":        instanceHead + "  cluster: {newSwitch: true}",
		"spec.components that cannot":   instanceHead + "  components: all",
		"flux.patches: kustomize":       instanceHead + `  kustomize: {patches: [{target: {kind: Deployment}, patch: "- {op: remove, path: /none}"}]}`,
		"has no metadata.name":          strings.Replace(instanceHead, "name: flux, ", "", 1),
		"2 FluxInstances":               instanceHead + "---\n" + instanceHead,
	} {
		_, err := Path(withStandInRelease(t), instanceFile(t, instance))
		require.ErrorIs(t, err, problem.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}
