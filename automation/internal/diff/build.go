// Package diff builds a revision as Flux would, with one cluster's values, finds what would go
// wrong, and compares the result with what runs.
package diff

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/kustomize"
	securefs "github.com/fluxcd/pkg/kustomize/filesys"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// maxKustomizations bounds the nesting, however a repository refers to itself.
const maxKustomizations = 2000

// Object is a manifest.
type Object = unstructured.Unstructured

// Input is what one cluster would be given.
type Input struct {
	// Ours are the objects that fluxfleet writes: kustomizations, and their values with the secrets in them.
	Ours []*Object
	// Checkouts are folders, by the Name of the source that they are a revision of.
	Checkouts map[string]string
	// Supplied names values that exist, but are not known yet.
	Supplied []string
	// Lenient lets a ${name} go without a value.
	Lenient bool
	// Confined says that Flux objects must stay in their configuration's namespace, as on AKS.
	Confined bool
}

// Built is an object that Flux would apply.
type Built struct {
	*Object
	// By is the Kustomization that applies it.
	By *Object
	// shown is its Name, with a mask where a secret or an unknown value goes.
	shown string
	// hidden holds the fields that a secret goes into, and unknown those that depend on a look-up. The
	// empty path stands for all fields.
	hidden, unknown map[string]bool
	// secretKeys are the paths that have a secret in a key, with a mask in its place. plainPaths are the others.
	secretKeys []string
	plainPaths map[string]bool
	// maySeeSecrets says that its Kustomization substitutes some. isUnseen says that what runs is then not to be
	// shown, since there is no telling where they went.
	maySeeSecrets, isUnseen bool
}

// name returns the object's Name as it may be shown.
func (b Built) name() string {
	if b.shown != "" {
		return b.shown
	}
	return nameOf(b.Object)
}

func (b Built) hasUnknownFields() bool {
	return slices.Contains(slices.Collect(maps.Values(b.unknown)), true)
}

// Result is all that one cluster's kustomizations would apply.
type Result struct {
	Objects []Built
	// Roots are fluxfleet's own Kustomizations.
	Roots []*Object
	// Kustomizations are those that were built.
	Kustomizations []*Object
	// SecretUses says where secrets went.
	SecretUses redact.Uses
	// Failures would break the rollout. Each names the file and the remedy.
	Failures []string
	// Notes say what could not be looked into.
	Notes []string

	// unbuilt holds, by Kustomization, the patterns of the Names of its objects that could not be built.
	unbuilt map[string][]string
}

// Name identifies an object in a cluster.
func Name(kind, namespace, name string) string {
	return kind + " " + strings.TrimPrefix(namespace+"/"+name, "/")
}

func nameOf(o *Object) string { return Name(o.GetKind(), o.GetNamespace(), o.GetName()) }

func isKustomization(o *Object) bool {
	return o.GetKind() == "Kustomization" && strings.HasPrefix(o.GetAPIVersion(), "kustomize.toolkit.fluxcd.io/")
}

type spec struct {
	Path, ServiceAccountName, DeletionPolicy, Ignore string
	CommonMetadata                                   struct{ Labels, Annotations map[string]string }
	Suspend, Prune                                   bool
	DependsOn                                        []struct{ Namespace, Name string }
	KubeConfig                                       *struct{}
	SourceRef                                        struct{ Kind, Namespace, Name string }
	PostBuild                                        *struct {
		Substitute     map[string]string
		SubstituteFrom []struct{ Kind, Name string }
	}
}

func specOf(o *Object) (s spec) {
	data, _ := json.Marshal(o.Object["spec"]) // it came from JSON
	_ = json.Unmarshal(data, &s)              // the API server judges its form
	return s
}

// Builder builds each folder once, for all clusters. Its zero value is ready, and is safe for
// concurrent use.
type Builder struct {
	mu     sync.Mutex
	builds map[string]folderBuild
}

type folderBuild struct {
	// manifests are YAML, before substitution.
	manifests []string
	err       error
}

// Build goes down through the Kustomizations that are nested in Git.
func (b *Builder) Build(in Input) Result {
	result := Result{unbuilt: map[string][]string{}}
	var queue []Built
	known := map[string]Built{}
	for _, o := range in.Ours {
		known[nameOf(o)] = Built{Object: o}
		if isKustomization(o) {
			queue, result.Roots = append(queue, Built{Object: o}), append(result.Roots, o)
		}
	}
	for i := 0; i < len(queue); i++ {
		if i == maxKustomizations {
			result.Failures = append(result.Failures, fmt.Sprintf("more than %d Kustomizations are nested; split the repository over several syncs or clusters", maxKustomizations))
			break
		}
		for _, built := range b.buildKustomization(queue[i], known, in, &result) {
			if _, seen := known[nameOf(built.Object)]; seen {
				continue
			}
			known[nameOf(built.Object)] = built
			if isKustomization(built.Object) {
				queue = append(queue, built)
			}
		}
	}
	result.Failures = slices.Compact(result.Failures)
	result.SecretUses = result.SecretUses.With(redact.Uses{}) // each once
	return result
}

// buildKustomization adds what one Kustomization applies to a result, and returns those objects.
func (b *Builder) buildKustomization(k Built, known map[string]Built, in Input, result *Result) []Built {
	s := specOf(k.Object)
	source := Name(s.SourceRef.Kind, cmp.Or(s.SourceRef.Namespace, k.GetNamespace()), s.SourceRef.Name)
	root, path := in.Checkouts[source], s.Path
	if k.hidden["spec.path"] {
		path = redact.Masked
	}
	switch {
	case root == "" && (k.hidden["spec.sourceRef.name"] || k.hidden["spec.sourceRef.namespace"]):
		result.Notes = append(result.Notes, k.name()+" reads a source that the run does not pin or cannot read")
		return nil
	case root == "":
		result.Notes = append(result.Notes, fmt.Sprintf("%s reads %s, which the run does not pin or cannot read", k.name(), source))
		return nil
	case s.KubeConfig != nil:
		result.Notes = append(result.Notes, k.name()+" applies to another cluster")
		return nil
	case s.Suspend:
		return nil
	}
	folder := b.build(root, specOf(cmp.Or(known[source].Object, new(Object))).Ignore, k.Object)
	if errors.Is(folder.err, errRemoteBase) {
		result.Notes = append(result.Notes, fmt.Sprintf("%s %v", k.name(), folder.err))
		return nil
	} else if folder.err != nil {
		result.Failures = append(result.Failures, fmt.Sprintf("%s: %s: %s", path, k.name(), strings.ReplaceAll(folder.err.Error(), root+"/", "")))
		return nil
	}
	result.Kustomizations = append(result.Kustomizations, k.Object)

	first, values := len(result.Objects), valuesFor(k, known, in)
	for _, manifest := range folder.manifests {
		built, faults := values.substitute(manifest, &result.SecretUses)
		built.By, built.maySeeSecrets = k.Object, values.open || slices.Contains(slices.Collect(maps.Values(values.secret)), true)
		built.inheritSecrets(k)
		if strings.Contains(built.shown, redact.Masked) {
			result.SecretUses.Names = append(result.SecretUses.Names, built.shown)
		}
		if built.Object != nil && in.Confined {
			faults = append(faults, confinement(built, k.Object)...)
		}
		for _, f := range faults {
			result.Failures = append(result.Failures, cmp.Or(locate(root, s.Path, f.text), path)+": "+f.message)
		}
		if built.Object != nil {
			result.Objects = append(result.Objects, built)
			continue
		}
		result.unbuilt[nameOf(k.Object)] = append(result.unbuilt[nameOf(k.Object)], built.shown)
		if len(faults) == 0 {
			result.Notes = append(result.Notes, built.shown+" is named after a value that only the cluster has")
		}
	}
	if values.open && slices.ContainsFunc(result.Objects[first:], Built.hasUnknownFields) {
		result.Notes = append(result.Notes, k.name()+" substitutes values that only the cluster has")
	}
	return result.Objects[first:]
}

func (b *Builder) build(root, ignore string, k *Object) folderBuild {
	settings, _ := k.Object["spec"].(map[string]any)
	settings = maps.Clone(settings)
	delete(settings, "postBuild")
	key := fmt.Sprint(root, ignore, settings)
	b.mu.Lock() // Flux's generator writes into the folder
	defer b.mu.Unlock()
	if _, done := b.builds[key]; !done {
		if b.builds == nil {
			b.builds = map[string]folderBuild{}
		}
		manifests, err := buildFolder(root, ignore, k)
		b.builds[key] = folderBuild{manifests, err}
	}
	return b.builds[key]
}

func buildFolder(root, ignore string, k *Object) (manifests []string, err error) {
	dir := filepath.Join(root, filepath.Clean("/"+specOf(k).Path))
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("this revision has no such folder; add it, or correct the path")
	}
	if err := checkAliasesIn(dir); err != nil {
		return nil, err
	}
	action, err := kustomize.NewGeneratorWithIgnore(root, ignore+"\n", *k).WriteFile(dir, kustomize.WithSaveOriginalKustomization())
	if err != nil {
		return nil, fmt.Errorf("it does not build (%w); try `kustomize build` on it", err)
	}
	disk, err := securefs.MakeFsOnDiskSecure(root)
	if err != nil {
		return nil, err
	}
	files := &localOnly{FileSystem: disk}
	resources, err := kustomize.Build(files, dir)
	if err = cmp.Or(err, kustomize.CleanDirectory(dir, action)); files.refused {
		return nil, errRemoteBase
	} else if err != nil {
		return nil, fmt.Errorf("it does not build (%w); try `kustomize build` on it", err)
	}
	for _, resource := range resources.Resources() {
		manifests = append(manifests, resource.MustYaml())
	}
	return manifests, nil
}

func confinement(built Built, by *Object) []fault {
	o := built.Object
	s, isFlux := specOf(o), isKustomization(o) || o.GetKind() == "HelmRelease"
	if isFlux && (o.GetNamespace() != by.GetNamespace() && s.ServiceAccountName == "" || cmp.Or(s.SourceRef.Namespace, o.GetNamespace()) != o.GetNamespace()) {
		return []fault{{"name: " + o.GetName(), fmt.Sprintf("Azure's multi-tenancy refuses %s; keep it and its source in %s and use targetNamespace, "+
			"or set aks.extension.multiTenancy to false", built.name(), by.GetNamespace())}}
	}
	return nil
}

// locate returns FILE:LINE of a text, or nothing. It prefers the folder, since a build does not say
// where an object came from.
func locate(root, folder, text string) (place string) {
	for _, dir := range []string{filepath.Join(root, filepath.Clean("/"+folder)), root} {
		_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, _ error) error {
			if entry == nil || !entry.Type().IsRegular() {
				return nil
			}
			if info, err := entry.Info(); err != nil || info.Size() > largestManifest {
				return nil //nolint:nilerr // the failure is then reported without a line
			}
			content, _ := os.ReadFile(path)
			if before, _, holds := strings.Cut(string(content), text); holds {
				place = fmt.Sprintf("%s:%d", filepath.ToSlash(strings.TrimPrefix(path, root+string(filepath.Separator))), 1+strings.Count(before, "\n"))
				return filepath.SkipAll
			}
			return nil
		})
		if place != "" {
			break
		}
	}
	return place
}
