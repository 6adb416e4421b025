package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/internal/agent/armops"
	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/agent/secrettrace"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

func TestARevisionFailureIsWithheldUnlessItsSecretsAreKnown(t *testing.T) {
	failed := armops.Health{Problem: "revision web--1 could not be provisioned", Cause: "cannot run --auth=hush"}
	withSecret := func(text string) []deployment {
		parameters := map[string]armtemplate.Parameter{"auth": {Value: []byte(`"` + text + `"`)}}
		return []deployment{{Deployment: &armtemplate.Deployment{Properties: armtemplate.Properties{Parameters: parameters}}}}
	}
	p := &syncPass{State: &state.State{SecretPlaces: secrettrace.CommonPlaces()}}
	p.Units = p.plan(withSecret("hush"))

	const withheld = "revision web--1 could not be provisioned: " + causeWithheld + "; see the revision in Azure"
	assert.Equal(t, withheld, p.describeHealth(failed, withSecret("rotated")))
	assert.Equal(t, withheld, p.describeHealth(failed, nil), "the vault cannot be read")
	assert.Equal(t, failed.Problem+": "+failed.Cause, p.describeHealth(failed, withSecret("hush")), "mask finds this secret by its value")
	assert.Equal(t, "it has no revision", p.describeHealth(armops.Health{Problem: "it has no revision"}, nil))
}
