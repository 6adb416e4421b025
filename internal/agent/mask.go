package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentsecret"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// withheld stands for a cause that could quote a secret whose text the agent does not have.
const withheld = "the cause is not shown, since it may quote a secret that has since changed or cannot be read"

// deployment is what a template deploys, and where its secrets go.
type deployment struct {
	*armtemplate.Deployment
	trace agentsecret.Trace
}

func traced(bound []*armtemplate.Deployment) []deployment {
	var deployments []deployment
	for _, d := range bound {
		deployments = append(deployments, deployment{d, agentsecret.Follow(d)})
	}
	return deployments
}

// secretsInNames reports what no masking could hide: names are in ARM's history, and the state needs them.
func (d deployment) secretsInNames() problem.List {
	var problems problem.List
	for _, expression := range d.trace.InNames {
		problems = append(problems, problem.Problem{File: d.Source, Message: fmt.Sprintf(
			"the name %.200s holds a secret, which ARM would show in its history; build the name from a parameter that is not secure", expression)})
	}
	return problems
}

// replacing is a deployment, with what is known of the secrets of those before it: Azure still holds
// them, and what-if shows them.
type replacing struct {
	deployment
	liveSecrets []string
	livePlaces  agentsecret.Places
}

func (r replacing) Secrets() []string { return slices.Concat(r.deployment.Secrets(), r.liveSecrets) }

func (r replacing) MayHoldSecret(p whatif.Property) bool {
	return r.livePlaces.Cover(p.ResourceID, p.Path, p.Item) || r.trace.Places.Cover(p.ResourceID, p.Path, p.Item)
}

func (r replacing) GetsSecret(p whatif.Property, value any) bool {
	text, isText := value.(string)
	if isText && r.trace.IsLiteral(text) {
		return false
	}
	return r.trace.Places.Cover(p.ResourceID, p.Path, p.Item)
}

// livePlaces returns where Azure may hold secrets. Until the current commit has been read and deployed
// whole, some may come from a template that this state has not seen.
func (p *pass) livePlaces() agentsecret.Places {
	places := p.SecretPlaces.With(p.currentPlaces)
	isDeployed := !slices.ContainsFunc(p.Units, func(unit agentstate.Unit) bool { return !unit.Done })
	if !p.hasReadCurrent || !isDeployed {
		return places.With(agentsecret.Usual())
	}
	return places
}

// knowsSecretsOfUnits reports whether some deployments, which are nil if they cannot be read, have the
// secrets that the units were sent with. Only then can those be found in a message from ARM.
func (p *pass) knowsSecretsOfUnits(deployments []deployment) bool {
	if deployments == nil {
		return false
	}
	hasSecrets := len(p.SecretPlaces)+len(p.currentPlaces) > 0
	return !hasSecrets || content(p.plan(deployments)) == content(p.Units)
}

// maskProblem makes a health problem fit to show. Only the cause of a failed provisioning is Azure's own text.
func (p *pass) maskProblem(text string, deployments []deployment) string {
	const failed = "could not be provisioned: "
	revision, cause, hasCause := strings.Cut(text, failed)
	if !hasCause {
		return text
	}
	if !p.knowsSecretsOfUnits(deployments) {
		return revision + failed + withheld + "; see the revision in Azure"
	}
	for _, d := range deployments {
		cause = d.trace.MaskQuotations(cause)
	}
	return revision + failed + cause
}

// mask hides the secrets that this pass has read, and shortens the text.
func (p *pass) mask(text string) string {
	const longest = 4000
	text = redact.Mask(text, p.seen)
	if len(text) > longest {
		text = fmt.Sprintf("%.*s…", longest, text)
	}
	return text
}
