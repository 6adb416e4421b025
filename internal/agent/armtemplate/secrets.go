package armtemplate

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/redact"
)

func isSecure(kind string) bool { return strings.HasPrefix(kind, "secure") }

// mask hides the values and the defaults of secure parameters, and returns the texts that it hid.
func (all declarations) mask(p Properties) (masked Properties, secrets []string) {
	masked = Properties{p.Mode, p.Template, map[string]Parameter{}}
	hide := func(d *declaration, raw json.RawMessage) (json.RawMessage, bool) {
		m := masker{declarations: all}
		value := m.walk(d, tree(raw), 0)
		if m.changed {
			secrets = append(secrets, m.secrets...)
			return encode(value), true
		}
		return raw, false
	}
	for name, parameter := range p.Parameters {
		parameter.Value, _ = hide(all.Parameters[name], parameter.Value)
		masked.Parameters[name] = parameter
	}
	for name, declared := range all.Parameters {
		if declared == nil {
			continue
		}
		if text, isText := tree(declared.DefaultValue).(string); isText && isExpression(text) {
			continue
		}
		if value, hidden := hide(declared, declared.DefaultValue); hidden {
			masked.Template = replace(masked.Template, value, "parameters", name, "defaultValue")
		}
	}
	return masked, secrets
}

// replace puts a value at a chain of keys, all of which exist.
func replace(object, value json.RawMessage, keys ...string) json.RawMessage {
	if len(keys) == 0 {
		return value
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(object, &fields)
	for key := range fields {
		if strings.EqualFold(key, keys[0]) {
			fields[key] = replace(fields[key], value, keys[1:]...)
		}
	}
	return encode(fields)
}

// masker walks a value beside its type, since a user-defined type may be secure only in parts.
type masker struct {
	declarations
	changed bool
	secrets []string
}

// walk returns the value with its secure parts masked. unions counts the discriminated unions that were followed
// for this value. Only a recursive type has more than a few, and its value is masked whole.
func (m *masker) walk(declared *declaration, value any, unions int) any {
	d := m.resolve(declared)
	object, isObject := value.(map[string]any)
	isEmpty := value == nil || value == "" || (isObject && len(object) == 0)
	if isEmpty {
		return value
	}
	if isSecure(d.Type) || unions > 2 {
		m.changed = true
		m.secrets = append(m.secrets, texts(value)...)
		return redact.Masked
	}
	switch inner := value.(type) {
	case []any:
		items := nested(d.Items)
		for i := range inner {
			if i < len(d.PrefixItems) {
				inner[i] = m.walk(d.PrefixItems[i], inner[i], 0)
			} else {
				inner[i] = m.walk(items, inner[i], 0)
			}
		}
	case map[string]any:
		if tag, isText := inner[d.Discriminator.PropertyName].(string); isText && d.Discriminator.Mapping[tag] != nil {
			return m.walk(d.Discriminator.Mapping[tag], value, unions+1)
		}
		others := nested(d.AdditionalProperties)
		for key := range inner {
			field := others
			for name, property := range d.Properties {
				if strings.EqualFold(name, key) {
					field = property
				}
			}
			inner[key] = m.walk(field, inner[key], 0)
		}
	}
	return value
}

// Secrets returns the strings in the deployment's secure parameters.
func (d *Deployment) Secrets() []string { return d.secrets }

// MayContainVaultSecret reports whether a string from ARM could contain a secret that ARM itself read from Key
// Vault. A string that appears in the files cannot.
func (d *Deployment) MayContainVaultSecret(text string) bool {
	refersToVault := bytes.Contains(d.masked.Template, []byte(`"reference":{"keyVault"`)) // in a module's parameters
	for _, parameter := range d.masked.Parameters {
		refersToVault = refersToVault || len(parameter.Reference) > 0
	}
	return refersToVault && !bytes.Contains(encode(d.masked), encode(text))
}
