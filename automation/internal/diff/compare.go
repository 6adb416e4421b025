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
	// maxFields is how many changed fields are listed for one object.
	maxFields = 20
	// maxValueLength is how many characters of a value are shown.
	maxValueLength = 80
)

// flatten returns the scalar values of a manifest by their paths, such as spec.ports[0].name.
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

// pathSet is a set of field paths. The empty path stands for the whole object.
type pathSet map[string]bool

// covers reports whether a path or one of its parents is in the set. Parents matter because a variable
// can expand to a list or a map.
func (s pathSet) covers(path string) bool {
	for path != "" {
		if s[path] {
			return true
		}
		endOfParent := max(0, strings.LastIndexAny(path, ".["))
		path = path[:endOfParent]
	}
	return s[""]
}

// union returns a new set with the paths of both.
func (s pathSet) union(other pathSet) pathSet {
	all := pathSet{}
	maps.Copy(all, s)
	maps.Copy(all, other)
	return all
}

// ignoredFields are left out of a diff.
var ignoredFields = pathSet{
	"status": true, "metadata.managedFields": true, "metadata.resourceVersion": true, "metadata.generation": true,
	"metadata.annotations.pulumi": true, // the pulumi.com/… annotations, which are options of the provider
}

// Fields returns the diff of one object: a line with its name, and a line for each field that changes.
// before is nil for a new object, and after for a deleted one. Each value is passed through mask.
func Fields(name string, before, after map[string]any, mask func(string) string) []string {
	return Built{}.fields(name, before, after, mask)
}

// fields is Fields with the object's hidden fields masked, and its unknown fields left out.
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
		isUnchanged := fmt.Sprint(old[path]) == fmt.Sprint(now[path])
		text, _ := now[path].(string)
		isUnknown := b.unknown.covers(path) || strings.Contains(text, Unknown)
		if isUnchanged || isUnknown || ignoredFields.covers(path) {
			continue
		}
		displayPath, hasSecretKey := b.displayPath(path)
		isSecretData := after["kind"] == "Secret" && !strings.HasPrefix(path, "metadata.")
		isSecret := isSecretData || hasSecretKey || b.hidden.covers(path)
		from := formatValue(old[path], isSecret || b.hideOldValues, mask)
		to := formatValue(now[path], isSecret, mask)
		lines = append(lines, fmt.Sprintf("    %s: %s -> %s", displayPath, from, to))
	}
	if len(lines) > maxFields {
		lines = append(lines[:maxFields], fmt.Sprintf("    and %d more fields", len(lines)-maxFields))
	}
	if len(lines) == 0 {
		return nil
	}
	return append([]string{"~ " + name}, lines...)
}

func formatValue(value any, isSecret bool, mask func(string) string) string {
	switch {
	case value == nil:
		return "(none)"
	case isSecret:
		return redact.Masked
	}
	text, _ := json.Marshal(value) // it was decoded from JSON
	return fmt.Sprintf("%.*s", maxValueLength, mask(string(text)))
}

// Since compares with an earlier build, for a cluster whose live objects cannot be read. It does not list
// deletions: see DeletionsSince.
func (r Result) Since(earlier Result, mask func(string) string) (lines []string) {
	old := map[string]Built{}
	for _, b := range earlier.Objects {
		old[nameOf(b.Object)] = b
	}
	for _, b := range r.Objects {
		var before map[string]any
		if was, existed := old[nameOf(b.Object)]; existed {
			before = was.Object.Object
			b = b.withSecretsOf(was)
		}
		lines = append(lines, b.fields(b.displayName(), before, b.Object.Object, mask)...)
	}
	return lines
}
