package whatif_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/internal/agent/armops"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
)

const app = "/subscriptions/0/resourceGroups/g/providers/Microsoft.App/containerApps/web"

type source struct{}

func (source) Secrets() []string                      { return []string{"hush-of-a-parameter"} }
func (source) MayContainVaultSecret(text string) bool { return text == "hush-of-the-vault" }

func (source) MayHoldSecret(p whatif.Property) bool {
	return strings.HasPrefix(p.Path, "args.") || p.Item == "ROTATED"
}

func (source) GetsSecret(p whatif.Property, _ any) bool { return p.Path == "derived" }

func modify(t *testing.T, deltas string, learnt ...string) whatif.Diff {
	change := armops.Change{ResourceID: app, ChangeType: "Modify"}
	require.NoError(t, json.Unmarshal([]byte("["+deltas+"]"), &change.Delta))
	require.NoError(t, json.Unmarshal([]byte(`{"env": [{"name": "MODE"}, {"name": "DB_PASSWORD"}]}`), &change.After))
	return whatif.Read([]armops.Change{change, {ResourceID: app + "2", ChangeType: "Ignore"}}, source{}, learnt)
}

const (
	runningStatus = `{"path": "properties.runningStatus", "propertyChangeType": "Delete", "before": "Running"}`
	newImage      = `{"path": "properties.template.containers", "propertyChangeType": "Array", "children": [{"path": "0", "propertyChangeType": "Modify",
		"children": [{"path": "image", "propertyChangeType": "Modify", "before": "web:1", "after": "web:2"}]}]}`
)

func TestNoiseIsSeparatedFromChanges(t *testing.T) {
	for delta, noise := range map[string]bool{
		runningStatus: true,
		`{"path": "properties.configuration.maxInactiveRevisions", "propertyChangeType": "Delete", "before": 100}`:             true,
		`{"path": "properties.configuration.maxInactiveRevisions", "propertyChangeType": "Delete", "before": 5}`:               false,
		`{"path": "properties.configuration.ingress.traffic", "propertyChangeType": "Delete", "before": [{"weight": 50}]}`:     false,
		`{"path": "location", "propertyChangeType": "Modify", "before": "West Europe", "after": "westeurope"}`:                 true,
		`{"path": "tags.a", "propertyChangeType": "Modify", "before": "A", "after": "a"}`:                                      false,
		`{"path": "properties.a", "propertyChangeType": "Modify", "before": "x", "after": "[reference('a').outputs.b.value]"}`: true,
		`{"path": "properties.a", "propertyChangeType": "NoEffect", "after": 1}`:                                               true,
	} {
		diff := modify(t, delta)
		assert.Equal(t, !noise, diff.Changed(), delta)
		assert.Equal(t, noise, diff.NoiseText() != "", delta)
	}
	assert.Equal(t, `~ Microsoft.App/containerApps/web
-     properties.template.containers.0.image: "web:1"
+     properties.template.containers.0.image: "web:2"
`, modify(t, runningStatus+","+newImage).Text())
}

func TestLearntNoiseHidesNoOtherChange(t *testing.T) {
	const unlisted = `{"path": "properties.novelty", "propertyChangeType": "Delete", "before": 30}`
	keys := modify(t, unlisted+","+newImage).NoiseKeys()
	assert.False(t, modify(t, unlisted, keys...).Changed())
	assert.True(t, modify(t, strings.Replace(unlisted, "30", "31", 1), keys...).Changed())
	assert.True(t, modify(t, newImage, keys...).Changed())
}

func TestSecretsAreMasked(t *testing.T) {
	for _, delta := range []string{
		`{"path": "env.0.value", "before": "hush-earlier", "after": "x hush-of-a-parameter y"}`,
		`{"path": "env.0.value", "before": "hush-earlier", "after": "hush-of-the-vault"}`,
		`{"path": "env.1.value", "before": "hush-earlier", "after": "hush-by-its-name"}`,
		`{"path": "properties.template.containers.0.env.2", "before": {"name": "GONE", "value": "hush-earlier"}}`,
		`{"path": "env.2", "after": {"name": "API_TOKEN", "value": "hush-by-its-name"}}`,
		`{"path": "args.1", "before": "hush-rotated", "after": "plain"}`,
		`{"path": "args", "before": ["--auth", "hush-rotated"]}`,
		`{"path": "derived", "after": "hush-through-a-function"}`,
		`{"path": "env.0.value", "after": "postgres://me:hush@db"}`,
		`{"path": "env.0.value", "after": "Server=db;Password=hush"}`,
		`{"path": "properties.configuration.secrets", "after": [{"name": "a", "value": "hush-inline"}]}`,
		`{"path": "properties.logs", "after": {"sharedKey": "hush-of-a-workspace"}}`,
	} {
		diff := modify(t, delta)
		assert.Contains(t, diff.Text(), "[secret]", delta)
		assert.NotContains(t, diff.Text(), "hush", delta)
	}
	assert.Contains(t, modify(t, `{"path": "env.0.value", "before": "info", "after": "debug"}`).Text(), `"info"`)
}

func TestAVariableIsKnownByItsNameBeforeTheChange(t *testing.T) {
	var change armops.Change
	require.NoError(t, json.Unmarshal([]byte(`{"changeType": "Modify",
		"before": {"vars": [{"name": "MODE", "value": "info"}, {"name": "ROTATED", "value": "hush-rotated"}]},
		"delta": [{"path": "vars", "before": [{"name": "MODE", "value": "info"}, {"name": "ROTATED", "value": "hush-rotated"}]}]}`), &change))
	assert.Contains(t, whatif.Read([]armops.Change{change}, source{}, nil).Text(), `[{"name":"MODE","value":"info"},{"name":"ROTATED","value":"[secret]"}]`)
}

// withoutPlaces is a source that knows of no property that holds a secret.
type withoutPlaces struct{ source }

func (withoutPlaces) MayHoldSecret(whatif.Property) bool { return false }

func TestNoiseStaysNoiseWhenItsPropertyIsMaskedLater(t *testing.T) {
	changes := []armops.Change{{ResourceID: app, ChangeType: "Modify", Delta: []armops.Delta{{Path: "args.0", Before: "A", After: "a"}}}}
	keys := whatif.Read(changes, withoutPlaces{}, nil).NoiseKeys()
	diff := whatif.Read(changes, source{}, keys)
	assert.False(t, diff.Changed())
	assert.Contains(t, diff.NoiseText(), `args.0: "[secret]"`)
}

func TestAVariableThatAnotherReplacesKeepsItsSecret(t *testing.T) {
	var change armops.Change
	require.NoError(t, json.Unmarshal([]byte(`{"changeType": "Modify",
		"before": {"template": {"env": [{"name": "DATABASE", "value": "hush-earlier"}, {"name": "MODE", "value": "debug"}]}},
		"after": {"template": {"env": [{"name": "MODE", "value": "debug"}]}},
		"delta": [{"path": "template.env.0.value", "propertyChangeType": "Modify", "before": "hush-earlier", "after": "debug"}]}`), &change))
	text := whatif.Read([]armops.Change{change}, source{}, nil).Text()
	assert.NotContains(t, text, "hush")
	assert.Contains(t, text, `"debug"`)
}

func TestMicrosoftsOwnExample(t *testing.T) {
	dir := os.Getenv("FLUXFLEET_CONFORMANCE_DIR")
	if dir == "" {
		t.Skip("FLUXFLEET_CONFORMANCE_DIR is not set")
	}
	data, err := os.ReadFile(filepath.Join(dir,
		"arm-deployments/specification/resources/resource-manager/Microsoft.Resources/stable/2024-03-01/examples/PostDeploymentWhatIfOnResourceGroup.json"))
	require.NoError(t, err)
	var example struct {
		Responses map[string]struct {
			Body struct {
				Properties struct{ Changes []armops.Change }
			}
		}
	}
	require.NoError(t, json.Unmarshal(data, &example))
	assert.Regexp(t, `^~ \S+/myExistingIdentity\n\+ +tags.myNewTag: .*\n\+ \S+/myNewIdentity\n\+ +location: .*\n\+ +tags\S+ .*\n$`,
		whatif.Read(example.Responses["200"].Body.Properties.Changes, source{}, nil).Text())
}
