package diff

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Secrets are masked by the fields and names that they are substituted into. Searching for a secret's text
// is not enough: it may be very short, only a part of it may be used, or it may have been rotated since.

var (
	expression      = regexp.MustCompile(`\$\{(?:[^{}]|\$\{[^{}]*\})*\}`)
	plainExpression = regexp.MustCompile(`^\$\{\w+\}$`)
)

// reads reports whether a text refers to a secret, and whether it refers to an unknown value. A value that
// only the cluster has counts as unknown. It may be a secret too.
func (v values) reads(text string) (secret, unknown bool) {
	_, _ = envsubst.Eval(text, func(name string) (string, bool) { // checkField reports syntax errors
		value, exists := v.texts[name]
		secret = secret || v.secret[name]
		unknown = unknown || v.unknown[name] || (!exists && v.incomplete)
		return value, true
	})
	return secret, unknown
}

// masked substitutes a text's plain variables, and puts a mask in place of the secret and unknown ones.
func (v values) masked(text string) string {
	return expression.ReplaceAllStringFunc(text, func(one string) string {
		if secret, unknown := v.reads(one); secret || unknown {
			return redact.Masked
		}
		return v.filled(one)
	})
}

// secretTransformations returns the expressions in a manifest that transform a secret, such as ${password:0:4}.
func (v values) secretTransformations(manifest string) []string {
	return slices.DeleteFunc(expression.FindAllString(manifest, -1), func(one string) bool {
		secret, _ := v.reads(one)
		return !secret || plainExpression.MatchString(one)
	})
}

// findSecretKeys records the fields whose path contains a secret.
func (b *Built) findSecretKeys(v values, fields map[string]any) {
	plain := pathSet{}
	for path := range fields {
		if !strings.Contains(path, "${") {
			plain[path] = true
		} else if masked := v.masked(path); strings.Contains(masked, redact.Masked) {
			b.secretKeys = append(b.secretKeys, masked)
		}
	}
	slices.Sort(b.secretKeys)
	if len(b.secretKeys) > 0 {
		b.plainPaths = plain
	}
}

// displayPath returns a field's path with any secret masked, and whether it contains one.
func (b Built) displayPath(path string) (masked string, isSecret bool) {
	for _, pattern := range b.secretKeys {
		if !b.plainPaths[path] && redact.Matches(pattern, path) {
			return pattern, true
		}
	}
	return path, false
}

// inheritSecrets masks what an object gets from the settings of its Kustomization, such as patches or a
// target namespace, if a parent Kustomization has substituted a secret into those settings.
func (b *Built) inheritSecrets(k Built) {
	for path, isHidden := range k.hidden {
		setting, isSpec := strings.CutPrefix(path, "spec.")
		if isHidden && isSpec && !strings.HasPrefix(setting, "postBuild.") {
			b.hidden = b.hidden.union(pathSet{"": true})
		}
	}
	if k.maskedName != "" { // Flux labels each object with its Kustomization's name
		b.hidden = b.hidden.union(pathSet{
			"metadata.labels." + fluxapi.KustomizationNameLabel:      true,
			"metadata.labels." + fluxapi.KustomizationNamespaceLabel: true,
		})
	}
	hidesNamespace := k.hidden["spec.targetNamespace"]
	hidesName := k.hidden["spec.namePrefix"] || k.hidden["spec.nameSuffix"]
	if !hidesNamespace && !hidesName {
		return
	}
	if b.Object == nil && b.maskedName == "" {
		return
	}
	kind, qualified, _ := strings.Cut(b.displayName(), " ")
	namespace, name, isNamespaced := strings.Cut(qualified, "/")
	if !isNamespaced {
		namespace = ""
		name = qualified
	}
	if hidesNamespace && isNamespaced {
		namespace = redact.Masked
	}
	if hidesName || (hidesNamespace && kind == "Namespace") {
		name = redact.Masked
	}
	b.maskedName = Name(kind, namespace, name)
}

// withSecretsOf returns a copy that also masks the fields in which an earlier build of the object had secrets.
func (b Built) withSecretsOf(earlier Built) Built {
	b.hidden = b.hidden.union(earlier.hidden)
	b.secretKeys = slices.Concat(b.secretKeys, earlier.secretKeys)
	if b.plainPaths == nil {
		b.plainPaths = earlier.plainPaths
	}
	return b
}

// EvaluateExpressions evaluates expressions with a sync's values, so that the results can be masked too. It skips
// those that read none of the values.
func EvaluateExpressions(expressions []string, values map[string]string) (texts []string) {
	for _, one := range expressions {
		isKnown := false
		text, err := envsubst.Eval(one, func(name string) (string, bool) {
			value, exists := values[name]
			isKnown = isKnown || exists
			return value, true
		})
		if err == nil && isKnown {
			texts = append(texts, text)
		}
	}
	return texts
}
