// Package bridge turns Pulumi inputs into the text values that Flux substitutes, in the same way for every kind of
// cluster.
package bridge

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/fluxfleet/fluxfleet/components/internal/check"
	"github.com/fluxfleet/fluxfleet/internal/fluxapi"
)

const maxBytes = 1 << 20 // of a ConfigMap or a Secret

// Location names the objects that store the values, so that objects nested in Git can find them.
type Location struct {
	ValuesKind, ValuesName, SecretsName, HelmValuesName, HelmValuesKey string
}

func (l Location) builtIns() map[string]string {
	return map[string]string{
		"values_kind":      l.ValuesKind,
		"values_name":      l.ValuesName,
		"secrets_name":     l.SecretsName,
		"helm_values_name": l.HelmValuesName,
		"helm_values_key":  l.HelmValuesKey,
	}
}

// Values are a sync's values as text, split by secrecy, each with its JSON companion.
type Values struct {
	// Used is false when the user gave no values, secrets or Helm values. Substitution then stays off, since it would
	// rewrite every ${…} in the source. Helm values need it for the built-in values that say where they are stored.
	Used bool
	// Plain holds the built-in values too.
	Plain pulumi.StringMapOutput
	// Secret is marked secret.
	Secret pulumi.StringMapOutput

	entries entries
	// unlisted are the inputs that are not listed as secrets.
	unlisted pulumi.Map
}

type entry struct {
	name, text string
	secret     bool
}

// entries are values by their names. Literal text needs no outputs, each of which costs several goroutines.
type entries struct {
	literals map[string]string
	// outputs each resolve to an entry.
	outputs map[string]pulumi.Output
}

// New splits a sync's values. The user's values override built-in ones of the same name.
func New(values, secrets, helmValues pulumi.Map, builtIns pulumi.StringMap, where Location) Values {
	unlisted := pulumi.Map{}
	for name, text := range where.builtIns() {
		unlisted[name] = pulumi.String(text)
	}
	for name, in := range builtIns {
		unlisted[name] = in
	}
	maps.Copy(unlisted, values)
	// Listed secrets are left out of Plain's inputs, so an unknown one does not hide it in a preview.
	maps.DeleteFunc(unlisted, func(name string, _ pulumi.Input) bool { return secrets[name] != nil })
	plain := entries{literals: map[string]string{}, outputs: map[string]pulumi.Output{}}
	for name, in := range unlisted {
		if text, isText := in.(pulumi.String); isText && utf8.ValidString(string(text)) {
			plain.literals[name] = string(text)
		} else {
			plain.outputs[name] = entryOf(name, in)
		}
	}
	all := entries{literals: plain.literals, outputs: maps.Clone(plain.outputs)}
	for name, in := range secrets {
		all.outputs[name] = entryOf(name, pulumi.ToSecret(in))
	}
	secret := all.collect(true).ApplyT(func(texts map[string]string) map[string]string {
		if len(texts) == 0 { // Kubernetes drops an empty map, which Pulumi would then write again each time
			texts["secrets_name"] = where.SecretsName
		}
		return texts
	})
	return Values{
		Used:    IsUsed(values, secrets, helmValues),
		Plain:   plain.collect(false),
		Secret:  pulumi.ToSecret(secret).(pulumi.StringMapOutput),
		entries: all, unlisted: unlisted,
	}
}

// IsUsed returns Values.Used for these inputs.
func IsUsed(values, secrets, helmValues pulumi.Map) bool {
	return len(values)+len(secrets)+len(helmValues) > 0
}

// entryOf moves the secret mark inside the output. Left outside, one secret would taint all values.
func entryOf(name string, in pulumi.Input) pulumi.Output {
	output := pulumi.ToOutput(in)
	return pulumi.Unsecret(output).ApplyT(func(data any) (any, error) {
		text, err := textOf(data)
		if err != nil {
			return nil, fmt.Errorf("value %s %w", name, err)
		}
		return entry{name, text, pulumi.IsSecret(output)}, nil
	})
}

// collect returns either the secret or the plain entries, with their JSON companions.
func (all entries) collect(secret bool) pulumi.StringMapOutput {
	var outputs []any
	for _, name := range check.Keys(all.outputs) {
		outputs = append(outputs, all.outputs[name])
	}
	return pulumi.All(outputs...).ApplyT(func(known []any) (map[string]string, error) {
		texts := map[string]string{}
		if !secret {
			maps.Copy(texts, all.literals)
		}
		for _, item := range known {
			if e := item.(entry); e.secret == secret {
				texts[e.name] = e.text
			}
		}
		return withCompanions(texts)
	}).(pulumi.StringMapOutput)
}

// Expand fills in a path that has passed CheckPath.
func (v Values) Expand(path string) pulumi.StringOutput {
	var used []any
	for _, match := range placeholder.FindAllStringSubmatch(path, -1) {
		if output, exists := v.entries.outputs[match[1]]; exists {
			used = append(used, output)
		}
	}
	return pulumi.All(used...).ApplyT(func(known []any) (string, error) {
		texts := map[string]string{}
		maps.Copy(texts, v.entries.literals)
		for _, item := range known {
			e := item.(entry)
			if e.secret {
				return "", errSecretInPath(e.name)
			}
			texts[e.name] = e.text
		}
		return expand(path, texts)
	}).(pulumi.StringOutput)
}

// expand substitutes values into a path. It rejects a value that would select another folder: with an empty name,
// clusters/${name} would apply the folders of all clusters.
func expand(path string, texts map[string]string) (expanded string, err error) {
	expanded = placeholder.ReplaceAllStringFunc(path, func(match string) string {
		name := match[2 : len(match)-1]
		text, known := texts[name]
		isBlank := strings.Trim(text, "./ ") == "" && text != "."
		leavesFolder := slices.Contains(strings.Split(text, "/"), "..")
		if known && (isBlank || leavesFolder) {
			err = fmt.Errorf("%s is %q, which would make this the path of another folder; give it a folder's name", name, text)
		}
		return text
	})
	return expanded, err
}

func errSecretInPath(name string) error {
	return fmt.Errorf("%s is secret, and a path is stored in plain text; use a plain value", name)
}

// CheckSize returns an error if data is too large for one Secret.
func CheckSize(what string, bytes int) error {
	if bytes > maxBytes {
		return fmt.Errorf("%s take %d KiB, and a Secret holds %d; move large ones to Git", what, bytes>>10, maxBytes>>10)
	}
	return nil
}

func textOf(data any) (string, error) {
	text, err := toJSON(data)
	switch {
	case text == "null":
		return "", errors.New(`has no value; give it one, such as "", or remove it`)
	case strings.HasPrefix(text, `"`): // a string of any Go type
		err = json.Unmarshal([]byte(text), &text)
	}
	return text, err
}

func toJSON(data any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(data)
	return strings.TrimSuffix(text.String(), "\n"), err
}

func withCompanions(texts map[string]string) (map[string]string, error) {
	all := maps.Clone(texts)
	size := 0
	for name, text := range texts {
		all[name+fluxapi.JSONSuffix], _ = toJSON(text) // a string always encodes
		size += 2*len(name) + len(fluxapi.JSONSuffix) + len(text) + len(all[name+fluxapi.JSONSuffix])
	}
	if size > maxBytes {
		largest := slices.MaxFunc(check.Keys(texts), func(a, b string) int { return len(texts[a]) - len(texts[b]) })
		return nil, fmt.Errorf("with their JSON companions these values take %d KiB, and a ConfigMap or Secret holds %d; "+
			"move the largest, %s, to Git", size>>10, maxBytes>>10, largest)
	}
	return all, nil
}
