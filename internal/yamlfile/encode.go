package yamlfile

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"
)

// Encode converts a struct to the maps, lists and scalars that Decode would read back, and omits the fields that
// are unset. A nested value that implements json.Marshaler is kept as it is.
func Encode(structure any) map[string]any { return encodeFields(reflect.ValueOf(structure)) }

func encodeFields(v reflect.Value) map[string]any {
	fields := map[string]any{}
	for _, f := range Fields(v.Type()) {
		if value := v.FieldByIndex(f.Index); !value.IsZero() {
			fields[f.Key] = encode(value)
		}
	}
	return fields
}

var withoutZeroUnits = strings.NewReplacer("h0m0s", "h", "m0s", "m")

func encode(v reflect.Value) any {
	switch value := v.Interface().(type) {
	case nil:
		return nil
	case time.Duration:
		return withoutZeroUnits.Replace(value.String())
	case json.Marshaler:
		return value
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return encode(v.Elem())
	case reflect.Struct:
		return encodeFields(v)
	case reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = encode(v.Index(i))
		}
		return items
	case reflect.Map:
		entries := make(map[string]any, v.Len())
		for key, value := range v.Seq2() {
			entries[key.String()] = encode(value)
		}
		return entries
	default:
		return v.Interface()
	}
}
