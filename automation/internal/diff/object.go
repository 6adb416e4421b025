package diff

import (
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/sops"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/substitute"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// buildObject finishes one manifest of a folder, and adds it to the result if that succeeds.
func (s *build) buildObject(k *kustomization, index int, hash string, filled *filledManifest) object.Built {
	built, problems := filled.built, filled.problems
	built.By = k.Manifest
	built.Parent = &k.Built
	built.Origin = k.Origin
	built.AwaitsResume = k.AwaitsResume
	built.MayHoldSecrets = k.mayHoldSecrets
	built.Locate = func(field string) string { return k.locate(index, field, "") }
	if built.Manifest != nil && !filled.isOrdinary {
		problems = append(problems, s.decrypt(k, &built, hash)...)
	}
	inheritSecrets(&built, &k.Built)
	if strings.Contains(built.MaskedName, redact.Masked) && !built.Unknown["metadata.name"] {
		s.result.SecretUses.Names = append(s.result.SecretUses.Names, built.MaskedName)
	}
	if built.Manifest != nil && (!filled.isOrdinary || filled.ref.Namespace == "") {
		problems = append(problems, s.checkObject(built)...)
	}
	for _, p := range problems {
		s.fail(k.Origin, "%s: %s", k.locate(index, p.Field, p.SearchText), p.Message)
	}

	if built.Manifest == nil || len(problems) > 0 {
		name := object.NameOf(k.Manifest)
		if built.Manifest != nil {
			built.MaskedName = built.DisplayName()
		}
		s.result.Unbuilt[name] = append(s.result.Unbuilt[name], built.MaskedName)
		s.result.IsComplete = false
		if len(problems) == 0 {
			s.unchecked("%s is named after a value that only the cluster has", built.MaskedName)
		}
		return object.Built{}
	}
	if !filled.isOrdinary && utils.IsKustomization(built.Manifest) { // Flux drops kustomize's own configuration
		return object.Built{}
	}
	s.result.Objects = append(s.result.Objects, built)
	mayBeReferredTo := !filled.isOrdinary || filled.ref.Kind == "ConfigMap" || filled.ref.Kind == "Secret"
	if mayBeReferredTo && s.finder.add(built) && object.Is(built.Manifest, fluxapi.Kustomization) {
		s.enqueue(built)
	}
	return built
}

// decrypt marks what Flux decrypts as unknown, and reports what it would leave encrypted.
func (s *build) decrypt(k *kustomization, built *object.Built, hash string) []substitute.Problem {
	var encrypted []string
	if k.folder.Decrypts {
		encrypted = sops.Decrypt(built.Manifest)
	}
	if field := sops.Leftover(built.Manifest, k.folder.Decrypts); field != "" {
		remedy := "turn on SOPS decryption for " + k.DisplayName()
		if k.folder.Decrypts {
			remedy = "move the file to a Secret, since Flux decrypts none in a " + built.GetKind()
		}
		message := fmt.Sprintf("%s would reach the cluster encrypted; %s or, if that is intended, annotate it with %s: %s",
			built.DisplayName(), remedy, fluxapi.DecryptPolicy, fluxapi.Disabled)
		return []substitute.Problem{{Field: field, Message: message}}
	}
	if len(encrypted) == 0 {
		return nil
	}
	built.Twin = nil
	built.MayHoldSecrets = true
	for _, path := range encrypted {
		built.Hide(path)
		built.MarkUnknown(path)
	}
	if built.Unknown["metadata.name"] || built.Unknown["metadata.namespace"] || built.Unknown["kind"] {
		kind := built.GetKind()
		if built.Unknown["kind"] {
			kind = redact.Masked
		}
		built.MaskedName = kind + " " + redact.Masked
		built.Manifest = nil
	} else if hash != "" {
		s.result.HashedSecrets = append(s.result.HashedSecrets, HashedSecret{Built: *built, Hash: hash})
	}
	return nil
}
