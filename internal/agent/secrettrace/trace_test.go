package secrettrace_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/agent/secrettrace"
)

const schema = `"$schema": "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#"`

// follow traces a template with the given fields, and parameters of each kind.
func follow(t *testing.T, fields string) secrettrace.Trace {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"x.json": `{` + schema + `, "parameters": {
			"apiKey": {"type": "secureString"}, "vaulted": {"type": "secureString"}, "plain": {"type": "string", "defaultValue": "web"},
			"unset": {"type": "secureString", "defaultValue": ""}, "random": {"type": "secureString", "defaultValue": "[newGuid()]"},
			"login": {"type": "object", "properties": {"user": {"type": "string"}, "word": {"type": "secureString"}}},
			"bag": {"type": "secureObject"}
		}, ` + fields + `}`,
		"x.parameters.json": `{"parameters": {
			"apiKey": {"value": "k"}, "vaulted": {"reference": {"keyVault": {"id": "v"}, "secretName": "s"}},
			"login": {"value": {"user": "me", "word": "w"}}, "bag": {"value": {"name": "n"}}
		}}`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	templates, _, err := armtemplate.Load(t.Context(), dir, ".", armtemplate.Options{})
	require.NoError(t, err)
	deployments, err := armtemplate.Bind(templates, nil)
	require.NoError(t, err)
	return secrettrace.Follow(deployments[0])
}

func app(name, properties string) string {
	return fmt.Sprintf(`{"type": "Microsoft.App/containerApps", "name": %q, "properties": %s}`, name, properties)
}

func resources(all ...string) string { return `"resources": [` + strings.Join(all, ",") + `]` }

func inWeb(path, item string) secrettrace.Place {
	return secrettrace.Place{Type: "containerapps", Name: "web", Path: "properties." + path, Item: item}
}

func TestAnExpressionIsSecretIfAnyInputIs(t *testing.T) {
	const variables = `"variables": {"url": "[concat('x', parameters('apiKey'))]", "both": {"a": "[variables('url')]", "b": 1}, "loop": "[variables('loop')]",
		"copy": [{"name": "many", "count": 2, "input": "[parameters('apiKey')]"}]}, `
	for expression, isSecret := range map[string]bool{
		"[parameters('apiKey')]":                      true,
		"[Parameters( 'APIKEY' )]":                    true,
		"[base64(substring(parameters('apiKey'),1))]": true,
		"[parameters('vaulted')]":                     true,
		"[parameters('random')]":                      true,
		"[parameters('login').word]":                  true,
		"[parameters('login')['word']]":               true,
		"[string(parameters('login'))]":               true,
		"[parameters('bag').anything]":                true,
		"[parameters(concat('api', 'Key'))]":          true,
		"[variables('both').a]":                       true,
		"[variables('many')[0]]":                      true,
		"[listKeys('account', '2023-01-01').key1]":    true,
		"[parameters('plain')]":                       false,
		"[parameters('unset')]":                       false,
		"[parameters('login').user]":                  false,
		"[variables('both').b]":                       false,
		"[variables('loop')]":                         false,
		"[concat('list(', 'x')]":                      false,
		"[[parameters('apiKey')]":                     false,
	} {
		trace := follow(t, variables+resources(app("[parameters('plain')]", fmt.Sprintf(`{"image": "web:1", "Args": ["--auth", %q]}`, expression))))
		var want secrettrace.Places
		if isSecret {
			want = append(want, inWeb("args.*", ""))
		}
		assert.Equal(t, want, trace.Places, expression)
	}
}

func module(parameters, template string) string {
	return `{"type": "Microsoft.Resources/deployments", "name": "module", "properties": {
		"expressionEvaluationOptions": {"scope": "inner"}, "parameters": {` + parameters + `}, "template": {` + template + `}}}`
}

func TestSecretsAreFollowedThroughModulesAndLoops(t *testing.T) {
	for name, c := range map[string]struct {
		resources string
		want      secrettrace.Places
	}{
		"a list that is secret in part": {
			resources(module(`"env": {"value": [{"name": "MODE", "value": "x"}, {"name": "DB", "value": "[parameters('apiKey')]"}]}`,
				resources(app("web", `{"env": "[parameters('env')]"}`)))),
			secrettrace.Places{inWeb("env.*.value", "db")},
		},
		"a module's own reference to Key Vault": {
			resources(module(`"p": {"reference": {"secretName": "s"}}`, resources(app("web", `{"a": "[parameters('p')]"}`)))),
			secrettrace.Places{inWeb("a", "")},
		},
		"a nested template in the outer scope": {
			resources(`{"type": "Microsoft.Resources/deployments", "properties": {"template": {` + resources(app("web", `{"a": "[parameters('apiKey')]"}`)) + `}}}`),
			secrettrace.Places{inWeb("a", "")},
		},
		"the output of a later module": {
			resources(app("web", `{"a": "[reference('module').outputs.url.value]", "b": "[reference('module').outputs.host.value]"}`),
				module(`"p": {"value": "[parameters('apiKey')]"}`, `"outputs": {"url": {"value": "[parameters('p')]"}, "host": {"value": "db"}}`)),
			secrettrace.Places{inWeb("a", "")},
		},
		"a loop": {
			resources(app("web", `{"copy": [{"name": "env", "count": 2, "input": {"name": "[string(copyIndex('env'))]", "value": "[parameters('apiKey')]"}}]}`)),
			secrettrace.Places{inWeb("env.*.value", "")},
		},
		"a child with a computed name": {
			resources(`{"type": "A/b", "name": "b", "resources": [{"type": "daprComponents", "name": "[uniqueString('x')]", "tags": {"a": "[parameters('apiKey')]"}}]}`),
			secrettrace.Places{{Type: "daprcomponents", Path: "tags.a"}},
		},
		"a linked template": {
			resources(`{"type": "Microsoft.Resources/deployments", "properties": {"templateLink": {"id": "spec"}, "parameters": {"p": {"value": "[parameters('apiKey')]"}}}}`),
			secrettrace.CommonPlaces(),
		},
	} {
		assert.Equal(t, c.want, follow(t, c.resources).Places, name)
	}
}

func TestVariablesThatMultiplyMakeEverythingSecret(t *testing.T) {
	variables := `"v0": "a"`
	for i := 1; i < 12; i++ {
		variables += fmt.Sprintf(`, "v%d": [%s1]`, i, strings.Repeat(fmt.Sprintf(`"[variables('v%d')]",`, i-1), 10))
	}
	trace := follow(t, `"variables": {`+variables+`}, `+resources(app("web", `{"a": "[variables('v11')]", "b": "[parameters('apiKey')]"}`)))
	assert.True(t, trace.Places.Cover("/containerApps/web", "properties.b", ""))
}

func TestOnlyANameThatCertainlyHoldsASecretIsReported(t *testing.T) {
	for name, isReported := range map[string]bool{
		"[format('web-{0}', parameters('apiKey'))]":   true,
		"[parameters('vaulted')]":                     true,
		"[uniqueString(parameters('apiKey'))]":        false,
		"[if(empty(parameters('apiKey')), 'a', 'b')]": false,
		"[parameters('bag').name]":                    false,
	} {
		assert.Equal(t, isReported, follow(t, resources(app(name, `{}`))).InNames != nil, name)
	}
	assert.Equal(t, []string{"[parameters('apiKey')]"}, follow(t, resources(app("web", `{"[parameters('apiKey')]": 1}`))).InNames)
}

func TestQuotationsAreMaskedOnlyWhereASecretsTextIsUnknown(t *testing.T) {
	const message = `The app 'web' can't take 'aw==' or "aw==".`
	assert.Equal(t, `The app 'web' can't take [secret] or [secret].`,
		follow(t, resources(app("web", `{"a": "[base64(parameters('apiKey'))]"}`))).MaskQuotations(message))
	assert.Equal(t, message, follow(t, resources(app("web", `{"a": "[parameters('apiKey')]"}`))).MaskQuotations(message))
}

func TestAPlaceCoversWhatIsBelowItAtAnyIndex(t *testing.T) {
	const web = "/providers/Microsoft.App/containerApps/Web"
	places := secrettrace.Places{inWeb("containers.*.args", ""), inWeb("env.*.value", "db")}
	assert.True(t, places.Cover(web, "properties.Containers.3.args.1", ""))
	assert.True(t, places.Cover(web, "properties.env.7.value", "DB"))
	assert.True(t, places.Cover(web, "properties.env.7.value", ""), "its name is not known")
	assert.False(t, places.Cover(web, "properties.env.7.value", "MODE"))
	assert.False(t, places.Cover(web, "properties.containers.3.image", ""))
	assert.False(t, places.Cover(web+"2", "properties.containers.3.args.1", ""))
}
