package armtemplate_test

import (
	"encoding/json"
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// Bicep is not installed for these tests, so a source that passes the check fails with this message.
const passed = "needs the Bicep CLI"

func TestBicepReadsStayInTheRepository(t *testing.T) {
	const outside, unclear = "leads out of the repository", "cannot be determined"
	for source, want := range map[string]string{
		"var a = loadTextContent('../in.txt')":                          passed,
		"var a = sys.loadJsonContent(\n  'not there.json', '$.a')":      passed,
		"// var a = loadTextContent(path)":                              passed,
		"module m 'br/public:avm/res/app/job:0.1.0' = {}":               passed,
		"@description('Taken from ')\nparam a string = f('from ', 'x')": passed,
		"var a = loadTextContent('../../out.txt')":                      outside,
		"var a = '${loadFileAsBase64('../../missing')}'":                outside,
		"var a = loadYamlContent('link.txt')":                           outside,
		"var a = loadTextContent('up/out.txt')":                         outside,
		"var a = ['''\n//''', loadTextContent('../../out.txt')]":        outside,
		"// x\rvar a = loadTextContent('../../out.txt')":                outside,
		"/* a */ module m /* b */ '../../out.bicep' = {}":               outside,
		"import {\n  a\n} from '../../out.bicep'":                       outside,
		"import * as /* a */ b from '../../out.bicep'":                  outside,
		"module m '../reads.txt' = {}":                                  "reads.txt:1: \"../out.txt\" " + outside,
		"var a = loadTextContent(path)":                                 unclear,
		"var a = loadTextContent('${up}/out.txt')":                      unclear,
		"var a = loadTextContent(/**/ path) // */ 'in.txt')":            unclear,
		"var a = loadTextContent( // 'in.txt')\n path)":                 unclear,
		"var a = loadTextContent('%2e%2e/%2e%2e/out.txt')":              unclear,
		"var a = loadTextContent(' ../../out.txt')":                     unclear,
		"var a = loadTextContent('/out.txt')":                           unclear,
		`module m '\u{2e}./../out.bicep' = {}`:                          unclear,
		"module m '''../../out.bicep''' = {}":                           unclear,
	} {
		templates, _, err := armtemplate.Load(t.Context(), write(t, files{
			"apps/x.bicep": source, "in.txt": "", "../out.txt": "", "apps/link.txt": "->../../out.txt", "apps/up": "->../..",
			"reads.txt": "var a = loadTextContent('../out.txt')",
		}), "apps/x.bicep", armtemplate.Options{Bicep: "must-not-run"})
		assert.Empty(t, templates)
		assert.ErrorContains(t, err, want, source)
		if want != passed {
			assert.ErrorIs(t, err, problem.ErrInvalid, source)
		}
	}
}

func TestAnyTextInAStringStaysAsItIs(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(r *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"//", "/*", "*/", `"`, `\`, ",", "}", "]", "\n", "\t", "<", "é"})).Draw(r, "text"), "")
		quoted, err := json.Marshal(text)
		require.NoError(r, err)
		d, _ := only(t, files{"x.json": template(`"a": /* " */ [` + string(quoted) + ", // \"\n],")}, nil)
		var sent struct{ A []string }
		require.NoError(r, json.Unmarshal(d.Properties.Template, &sent))
		assert.Equal(r, []string{text}, sent.A)
	})
}
