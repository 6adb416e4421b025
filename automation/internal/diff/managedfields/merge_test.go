package managedfields

import (
	"strings"
	"testing"

	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fluxfleet/fluxfleet/automation/internal/diff/object"
)

const (
	manifest = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {app: web}}, spec: {selector: {matchLabels: {app: web}},
  template: {spec: {tolerations: [{key: spot}], containers: [{name: main, image: one, ports: [{containerPort: 80}]}, {name: side, image: two}]}}}}`

	// applied has the server's defaults, and the fields of a controller and of an autoscaler.
	applied = `{apiVersion: apps/v1, kind: Deployment, status: {replicas: 3}, spec: {replicas: 3, strategy: {type: RollingUpdate}, selector: {matchLabels: {app: web}},
  template: {metadata: {}, spec: {dnsPolicy: ClusterFirst, tolerations: [{key: spot}], containers: [
    {name: main, image: one, imagePullPolicy: Always, resources: {}, ports: [{containerPort: 80, protocol: TCP}]},
    {name: side, image: two, imagePullPolicy: Always, resources: {}}]}}},
  metadata: {name: web, creationTimestamp: "2026-01-01T00:00:00Z", labels: {app: web, added: later}, managedFields: [
    {manager: autoscaler, operation: Update, fieldsV1: {"f:spec": {"f:replicas": {}}}},
    {manager: kustomize-controller, operation: Apply, apiVersion: apps/v1, time: "2026-01-01T00:00:00Z", fieldsV1: {
      "f:metadata": {"f:labels": {"f:app": {}}},
      "f:spec": {"f:selector": {}, "f:strategy": {}, "f:template": {"f:metadata": {}, "f:spec": {"f:tolerations": {}, "f:containers": {
        'k:{"name":"main"}': {".": {}, "f:name": {}, "f:image": {}, "f:resources": {},
          "f:ports": {'k:{"containerPort":80,"protocol":"TCP"}': {".": {}, "f:containerPort": {}, "f:protocol": {}}}},
        'k:{"name":"side"}': {".": {}, "f:name": {}, "f:image": {}, "f:resources": {}}}}}}}}]}}`
)

func isProven(t *testing.T, manifest, applied string) bool {
	desired, err := object.Parse(manifest)
	require.NoError(t, err)
	require.NoError(t, normalize.UnstructuredList([]*object.Manifest{desired}))
	live, err := object.Parse(applied)
	require.NoError(t, err)
	_, isCertain := MergeChangesNothing(desired, live)
	return isCertain
}

func TestOnlyAMergeThatChangesNothingIsProven(t *testing.T) {
	assert.True(t, isProven(t, manifest, applied))

	for name, edit := range map[string][2]string{
		"a value changes":              {"image: one", "image: new"},
		"a field is added":             {"image: one", "image: one, tty: true"},
		"a field is removed":           {", image: two", ""},
		"a map is removed":             {", labels: {app: web}", ""},
		"an item is removed":           {", {name: side, image: two}", ""},
		"the items change places":      {"{name: main, image: one, ports: [{containerPort: 80}]}, {name: side, image: two}", "{name: side, image: two}, {name: main, image: one, ports: [{containerPort: 80}]}"},
		"an atomic map is emptied":     {"selector: {matchLabels: {app: web}}", "selector: {}"},
		"an atomic list loses a field": {"[{key: spot}]", "[{}]"},
		"it has another version":       {"apps/v1", "apps/v2"},
	} {
		require.Contains(t, manifest, edit[0], name)
		assert.False(t, isProven(t, strings.Replace(manifest, edit[0], edit[1], 1), applied), name)
	}
	for name, edit := range map[string][2]string{
		"a value has drifted":           {"image: one", "image: other"},
		"a field was removed":           {"app: web, added", "added"},
		"an item was added":             {"containers: [", "containers: [{name: injected},"},
		"an atomic map has grown":       {"matchLabels: {app: web}", "matchLabels: {app: web, more: keys}"},
		"Flux used to set a default":    {`"f:strategy": {}`, `"f:strategy": {"f:type": {}}`},
		"Flux used to set the replicas": {`"f:selector": {}`, `"f:selector": {}, "f:replicas": {}`},
		"kubectl has set a field":       {"manager: autoscaler", "manager: kubectl-edit"},
		"Flux has an old entry":         {"manager: autoscaler", "manager: kustomize-controller"},
		"Flux has not applied it":       {"manager: kustomize-controller", "manager: helm"},
		"Flux applied another version":  {"Apply, apiVersion: apps/v1", "Apply, apiVersion: apps/v1beta1"},
	} {
		require.Contains(t, applied, edit[0], name)
		assert.False(t, isProven(t, manifest, strings.Replace(applied, edit[0], edit[1], 1)), name)
	}
}

func TestAServiceWithoutATargetPortIsProvenOnlyIfThatIsItsPort(t *testing.T) {
	const (
		service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}"
		applied = `{apiVersion: v1, kind: Service, spec: {clusterIP: 10.0.0.1, ports: [{port: 80, protocol: TCP, targetPort: 80}]}, metadata: {name: web, managedFields: [
  {manager: kustomize-controller, operation: Apply, apiVersion: v1, fieldsV1: {"f:metadata": {"f:labels": {}},
    "f:spec": {"f:ports": {'k:{"port":80,"protocol":"TCP"}': {".": {}, "f:port": {}, "f:protocol": {}, "f:targetPort": {}}}}}}]}}`
	)
	assert.True(t, isProven(t, service, applied))
	assert.False(t, isProven(t, service, strings.Replace(applied, "targetPort: 80", "targetPort: 8080", 1)))
}

// The server refuses a field that the schema lacks, even if it has no value.
func TestANullIsProvenOnlyIfFluxHasAppliedIt(t *testing.T) {
	const (
		cart    = "{apiVersion: example.com/v1, kind: Cart, metadata: {name: web}, spec: {size: 1, items: null}}"
		applied = `{apiVersion: example.com/v1, kind: Cart, spec: {size: 1}, metadata: {name: web, managedFields: [
  {manager: kustomize-controller, operation: Apply, apiVersion: example.com/v1, fieldsV1: {"f:metadata": {"f:labels": {}}, "f:spec": {"f:size": {}, "f:items": {}}}}]}}`
	)
	assert.True(t, isProven(t, cart, applied))
	assert.False(t, isProven(t, strings.Replace(cart, "items", "itmes", 1), applied))
}
