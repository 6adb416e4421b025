package whatif

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/agent/armops"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

const maxValueLength = 1000

var (
	secretName = regexp.MustCompile(`(?i)(password|passwd|pwd|pass|secret|token|key|credentials?|connection_?strings?(__\w+)?|dsn|sas)$|password|secret_`)
	// secretText matches a credential in a connection string or a URL, and a private key.
	secretText = regexp.MustCompile(`(?i)(password|pwd|key|secret|token|\bsig)=|://[^/@\s]*:[^/@\s]+@|PRIVATE KEY-----`)
	// namedValue matches the value of a name/value pair in a list, as in env and secrets.
	namedValue = regexp.MustCompile(`(?i)^(.*\.\d+)\.value$`)
	inSecrets  = regexp.MustCompile(`(?i)(\bsecrets\.\d+|^properties)\.value$`)
)

// masker hides the secrets in one change, because what-if has been seen to return them in plain text.
type masker struct {
	source Source
	change armops.Change
}

// line masks a delta's values if they look like secrets, or if they are in a property that secrets are written to.
func (m masker) line(d armops.Delta) Line {
	before, after := m.maskByText(d)
	before = m.maskByPlace(m.change.Before, d.Path, before, func(p Property, _ any) bool { return m.source.MayHoldSecret(p) })
	after = m.maskByPlace(m.change.After, d.Path, after, m.source.GetsSecret)
	return m.format(d.Path, before, after)
}

// lineByText masks less than line does. It is used only to look up learnt noise, and is never shown.
func (m masker) lineByText(d armops.Delta) Line {
	before, after := m.maskByText(d)
	return m.format(d.Path, before, after)
}

func (m masker) format(path string, before, after any) Line {
	return Line{redact.Mask(path, m.source.Secrets()), shorten(encode(before)), shorten(encode(after))}
}

// maskByPlace masks each scalar in a part of a resource for which isSecret returns true.
func (m masker) maskByPlace(resource any, path string, value any, isSecret func(Property, any) bool) any {
	switch value.(type) {
	case nil:
		return nil
	case map[string]any, []any:
		return rebuild(path, value, func(path string, inner any) any { return m.maskByPlace(resource, path, inner, isSecret) })
	}
	property := Property{ResourceID: m.change.ResourceID, Path: path}
	item := namedValue.FindStringSubmatch(path)
	if item != nil {
		property.Item = textAt(resource, item[1]+".name")
	}
	if isSecret(property, value) {
		return redact.Masked
	}
	return value
}

// maskByText masks the values that look like secrets. If the new value is one, it also masks the old value,
// because the agent no longer knows a secure parameter's previous value and could not recognise it.
func (m masker) maskByText(d armops.Delta) (before, after any) {
	before, after = m.mask(d.Path, d.Before), m.mask(d.Path, d.After)
	if after == redact.Masked && before != nil {
		before = redact.Masked
	}
	// The origin of an environment variable's old value is also unknown if the variable is removed, becomes a
	// reference, or is replaced by another variable at its index.
	namePath := strings.TrimSuffix(d.Path, ".value") + ".name"
	oldName := textAt(m.change.Before, namePath)
	replaced := before != nil && oldName != "" && oldName != textAt(m.change.After, namePath)
	inEnv := strings.Contains(d.Path+".", ".env.")
	if inEnv && (d.After == nil || replaced) {
		before = hideValues(d.Path, before)
	}
	return before, after
}

func hideValues(path string, value any) any {
	if namedValue.MatchString(path) {
		return redact.Masked
	}
	return rebuild(path, value, hideValues)
}

// created lists a new resource's properties.
func (m masker) created() (lines []Line) {
	var list func(path string, value any) any
	list = func(path string, value any) any {
		switch value.(type) {
		case map[string]any, []any:
			return rebuild(path, value, list)
		}
		if value != nil && !slices.Contains([]string{"id", "name", "type", "apiVersion"}, path) {
			lines = append(lines, m.line(armops.Delta{Path: path, After: value}))
		}
		return value
	}
	list("", m.change.After)
	return lines
}

func (m masker) mask(path string, value any) any {
	if object, _ := value.(map[string]any); object["value"] != nil && secretName.MatchString(textAt(object, "name")) {
		return rebuild(path, value, hideValues)
	}
	text, isText := value.(string)
	if !isText {
		return rebuild(path, value, m.mask)
	}
	names := []string{path[strings.LastIndex(path, ".")+1:]}
	if item := namedValue.FindStringSubmatch(path); item != nil {
		names = append(names, textAt(m.change.Before, item[1]+".name"), textAt(m.change.After, item[1]+".name"))
		if m.source.MayContainVaultSecret(text) {
			return redact.Masked
		}
	}
	looksSecret := inSecrets.MatchString(path) || secretText.MatchString(text) || slices.ContainsFunc(names, secretName.MatchString)
	secrets := m.source.Secrets()
	containsSecret := redact.Mask(text, secrets) != text
	equalsSecret := text != "" && slices.Contains(secrets, text)
	if looksSecret || containsSecret || equalsSecret {
		return redact.Masked
	}
	return text
}

// rebuild copies an object or an array with each member changed, in order. It returns anything else as it is.
func rebuild(path string, value any, change func(path string, member any) any) any {
	below := func(step string) string { return strings.TrimPrefix(path+"."+step, ".") }
	switch value := value.(type) {
	case map[string]any:
		copied := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			copied[key] = change(below(key), value[key])
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = change(below(strconv.Itoa(i)), item)
		}
		return copied
	}
	return value
}

func textAt(value any, path string) string {
	for step := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		items, _ := value.([]any)
		value = object[step]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(items) {
			value = items[i]
		}
	}
	text, _ := value.(string)
	return text
}

func encode(value any) string {
	if value == nil {
		return ""
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // cannot fail: the value was decoded from JSON
	return strings.TrimSpace(text.String())
}

func shorten(text string) string {
	if len(text) > maxValueLength {
		return strings.ToValidUTF8(text[:maxValueLength], "") + "…"
	}
	return text
}
