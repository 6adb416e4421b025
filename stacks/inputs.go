package stacks

import (
	"reflect"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/internal/fleetstack"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/release"
	"github.com/fluxfleet/fluxfleet/internal/textfile"
)

// relativeTo returns the description with relative paths resolved against dir, and ~ expanded.
func (c Cluster) relativeTo(dir string) Cluster {
	return c.withManifestsIn(dir).rewriteExceptData(func(s slot, in pulumi.Input) pulumi.Input { return s.relativeTo(dir, in) })
}

// withManifestsIn is relativeTo for the one path that is not an input.
func (c Cluster) withManifestsIn(dir string) Cluster {
	if c.Flux.Manifests != "" && !release.IsURL(c.Flux.Manifests) {
		c.Flux.Manifests = textfile.Abs(dir, c.Flux.Manifests)
	}
	return c
}

// relativeTo is Cluster.relativeTo for the input in a slot.
func (s slot) relativeTo(dir string, in pulumi.Input) pulumi.Input {
	if ref, isReference := in.(Reference); isReference && ref.File != "" {
		ref.File = textfile.Abs(dir, ref.File)
		return ref
	}
	if path, isLiteral := in.(pulumi.String); isLiteral && s.path && !fleetstack.IsKubeconfigText(string(path)) {
		return pulumi.String(textfile.Abs(dir, string(path)))
	}
	return in
}

// checkInputs reports inputs that cannot be stored in a fleet file or the run record.
func (c Cluster) checkInputs() error {
	var problems problem.List
	c.visitExceptData(func(s slot, in pulumi.Input) {
		if ref, isReference := in.(Reference); isReference {
			problems.Include(s.at, ref.validate())
			if ref.isVersion() && s.field() != "values" && !s.inHelmValues() {
				problems.Add(s.at, "a chart's version, a digest or a commit is not a secret or a setting; put it under values or helmValues")
			}
		} else if kind := reflect.TypeOf(in).Kind(); kind == reflect.Struct || kind == reflect.Pointer {
			problems.Add(s.at, "a %T cannot be stored in a description; use a literal or a stacks.Reference", in)
		} else if s.holdsSecret(in) {
			problems.Add(s.at, "a secret cannot be written here, where Git and the run record would store it; use %s", referenceForms)
		}
	})
	return problems.Err()
}

// holdsSecret reports whether a literal is a secret, judging by its position.
func (s slot) holdsSecret(in pulumi.Input) bool {
	text, _ := in.(pulumi.String)
	return s.secret || s.path && fleetstack.IsKubeconfigText(string(text))
}
