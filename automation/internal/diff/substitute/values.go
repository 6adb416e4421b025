// Package substitute replaces the ${variables} in manifests as Flux does after a build. It reports what Flux would
// refuse or silently get wrong, and tracks where secrets and unknown values end up.
package substitute

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/automation/change"
	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

// Values are the variables that one Kustomization substitutes. Later ones override earlier ones.
type Values struct {
	// Incomplete is true if more variables come from an object that cannot be read.
	Incomplete bool
	// MayGrow is true if an optional object with more variables does not exist, or not yet.
	MayGrow bool
	// Lenient allows a variable that has no value.
	Lenient bool
	// Always substitutes even if there are no variables.
	Always bool

	variables map[string]variable
}

type variable struct {
	// text is a stand-in if the variable is unknown.
	text                string
	isSecret, isUnknown bool
}

func (v *Values) set(name string, value variable) {
	if strings.Contains(value.text, change.Unknown) {
		value.isUnknown = true
	}
	if value.isUnknown {
		value.text = fmt.Sprintf("unknown%.4x", sha256.Sum256([]byte(value.text)))
	}
	if v.variables == nil {
		v.variables = map[string]variable{}
	}
	v.variables[name] = value
}

// AddUnknown adds variables that will have a value, which may be a secret.
func (v *Values) AddUnknown(names []string) {
	for _, name := range names {
		v.set(name, variable{isSecret: true, isUnknown: true})
		v.set(name+fluxapi.JSONSuffix, variable{isSecret: true, isUnknown: true})
	}
}

// AddFrom adds the variables in a ConfigMap or a Secret.
func (v *Values) AddFrom(from object.Built) {
	for name, text := range object.DataOf(from.Manifest) {
		v.set(name, variable{
			text:      text,
			isSecret:  from.GetKind() == "Secret" || from.Hidden.Covers("data."+name),
			isUnknown: from.Unknown.Covers("data."+name) || from.Unknown.Covers("stringData."+name),
		})
	}
}

// AddInline adds those in a Kustomization's spec.postBuild.substitute, into which its parent may have put a secret.
func (v *Values) AddInline(k object.Built, texts map[string]string) {
	for name, text := range texts {
		path := "spec.postBuild.substitute." + name
		v.set(name, variable{text: text, isSecret: k.Hidden.Covers(path), isUnknown: k.Unknown.Covers(path)})
	}
}

// MayHoldSecrets reports whether any of the variables is, or could be, a secret.
func (v *Values) MayHoldSecrets() bool {
	return v.Incomplete || slices.ContainsFunc(slices.Collect(maps.Values(v.variables)), func(one variable) bool { return one.isSecret })
}

var validName = regexp.MustCompile(`^[_[:alpha:]][_[:alpha:][:digit:]]*$`)

// InvalidName returns the name of a variable that makes Flux refuse them all, or "".
func (v *Values) InvalidName() string {
	for _, name := range slices.Sorted(maps.Keys(v.variables)) {
		if !validName.MatchString(name) {
			return name
		}
	}
	return ""
}

// lookUp returns a variable's value as Flux substitutes it, which is without newlines.
func (v *Values) lookUp(name string) (string, bool) {
	return strings.ReplaceAll(v.variables[name].text, "\n", ""), true
}

// lookUpScrambled is lookUp with another value for each secret.
func (v *Values) lookUpScrambled(name string) (string, bool) {
	text, _ := v.lookUp(name)
	if !v.variables[name].isSecret {
		return text, true
	}
	// The variable NAME_json must stay a JSON string, whose escapes scrambling would break.
	var decoded string
	if strings.HasPrefix(text, `"`) && json.Unmarshal([]byte(text), &decoded) == nil {
		encoded, _ := json.Marshal(object.ScrambleText(decoded))
		return string(encoded), true
	}
	return object.ScrambleText(text), true
}

var standIn = regexp.MustCompile(`unknown[0-9a-f]{8}`)

// ContainsStandIn reports whether an unknown variable was substituted into a text.
func ContainsStandIn(text string) bool { return standIn.MatchString(text) }
