package importer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/automation/internal/importer/patcher"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/release"
)

// addFluxInstance adds the install and the sync that Flux Operator creates from a FluxInstance, according
// to the operator's API reference.
func (e *entry) addFluxInstance(ctx context.Context, instance *object) error {
	spec := e.fieldsOf(instance)
	install := &flux.InstallArgs{
		Force:           true,
		Version:         e.versionOf(instance, spec.text("distribution.version")),
		Namespace:       unlessDefault(namespaceOf(instance), flux.DefaultNamespace),
		Registry:        unlessDefault(spec.text("distribution.registry"), defaultRegistry),
		ImagePullSecret: spec.text("distribution.imagePullSecret"),
		ClusterDomain:   unlessDefault(spec.text("cluster.domain"), defaultDomain),
	}
	e.install = install
	e.notes.add("Suspend the FluxInstance before the first rollout, or the operator reverts the rollout's changes: "+
		"kubectl -n %s annotate --overwrite fluxinstance %s fluxcd.controlplane.io/reconcile=disabled", namespaceOf(instance), instance.GetName())
	e.checkDistribution(spec)
	var components []flux.Controller
	spec.takeAs("components", &components)
	setComponents(install, components)
	networkPolicy := true
	spec.takeAs("cluster.networkPolicy", &networkPolicy)
	if !networkPolicy {
		install.NetworkPolicy = new(false)
	}
	// These configure only the operator itself, so they are dropped.
	spec.isTrue("wait")
	spec.isTrue("migrateResources")

	var patches []gitops.Patch
	spec.takeAs("kustomize.patches", &patches)
	multitenant := spec.isTrue("cluster.multitenant")
	e.addProfiles(spec, multitenant, patches)
	syncObjects := syncObjectsOf(spec, namespaceOf(instance), multitenant)
	syncObjects, installPatches := e.patchSyncObjects(syncObjects, patches)
	e.addSyncs(syncObjects)
	install.Patches = slices.Concat(install.Patches, installPatches, commonMetadataPatch(spec))
	spec.rejectRemaining()
	return e.checkPatches(ctx)
}

// versionOf returns the running Flux version. If the spec has a range, only the status has that version.
func (e *entry) versionOf(instance *object, wanted string) string {
	applied, _, _ := unstructured.NestedString(instance.Object, "status", "lastAppliedRevision")
	version, _, _ := strings.Cut(cmp.Or(applied, wanted), "@")
	version = strings.TrimPrefix(version, "v")
	_, err := semver.StrictNewVersion(version)
	if err != nil {
		e.fail("%s has the range %q in spec.distribution.version, which does not identify the running version; import the output of `kubectl -n %s get fluxinstance %s -o yaml`",
			manifest.Name(instance), wanted, namespaceOf(instance), instance.GetName())
	}
	return version
}

func (e *entry) checkDistribution(spec fields) {
	variant := spec.text("distribution.variant")
	if strings.HasPrefix(variant, "enterprise") || strings.Contains(e.install.Registry, "controlplaneio-fluxcd") {
		e.fail("%s runs an enterprise distribution (spec.distribution), whose images are not those of a Flux release; "+
			"move to the upstream images, or set flux.install to false and leave the controllers to the operator", spec.owner)
	}
	spec.text("distribution.artifactPullSecret")
	if spec.text("distribution.artifact") != "" {
		e.notes.add("The manifests come from Flux's release in place of spec.distribution.artifact, and name their images by tag.")
	}
	clusterType := spec.text("cluster.type")
	if !slices.Contains([]string{"", "kubernetes", "aws", "azure", "gcp"}, clusterType) {
		e.fail("%s has spec.cluster.type %s, whose changes to the manifests are not published; in a copy, remove it and add the patches "+
			"from Flux's guide for that platform to spec.kustomize.patches", spec.owner, clusterType)
	}
}

// syncObjectsOf returns the source and the Kustomization that the operator creates for spec.sync.
func syncObjectsOf(spec fields, namespace string, multitenant bool) []*object {
	if spec.spec["sync"] == nil {
		return nil
	}
	kind := spec.text("sync.kind")
	name := cmp.Or(spec.text("sync.name"), namespace)
	url := spec.text("sync.url")
	ref := spec.text("sync.ref")
	source := spec.move(settings{"interval": "1m"}, "sync.interval", "sync.provider")
	switch kind {
	case fluxapi.GitRepository:
		source["url"] = url
		source["ref"] = settings{"name": ref}
	case fluxapi.OCIRepository:
		source["url"] = url
		source["ref"] = settings{"tag": ref}
	case fluxapi.Bucket:
		source["endpoint"] = url
		source["bucketName"] = ref
	default:
		spec.entry.fail("%s has spec.sync.kind %q; use GitRepository, OCIRepository or Bucket", spec.owner, kind)
		return nil
	}
	secret := spec.text("sync.pullSecret")
	if secret != "" {
		source["secretRef"] = settings{"name": secret}
	}
	kustomization := spec.move(settings{"interval": "10m", "prune": true, "sourceRef": settings{"kind": kind, "name": name}}, "sync.path")
	if multitenant {
		kustomization["serviceAccountName"] = string(flux.KustomizeController)
	}
	newObject := func(kind string, spec settings) *object {
		return &object{Object: settings{"apiVersion": fluxapi.APIVersion(kind), "kind": kind, "metadata": settings{"name": name, "namespace": namespace}, "spec": spec}}
	}
	return []*object{newObject(kind, source), newObject(fluxapi.Kustomization, kustomization)}
}

// patchSyncObjects applies the instance's patches to its sync, and returns those that are left for the install.
func (e *entry) patchSyncObjects(objects []*object, patches []gitops.Patch) (patched []*object, forInstall []gitops.Patch) {
	if len(objects) == 0 {
		return nil, patches
	}
	for i, patch := range patches {
		next, err := patcher.Apply(objects, patch)
		switch {
		case err != nil && patch.Target == nil: // it names an object that is not among these
			forInstall = append(forInstall, patch)
		case err != nil:
			e.fail("spec.kustomize.patches.%d cannot be applied to the sync's objects: %s; correct it, and import again", i, manifest.BuildErrorSummary(err))
		case patch.Target != nil && !slices.ContainsFunc(objects, func(o *object) bool { return o.GetKind() == patch.Target.Kind }):
			objects = next
			forInstall = append(forInstall, patch)
		default:
			objects = next
		}
	}
	return objects, forInstall
}

// checkPatches applies the install's patches to its release, as a rollout will.
func (e *entry) checkPatches(ctx context.Context) error {
	if len(e.problems) == 0 {
		e.problems.Include(problem.Path{"flux"}, e.install.Validate())
	}
	if len(e.problems) > 0 || len(e.install.Patches) == 0 {
		return nil
	}
	manifests, err := e.install.Export(ctx)
	if errors.Is(err, release.ErrUnavailable) {
		e.notes.add("Unchecked: the patches were not tried on the release (%v).", err)
		return nil
	}
	if err != nil {
		e.problems.Include(problem.Path{"flux"}, err)
		return nil
	}
	objects, err := manifest.Parse(string(manifests))
	keepFeatureGate(e.install, objects)
	return err
}
