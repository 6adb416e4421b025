package secrettrace

import (
	"maps"
	"slices"
	"strings"
)

// member follows keys through objects as ARM does, whatever their letter case. It returns nil if one is absent.
func member(value any, keys ...string) any {
	for _, wanted := range keys {
		object, _ := value.(map[string]any)
		value = object[wanted]
		if value != nil {
			continue
		}
		for key, inner := range object {
			if strings.EqualFold(key, wanted) {
				value = inner
			}
		}
	}
	return value
}

// members returns the items of a list, or the values of an object in the order of their keys.
func members(value any) []any {
	object, isObject := value.(map[string]any)
	if !isObject {
		items, _ := value.([]any)
		return items
	}
	var values []any
	for _, key := range keysOf(object) {
		values = append(values, object[key])
	}
	return values
}

func keysOf(value any) []string {
	object, _ := value.(map[string]any)
	return slices.Sorted(maps.Keys(object))
}

// lowerText returns a string in lower case, and "" for any other value.
func lowerText(value any) string {
	text, _ := value.(string)
	return strings.ToLower(text)
}
