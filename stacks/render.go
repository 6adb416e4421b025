package stacks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// unknown is the placeholder for a value that is only known during an update.
const unknown = "[unknown]"

// Resource is a Pulumi resource that a rollout would register.
type Resource struct {
	// Cluster is the cluster's name.
	Cluster string `json:"cluster"`
	// Type is the Pulumi type token.
	Type string `json:"type"`
	// Name is the resource's name in Pulumi.
	Name string `json:"name"`
	// Inputs are the resource's inputs, with secrets masked.
	Inputs map[string]any `json:"inputs"`
}

// Render lists the resources of some parts, sorted, without touching a cluster or any state.
// Components and providers, which exist only in Pulumi's state, are omitted. References that were
// not read, and values that would be looked up, appear as placeholders.
func (r *Resolved) Render(ctx context.Context, parts ...fleetstack.Part) ([]Resource, error) {
	return r.render(ctx, mask, Reference.bracketed, parts)
}

// Reveal is Render with the secrets unmasked, for building manifests as Flux would. Never display its result. A value that
// was not read is unknown in it, so that no check takes a placeholder for the value.
func (r *Resolved) Reveal(ctx context.Context, parts ...fleetstack.Part) ([]Resource, error) {
	return r.render(ctx, reveal, func(ref Reference) string { return unknown + ref.bracketed() }, parts)
}

// IsPlaceholder reports whether rendered text stands for something that is unknown or masked.
func IsPlaceholder(text string) bool { return strings.Contains(text, unknown) || text == redact.Masked }

func reveal(v resource.PropertyValue) (any, bool) {
	if v.IsSecret() {
		return v.SecretValue().Element.MapRepl(nil, reveal), true
	}
	return unknown, v.IsComputed()
}

func (r *Resolved) render(ctx context.Context, show func(resource.PropertyValue) (any, bool), describe func(Reference) string, parts []fleetstack.Part) ([]Resource, error) {
	var resources []Resource
	for _, part := range parts {
		registered, err := r.registered(ctx, part, describe)
		if err != nil {
			return nil, err
		}
		for _, one := range registered {
			resources = append(resources, Resource{Cluster: r.Name, Type: one.token, Name: one.name, Inputs: one.inputs.MapRepl(nil, show)})
		}
	}
	slices.SortFunc(resources, func(a, b Resource) int {
		return cmp.Or(strings.Compare(a.Type, b.Type), strings.Compare(a.Name, b.Name))
	})
	return resources, nil
}

// registered returns what the program of one part registers. A plan asks for the sync stack several times, so that is run only
// once, unless it has placeholders that depend on who asks.
func (r *Resolved) registered(ctx context.Context, part fleetstack.Part, describe func(Reference) string) ([]registration, error) {
	kept := r.syncStack
	if part != fleetstack.Sync || kept == nil {
		kept = new(recording)
	}
	if resources, isDone := kept.get(); isDone {
		return resources, nil
	}

	hasPlaceholders := false
	c := r.withSecretsMarked().rewriteExceptData(func(s slot, in pulumi.Input) pulumi.Input {
		ref, isReference := in.(Reference)
		switch {
		case !isReference:
			return in
		case s.text: // a placeholder would fail validation, for example as a URL
			return pulumi.UnsafeUnknownOutput(nil).ApplyT(func(any) string { return "" })
		default:
			hasPlaceholders = true
			return pulumi.String(describe(ref))
		}
	})
	resources, err := c.record(ctx, r.Name, part)
	if err == nil && !hasPlaceholders {
		kept.set(resources)
	}
	return resources, err
}

func (r Reference) bracketed() string { return fmt.Sprintf("[%s]", r) }

// mask hides a secret. The keys of a secret map stay visible.
func mask(v resource.PropertyValue) (any, bool) {
	if !v.IsSecret() {
		return unknown, v.IsComputed()
	}
	for v.IsSecret() {
		v = v.SecretValue().Element
	}
	if !v.IsObject() {
		return redact.Masked, true
	}
	masked := map[string]any{}
	for key := range v.ObjectValue() {
		masked[string(key)] = redact.Masked
	}
	return masked, true
}
