package substitute

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"sigs.k8s.io/yaml"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Problem is a failure in one manifest.
type Problem struct {
	// Field is where it is, and SearchText what that line contains, if anything in particular.
	Field, SearchText string
	Message           string
}

// Apply replaces the variables in a template, and adds to uses where it uses secrets. If the object cannot be built,
// the result has a masked name but no Manifest. The Manifest may be the template's own, which nobody may change.
func (v *Values) Apply(t *Template, uses *redact.Uses) (object.Built, []Problem) {
	if t.original == nil {
		return object.Built{}, []Problem{{Message: "a manifest has no apiVersion or no kind; add them"}}
	}
	if !v.Changes(t) {
		return object.Built{Manifest: t.original}, nil
	}
	manifest, original := t.text, t.original
	var built object.Built
	built.MaskedName = v.masked(object.NameOf(original))
	uses.Expressions = append(uses.Expressions, v.secretTransformations(manifest)...)
	fields := object.Flatten(original.Object)
	v.findSecretKeys(&built.Masks, fields)
	var problems []Problem
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		text, isText := fields[path].(string)
		if isText && strings.Contains(text, "${") {
			problems = append(problems, v.checkField(&built.Masks, original, path, text)...)
		}
	}
	unbuilt := object.Built{Masks: object.Masks{MaskedName: built.MaskedName}}
	if len(problems) > 0 {
		return unbuilt, problems
	}

	var err error
	built.Manifest, err = fill(manifest, v.lookUp)
	if err != nil { // the error's text may quote a secret, so it is left out
		message := "with its values filled in, " + object.NameOf(original) + " is not valid YAML; use ${NAME_json} for a whole field"
		return unbuilt, []Problem{{Field: "metadata.name", Message: message}}
	}
	if built.Unknown["metadata.name"] || built.Unknown["metadata.namespace"] {
		return unbuilt, nil
	}
	if !strings.Contains(built.MaskedName, redact.Masked) {
		built.MaskedName = ""
	}
	if len(built.Hidden) == 0 && len(built.SecretKeys) == 0 {
		return built, nil
	}
	if twin, err := fill(manifest, v.lookUpScrambled); err == nil {
		built.Twin = twin
		built.HideDifferences(built.Manifest, twin)
	}
	return built, nil
}

func fill(manifest string, lookUp func(string) (string, bool)) (*object.Manifest, error) {
	filled, err := envsubst.Eval(manifest, lookUp)
	if err != nil {
		return nil, err
	}
	return object.Parse(filled)
}

// checkField evaluates one field of original that contains a ${…}, and returns its problem, if any. It marks
// the field as hidden or unknown, according to the variables that the field reads.
func (v *Values) checkField(masks *object.Masks, original *object.Manifest, path, text string) []Problem {
	filledPath := v.filled(path)
	// Evaluation stops at a variable that needs a value and has none, so that is the last one looked up.
	var lastName string
	var lastIsUnset bool
	_, err := envsubst.Eval(text, func(name string) (string, bool) {
		value, exists := v.variables[name]
		mayComeFromCluster := !exists && v.Incomplete
		if value.isSecret || mayComeFromCluster {
			masks.Hide(filledPath)
		}
		if value.isUnknown || mayComeFromCluster {
			masks.MarkUnknown(filledPath)
		}
		lastName = name
		lastIsUnset = !exists && !v.Incomplete && !v.Lenient
		return value.text, !lastIsUnset
	})

	const escape = "write it as $${…}, or annotate the object with " + fluxapi.SubstitutePolicy + ": " + fluxapi.Disabled
	whole := wholeValue.FindStringSubmatch(text)
	switch {
	case err != nil && lastIsUnset && v.MayGrow:
		masks.Hide(filledPath)
		masks.MarkUnknown(filledPath)
		return nil
	case err != nil && lastIsUnset:
		return []Problem{{path, "${" + lastName, fmt.Sprintf("${%s} has no value; give it one or, if it is not meant for Flux, %s", lastName, escape)}}
	case err != nil:
		return []Problem{{path, "${", fmt.Sprintf("Flux cannot read a ${…} in %s of %s; %s", path, object.NameOf(original), escape)}}
	case whole == nil || masks.Unknown[filledPath]:
		return nil
	}
	value, hasValue := v.variables[whole[1]]
	if hasValue && value.text != "" && isRetyped(value.text, original.GetKind(), path) {
		return []Problem{{path, text, fmt.Sprintf("YAML would not read the value of %s as the same string, in %s; write ${%[1]s_json}, without quotes", whole[1], path)}}
	}
	if value.text == "" && wantsText(original.GetKind(), path) && isRetyped(v.filled(text), original.GetKind(), path) {
		return []Problem{{path, text, fmt.Sprintf("YAML would not read the default of %s as a string, in %s; write the default in double quotes", whole[1], path)}}
	}
	return nil
}

// filled substitutes the variables in a text. A text that Flux cannot parse is returned unchanged.
func (v *Values) filled(text string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	filled, err := envsubst.Eval(text, v.lookUp)
	if err != nil {
		return text
	}
	return filled
}

var (
	// wholeValue matches a field that consists of one variable, with or without a default.
	wholeValue = regexp.MustCompile(`^\$\{(\w+)(?::?[=-][^}]*)?\}$`)
	// textField matches the paths of common fields that must be strings.
	textField = regexp.MustCompile(`(^|\.)(labels|annotations|matchLabels|nodeSelector)\.|\.env\[[^\]]*\]\.value$|\.(args|command)\[\d+\]$`)
)

func wantsText(kind, path string) bool {
	isData := (kind == "ConfigMap" || kind == "Secret") && path != "immutable"
	return isData || textField.MatchString(path) && !object.IsHelmValue(path)
}

// isRetyped reports whether YAML would alter a value that makes up a whole field, or would read it as
// another type where a string is required. For replicas, 3 is fine and 007 is not.
func isRetyped(value, kind, path string) bool {
	var read any
	err := yaml.Unmarshal([]byte(value), &read)
	isMultiline := strings.Contains(strings.TrimRight(value, "\n"), "\n")
	if err != nil || isMultiline {
		return true
	}
	switch read := read.(type) {
	case string:
		isQuoted := strings.IndexAny(value, `"'`) == 0
		return read != strings.TrimSpace(value) && !isQuoted
	case map[string]any, []any:
		return wantsText(kind, path)
	default:
		written, _ := yaml.YAMLToJSON([]byte(value))
		return value != "" && (wantsText(kind, path) || string(written) != value)
	}
}
