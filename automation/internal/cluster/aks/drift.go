package aks

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/fluxfleet/fluxfleet/stacks"
)

// ConfigurationDrift returns a diff of each configuration that ARM does not have as it was written.
func (c *Cluster) ConfigurationDrift(ctx context.Context) ([]string, error) {
	configurations, err := c.client.Configurations(ctx, c.id)
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(c.wanted)) {
		existing, exists := configurations[name]
		if !exists {
			lines = append(lines, "+ configuration "+name)
			continue
		}
		fields := differences(reflect.ValueOf(c.wanted[name].Spec), reflect.ValueOf(existing.Properties.Spec), "")
		if len(fields) > 0 {
			lines = append(lines, "~ configuration "+name)
			lines = append(lines, fields...)
		}
	}
	return lines, err
}

// differences returns a line for each field below path that differs. It skips placeholders, and the fields that
// the description leaves unset, for which ARM fills in defaults. path begins with a dot.
func differences(wanted, actual reflect.Value, path string) []string {
	wanted = reflect.Indirect(wanted)
	actual = reflect.Indirect(actual)
	if isUnset(wanted) {
		return nil
	}
	if !actual.IsValid() {
		return []string{"    " + path[1:] + " is missing"}
	}

	var lines []string
	switch {
	case wanted.Kind() == reflect.Struct:
		for i := range wanted.NumField() {
			lines = append(lines, differences(wanted.Field(i), actual.Field(i), path+"."+wanted.Type().Field(i).Name)...)
		}
	case wanted.Kind() == reflect.Map:
		for key, value := range wanted.Seq2() {
			lines = append(lines, differences(value, actual.MapIndex(key), path+"."+key.String())...)
		}
		slices.Sort(lines)
	case fmt.Sprint(wanted) != fmt.Sprint(actual) && !stacks.IsPlaceholder(fmt.Sprint(wanted)):
		lines = append(lines, fmt.Sprintf("    %s: %v -> %v", path[1:], actual, wanted))
	}
	return lines
}

// isUnset reports whether a field is nil or zero. A false counts as set, and so does a struct, which may contain one.
func isUnset(field reflect.Value) bool {
	if !field.IsValid() {
		return true
	}
	return field.IsZero() && field.Kind() != reflect.Bool && field.Kind() != reflect.Struct
}
