package diff

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/redact"
)

const (
	mostFields   = 20
	longestValue = 80
)

// flatten returns the leaves of a manifest by their paths.
func flatten(object map[string]any) map[string]any {
	leaves := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				walk(strings.TrimPrefix(path+"."+key, "."), inner)
			}
		case []any:
			for i, inner := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), inner)
			}
		case nil:
		default:
			leaves[path] = value
		}
	}
	walk("", object)
	return leaves
}

// below reports whether a path is one of some, or lies in one: a value can become a list.
func below(path string, marked map[string]bool) bool {
	for ; path != ""; path = path[:max(0, strings.LastIndexAny(path, ".["))] {
		if marked[path] {
			return true
		}
	}
	return marked[""]
}

var bookkeeping = map[string]bool{
	"status": true, "metadata.managedFields": true, "metadata.resourceVersion": true, "metadata.generation": true,
	"metadata.annotations.pulumi": true, // pulumi.com/…, which steer the provider
}

// Fields returns a line for an object that changes, and one for each field that does. Either side
// may be nil. What mask makes of a value is shown.
func Fields(name string, before, after map[string]any, mask func(string) string) []string {
	return Built{}.fields(name, before, after, mask)
}

func (b Built) fields(name string, before, after map[string]any, mask func(string) string) []string {
	switch {
	case before == nil:
		return []string{"+ " + name}
	case after == nil:
		return []string{"- " + name}
	}
	old, now := flatten(before), flatten(after)
	paths := maps.Clone(old)
	maps.Copy(paths, now)
	var lines []string
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if text, _ := now[path].(string); fmt.Sprint(old[path]) == fmt.Sprint(now[path]) || below(path, bookkeeping) || below(path, b.unknown) || strings.Contains(text, Unknown) {
			continue
		}
		shownPath, hasSecretKey := b.shownPath(path)
		show := func(value any) string {
			text, _ := json.Marshal(value) // it came from JSON
			switch isSecretData := after["kind"] == "Secret" && !strings.HasPrefix(path, "metadata."); {
			case value == nil:
				return "(none)"
			case isSecretData || hasSecretKey || below(path, b.hidden):
				return redact.Masked
			}
			return fmt.Sprintf("%.*s", longestValue, mask(string(text)))
		}
		was := show(old[path])
		if b.isUnseen && old[path] != nil {
			was = redact.Masked
		}
		lines = append(lines, fmt.Sprintf("    %s: %s -> %s", shownPath, was, show(now[path])))
	}
	if len(lines) > mostFields {
		lines = append(lines[:mostFields], fmt.Sprintf("    and %d more fields", len(lines)-mostFields))
	}
	if len(lines) == 0 {
		return nil
	}
	return append([]string{"~ " + name}, lines...)
}

// Since compares with an earlier build, for a cluster that cannot be asked what runs. It lists no deletion.
func (r Result) Since(earlier Result, mask func(string) string) (lines []string) {
	old := map[string]Built{}
	for _, b := range earlier.Objects {
		old[nameOf(b.Object)] = b
	}
	for _, b := range r.Objects {
		var before map[string]any
		if was, existed := old[nameOf(b.Object)]; existed {
			before, b = was.Object.Object, b.hidingAlso(was)
		}
		lines = append(lines, b.fields(b.name(), before, b.Object.Object, mask)...)
	}
	return lines
}
