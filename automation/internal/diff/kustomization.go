package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/folder"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/source"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/substitute"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// kustomization is the build of one Kustomization's folder.
type kustomization struct {
	object.Built
	artifact source.Artifact
	folder   folder.Folder
	folders  *folder.Builder
	values   *substitute.Values
	// mayHoldSecrets says that a secret may be among the values.
	mayHoldSecrets bool
	prunes         bool
}

// buildKustomization adds the objects that one Kustomization applies to the result. If it returns a pendingError,
// it has changed nothing.
func (s *build) buildKustomization(ctx context.Context, wanted object.Built) error {
	ref := object.RefOf(wanted.Manifest)
	applied, err := s.finder.asApplied(ctx, wanted)
	if object.IsOutOfReach(err) { // Flux does not create it
		return nil
	}
	if err != nil {
		return err
	}
	// A live copy that stands in for the manifest must still be built, so that its deletions are guarded.
	if applied.Manifest != wanted.Manifest && object.IsSuspendedByHand(wanted.Manifest, applied.Manifest) {
		applied.Manifest = applied.DeepCopy()
		unstructured.RemoveNestedField(applied.Object, "spec", "suspend")
	}
	k := &kustomization{Built: applied, folders: s.folders}
	isReady, err := s.prepare(ctx, k)
	if err != nil {
		return err
	}
	s.finder.prunes[ref] = false
	if !isReady {
		return nil
	}

	manifests, err := s.folders.Build(k.folder, k.Manifest)
	if unpredictable, ok := errors.AsType[folder.UnpredictableError](err); ok {
		s.skip("%s %v", k.DisplayName(), unpredictable)
		s.result.Unpredictable[ref] = unpredictable.Error()
		return nil
	}
	if err != nil {
		s.result.IsComplete = false
		s.fail(k.Origin, "%s: %s: %s", k.displayPath(), k.DisplayName(), k.MaskMessage(strings.ReplaceAll(err.Error(), k.folder.Root+"/", "")))
		return nil
	}
	s.result.Kustomizations = append(s.result.Kustomizations, k.Built)
	s.result.Objects = slices.Grow(s.result.Objects, len(manifests))
	result := &Folder{Manifests: manifests, Objects: map[int]object.Built{}, kustomization: k}
	s.result.Folders[ref] = result
	hasUnknownFields := false
	for index, parsed := range s.objects.parseAll(manifests) {
		filled := s.objects.fill(parsed, k.values, &s.result.SecretUses)
		built := s.buildObject(k, index, manifests[index].Hash, &filled)
		if !filled.isOrdinary && built.Manifest != nil && object.Is(built.Manifest, built.GetKind()) {
			result.Objects[index] = built
		}
		hasUnknownFields = hasUnknownFields || len(built.Unknown) > 0
	}
	if hasUnknownFields && (k.values.Incomplete || k.values.MayGrow) {
		s.unchecked("%s substitutes values from an object that cannot be read, or does not exist yet", k.DisplayName())
	}
	s.finder.prunes[ref] = k.prunes && !k.AwaitsResume && len(s.result.Unbuilt[ref.String()]) == 0
	return nil
}

// skip records a Kustomization or an object that Flux will apply, but that cannot be built here.
func (s *build) skip(format string, args ...any) {
	s.result.IsComplete = false
	s.unchecked(format, args...)
}

// prepare gets a Kustomization's values and artifact, and reports whether its folder can be built.
func (s *build) prepare(ctx context.Context, k *kustomization) (bool, error) {
	spec := object.KustomizationSpecOf(k.Manifest)
	switch {
	case spec.Suspend:
		return false, nil
	case spec.KubeConfig != nil:
		s.unchecked("%s applies to another cluster", k.DisplayName())
		return false, nil
	case hasUnknownSettings(k.Built):
		s.skip("%s has settings that are encrypted, or known only to the cluster", k.DisplayName())
		return false, nil
	}

	var err error
	k.values, err = s.valuesFor(ctx, k.Built, spec.PostBuild)
	if err != nil {
		return false, err
	}
	k.prunes = spec.Prune
	k.mayHoldSecrets = k.values.MayHoldSecrets()
	ref := spec.SourceRef.In(k.GetNamespace())
	k.artifact, err = s.result.Sources.Artifact(ctx, ref)
	if err != nil {
		return false, s.reportSource(k.Built, ref, err)
	}
	if len(k.artifact.Follows) > 0 {
		k.Origin = max(k.Origin, object.Followed)
		s.result.Follows = append(s.result.Follows, k.artifact.Follows...)
	}
	if name := k.values.InvalidName(); name != "" {
		s.result.IsComplete = false
		s.fail(k.Origin, "%s%s substitutes %q, which is not a valid name for a variable; use only letters, digits and underscores",
			k.Place("spec.postBuild"), k.DisplayName(), name)
		return false, nil
	}
	if live, err := s.finder.FindLive(ctx, object.RefOf(k.Manifest)); err == nil && object.IsSuspendedByHand(k.Manifest, live) {
		k.AwaitsResume = true
	}
	s.result.Warnings = append(s.result.Warnings, k.artifact.Warnings...)
	k.folder = folder.Folder{Root: k.artifact.Dir, Path: spec.Path, Decrypts: spec.Decryption.Provider == "sops"}
	return true, nil
}

// hasUnknownSettings reports whether an unknown value decides which objects a Kustomization builds.
func hasUnknownSettings(k object.Built) bool {
	return slices.ContainsFunc([]string{"sourceRef", "path", "targetNamespace", "namePrefix", "nameSuffix", "components"}, func(setting string) bool {
		return k.Unknown.Touches("spec." + setting)
	})
}

// reportSource records why a Kustomization has no artifact. It returns an error that is not about the source.
func (s *build) reportSource(k object.Built, ref object.Ref, err error) error {
	_, isDefect := errors.AsType[source.Defect](err)
	_, isUnreadable := errors.AsType[source.Unreadable](err)
	message := k.DisplayName() + " reads " + k.MaskMessage(fmt.Sprintf("%s, but %v", ref, err))
	switch {
	case isDefect:
		s.fail(k.Origin, "%s%s", k.Place("spec.sourceRef"), message)
	case errors.Is(err, object.ErrAbsent):
		s.result.Failures = append(s.result.Failures, Failure{
			Text: k.Place("spec.sourceRef") + message + "; add it, or correct the reference", Origin: k.Origin, Missing: ref,
		})
		return nil
	case isUnreadable, errors.Is(err, object.ErrUnreadable):
		s.unchecked("%s", message)
		if errors.Is(err, source.ErrSubmodules) {
			s.result.Unpredictable[object.RefOf(k.Manifest)] = "reads a repository with submodules"
		}
	default:
		return err
	}
	s.result.IsComplete = false
	return nil
}

// valuesFor collects a Kustomization's variables from its spec.postBuild and from Input.Supplied.
func (s *build) valuesFor(ctx context.Context, k object.Built, postBuild *object.PostBuild) (*substitute.Values, error) {
	values := &substitute.Values{Lenient: s.Lenient}
	getsSuppliedValues := len(s.Supplied) > 0 && slices.Contains(s.Managed, k.Manifest)
	if postBuild == nil && !getsSuppliedValues {
		return values, nil
	}
	values.AddUnknown(s.Supplied)
	if postBuild == nil {
		// The supplied values will turn substitution on, which also adds the built-in variables.
		values.Incomplete = true
		return values, nil
	}
	values.Always = postBuild.SubstituteStrategy == "Always"
	for _, reference := range postBuild.SubstituteFrom {
		from, err := s.finder.Find(ctx, reference.In(k.GetNamespace()))
		switch {
		case errors.Is(err, object.ErrAbsent) && reference.Optional:
			values.MayGrow = true
		case object.IsOutOfReach(err): // an operator may still create it
			values.Incomplete = true
		case err != nil:
			return nil, err
		default:
			values.AddFrom(from)
		}
	}
	values.AddInline(k, postBuild.Substitute)
	return values, nil
}

func (k *kustomization) displayPath() string {
	if k.Hidden.Covers("spec.path") {
		return redact.Masked
	}
	return k.artifact.Describe(cmp.Or(k.folder.Path, "."))
}

// locate returns FILE:LINE of a manifest's field, or of a text in it. If that is not known, it returns the folder.
func (k *kustomization) locate(index int, field, text string) string {
	// Pins move no manifest, and kustomize tracks origins in a time that is quadratic in the number of patches.
	unpinned, _ := object.WithoutPins(k.Object)
	place := k.folders.Locate(k.folder, &object.Manifest{Object: unpinned}, index, field)
	if text != "" {
		place = k.folders.Search(k.folder, text, place)
	}
	if place.File == "" || k.Hidden.Covers("spec.path") {
		return k.displayPath()
	}
	return fmt.Sprintf("%s:%d", k.artifact.Describe(place.File), place.Line)
}
