package substitute

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

var (
	expression      = regexp.MustCompile(`\$\{(?:[^{}]|\$\{[^{}]*\})*\}`)
	plainExpression = regexp.MustCompile(`^\$\{\w+\}$`)
)

// reads reports whether a text refers to a secret, and whether it refers to an unknown value. A value that
// only the cluster has counts as unknown. It may be a secret too.
func (v *Values) reads(text string) (secret, unknown bool) {
	_, _ = envsubst.Eval(text, func(name string) (string, bool) { // checkField reports syntax errors
		value, exists := v.variables[name]
		secret = secret || value.isSecret
		unknown = unknown || value.isUnknown || (!exists && v.Incomplete)
		return value.text, true
	})
	return secret, unknown
}

// masked substitutes a text's plain variables, and puts a mask in place of the secret and unknown ones.
func (v *Values) masked(text string) string {
	return expression.ReplaceAllStringFunc(text, func(one string) string {
		if secret, unknown := v.reads(one); secret || unknown {
			return redact.Masked
		}
		return v.filled(one)
	})
}

// secretTransformations returns the expressions in a manifest that transform a secret, such as ${password:0:4}.
func (v *Values) secretTransformations(manifest string) []string {
	return slices.DeleteFunc(expression.FindAllString(manifest, -1), func(one string) bool {
		secret, _ := v.reads(one)
		return !secret || plainExpression.MatchString(one)
	})
}

// findSecretKeys records the fields whose path contains a secret.
func (v *Values) findSecretKeys(masks *object.Masks, fields map[string]any) {
	plain := object.Paths{}
	for path := range fields {
		if !strings.Contains(path, "${") {
			plain[path] = true
		} else if masked := v.masked(path); strings.Contains(masked, redact.Masked) {
			masks.SecretKeys = append(masks.SecretKeys, masked)
		}
	}
	slices.Sort(masks.SecretKeys)
	if len(masks.SecretKeys) > 0 {
		masks.PlainPaths = plain
	}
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
