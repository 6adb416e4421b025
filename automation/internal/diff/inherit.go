package diff

import (
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/substitute"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// inheritSecrets masks what an object gets from the settings of its Kustomization, such as patches or a
// target namespace, if a parent Kustomization has substituted a secret into those settings.
func inheritSecrets(b *object.Built, k *object.Built) {
	if len(k.Hidden) == 0 && len(k.Unknown) == 0 && k.MaskedName == "" {
		return
	}
	for path := range k.Hidden {
		setting, isSpec := strings.CutPrefix(path, "spec.")
		if path == "" || isSpec && !strings.HasPrefix(setting, "postBuild.") {
			b.Hide("")
			b.Twin = nil
		}
	}
	if k.Unknown.Touches("spec.patches") || k.Unknown.Touches("spec.images") || k.Unknown.Touches("spec.commonMetadata") {
		markStandIns(b)
	}
	if k.MaskedName != "" { // Flux labels each object with its Kustomization's name
		b.Hide("metadata.labels."+fluxapi.KustomizationNameLabel, "metadata.labels."+fluxapi.KustomizationNamespaceLabel)
	}
	hidesNamespace := k.Hidden["spec.targetNamespace"]
	hidesName := k.Hidden["spec.namePrefix"] || k.Hidden["spec.nameSuffix"]
	if !hidesNamespace && !hidesName || b.Manifest == nil && b.MaskedName == "" {
		return
	}
	named := change.Named("", b.DisplayName())
	if hidesNamespace && named.Namespace != "" {
		named.Namespace = redact.Masked
	}
	if hidesName || (hidesNamespace && named.Kind == "Namespace") {
		named.Name = redact.Masked
	}
	b.MaskedName = named.String()
}

// markStandIns marks the fields into which a Kustomization's settings have put the stand-in for an unknown value.
func markStandIns(b *object.Built) {
	if b.Manifest == nil {
		return
	}
	for path, leaf := range object.Flatten(b.Object) {
		if text, isText := leaf.(string); isText && substitute.ContainsStandIn(text) {
			b.MarkUnknown(path)
		}
	}
}
