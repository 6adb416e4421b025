package whatif

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

const longestValue = 1000

var (
	secretName = regexp.MustCompile(`(?i)(password|passwd|pwd|pass|secret|token|key|credentials?|connection_?strings?(__\w+)?|dsn|sas)$|password|secret_`)
	// secretText matches a credential in a connection string or a URL, and a private key.
	secretText = regexp.MustCompile(`(?i)(password|pwd|key|secret|token|\bsig)=|://[^/@\s]*:[^/@\s]+@|PRIVATE KEY-----`)
	// namedValue is where a name beside the value says what it is, as in env and secrets.
	namedValue = regexp.MustCompile(`(?i)^(.*\.\d+)\.value$`)
	inSecrets  = regexp.MustCompile(`(?i)(\bsecrets\.\d+|^properties)\.value$`)
)

// masker hides the secrets in one change. What-if has been seen to give them in the clear.
type masker struct {
	source Source
	change arm.Change
}

// line masks a delta by what its values look like, and by where secrets went.
func (m masker) line(d arm.Delta) Line {
	before, after := m.maskByText(d)
	before = m.maskByPlace(m.change.Before, d.Path, before, func(p Property, _ any) bool { return m.source.MayHoldSecret(p) })
	after = m.maskByPlace(m.change.After, d.Path, after, m.source.GetsSecret)
	return m.format(d.Path, before, after)
}

// lineByText masks less than line, and is never shown.
func (m masker) lineByText(d arm.Delta) Line {
	before, after := m.maskByText(d)
	return m.format(d.Path, before, after)
}

func (m masker) format(path string, before, after any) Line {
	return Line{redact.Mask(path, m.source.Secrets()), shorten(encode(before)), shorten(encode(after))}
}

// maskByPlace masks each single value in a part of a resource for which isSecret holds.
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

// maskByText hides both values if either is a secret: the old value of a secure parameter is one that nobody
// can name any more.
func (m masker) maskByText(d arm.Delta) (before, after any) {
	before, after = m.mask(d.Path, d.Before), m.mask(d.Path, d.After)
	if after == redact.Masked && before != nil {
		before = redact.Masked
	}
	// Nor can anyone say where the value came from, of a variable that is removed, becomes a reference, or
	// leaves its place in the list to another.
	item := strings.TrimSuffix(d.Path, ".value")
	replaced := textAt(m.change.Before, item+".name") != "" && textAt(m.change.Before, item+".name") != textAt(m.change.After, item+".name")
	if (d.After == nil || replaced && before != nil) && strings.Contains(d.Path+".", ".env.") {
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
			lines = append(lines, m.line(arm.Delta{Path: path, After: value}))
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
		if m.source.MayHide(text) {
			return redact.Masked
		}
	}
	if inSecrets.MatchString(path) || secretText.MatchString(text) || slices.ContainsFunc(names, secretName.MatchString) ||
		redact.Mask(text, m.source.Secrets()) != text || text != "" && slices.Contains(m.source.Secrets(), text) {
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
	_ = encoder.Encode(value) // it came from JSON
	return strings.TrimSpace(text.String())
}

func shorten(text string) string {
	if len(text) > longestValue {
		return strings.ToValidUTF8(text[:longestValue], "") + "…"
	}
	return text
}
