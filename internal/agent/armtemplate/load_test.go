package armtemplate_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

type files = map[string]string

const schema = `"$schema": "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#"`

func template(fields string) string { return "{" + schema + ",\n" + fields + "}" }

// write makes a repository. A content that begins with -> is a link.
func write(t *testing.T, all files) (root string) {
	root = filepath.Join(t.TempDir(), "repo")
	for name, content := range all {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			require.NoError(t, os.Symlink(target, path))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	return root
}

func bind(t *testing.T, all files, given map[string]armtemplate.Override) ([]*armtemplate.Deployment, error) {
	templates, _, err := armtemplate.Load(t.Context(), write(t, all), ".", armtemplate.Options{Bicep: "must-not-run"})
	if err != nil {
		return nil, err
	}
	return armtemplate.Bind(templates, given)
}

func only(t *testing.T, all files, given map[string]armtemplate.Override) (d *armtemplate.Deployment, shown string) {
	deployments, err := bind(t, all, given)
	require.NoError(t, err)
	require.Len(t, deployments, 1)
	data, err := json.Marshal(deployments[0])
	require.NoError(t, err)
	return deployments[0], string(data)
}

func TestCommentsTrailingCommasAndLineEndingsAreAccepted(t *testing.T) {
	_, clean := only(t, files{
		"x.json":            template(`"parameters": {"Size": {"type": "int"}}, "variables": {"z": "a // b /* c */\n\td\\", "a": [1.10]}`),
		"x.parameters.json": `{"contentVersion": "1.0.0.0", "parameters": {"Size": {"value": 12345678901234567890}}}`,
	}, nil)
	assert.Contains(t, clean, `"mode":"Incremental"`)
	assert.Contains(t, clean, `"variables":{"z":"a // b /* c */\n\td\\","a":[1.10]}},"parameters":{"Size":{"value":12345678901234567890}}`)

	_, untidy := only(t, files{
		"x.jsonc": "\ufeff// \"a\r\n" + template("\"parameters\": /* \"b\r\n */ {\"Size\": {\"type\": \"int\",},},\r\n"+
			"\"variables\": {\"z\": \"a // b /* c */\r\n\td\\\\\", \"a\": [1.10, // c\r\n]}") + "// end",
		"X.Parameters.JSONC": `{"size": {"value": 12345678901234567890, "metadata": {"description": "bare"}}}`,
	}, nil)
	assert.Equal(t, clean, untidy)
}

func TestWhatIsDeployed(t *testing.T) {
	plain := template(`"resources": []`)
	root := write(t, files{
		"apps/b.json": plain, "apps/a/main.json": plain, "shared/c.json": plain, "apps/c.json": "->../shared/c.json", "apps/loop": "->.",
		"apps/sub.json":     strings.Replace(plain, "/deploymentT", "/subscriptionDeploymentT", 1),
		"apps/package.json": `{"resources": 1}`, "apps/list.json": `[1]`, "apps/notes.txt": "{", "apps/b.parameters.prod.json": `{}`,
		"apps/modules/m.json": plain, "apps/.vscode/x.json": "{", "apps/drafts/x.json": "{", "apps/a/old.dev.json": "{",
	})
	templates, warnings, err := armtemplate.Load(t.Context(), root, "apps", armtemplate.Options{Exclude: []string{"drafts/", "*.dev.*"}})
	require.NoError(t, err)
	deployments, err := armtemplate.Bind(templates, nil)
	require.NoError(t, err)
	var found []string
	for _, d := range deployments {
		found = append(found, fmt.Sprint(d.Source, " ", d.Subscription))
	}
	assert.Equal(t, []string{"apps/a/main.json false", "apps/b.json false", "apps/c.json false", "apps/sub.json true"}, found)
	assert.ErrorContains(t, warnings, "apps/b.parameters.prod.json: no template uses this")
}

func TestInvalidFilesAreReportedWithTheirLine(t *testing.T) {
	many := func(section, item string, count int) string {
		items := make([]string, count)
		for i := range items {
			items[i] = fmt.Sprintf(`"n%d": %s`, i, item)
		}
		return fmt.Sprintf(`%q: {%s}`, section, strings.Join(items, ","))
	}
	takesA := template(`"parameters": {"image": {"type": "string"}}`)
	for want, all := range map[string]files{
		"x.json:5: not valid JSON":                   {"x.json": template("\"a\": \"two\nlines\", /*\n*/\n\"b\" 1")},
		"x.json:1: not valid JSON: unexpected end":   {"x.json": ""},
		"x.json:2: not valid JSON":                   {"x.json": template(`"a": 1`) + " /* open"},
		"exceeded max depth":                         {"x.json": strings.Repeat("[", 1<<20)},
		"x.json:2: ARM does not accept a JSON array": {"x.json": template(`"parameters": []`)},
		"only a resource group or a subscription":    {"x.json": strings.Replace(takesA, "/deploymentT", "/tenantDeploymentT", 1)},
		"$schema must end in":                        {"x.json": `{"contentVersion": "1", "resources": []}`},
		"x.json:2: ARM cannot fetch a linked":        {"x.json": template(`"resources": [{"properties": {"templateLink": {"relativePath": "y.json"}}}]`)},
		"a.bicep: the file includes itself":          {"a.bicep": "module b 'b.bicep' = {}", "b.bicep": "module a 'a.bicep' = {}", "x.json": takesA},
		"there is no ARM template":                   {"package.json": "{}"},
		`x.parameters.json:2: x.json has no parameter "imgae"; did you mean "image"?`: {
			"x.json": takesA, "x.parameters.json": "{\"parameters\": {\n\"imgae\": {\"value\": 1}}}",
		},
		"x.parameters.json:1: 257 parameters":                  {"x.json": takesA, "x.parameters.json": "{" + many("parameters", "{}", 257) + "}"},
		"x.parameters.json:2: there is no \"para":              {"x.json": takesA, "x.parameters.json": "{\"$schema\": \"deploymentParameters.json\",\n\"paramxters\": {}}"},
		"image is given twice":                                 {"x.json": takesA, "x.parameters.json": `{"image": {"value": "a"}, "Image": {"value": "b"}}`},
		"x.json:3: not valid JSON":                             {"x.json": template("\n\"a\": \"curl \\\n --silent\"")},
		"x.json:1: only a resource group":                      {"x.json": `{"$schema": "https://schema.management.azure.com/schemas/2019-04-01/deploymentTempalte.json#", "resources": []}`},
		`has both "value" and "reference"`:                     {"x.json": takesA, "x.parameters.json": `{"parameters": {"image": {"value": 1, "reference": {}}}}`},
		"parameters.json:1: ARM does not accept a JSON string": {"x.json": takesA, "x.parameters.json": `{"parameters": {"image": "a"}}`},
		"x.parameters.json is for the same template":           {"x.json": takesA, "x.parameters.json": "{}", "x.parameters.jsonc": "{}"},
		"x.json: this leads out":                               {"x.json": "->../out.json", "../out.json": takesA},
		"x.parameters.json: this leads out":                    {"x.json": takesA, "x.parameters.json": "->../out.json", "../out.json": "{}"},
		"up: this leads out":                                   {"x.json": takesA, "up": "->.."},
		"257 parameters exceed ARM's limit":                    {"x.json": template(many("parameters", "{}", 257))},
		"513 variables exceed":                                 {"x.json": template(many("variables", "1", 513))},
		"801 resources exceed":                                 {"x.json": template(many("resources", "{}", 801))},
		"65 outputs exceed":                                    {"x.json": template(`"resources": [{"type": "Microsoft.Resources/deployments", "properties": {"template": {` + many("outputs", "{}", 65) + `}}}]`)},
		"x.json:2: an expression is longer":                    {"x.json": template(`"a": "[` + strings.Repeat("a", 24575) + `]"`)},
		"the template is larger than ARM's limit":              {"x.json": template(`"a": "` + strings.Repeat("a", 4<<20) + `"`)},
		"with its parameters, the template is la":              {"x.json": takesA, "x.parameters.json": `{"image": {"value": "` + strings.Repeat("a", 4<<20) + `"}}`},
	} {
		_, err := bind(t, all, nil)
		assert.ErrorIs(t, err, problem.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
	only(t, files{"x.json": template(many("parameters", "{}", 256) + "," + many("resources", "{}", 800) + `, "a": "[` + strings.Repeat("a", 24574) + `]"`)}, nil)
}

func TestAHugeNameIsTruncated(t *testing.T) {
	_, err := bind(t, files{
		"x.json":            template(`"parameters": {"image": {"type": "string"}}`),
		"x.parameters.json": `{"` + strings.Repeat("a", 1<<16) + `": {"value": 1}}`,
	}, nil)
	require.ErrorIs(t, err, problem.ErrInvalid)
	assert.Less(t, len(err.Error()), 500)
}

func TestOverridesAreConvertedToTheDeclaredType(t *testing.T) {
	all := files{
		"x.json": template(`"definitions": {"count": {"type": "int"}}, "parameters": {
			"zip": {"type": "String"}, "count": {"$ref": "#/definitions/count"}, "on": {"type": "bool"}, "list": {"type": "array"},
			"needed": {"type": "string"}, "typo": {"defaultValue": 0}, "optional": {"type": "string", "nullable": true}, "preset": {"type": "string", "defaultValue": ""}}`),
		"x.parameters.json": `{"zip": {"value": "from the file"}, "typo": {"valeu": 1}}`,
	}
	d, shown := only(t, all, map[string]armtemplate.Override{"ZIP": {Text: "01234"}, "count": {Text: "3"}, "on": {Text: "True"}, "list": {Text: "[1, 2]"}, "other": {}})
	assert.Contains(t, shown, `"parameters":{"count":{"value":3},"list":{"value":[1,2]},"on":{"value":true},"typo":{},"zip":{"value":"01234"}}`)
	assert.Regexp(t, `^x.json:4: the parameter needed has no value.*\nx.json:4: the parameter typo has no value.*$`, d.Missing.Error())

	_, err := bind(t, all, map[string]armtemplate.Override{"count": {Text: "1.5"}, "zip": {Text: "hush", Secret: true}})
	assert.ErrorContains(t, err, "the agent's value for count is not of the type int")
	assert.ErrorContains(t, err, "the agent's value for zip is a secret")
}

func TestSecureParametersAreMasked(t *testing.T) {
	render := func(secret string) (*armtemplate.Deployment, string) {
		return only(t, files{
			"x.json": template(`"definitions": {
				"entry": {"type": "object", "properties": {"name": {"type": "string"}, "value": {"type": "securestring"}}},
				"loop": {"$ref": "#/definitions/loop"},
				"either": {"type": "object", "discriminator": {"propertyName": "kind", "mapping": {"a": {"$ref": "#/definitions/entry"}}}}},
			"parameters": {
				"text": {"type": "secureString"}, "object": {"type": "secureObject"}, "vault": {"type": "securestring"}, "loop": {"$ref": "#/definitions/loop"},
				"list": {"type": "array", "items": {"$ref": "#/definitions/entry"}}, "either": {"$ref": "#/definitions/either"},
				"part": {"$ref": "#/definitions/entry/properties/value"},
				"preset": {"type": "securestring", "defaultValue": "` + secret + `"}, "made": {"type": "securestring", "defaultValue": "[newGuid()]"}}`),
			"x.parameters.json": strings.ReplaceAll(`{"text": {"value": "HUSH"}, "object": {"value": {"a": ["HUSH"]}}, "loop": {"value": 1}, "part": {"value": "HUSH"},
				"list": {"value": [{"name": "db", "Value": "HUSH"}]}, "either": {"value": {"kind": "a", "value": "HUSH"}},
				"vault": {"reference": {"keyVault": {"id": "v"}, "secretName": "n"}}}`, "HUSH", secret),
		}, nil)
	}
	d, shown := render("hush-1")
	assert.NotContains(t, shown, "hush")
	for _, kept := range []string{`"name":"db"`, `"secretName":"n"`, "[newGuid()]", `"text":{"value":"[secret]"}`} {
		assert.Contains(t, shown, kept)
	}
	sent, err := json.Marshal(d.Properties)
	require.NoError(t, err)
	assert.Equal(t, 6, strings.Count(string(sent), "hush-1"))
	assert.Len(t, d.Secrets(), 6)
	assert.True(t, d.MayContainVaultSecret("what the vault holds"))
	assert.False(t, d.MayContainVaultSecret("db"))

	_, other := render("hush-2")
	assert.Equal(t, shown, other, "not even the deployment's name depends on a secret")
}

func TestPublishedTemplatesRender(t *testing.T) {
	dir := os.Getenv("FLUXFLEET_CONFORMANCE_DIR")
	if dir == "" {
		t.Skip("FLUXFLEET_CONFORMANCE_DIR is not set")
	}
	dir = filepath.Join(dir, "arm-templates")
	templates, _, err := armtemplate.Load(t.Context(), dir, ".", armtemplate.Options{})
	require.NoError(t, err)
	deployments, err := armtemplate.Bind(templates, nil)
	require.NoError(t, err)
	missing := map[string]int{}
	for _, d := range deployments {
		original, err := os.ReadFile(filepath.Join(dir, d.Source))
		require.NoError(t, err)
		assert.JSONEq(t, string(original), string(d.Properties.Template))
		assert.Empty(t, d.Warnings)
		missing[d.Source] = len(d.Missing)
	}
	assert.Equal(t, map[string]int{
		"avm-container-app/main.json": 3, "avm-job/main.json": 4, "dapr-tutorial/azuredeploy.json": 0, "official-sample/main.json": 3,
	}, missing)
}
