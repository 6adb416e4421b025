package ownership

import (
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/components/internal/program"
)

func TestAnotherClusterIDIsRefusedOnlyInTheSameCluster(t *testing.T) {
	const component = resource.URN("urn:pulumi:s::p::fluxfleet:flux:Flux::prod")
	providerIn := func(owner resource.URN, id, kubeconfig string) Resource {
		return Resource{URN: "urn:pulumi:s::p::" + KubernetesProvider + "::name", Owner: owner, ClusterID: id, Kubeconfig: kubeconfig}
	}
	object := Resource{URN: "urn:pulumi:s::p::fluxfleet:flux:Flux$kubernetes:core/v1:Secret::prod/a", Owner: component}
	hadOwn := []Resource{object, providerIn(component, "old", "prod"), providerIn("", "new", "dev")}
	hadGiven := []Resource{object, providerIn("", "dev", "dev"), providerIn("", "old", "prod")}
	hadInstalls := []Resource{object, providerIn("", "unrelated", "prod"), providerIn("urn:pulumi:s::p::"+InstallToken+"::flux", "flux", "prod")}
	// A refused update has saved the provider "refused".
	const recordedURN = "urn:pulumi:s::p::" + KubernetesProvider + "::recorded"
	hadRecorded := []Resource{
		object, {URN: component, Owner: component, Provider: recordedURN},
		providerIn("", "refused", "prod"), {URN: recordedURN, ClusterID: "old", Kubeconfig: "prod"},
	}
	own := func(id, kubeconfig string) provider {
		return provider{isOwn: true, clusterID: id, kubeconfig: kubeconfig, hasConnection: true}
	}
	given := func(id, kubeconfig string) provider {
		return provider{clusterID: id, kubeconfig: kubeconfig, hasConnection: true}
	}
	// In this stand-in, the letter case is all that two kubeconfigs for one server differ in.
	plugin := &program.Remote{APIServer: func(kubeconfig, _ string) (string, error) { return strings.ToLower(kubeconfig), nil }}

	for name, c := range map[string]struct {
		state     []Resource
		now       provider
		remote    *program.Remote
		isRefused bool
	}{
		"the same ID":                            {hadOwn, own("old", "prod"), nil, false},
		"the ID is kept":                         {hadOwn, own("", "prod"), nil, false},
		"a new ID":                               {hadOwn, own("new", "prod"), nil, true},
		"a new ID and new credentials":           {hadOwn, own("new", "PROD"), plugin, true},
		"a new cluster":                          {hadOwn, own("new", "next"), plugin, false},
		"a new cluster in Go":                    {hadOwn, own("new", "next"), nil, false},
		"a refresh found no objects":             {hadOwn[1:], own("new", "prod"), nil, false},
		"it had no ID":                           {[]Resource{object, providerIn(component, "", "prod")}, given("new", "prod"), nil, false},
		"to a given provider":                    {hadOwn, given("new", "proxy"), plugin, true},
		"to a given provider with its ID":        {hadOwn, given("old", "proxy"), plugin, false},
		"to an own provider":                     {hadGiven, own("new", "proxy"), plugin, true},
		"to an own provider with its ID":         {hadGiven, own("old", "proxy"), plugin, false},
		"to another given provider":              {hadGiven, given("new", "prod"), nil, true},
		"a given provider's new cluster":         {hadGiven, given("new", "next"), plugin, false},
		"still its install's provider":           {hadInstalls, given("flux", "prod"), nil, false},
		"from its install's provider to its own": {[]Resource{object, hadInstalls[2]}, provider{isOwn: true, clusterID: "sync"}, nil, true},
		"to a provider that is already saved":    {hadRecorded, given("refused", "prod"), nil, true},
		"back to the recorded provider's ID":     {hadRecorded, given("old", "prod"), nil, false},
		"from the recorded one to a new cluster": {hadRecorded, given("new", "next"), nil, false},
		"the recorded provider is gone":          {hadRecorded[:3], given("new", "prod"), nil, true},
		"a kubeconfig that is not yet known":     {[]Resource{object, providerIn(component, "old", "")}, provider{isOwn: true, clusterID: "new"}, nil, false},
	} {
		_, isRefused := c.now.deletesThrough(formerProviders(c.state, component), c.remote)
		assert.Equal(t, c.isRefused, isRefused, name)
	}
}
