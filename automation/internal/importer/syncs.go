package importer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/importer/manifest"
	"github.com/fluxfleet/fluxfleet/components/flux"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// reference is how one Flux object names another.
type reference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

func namespaceOf(o *object) string { return cmp.Or(o.GetNamespace(), flux.DefaultNamespace) }

// addSyncs adds a sync for each source, with the Kustomizations of its namespace that read it. It returns
// the other objects.
func (e *entry) addSyncs(objects []*object) []*object {
	rest := slices.DeleteFunc(slices.Clone(objects), manifest.IsSource)
	for _, source := range objects {
		if !manifest.IsSource(source) {
			continue
		}
		var readers []*object
		for _, o := range rest {
			if reads(o, source) {
				readers = append(readers, o)
			}
		}
		rest = slices.DeleteFunc(rest, func(o *object) bool { return slices.Contains(readers, o) })
		if e.syncs[source.GetName()] != nil {
			e.fail("%s has the same name as another source, so their syncs would have the same name; move one of them to another folder, and import again", manifest.Name(source))
		}
		e.syncs[source.GetName()] = e.sync(source, readers)
	}
	return rest
}

// reads reports whether an object is a Kustomization that reads a source in its own namespace.
func reads(o, source *object) bool {
	if !manifest.IsKustomization(o) || namespaceOf(o) != namespaceOf(source) {
		return false
	}
	var ref reference
	new(entry).fieldsOf(o).takeAs("sourceRef", &ref) // kustomizationOf reports a malformed one
	kind := cmp.Or(ref.Kind, fluxapi.GitRepository)
	namespace := cmp.Or(ref.Namespace, namespaceOf(o))
	return kind == source.GetKind() && namespace == namespaceOf(source) && ref.Name == source.GetName()
}

// sync returns the keys of the sync for a source and the Kustomizations that read it.
func (e *entry) sync(source *object, readers []*object) settings {
	spec := e.fieldsOf(source)
	// The credentials are only in the cluster, where a run cannot read them to pin the source.
	sync := spec.move(settings{"objectName": source.GetName(), "namespace": namespaceOf(source), "follow": true}, "interval", "timeout", "suspend")
	switch source.GetKind() {
	case fluxapi.GitRepository:
		sync["git"] = gitOf(spec)
	case fluxapi.OCIRepository:
		sync["oci"] = ociOf(spec)
	default:
		sync["bucket"] = bucketOf(spec)
	}
	spec.rejectRemaining()
	e.noteMetadata(source)

	kustomizations := settings{}
	accounts := map[string]bool{}
	for _, o := range readers {
		spec := e.fieldsOf(o)
		accounts[spec.text("serviceAccountName")] = true
		k := kustomizationOf(spec, o, readers)
		// In the fleet file, kustomizations inherit their sync's timeout and suspend. In Flux they do not.
		if sync["timeout"] != nil && k["timeout"] == nil && k["interval"] != nil {
			k["timeout"] = k["interval"] // this is close to Flux's default
		}
		if sync["suspend"] == true && k["suspend"] != true {
			e.fail("%s is suspended while %s is not, which the fleet file cannot express; resume the source, and import again", manifest.Name(source), manifest.Name(o))
		}
		spec.rejectRemaining()
		e.noteMetadata(o)
		kustomizations[o.GetName()] = k
	}
	sync["kustomizations"] = kustomizations
	if len(accounts) > 1 {
		e.fail("the Kustomizations of %s differ in spec.serviceAccountName, but a sync has only one service account; move some to another folder, and import again", manifest.Name(source))
	}
	for account := range accounts {
		if account != "" {
			sync["serviceAccountName"] = account
		}
	}
	return sync
}

// gitOf returns a sync's git key. If the source has several references, it keeps the one that Flux uses.
func gitOf(spec fields) settings {
	git := spec.move(settings{}, "url", "secretRef=secretRef.name", "provider", "ignore")
	spec.text("gitImplementation") // Flux no longer reads it
	commit := spec.text("ref.commit")
	name := spec.text("ref.name")
	semVer := spec.text("ref.semver")
	tag := spec.text("ref.tag")
	branch := spec.text("ref.branch")
	switch {
	case commit != "":
		git["commit"] = commit
		if branch != "" {
			git["branch"] = branch
		}
	case strings.HasPrefix(name, "refs/heads/"):
		git["branch"] = strings.TrimPrefix(name, "refs/heads/")
	case strings.HasPrefix(name, "refs/tags/"):
		git["tag"] = strings.TrimPrefix(name, "refs/tags/")
	case name != "":
		spec.entry.fail("%s follows the reference %s, which the fleet file cannot express; use refs/heads/BRANCH or refs/tags/TAG, and import again", spec.owner, name)
	case semVer != "":
		git["semver"] = semVer
	case tag != "":
		git["tag"] = tag
	default:
		git["branch"] = cmp.Or(branch, "master") // Flux's default, which is not ours
	}
	return git
}

func ociOf(spec fields) settings {
	oci := spec.move(settings{}, "url", "secretRef=secretRef.name", "serviceAccountName", "provider", "insecure", "ignore", "layer=layerSelector")
	digest := spec.text("ref.digest")
	semVer := spec.text("ref.semver")
	tag := spec.text("ref.tag")
	switch {
	case digest != "":
		oci["digest"] = digest
	case semVer != "":
		oci["semver"] = semVer
	case tag != "":
		oci["tag"] = tag
	}
	verify := spec.move(settings{}, "verify.provider", "identities=verify.matchOIDCIdentity")
	if len(verify) > 0 {
		oci["verify"] = verify
	}
	return oci
}

func bucketOf(spec fields) settings {
	scheme := "https://"
	if spec.isTrue("insecure") {
		scheme = "http://"
	}
	bucket := settings{"url": scheme + spec.text("endpoint")}
	return spec.move(bucket, "name=bucketName", "region", "prefix", "secretRef=secretRef.name", "provider", "ignore")
}

func kustomizationOf(spec fields, o *object, siblings []*object) settings {
	spec.takeAs("sourceRef", new(reference))
	spec.text("validation") // Flux no longer reads it
	k := spec.move(settings{"objectName": o.GetName(), "wait": false}, "path", "prune", "wait", "force", "suspend",
		"interval", "retryInterval", "timeout", "targetNamespace", "patches", "values=postBuild.substitute", "postBuild.substituteFrom")
	if spec.text("decryption.provider") != "" {
		k["sops"] = spec.move(settings{}, "secretRef=decryption.secretRef.name")
	}
	policy := spec.text("deletionPolicy")
	if policy != "" && policy != "Orphan" {
		spec.entry.notes.add("%s has deletionPolicy %s. Removing it from the fleet file leaves its workloads, unless the sync sets deleteWorkloads.", spec.owner, policy)
	}

	var dependencies []reference
	spec.takeAs("dependsOn", &dependencies)
	var names []string
	for _, d := range dependencies {
		isSibling := slices.ContainsFunc(siblings, func(s *object) bool { return s.GetName() == d.Name })
		if !isSibling || cmp.Or(d.Namespace, namespaceOf(o)) != namespaceOf(o) {
			spec.entry.fail("%s depends on %s, which is not a Kustomization of the same sync; move it to another folder, and import again", spec.owner, d.Name)
		}
		names = append(names, d.Name)
	}
	if len(names) > 0 {
		k["dependsOn"] = names
	}
	return k
}

// noteMetadata adds a note about the labels and annotations that a sync has no key for. A rollout does not remove them.
func (e *entry) noteMetadata(o *object) {
	keys := slices.Concat(slices.Sorted(maps.Keys(o.GetLabels())), slices.Sorted(maps.Keys(o.GetAnnotations())))
	if len(keys) > 0 {
		e.notes.add("%s keeps its labels and annotations (%s) in this cluster, but a new cluster does not get them.", manifest.Name(o), strings.Join(keys, ", "))
	}
}
