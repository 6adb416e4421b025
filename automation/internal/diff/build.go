// Package diff builds a revision as Flux would, with one cluster's values. It reports what would make
// the rollout fail, and compares the result with the live cluster or with an earlier build.
package diff

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/folder"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// maxKustomizations bounds the number of nested Kustomizations, so that a repository that refers to itself
// cannot make a build run forever.
const maxKustomizations = 2000

// Input is what a rollout would give one cluster.
type Input struct {
	// Managed are the objects that fluxfleet writes: the Kustomizations, and the ConfigMaps and Secrets with
	// their values.
	Managed []*Object
	// Checkouts holds the folder with the pinned revision of each source, by the source's Name.
	Checkouts map[string]string
	// Supplied names the variables that will have a value, which is not known yet.
	Supplied []string
	// Lenient allows a ${name} that has no value.
	Lenient bool
	// MultiTenancy is true if Flux objects must stay in their configuration's namespace, as on AKS with multi-tenancy.
	MultiTenancy bool
}

// Result is everything that one cluster's Kustomizations would apply.
type Result struct {
	Objects []Built
	// Roots are fluxfleet's own Kustomizations.
	Roots []*Object
	// Kustomizations are those whose folders were built, including nested ones.
	Kustomizations []*Object
	// SecretUses says where secrets were substituted.
	SecretUses redact.Uses
	// Failures are the problems that would break the rollout. Each names the file and the remedy.
	Failures []string
	// Notes say what could not be checked.
	Notes []string

	// unbuilt holds the masked Names of the objects that could not be built, by their Kustomization's Name.
	unbuilt map[string][]string
}

func (r *Result) fail(format string, args ...any) {
	r.Failures = append(r.Failures, fmt.Sprintf(format, args...))
}

func (r *Result) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// manifestProblem is a failure in one manifest. searchText is used to find its line in the repository.
type manifestProblem struct{ searchText, message string }

// Builder builds each folder once, for all clusters. Its zero value is ready for use, and is safe for
// concurrent use.
type Builder struct {
	folders folder.Builder
}

// Build builds fluxfleet's own Kustomizations, and then the Kustomizations that they apply, to any depth.
func (b *Builder) Build(in Input) Result {
	result := Result{unbuilt: map[string][]string{}}
	var queue []Built
	known := map[string]Built{}
	for _, o := range in.Managed {
		known[nameOf(o)] = Built{Object: o}
		if isKustomization(o) {
			queue = append(queue, Built{Object: o})
			result.Roots = append(result.Roots, o)
		}
	}
	for i := 0; i < len(queue); i++ {
		if i == maxKustomizations {
			result.fail("more than %d Kustomizations are nested; split the repository over several syncs or clusters", maxKustomizations)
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
	result.SecretUses = result.SecretUses.With(redact.Uses{}) // removes duplicates
	return result
}

// buildKustomization adds the objects that one Kustomization applies to a result, and returns them. known
// holds the objects that have been found so far, by Name.
func (b *Builder) buildKustomization(k Built, known map[string]Built, in Input, result *Result) []Built {
	s := specOf(k.Object)
	source := Name(s.SourceRef.Kind, cmp.Or(s.SourceRef.Namespace, k.GetNamespace()), s.SourceRef.Name)
	dir := folder.Folder{Root: in.Checkouts[source], Path: s.Path}
	if object := known[source].Object; object != nil {
		dir.Ignore = specOf(object).Ignore
	}
	sourceIsSecret := k.hidden["spec.sourceRef.name"] || k.hidden["spec.sourceRef.namespace"]
	switch {
	case dir.Root == "" && sourceIsSecret:
		result.note("%s reads a source that the run does not pin or cannot read", k.displayName())
		return nil
	case dir.Root == "":
		result.note("%s reads %s, which the run does not pin or cannot read", k.displayName(), source)
		return nil
	case s.KubeConfig != nil:
		result.note("%s applies to another cluster", k.displayName())
		return nil
	case s.Suspend:
		return nil
	}

	displayPath := s.Path
	if k.hidden["spec.path"] {
		displayPath = redact.Masked
	}
	manifests, err := b.folders.Build(dir, k.Object)
	if errors.Is(err, folder.ErrRemoteBase) {
		result.note("%s %v", k.displayName(), err)
		return nil
	}
	if err != nil {
		result.fail("%s: %s: %s", displayPath, k.displayName(), strings.ReplaceAll(err.Error(), dir.Root+"/", ""))
		return nil
	}
	result.Kustomizations = append(result.Kustomizations, k.Object)

	var objects []Built
	values := valuesFor(k, known, in)
	for _, manifest := range manifests {
		built, problems := values.substitute(manifest, &result.SecretUses)
		built.By = k.Object
		built.mayHoldSecrets = values.incomplete || anyTrue(values.secret)
		built.inheritSecrets(k)
		if strings.Contains(built.maskedName, redact.Masked) {
			result.SecretUses.Names = append(result.SecretUses.Names, built.maskedName)
		}
		if built.Object != nil && in.MultiTenancy {
			problems = append(problems, checkMultiTenancy(built, k.Object)...)
		}
		for _, p := range problems {
			result.fail("%s: %s", cmp.Or(dir.Locate(p.searchText), displayPath), p.message)
		}
		if built.Object != nil {
			objects = append(objects, built)
			continue
		}
		result.unbuilt[nameOf(k.Object)] = append(result.unbuilt[nameOf(k.Object)], built.maskedName)
		if len(problems) == 0 {
			result.note("%s is named after a value that only the cluster has", built.maskedName)
		}
	}
	if values.incomplete && slices.ContainsFunc(objects, Built.hasUnknownFields) {
		result.note("%s substitutes values that only the cluster has", k.displayName())
	}
	result.Objects = append(result.Objects, objects...)
	return objects
}

// checkMultiTenancy reports a Kustomization or a HelmRelease that the multi-tenancy lockdown of Azure's
// Flux extension would reject. by is the Kustomization that applies it.
func checkMultiTenancy(built Built, by *Object) []manifestProblem {
	o := built.Object
	if !isKustomization(o) && o.GetKind() != fluxapi.HelmRelease {
		return nil
	}
	s := specOf(o)
	lacksServiceAccount := o.GetNamespace() != by.GetNamespace() && s.ServiceAccountName == ""
	sourceIsInAnotherNamespace := s.SourceRef.Namespace != "" && s.SourceRef.Namespace != o.GetNamespace()
	if !lacksServiceAccount && !sourceIsInAnotherNamespace {
		return nil
	}
	message := fmt.Sprintf("Azure's multi-tenancy refuses %s; keep it and its source in %s and use targetNamespace, "+
		"or set aks.extension.multiTenancy to false", built.displayName(), by.GetNamespace())
	return []manifestProblem{{"name: " + o.GetName(), message}}
}
