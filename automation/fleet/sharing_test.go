package fleet

import (
	"reflect"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAReadOnlyFleetSharesHelmValues(t *testing.T) {
	own, loadErr := load(t, `name: acme
defaults:
  helmValues:
    web: {image: {tag: 1.30}, hosts: [a, {b: c}], gone: null}
    db: {size: 1, password: {$ref: {env: PASSWORD}}}
    bad: {token: {$ref: {evn: TOKEN}}}
groups: [{select: env=prod, helmValues: {db: {size: 2}}}]
clusters:
  a: {kubernetes: {context: a}}
  b: {kubernetes: {context: b}, labels: {env: prod}}
  c: {kubernetes: {context: c}, helmValues: {web: {image: {tag: 2}}, db: null}}
`)
	require.ErrorContains(t, loadErr, "evn")
	shared, err := LoadReadOnly(own.origin.file)
	require.NoError(t, err)
	assert.Equal(t, own.Clusters, shared.Clusters)
	assert.EqualError(t, shared.Validate(), loadErr.Error())

	web := func(f *Fleet, name string) pulumi.Map { return f.Clusters[name].HelmValues["web"].(pulumi.Map) }
	assert.Equal(t, reflect.ValueOf(web(shared, "a")).Pointer(), reflect.ValueOf(web(shared, "b")).Pointer())
	web(own, "a")["replicas"] = pulumi.Float64(9)
	assert.NotContains(t, web(own, "b"), "replicas")
}
