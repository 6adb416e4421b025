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

	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// Unknown stands for what only a rollout finds out.
const Unknown = "[unknown]"

// fault is a failure, with a text that finds it in the repository.
type fault struct{ text, message string }

// values are what one Kustomization substitutes.
type values struct {
	texts           map[string]string
	secret, unknown map[string]bool
	// open says that more come from an object that is only in the cluster.
	open, lenient bool
}

func valuesFor(k Built, known map[string]Built, in Input) values {
	v := values{texts: map[string]string{}, secret: map[string]bool{}, unknown: map[string]bool{}, lenient: in.Lenient}
	build := specOf(k.Object).PostBuild
	if build == nil && (len(in.Supplied) == 0 || !slices.Contains(in.Ours, k.Object)) {
		return v
	}
	v.open = build == nil // the supplied values will switch substitution on, and bring the built-in ones
	for _, name := range in.Supplied {
		v.texts[name], v.texts[name+"_json"] = Unknown, Unknown
	}
	if build != nil {
		for _, from := range build.SubstituteFrom {
			from, exists := known[Name(from.Kind, k.GetNamespace(), from.Name)]
			if !exists || from.Object.Object["sops"] != nil {
				v.open = true
				continue
			}
			data, _, _ := unstructured.NestedStringMap(from.Object.Object, "data")
			for name, text := range data {
				if from.GetKind() == "Secret" {
					decoded, _ := base64.StdEncoding.DecodeString(text)
					text = string(decoded)
				}
				v.texts[name], v.secret[name], v.unknown[name] = text, from.GetKind() == "Secret" || below("data."+name, from.hidden), from.unknown["data."+name]
			}
			data, _, _ = unstructured.NestedStringMap(from.Object.Object, "stringData")
			for name, text := range data {
				v.texts[name], v.secret[name] = text, true
			}
		}
		for name, text := range build.Substitute { // which a parent may have filled in with a secret
			path := "spec.postBuild.substitute." + name
			v.texts[name], v.secret[name], v.unknown[name] = text, below(path, k.hidden), k.unknown[path]
		}
	}
	for name, text := range v.texts {
		if strings.Contains(text, Unknown) {
			v.texts[name], v.unknown[name] = "unknown", true
		}
	}
	return v
}

func parse(manifest string) (*Object, error) {
	o := new(Object)
	data, err := yaml.YAMLToJSON([]byte(manifest))
	if err == nil {
		err = o.UnmarshalJSON(data)
	}
	return o, err
}

// substitute fills a manifest's values in, and notes where it uses secrets. An object that cannot be built
// has only its shown name.
func (v values) substitute(manifest string, uses *redact.Uses) (Built, []fault) {
	const optOut = "kustomize.toolkit.fluxcd.io/substitute"
	original, err := parse(manifest)
	if err != nil || len(v.texts) == 0 && !v.open || original.GetAnnotations()[optOut] == "disabled" || original.GetLabels()[optOut] == "disabled" {
		return Built{Object: original}, nil
	}
	built, faults := Built{hidden: map[string]bool{}, unknown: map[string]bool{}}, []fault{}
	if strings.Contains(manifest, "${") {
		built.shown = v.masked(nameOf(original))
		uses.Expressions = append(uses.Expressions, v.derivations(manifest)...)
	}
	fields := flatten(original.Object)
	built.noteSecretKeys(v, fields)
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		text, isText := fields[path].(string)
		if !isText || !strings.Contains(text, "${") {
			continue
		}
		var last string
		filledPath := v.filled(path)
		_, err := envsubst.Eval(text, func(name string) (string, bool) {
			value, exists := v.texts[name]
			last = name
			built.hidden[filledPath] = built.hidden[filledPath] || v.secret[name] || !exists && v.open
			built.unknown[filledPath] = built.unknown[filledPath] || v.unknown[name] || !exists && v.open
			return value, exists || v.open || v.lenient
		})
		const escape = "write it as $${…}, or annotate the object with " + optOut + ": disabled"
		switch whole := wholeValue.FindStringSubmatch(text); {
		case err != nil && strings.Contains(err.Error(), "strict mode"):
			faults = append(faults, fault{"${" + last, fmt.Sprintf("${%s} has no value; give it one or, if it is not meant for Flux, %s", last, escape)})
		case err != nil:
			faults = append(faults, fault{"name: " + original.GetName(), fmt.Sprintf("Flux cannot read a ${…} in %s of %s; %s", path, nameOf(original), escape)})
		case whole != nil && isRetyped(v.texts[whole[1]], original.GetKind(), path):
			faults = append(faults, fault{text, fmt.Sprintf("YAML would not read the value of %s as the text that it is, in %s; write ${%[1]s_json}, without quotes", whole[1], path)})
		}
	}
	if len(faults) > 0 {
		return Built{shown: built.shown}, faults
	}

	filled, err := envsubst.Eval(manifest, v.lookUp)
	if err == nil {
		built.Object, err = parse(filled)
	}
	if err != nil { // its text may quote a secret
		return Built{shown: built.shown}, []fault{{"name: " + original.GetName(), "with its values filled in, " + nameOf(original) + " is not valid YAML; use ${NAME_json} for a whole field"}}
	}
	if built.unknown["metadata.name"] || built.unknown["metadata.namespace"] {
		return Built{shown: built.shown}, nil
	}
	if !strings.Contains(built.shown, redact.Masked) {
		built.shown = ""
	}
	return built, nil
}

func (v values) lookUp(name string) (string, bool) {
	return strings.ReplaceAll(v.texts[name], "\n", ""), true
}

// filled returns a text with its values. One that Flux cannot read stays as it is.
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
	wholeValue = regexp.MustCompile(`^\$\{(\w+)(?::?[=-][^}]*)?\}$`)
	textField  = regexp.MustCompile(`(^|\.)(labels|annotations|matchLabels|nodeSelector)\.|\.env\[\d+\]\.value$|\.(args|command)\[\d+\]$`)
)

// isRetyped reports whether a value that is a whole field would lose something, or stop being text
// where only text fits. 3 is fine for replicas, and 007 is not.
func isRetyped(value, kind, path string) bool {
	var read any
	if err := yaml.Unmarshal([]byte(value), &read); err != nil || strings.Contains(strings.TrimRight(value, "\n"), "\n") {
		return true
	}
	wantsText := textField.MatchString(path) || kind == "ConfigMap" || kind == "Secret"
	switch read := read.(type) {
	case string:
		return read != strings.TrimSpace(value) && strings.IndexAny(value, `"'`) != 0
	case map[string]any, []any:
		return wantsText
	default:
		written, _ := yaml.YAMLToJSON([]byte(value))
		return value != "" && (wantsText || string(written) != value)
	}
}
