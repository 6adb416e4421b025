package armtemplate

import (
	"encoding/json"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/problem"
)

func FuzzStandardise(f *testing.F) {
	for _, seed := range []string{`{"a": "// b \" /*", "c": [1.0]}`, "{\"a\": \"b\n\tc\", // d\n/* e\n*/}", `[1,/**/]`, `"\`, "/*", "\"\\\n\""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := parse("x.json", text)
		if json.Valid([]byte(text)) {
			require.Equal(t, text, d.text, "strict JSON is left alone")
		}
		lines := 1 + strings.Count(text, "\n")
		if err == nil {
			require.Equal(t, lines, 1+strings.Count(d.text, "\n"), "lines keep their numbers")
			return
		}
		var problems problem.List
		require.ErrorAs(t, err, &problems)
		require.True(t, problems[0].Line >= 1 && problems[0].Line <= lines, "%v", err)
	})
}

func FuzzATemplateIsRefusedOrRenders(f *testing.F) {
	f.Add(`"parameters": {"a": {"type": "securestring", "defaultValue": "b"}}, "resources": [{"properties": {"revisionSuffix": "[parameters('a')]"}}]`, `{"a": {"value": "c"}}`)
	f.Add(`"definitions": {"d": {"type": "array", "items": {"$ref": "#/definitions/d"}}}, "parameters": {"a": {"$ref": "#/definitions/d/items"}}`, `{"parameters": {"A": {"value": [[1]]}}}`)
	f.Add(`"parameters": {"a": {"discriminator": {"propertyName": "k", "mapping": {"v": {"properties": {"p": {"type": "secureObject"}}}}}}}`, `{"a": {"value": {"k": "v", "p": {"q": 1}}}}`)
	f.Fuzz(func(t *testing.T, fields, values string) {
		template, badTemplate := parse("x.json", `{"$schema": "deploymentTemplate.json", `+fields+"}")
		parameters, badParameters := parse("x.parameters.json", values)
		if badTemplate != nil || badParameters != nil {
			return
		}
		loaded, err := newTemplate("x.json", template, &parameters)
		var d *Deployment
		if err == nil {
			d, err = loaded.bind(nil)
		}
		if err != nil {
			require.ErrorIs(t, err, problem.ErrInvalid)
			return
		}
		for _, form := range []any{d, d.Properties} {
			_, err = json.Marshal(form)
			require.NoError(t, err)
		}
	})
}

func FuzzNoTextBeforeABicepReadHidesIt(f *testing.F) {
	for _, seed := range []string{"", "// a", "/* loadTextContent(", "module m", "var a = '''", "import {a} from 'b.bicep'"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, before string) {
		var found []string
		for _, r := range references(before + "\nmodule m '../a.bicep' = {}\nvar b = loadTextContent('../b.txt')") {
			found = append(found, path.Base(r.path))
		}
		require.Subset(t, found, []string{"a.bicep", "b.txt"})
	})
}
