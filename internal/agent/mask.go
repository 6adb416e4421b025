package agent

import (
	"fmt"
	"slices"

	"github.com/fluxfleet/fluxfleet/internal/agent/armops"
	"github.com/fluxfleet/fluxfleet/internal/agent/armtemplate"
	"github.com/fluxfleet/fluxfleet/internal/agent/secrettrace"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
	"github.com/fluxfleet/fluxfleet/internal/agent/whatif"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/internal/redact"
)

// causeWithheld replaces an error from Azure that could quote a secret whose value the agent no longer has.
const causeWithheld = "the cause is not shown, because it may quote a secret that has since changed or cannot be read"

// deployment is a template's deployment, with the properties that it writes secrets to.
type deployment struct {
	*armtemplate.Deployment
	trace secrettrace.Trace
}

func traceSecrets(bound []*armtemplate.Deployment) []deployment {
	var deployments []deployment
	for _, d := range bound {
		deployments = append(deployments, deployment{d, secrettrace.Follow(d)})
	}
	return deployments
}

// secretsInNames reports resource names that contain a secret. Masking cannot hide those, because ARM shows
// names in its deployment history and the state has to store them.
func (d deployment) secretsInNames() problem.List {
	var problems problem.List
	for _, expression := range d.trace.InNames {
		problems = append(problems, problem.Problem{File: d.Source, Message: fmt.Sprintf(
			"the name %.200s contains a secret, which ARM would show in its deployment history; build the name from a parameter that is not secure", expression)})
	}
	return problems
}

// diffSource implements whatif.Source. It adds what is known about the secrets of earlier deployments, because
// Azure still holds those and what-if returns them as old values.
type diffSource struct {
	deployment
	liveSecrets []string
	livePlaces  secrettrace.Places
}

func (d diffSource) Secrets() []string { return slices.Concat(d.deployment.Secrets(), d.liveSecrets) }

func (d diffSource) MayHoldSecret(p whatif.Property) bool {
	return d.livePlaces.Cover(p.ResourceID, p.Path, p.Item) || d.trace.Places.Cover(p.ResourceID, p.Path, p.Item)
}

func (d diffSource) GetsSecret(p whatif.Property, value any) bool {
	text, isText := value.(string)
	if isText && d.trace.IsLiteral(text) {
		return false
	}
	return d.trace.Places.Cover(p.ResourceID, p.Path, p.Item)
}

// livePlaces returns the properties that may hold secrets in Azure now. Until the current commit has been
// loaded and fully deployed, some values may come from a template that this state has never seen.
func (p *syncPass) livePlaces() secrettrace.Places {
	places := p.SecretPlaces.With(p.currentPlaces)
	isDeployed := !slices.ContainsFunc(p.Units, func(unit state.Unit) bool { return !unit.Done })
	if !p.hasLoadedCurrent || !isDeployed {
		return places.With(secrettrace.CommonPlaces())
	}
	return places
}

// knowsDeployedSecrets reports whether the deployments have the same secrets that the stored units were sent
// with. Only then can those secrets be found and masked in a message from ARM. The deployments are nil if
// they could not be loaded.
func (p *syncPass) knowsDeployedSecrets(deployments []deployment) bool {
	if deployments == nil {
		return false
	}
	hasSecrets := len(p.SecretPlaces)+len(p.currentPlaces) > 0
	return !hasSecrets || p.matchesStoredPlan(p.plan(deployments))
}

// describeHealth returns an app's health problem with its cause. The cause is Azure's own text, so it is
// withheld unless any secret that it quotes can be masked.
func (p *syncPass) describeHealth(h armops.Health, deployments []deployment) string {
	if h.Cause == "" {
		return h.Problem
	}
	if !p.knowsDeployedSecrets(deployments) {
		return h.Problem + ": " + causeWithheld + "; see the revision in Azure"
	}
	return h.Problem + ": " + maskQuotations(h.Cause, deployments)
}

func maskQuotations(message string, deployments []deployment) string {
	for _, d := range deployments {
		message = d.trace.MaskQuotations(message)
	}
	return message
}

// mask hides the secrets that this sync has read, and truncates the text.
func (p *syncPass) mask(text string) string {
	const maxLength = 4000
	text = redact.Mask(text, p.secretValues)
	if len(text) > maxLength {
		text = fmt.Sprintf("%.*s…", maxLength, text)
	}
	return text
}
