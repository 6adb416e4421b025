package flux

import (
	"crypto/sha256"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/input"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

func (w *syncWriter) writeReceiver() error {
	if w.Receiver == nil {
		return nil
	}
	receiver := newFluxObject(fluxapi.Receiver, w.Namespace, w.name)
	spec := receiver.at("spec").set("type", w.Receiver.Type).set("events", w.Receiver.Events)
	spec.add("resources", map[string]any{"kind": w.SourceKind(), "name": w.ObjectName})
	token := newSecret(w.Namespace, fluxapi.WebhookSecret(w.name), pulumi.StringMap{"token": w.Receiver.Token})
	setSecretRef(spec, "secretRef", token, "")
	if _, err := w.addPrerequisites(token); err != nil {
		return err
	}
	_, err := w.register(receiver)
	return err
}

// webhookPath computes the path as notification-controller does, so that a program can register
// the webhook in the same update.
func (w *syncWriter) webhookPath() pulumi.StringOutput {
	return input.Convert(w.Receiver.Token, func(token string) (string, error) {
		return fmt.Sprintf("/hook/%x", sha256.Sum256([]byte(token+w.name+w.Namespace))), nil
	})
}
