package aks

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/gitops"
	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/yamlfile"
)

var armName = regexp.MustCompile(`^[a-z\d]([-a-z\d]{0,28}[a-z\d])?$`)

// sharedKeys have a meaning of their own in the Secret that also holds the values.
var sharedKeys = []string{
	helmValuesKey, "httpsKey", "sshPrivateKey", "bucketSecretKey", "username", "password", "bearerToken", "identity", "known_hosts", "caFile",
	"githubAppID", "githubAppInstallationID", "githubAppInstallationOwner", "githubAppPrivateKey", "githubAppBaseURL",
}

func (c ConfigurationSettings) validate(at check.Place) {
	at.At("scope").OneOf(c.Scope, "cluster", "namespace")
	at.At("wait").Duration(c.Wait)
}

func validateSyncs(top check.Place, syncs gitops.Syncs, builtIns pulumi.StringMap) {
	top.Include(syncs.Validate(Namespace, builtIns))
	configurations, kustomizations := map[string]string{}, map[[2]string]string{}
	for _, name := range check.Keys(syncs) {
		at, sync := top.At(name), syncs[name]
		configuration := cmp.Or(sync.ObjectName, name)
		validateName(at, configuration)
		if other, taken := configurations[configuration]; taken {
			at.Fail("its configuration would be named %s, as is that of %s; rename one", configuration, other)
		}
		configurations[configuration] = name
		validateSync(at, sync)

		for _, key := range check.Keys(sync.Kustomizations) {
			at, object := at.At("kustomizations", key), [2]string{cmp.Or(sync.Namespace, Namespace), fluxapi.KustomizationName(configuration, key)}
			validateName(at, key)
			// Syncs.Validate has found those that do not come of an objectName.
			if other, taken := kustomizations[object]; taken && (sync.ObjectName != "" || syncs[other].ObjectName != "") {
				at.Fail("its Kustomization would be named %s, as is one of %s; rename one", object[1], other)
			}
			kustomizations[object] = name
			refuse(at, sync.Kustomizations[key], "put a Kustomization that has it into the repository, and point this one at that",
				"targetNamespace", "patches", "sops")
			refuse(at, sync.Kustomizations[key], "set it on the sync", "suspend", "objectName")
		}
	}
}

func validateName(at check.Place, name string) {
	if !armName.MatchString(name) {
		at.Fail("%q cannot be a name in ARM; use at most 30 lower-case letters, digits and inner hyphens", name)
	}
}

func validateSync(at check.Place, sync gitops.Sync) {
	const inGit = "put the object into the repository instead"
	refuse(at, sync, inGit, "receiver")
	refuse(at, sync, "remove it: the extension applies as flux-applier", "serviceAccountName")
	switch {
	case sync.Git != nil:
		refuse(at.At("git"), *sync.Git, "use a .sourceignore file", "ignore")
		at.At("git", "provider").OneOf(sync.Git.Provider, "generic", "azure", "github")
	case sync.OCI != nil:
		refuse(at.At("oci"), *sync.OCI, "use a .sourceignore file", "ignore")
		refuse(at.At("oci"), *sync.OCI, "use secretRef, or for Azure's registry no credentials", "password")
		at.At("oci", "provider").OneOf(sync.OCI.Provider, "generic", "azure")
	case sync.Bucket != nil:
		refuse(at.At("bucket"), *sync.Bucket, "remove it, or "+inGit, "region", "prefix", "provider", "ignore")
	}
	if sync.Kustomizations != nil && len(sync.Kustomizations) == 0 {
		at.At("kustomizations").Fail("ARM fails on a configuration without one; add one, such as {apps: {path: apps}}")
	}
	if sync.DeleteWorkloads && !prunes(sync) {
		at.At("deleteWorkloads").Fail("ARM deletes only the workloads of a kustomization that prunes; set prune on those")
	}
	for key, values := range map[string]pulumi.Map{"values": sync.Values, "secrets": sync.Secrets} {
		for _, name := range check.Keys(values) {
			if slices.Contains(sharedKeys, name) {
				at.At(key, name).Fail("on AKS the values share a Secret with the source's credentials, where %s has a meaning; choose another name", name)
			}
		}
	}
}

// refuse records each of some fields that is set.
func refuse(at check.Place, structure any, remedy string, keys ...string) {
	set := yamlfile.Encode(structure)
	for _, key := range keys {
		if _, isSet := set[key]; isSet {
			at.At(key).Fail("ARM cannot express %s; %s", key, remedy)
		}
	}
}
