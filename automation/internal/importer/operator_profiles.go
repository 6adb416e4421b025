package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/patcher"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/components/gitops"
)

const containerPointer = "/spec/template/spec/containers/0"

// Groups of controllers that accept the same flags.
var (
	// appliers apply workloads to the cluster.
	appliers = []flux.Controller{flux.KustomizeController, flux.HelmController}
	// cloudClients are the other controllers that can authenticate to a cloud.
	cloudClients = []flux.Controller{flux.SourceController, flux.NotificationController, flux.ImageReflectorController, flux.ImageAutomationController}
)

// size holds the settings that spec.cluster.size gives kustomize-controller and helm-controller.
type size struct{ concurrency, cpu, memory, requeue string }

var sizes = map[string]size{
	"small":  {"5", "1000m", "512Mi", "10s"},
	"medium": {"10", "2000m", "1Gi", "5s"},
	"large":  {"20", "3000m", "3Gi", "5s"},
}

// addProfiles converts a FluxInstance's spec.cluster and spec.storage options to patches. These come before
// the user's own patches, which also override them under the operator.
func (e *entry) addProfiles(spec fields, multitenant bool, userPatches []gitops.Patch) {
	tenant := cmp.Or(spec.text("cluster.tenantDefaultServiceAccount"), "default")
	if multitenant {
		e.addLockdown(tenant, userPatches)
	}
	e.addObjectIdentity(spec, tenant)
	e.addSize(spec)
	e.addStorage(spec)
}

// patchControllers adds a JSON patch for each of the given controllers that is installed.
func (e *entry) patchControllers(controllers []flux.Controller, operations ...patcher.Operation) {
	var names []string
	for _, c := range controllers {
		if e.install.Runs(c) {
			names = append(names, string(c))
		}
	}
	if len(names) > 0 {
		target := &gitops.Target{Kind: "Deployment", Name: "(" + strings.Join(names, "|") + ")"}
		e.install.Patches = append(e.install.Patches, patcher.New(target, operations))
	}
}

func addFlag(flag string) patcher.Operation {
	return patcher.Operation{Op: "add", Path: containerPointer + "/args/-", Value: flag}
}

// addLockdown sets flux.multitenant if it can. That key's flags are added after all patches, so it uses
// patches instead if the user has chosen another service account or has patched one of those flags.
func (e *entry) addLockdown(tenant string, userPatches []gitops.Patch) {
	const crossNamespace, remoteBases, account = "--no-cross-namespace-refs", "--no-remote-bases", "--default-service-account"
	overridden := slices.ContainsFunc(userPatches, func(p gitops.Patch) bool {
		return strings.Contains(p.Patch, crossNamespace) || strings.Contains(p.Patch, remoteBases) || strings.Contains(p.Patch, account)
	})
	if tenant == "default" && !overridden {
		e.install.Multitenant = true
		return
	}
	referrers := slices.DeleteFunc(flux.Controllers(), func(c flux.Controller) bool { return c == flux.SourceController })
	e.patchControllers(referrers, addFlag(crossNamespace+"=true"))
	e.patchControllers(appliers, addFlag(account+"="+tenant))
	e.patchControllers([]flux.Controller{flux.KustomizeController}, addFlag(remoteBases+"=true"))
}

// addObjectIdentity converts the two workload identity options. Each has had two names, and both are accepted.
func (e *entry) addObjectIdentity(spec fields, tenant string) {
	either := func(a, b string) bool {
		// Both fields are read, so that neither is reported as unsupported.
		first := spec.isTrue(a)
		second := spec.isTrue(b)
		return first || second
	}
	enabled := either("cluster.objectLevelWorkloadIdentity", "cluster.objectIdentityRBAC")
	multitenant := either("cluster.multitenantWorkloadIdentity", "cluster.multitenantObjectIdentity")
	decryption := cmp.Or(spec.text("cluster.tenantDefaultDecryptionServiceAccount"), "default")
	kubeconfig := cmp.Or(spec.text("cluster.tenantDefaultKubeConfigServiceAccount"), "default")
	switch {
	case !enabled:
		e.notes.add("Flux's release lets its controllers create service account tokens, a right that the operator withholds by default.")
	case e.install.AtLeast("2.10.0"):
		e.fail("%s has spec.cluster.objectIdentityRBAC, whose rights are not in Flux %s's release; grant them from Git, remove the field in a copy, and import that",
			spec.owner, e.install.Version)
	case e.install.AtLeast("2.7.0"):
		e.patchControllers(slices.Concat(cloudClients, appliers), addFlag("--feature-gates=ObjectLevelWorkloadIdentity=true"))
	default: // helm-controller does not have this feature gate before 2.7
		e.patchControllers(append(slices.Clone(cloudClients), flux.KustomizeController), addFlag("--feature-gates=ObjectLevelWorkloadIdentity=true"))
	}
	if multitenant {
		e.patchControllers(cloudClients, addFlag("--default-service-account="+tenant))
		e.patchControllers([]flux.Controller{flux.KustomizeController}, addFlag("--default-decryption-service-account="+decryption))
		e.patchControllers(appliers, addFlag("--default-kubeconfig-service-account="+kubeconfig))
	}
}

func (e *entry) addSize(spec fields) {
	name := spec.text("cluster.size")
	if name == "" {
		return
	}
	s, known := sizes[name]
	if !known {
		e.fail("%s has spec.cluster.size %q; use small, medium or large", spec.owner, name)
		return
	}
	e.patchControllers(appliers, addFlag("--concurrent="+s.concurrency), addFlag("--requeue-dependency="+s.requeue),
		patcher.Operation{Op: "add", Path: containerPointer + "/resources/limits", Value: settings{"cpu": s.cpu, "memory": s.memory}})
	e.notes.add("Only the documented settings of size %s are imported. That size also tunes source-controller's cache and concurrency: "+
		"copy the flags that `fluxfleet plan` shows as removed to flux.controllers.", name)
}

// addStorage mounts the claim that the operator created. It adds a volume, since an apply cannot change the type of one
// that another field manager has written.
func (e *entry) addStorage(spec fields) {
	class, capacity := spec.text("storage.class"), spec.text("storage.size")
	if class == "" && capacity == "" {
		return
	}
	const volume = "persistent-data"
	claim := settings{"claimName": string(flux.SourceController)}
	e.patchControllers([]flux.Controller{flux.SourceController},
		patcher.Operation{Op: "add", Path: "/spec/template/spec/volumes/-", Value: settings{"name": volume, "persistentVolumeClaim": claim}},
		patcher.Operation{Op: "test", Path: containerPointer + "/volumeMounts/0/mountPath", Value: "/data"},
		patcher.Operation{Op: "replace", Path: containerPointer + "/volumeMounts/0/name", Value: volume})
	e.notes.add("source-controller keeps using the PersistentVolumeClaim of its name (%s, class %s), which a rollout neither creates nor deletes.", capacity, class)
}

// commonMetadataPatch returns the patch for spec.commonMetadata, if there is any.
func commonMetadataPatch(spec fields) []gitops.Patch {
	return patcher.ForAll(spec.move(settings{}, "commonMetadata.labels", "commonMetadata.annotations"))
}
