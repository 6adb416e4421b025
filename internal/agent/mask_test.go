package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentsecret"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
)

func TestARevisionsFailureIsWithheldUnlessItsSecretsAreAtHand(t *testing.T) {
	const problem = "revision web--1 could not be provisioned: cannot run --auth=hush"
	withSecret := func(text string) []deployment {
		parameters := map[string]armtemplate.Parameter{"auth": {Value: []byte(`"` + text + `"`)}}
		return []deployment{{Deployment: &armtemplate.Deployment{Properties: armtemplate.Properties{Parameters: parameters}}}}
	}
	p := &pass{State: &agentstate.State{SecretPlaces: agentsecret.Usual()}}
	p.Units = p.plan(withSecret("hush"))

	const want = "revision web--1 could not be provisioned: " + withheld + "; see the revision in Azure"
	assert.Equal(t, want, p.maskProblem(problem, withSecret("rotated")))
	assert.Equal(t, want, p.maskProblem(problem, nil), "the vault cannot be read")
	assert.Equal(t, problem, p.maskProblem(problem, withSecret("hush")), "mask finds this one by its text")
	assert.Equal(t, "it has no revision", p.maskProblem("it has no revision", nil))
}
