package diff

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"

	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// A secret is masked by where it goes, since its text may be short, cut up, or since changed.

var (
	expression      = regexp.MustCompile(`\$\{(?:[^{}]|\$\{[^{}]*\})*\}`)
	plainExpression = regexp.MustCompile(`^\$\{\w+\}$`)
)

// reads reports what kinds of value a text refers to. A value that only the cluster has may be a secret.
func (v values) reads(text string) (secret, unknown bool) {
	_, _ = envsubst.Eval(text, func(name string) (string, bool) { // substitute reports what Flux cannot read
		value, exists := v.texts[name]
		secret, unknown = secret || v.secret[name], unknown || v.unknown[name] || !exists && v.open
		return value, true
	})
	return secret, unknown
}

// masked fills a text's plain values in, and puts a mask in place of the others.
func (v values) masked(text string) string {
	return expression.ReplaceAllStringFunc(text, func(one string) string {
		if secret, unknown := v.reads(one); secret || unknown {
			return redact.Masked
		}
		return v.filled(one)
	})
}

// derivations returns the expressions in a manifest that make other text of a secret.
func (v values) derivations(manifest string) []string {
	return slices.DeleteFunc(expression.FindAllString(manifest, -1), func(one string) bool {
		secret, _ := v.reads(one)
		return !secret || plainExpression.MatchString(one)
	})
}

// noteSecretKeys finds the fields whose path holds a secret.
func (b *Built) noteSecretKeys(v values, fields map[string]any) {
	plain := map[string]bool{}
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

// shownPath returns a field's path as it may be shown, and whether a secret went into it.
func (b Built) shownPath(path string) (shown string, isSecret bool) {
	for _, pattern := range b.secretKeys {
		if !b.plainPaths[path] && redact.Matches(pattern, path) {
			return pattern, true
		}
	}
	return path, false
}

// inheritSecrets hides what a Kustomization's own settings bring into an object, where a parent has
// substituted a secret into those.
func (b *Built) inheritSecrets(k Built) {
	for path, isHidden := range k.hidden {
		setting, isSpec := strings.CutPrefix(path, "spec.")
		if isHidden && isSpec && !strings.HasPrefix(setting, "postBuild.") {
			b.hidden = union(b.hidden, map[string]bool{"": true})
		}
	}
	if k.shown != "" { // Flux labels each object with its Kustomization's name
		b.hidden = union(b.hidden, map[string]bool{"metadata.labels." + owner + "name": true, "metadata.labels." + owner + "namespace": true})
	}
	hidesNamespace, hidesName := k.hidden["spec.targetNamespace"], k.hidden["spec.namePrefix"] || k.hidden["spec.nameSuffix"]
	if !hidesNamespace && !hidesName {
		return
	}
	if b.Object == nil && b.shown == "" {
		return
	}
	kind, qualified, _ := strings.Cut(b.name(), " ")
	namespace, name, isNamespaced := strings.Cut(qualified, "/")
	if !isNamespaced {
		namespace, name = "", qualified
	}
	if hidesNamespace && isNamespaced {
		namespace = redact.Masked
	}
	if hidesName || hidesNamespace && kind == "Namespace" {
		name = redact.Masked
	}
	b.shown = Name(kind, namespace, name)
}

// hidingAlso returns the object with the places at which an earlier build of it had secrets, too.
func (b Built) hidingAlso(earlier Built) Built {
	b.hidden, b.secretKeys = union(b.hidden, earlier.hidden), slices.Concat(b.secretKeys, earlier.secretKeys)
	if b.plainPaths == nil {
		b.plainPaths = earlier.plainPaths
	}
	return b
}

func union(a, b map[string]bool) map[string]bool {
	all := map[string]bool{}
	maps.Copy(all, a)
	for path, marked := range b {
		all[path] = all[path] || marked
	}
	return all
}

// Derived returns the texts that some expressions make of a sync's values.
func Derived(expressions []string, values map[string]string) (texts []string) {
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
