package substitute

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Template is a manifest before substitution. It never changes, so all clusters can share it.
type Template struct {
	text string
	// original is nil if the text is not a Kubernetes object.
	original *object.Manifest
	// isConstant says that substitution leaves it as it is, whatever the values.
	isConstant bool
	// names includes every variable that it can read. digest identifies the text. Neither is set if it is constant.
	names  []string
	digest [sha256.Size]byte
}

// variableName matches the start of an expression, such as ${name:-default} or ${#name}. Flux reads the letters of any alphabet.
var variableName = regexp.MustCompile(`\$\{[^\pL\p{Nd}_]*([\pL\p{Nd}_]+)`)

// Parse reads one manifest of a build.
func Parse(text string) *Template {
	original, err := object.Parse(text)
	if err != nil || original.GetAPIVersion() == "" {
		return &Template{text: text, isConstant: true}
	}
	t := &Template{text: text, original: original, isConstant: disablesSubstitution(original) || hasNothingToReplace(text)}
	if t.isConstant {
		return t
	}
	for _, match := range variableName.FindAllStringSubmatch(text, -1) {
		t.names = append(t.names, match[1])
	}
	slices.Sort(t.names)
	t.names = slices.Compact(t.names)
	t.digest = sha256.Sum256([]byte(text))
	return t
}

// hasNothingToReplace asks Flux's library about a text with a $ but no ${, since that can still change: $$ becomes $.
func hasNothingToReplace(text string) bool {
	if !strings.Contains(text, "$") {
		return true
	}
	if strings.Contains(text, "${") {
		return false
	}
	filled, err := envsubst.Eval(text, func(string) (string, bool) { return "", false })
	return err == nil && filled == text
}

func disablesSubstitution(o *object.Manifest) bool {
	return o.GetAnnotations()[fluxapi.SubstitutePolicy] == fluxapi.Disabled || o.GetLabels()[fluxapi.SubstitutePolicy] == fluxapi.Disabled
}

// Changes reports whether Flux would run a template through substitution with these values.
func (v *Values) Changes(t *Template) bool {
	isOn := len(v.variables) > 0 || v.Incomplete || v.Always
	return isOn && !t.isConstant
}

// Key identifies the result of Apply for a template that the values change: other values with the same key give the same
// result. There is no key if the template may read a secret or an unknown value.
func (v *Values) Key(t *Template) (key string, exists bool) {
	if v.Incomplete {
		return "", false
	}
	text := fmt.Append(t.digest[:len(t.digest):len(t.digest)], v.Lenient)
	for _, name := range t.names {
		value, isSet := v.variables[name]
		if value.isSecret || value.isUnknown || !isSet && v.MayGrow {
			return "", false
		}
		text = fmt.Appendf(text, " %t %d %s", isSet, len(value.text), value.text)
	}
	return string(text), true
}
