package diff

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Unknown is the placeholder for a value that is determined only during a rollout.
const Unknown = "[unknown]"

// values are the variables that one Kustomization substitutes.
type values struct {
	// texts holds each variable's value. secret and unknown mark those that are secrets, or not known yet.
	texts           map[string]string
	secret, unknown map[string]bool
	// incomplete is true if more variables come from an object that can be read only in the cluster.
	incomplete bool
	// lenient allows a variable that has no value.
	lenient bool
}

// valuesFor collects a Kustomization's variables from its spec.postBuild and from Input.Supplied.
func valuesFor(k Built, known map[string]Built, in Input) values {
	v := values{texts: map[string]string{}, secret: map[string]bool{}, unknown: map[string]bool{}, lenient: in.Lenient}
	postBuild := specOf(k.Object).PostBuild
	getsSuppliedValues := len(in.Supplied) > 0 && slices.Contains(in.Managed, k.Object)
	if postBuild == nil && !getsSuppliedValues {
		return v
	}
	for _, name := range in.Supplied {
		v.texts[name] = Unknown
		v.texts[name+fluxapi.JSONSuffix] = Unknown
	}
	if postBuild == nil {
		// The supplied values will turn substitution on, which also adds the built-in variables.
		v.incomplete = true
	} else {
		for _, ref := range postBuild.SubstituteFrom {
			from, exists := known[Name(ref.Kind, k.GetNamespace(), ref.Name)]
			if !exists || isEncrypted(from.Object) {
				v.incomplete = true
				continue
			}
			v.addFrom(from)
		}
		// A parent Kustomization may have substituted a secret into these.
		for name, text := range postBuild.Substitute {
			path := "spec.postBuild.substitute." + name
			v.texts[name] = text
			v.secret[name] = k.hidden.covers(path)
			v.unknown[name] = k.unknown[path]
		}
	}
	for name, text := range v.texts {
		if strings.Contains(text, Unknown) {
			v.texts[name] = "unknown"
			v.unknown[name] = true
		}
	}
	return v
}

// addFrom adds the variables in a ConfigMap or a Secret.
func (v values) addFrom(from Built) {
	isSecret := from.GetKind() == "Secret"
	data, _, _ := unstructured.NestedStringMap(from.Object.Object, "data")
	for name, text := range data {
		if isSecret {
			decoded, _ := base64.StdEncoding.DecodeString(text)
			text = string(decoded)
		}
		v.texts[name] = text
		v.secret[name] = isSecret || from.hidden.covers("data."+name)
		v.unknown[name] = from.unknown["data."+name]
	}
	stringData, _, _ := unstructured.NestedStringMap(from.Object.Object, "stringData")
	for name, text := range stringData {
		v.texts[name] = text
		v.secret[name] = true
	}
}

func parse(manifest string) (*Object, error) {
	o := new(Object)
	data, err := yaml.YAMLToJSON([]byte(manifest))
	if err != nil {
		return o, err
	}
	err = o.UnmarshalJSON(data)
	return o, err
}

func disablesSubstitution(o *Object) bool {
	return o.GetAnnotations()[fluxapi.SubstitutePolicy] == fluxapi.Disabled || o.GetLabels()[fluxapi.SubstitutePolicy] == fluxapi.Disabled
}

// substitute replaces the variables in a manifest, and adds to uses where it uses secrets. If the object
// cannot be built, the result has a masked name but no Object.
func (v values) substitute(manifest string, uses *redact.Uses) (Built, []manifestProblem) {
	original, err := parse(manifest)
	hasNoValues := len(v.texts) == 0 && !v.incomplete
	if err != nil || hasNoValues || disablesSubstitution(original) {
		return Built{Object: original}, nil
	}
	built := Built{hidden: pathSet{}, unknown: pathSet{}}
	if strings.Contains(manifest, "${") {
		built.maskedName = v.masked(nameOf(original))
		uses.Expressions = append(uses.Expressions, v.secretTransformations(manifest)...)
	}
	fields := flatten(original.Object)
	built.findSecretKeys(v, fields)
	var problems []manifestProblem
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		text, isText := fields[path].(string)
		if isText && strings.Contains(text, "${") {
			problems = append(problems, v.checkField(&built, original, path, text)...)
		}
	}
	unbuilt := Built{maskedName: built.maskedName}
	if len(problems) > 0 {
		return unbuilt, problems
	}

	filled, err := envsubst.Eval(manifest, v.lookUp)
	if err == nil {
		built.Object, err = parse(filled)
	}
	if err != nil { // the error's text may quote a secret, so it is left out
		message := "with its values filled in, " + nameOf(original) + " is not valid YAML; use ${NAME_json} for a whole field"
		return unbuilt, []manifestProblem{{"name: " + original.GetName(), message}}
	}
	if built.unknown["metadata.name"] || built.unknown["metadata.namespace"] {
		return unbuilt, nil
	}
	if !strings.Contains(built.maskedName, redact.Masked) {
		built.maskedName = ""
	}
	return built, nil
}

// checkField evaluates one field of original that contains a ${…}, and returns its problem, if any. It marks
// the field in built as hidden or unknown, according to the variables that the field reads.
func (v values) checkField(built *Built, original *Object, path, text string) []manifestProblem {
	filledPath := v.filled(path)
	// Evaluation stops at a variable that needs a value and has none, so that is the last one looked up.
	var lastName string
	var lastIsUnset bool
	_, err := envsubst.Eval(text, func(name string) (string, bool) {
		value, exists := v.texts[name]
		mayComeFromCluster := !exists && v.incomplete
		if v.secret[name] || mayComeFromCluster {
			built.hidden[filledPath] = true
		}
		if v.unknown[name] || mayComeFromCluster {
			built.unknown[filledPath] = true
		}
		lastName = name
		lastIsUnset = !exists && !v.incomplete && !v.lenient
		return value, !lastIsUnset
	})

	const escape = "write it as $${…}, or annotate the object with " + fluxapi.SubstitutePolicy + ": " + fluxapi.Disabled
	whole := wholeValue.FindStringSubmatch(text)
	switch {
	case err != nil && lastIsUnset:
		return []manifestProblem{{"${" + lastName, fmt.Sprintf("${%s} has no value; give it one or, if it is not meant for Flux, %s", lastName, escape)}}
	case err != nil:
		return []manifestProblem{{"name: " + original.GetName(), fmt.Sprintf("Flux cannot read a ${…} in %s of %s; %s", path, nameOf(original), escape)}}
	case whole != nil && isRetyped(v.texts[whole[1]], original.GetKind(), path):
		return []manifestProblem{{text, fmt.Sprintf("YAML would not read the value of %s as the same string, in %s; write ${%[1]s_json}, without quotes", whole[1], path)}}
	default:
		return nil
	}
}

// lookUp returns a variable's value as Flux substitutes it, which is without newlines.
func (v values) lookUp(name string) (string, bool) {
	return strings.ReplaceAll(v.texts[name], "\n", ""), true
}

// filled substitutes the variables in a text. A text that Flux cannot parse is returned unchanged.
func (v values) filled(text string) string {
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
	textField = regexp.MustCompile(`(^|\.)(labels|annotations|matchLabels|nodeSelector)\.|\.env\[\d+\]\.value$|\.(args|command)\[\d+\]$`)
)

// isRetyped reports whether YAML would alter a value that makes up a whole field, or would read it as
// another type where a string is required. For replicas, 3 is fine and 007 is not.
func isRetyped(value, kind, path string) bool {
	var read any
	err := yaml.Unmarshal([]byte(value), &read)
	isMultiline := strings.Contains(strings.TrimRight(value, "\n"), "\n")
	if err != nil || isMultiline {
		return true
	}
	wantsText := textField.MatchString(path) || kind == "ConfigMap" || kind == "Secret"
	switch read := read.(type) {
	case string:
		isQuoted := strings.IndexAny(value, `"'`) == 0
		return read != strings.TrimSpace(value) && !isQuoted
	case map[string]any, []any:
		return wantsText
	default:
		written, _ := yaml.YAMLToJSON([]byte(value))
		return value != "" && (wantsText || string(written) != value)
	}
}
