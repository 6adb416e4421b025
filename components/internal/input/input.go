// Package input inspects Pulumi inputs, so that a literal can be validated before anything is registered, and an
// output as soon as it is known.
package input

import (
	"reflect"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Literal returns the text of an input that is already known.
func Literal(in pulumi.StringInput) (text string, known bool) {
	literal, known := in.(pulumi.String)
	return string(literal), known
}

// Data returns an input as plain maps, lists and scalars. known is false if any part of it is not yet resolved.
func Data(in pulumi.Input) (data any, known bool) { return plain(reflect.ValueOf(in)) }

func plain(v reflect.Value) (any, bool) {
	switch v.Kind() {
	case reflect.Invalid:
		return nil, true
	case reflect.Interface, reflect.Pointer:
		return plain(v.Elem())
	case reflect.Struct: // an output, or a reference that has yet to be read
		return nil, false
	case reflect.String:
		return v.String(), true
	case reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			item, known := plain(v.Index(i))
			if !known {
				return nil, false
			}
			items[i] = item
		}
		return items, true
	case reflect.Map:
		entries := map[string]any{}
		for key, value := range v.Seq2() {
			entry, known := plain(value)
			if !known {
				return nil, false
			}
			entries[key.String()] = entry
		}
		return entries, true
	default:
		return v.Interface(), true
	}
}

// Convert applies a function to text once it is known. If the text is secret, the function's error does not quote it.
func Convert(in pulumi.StringInput, convert func(string) (string, error)) pulumi.StringOutput {
	output := in.ToStringOutput()
	return output.ApplyT(func(text string) (string, error) {
		converted, err := convert(text)
		return converted, Conceal(err, pulumi.StringArray{output}, []string{text})
	}).(pulumi.StringOutput)
}

// Combine is Convert for several texts.
func Combine[T any](inputs pulumi.StringArray, combine func(texts []string) (T, error)) pulumi.Output {
	return inputs.ToStringArrayOutput().ApplyT(func(texts []string) (T, error) {
		combined, err := combine(texts)
		return combined, Conceal(err, inputs, texts)
	})
}

// Secret marks an output as secret, but only once the output is known. Pulumi's mocks fail on an unknown secret,
// which would break users' tests of a preview.
func Secret[O pulumi.Output](output O) O {
	plain := pulumi.Unsecret(output)
	return plain.ApplyT(func(any) O { return pulumi.ToSecret(plain).(O) }).(O)
}
