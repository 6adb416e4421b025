package bridge

import (
	"encoding/json"
	"math"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	yamlv2 "go.yaml.in/yaml/v2"

	"github.com/fluxfleet/fluxfleet/components/internal/input"
)

// A fleet may give thousands of Helm values to each of thousands of clusters. So this file handles the literals of a
// fleet file directly, where Pulumi and the YAML library would use reflection, and several encodings of the whole document.

// Helm returns Helm values as one YAML document, marked secret.
func Helm(values pulumi.Map) pulumi.StringOutput {
	var others []any
	tree := withHoles(values, &others)
	document := pulumi.All(others...).ApplyT(func(known []any) (string, error) { return helmDocument(withoutHoles(tree, known)) })
	return pulumi.ToSecret(document).(pulumi.StringOutput)
}

// hole stands for the input with this index.
type hole int

// withHoles returns an input as plain data, with a hole for each input that is not a literal. It adds those to others.
func withHoles(in pulumi.Input, others *[]any) any {
	switch in := in.(type) {
	case nil:
		return nil
	case pulumi.String:
		return string(in)
	case pulumi.Bool:
		return bool(in)
	case pulumi.Float64:
		return float64(in)
	case pulumi.Map:
		if len(in) > 0 {
			entries := make(map[string]any, len(in))
			for key, value := range in {
				entries[key] = withHoles(value, others)
			}
			return entries
		}
	case pulumi.Array:
		if len(in) > 0 {
			items := make([]any, len(in))
			for i, item := range in {
				items[i] = withHoles(item, others)
			}
			return items
		}
	}
	*others = append(*others, in)
	return hole(len(*others) - 1)
}

// withoutHoles fills in a result of withHoles, in place.
func withoutHoles(tree any, known []any) any {
	switch tree := tree.(type) {
	case hole:
		return known[tree]
	case map[string]any:
		for key, value := range tree {
			tree[key] = withoutHoles(value, known)
		}
	case []any:
		for i, item := range tree {
			tree[i] = withoutHoles(item, known)
		}
	}
	return tree
}

// helmDocument returns what Marshal of sigs.k8s.io/yaml does, which encodes data as JSON, parses that as YAML, and encodes the result.
func helmDocument(data any) (string, error) {
	parsed, err := asParsed(data)
	if err != nil {
		return "", err
	}
	document, err := yamlv2.Marshal(parsed)
	if err != nil {
		return "", err
	}
	return string(document), CheckSize("the Helm values", len(document))
}

// asParsed returns data as it is after the first two of those steps. It skips them for what they do not change.
func asParsed(data any) (parsed any, err error) {
	switch data := data.(type) {
	case nil, bool:
		return data, nil
	case string:
		if isPrintableASCII(data) {
			return data, nil
		}
	case float64:
		if data == math.Trunc(data) && math.Abs(data) >= 1 && math.Abs(data) <= math.MaxInt32 {
			return int(data), nil
		}
	case map[string]any:
		if len(data) > 0 && hasPlainKeys(data) {
			entries := make(map[any]any, len(data))
			for key, value := range data {
				entries[key], err = asParsed(value)
				if err != nil {
					return nil, err
				}
			}
			return entries, nil
		}
	}
	text, err := json.Marshal(data)
	if err != nil {
		return nil, err
	}
	err = yamlv2.Unmarshal(text, &parsed)
	return parsed, err
}

func isPrintableASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// maxPlainKey is the length up to which a key is certain to parse, however JSON escapes it.
const maxPlainKey = 100

func hasPlainKeys(entries map[string]any) bool {
	for key := range entries {
		if len(key) > maxPlainKey || !isPrintableASCII(key) {
			return false
		}
	}
	return true
}

// tooLarge is a size that makes checkHelm write the document.
const tooLarge = maxBytes + 1

// checkHelm returns the error that Helm would, if the values are known. It writes the document only if that may fail.
func checkHelm(values pulumi.Map) error {
	if sizeAtMost(values, 0) <= maxBytes {
		return nil
	}
	data, isKnown := input.Data(values)
	if !isKnown {
		return nil
	}
	_, err := helmDocument(data)
	return err
}

// sizeAtMost returns an upper bound of the bytes that the literals in an input take in the document. It is tooLarge
// if one of them may not encode.
func sizeAtMost(in pulumi.Input, depth int) int {
	newLine := 2*depth + 4 // with its indentation, and a dash or a colon
	size := 4              // null, or brackets
	switch in := in.(type) {
	case nil, pulumi.Bool:
		return size + 1
	case pulumi.Map:
		for key, value := range in {
			if len(key) > maxPlainKey {
				return tooLarge
			}
			size = min(size+newLine+textSizeAtMost(key, newLine)+sizeAtMost(value, depth+1), tooLarge)
		}
		return size
	case pulumi.Array:
		for _, item := range in {
			size = min(size+newLine+sizeAtMost(item, depth+1), tooLarge)
		}
		return size
	case pulumi.String:
		return textSizeAtMost(string(in), newLine)
	case pulumi.Float64:
		if math.IsNaN(float64(in)) || math.IsInf(float64(in), 0) {
			return tooLarge
		}
		return len("-1.2345678901234567e-308")
	default:
		if _, isKnown := input.Data(in); isKnown {
			return tooLarge
		}
		return 0
	}
}

// textSizeAtMost allows for quotes, for an escape of any byte, and for a new line at any that is not a visible character.
func textSizeAtMost(text string, newLine int) int {
	size := 4 + 2*len(text)
	isUnusual := false
	for i := range len(text) {
		if b := text[i]; b <= ' ' || b > '~' {
			size += 2*newLine + 4
			isUnusual = isUnusual || b != ' ' && b != '\n'
		}
	}
	if isUnusual {
		if _, err := asParsed(map[string]any{text[:min(len(text), maxPlainKey)]: text}); err != nil {
			return tooLarge
		}
	}
	return size
}
