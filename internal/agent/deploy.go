package agent

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/armops"
	"github.com/fluxfleet/fluxfleet/internal/agent/config"
	"github.com/fluxfleet/fluxfleet/internal/agent/state"
)

// noiseWindow is how long after a deployment a difference is more likely to be what-if noise than a manual change.
const noiseWindow = 5 * time.Minute

// awaitPendingDeployments waits for any deployment whose outcome an earlier sync did not record, so that no
// newer deployment can overtake it.
func (p *syncPass) awaitPendingDeployments(ctx context.Context) error {
	for i, unit := range p.Units {
		if unit.Attempt == "" {
			continue
		}
		outcome, err := p.azure.Await(ctx, armDeployment(p.spec.Target, unit))
		if outcome != nil {
			cause := p.pendingFailureCause(ctx, i, outcome)
			err = p.recordOutcome(ctx, i, outcome, cause)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", unit.Source, err)
		}
	}
	return nil
}

// pendingFailureCause returns the masked cause of a failed deployment that an earlier sync sent. It is empty
// if the deployment succeeded.
func (p *syncPass) pendingFailureCause(ctx context.Context, i int, outcome *armops.Outcome) string {
	if outcome.Failure == nil {
		return ""
	}
	deployments, _, err := p.loadDeployments(ctx, p.Current.Commit)
	if err != nil || !p.knowsDeployedSecrets(deployments) {
		return causeWithheld + "; see the deployment " + p.Units[i].Name + " in Azure"
	}
	return maskQuotations(outcome.Failure.Error(), deployments)
}

// reconcile deploys the current commit, and then checks its health and drift. If the commit's templates
// cannot be loaded, it checks only health.
func (p *syncPass) reconcile(ctx context.Context) error {
	if p.Current == nil {
		return nil
	}
	deployments, _, loadErr := p.loadDeployments(ctx, p.Current.Commit)
	if loadErr != nil {
		if err := p.verify(ctx, nil); err != nil {
			return err
		}
		return loadErr
	}
	units := p.plan(deployments)
	if !p.matchesStoredPlan(units) {
		if p.Paused() {
			return p.verify(ctx, nil)
		}
		diff, _ := p.compare(ctx, deployments, units)
		err := p.writeUnlessPaused(ctx, func(s *state.State) {
			s.Units = units
			s.Current.Diff = diff
			s.Current.Failures = 0
			s.SetPhase(s.Current, state.Deploying, "the agent's parameters or settings have changed")
		})
		if err != nil {
			return err
		}
	}
	backingOff := p.Current.Phase == state.Failed && !time.Now().After(p.Current.Retry)
	if p.requested || !backingOff {
		if err := p.deployAll(ctx, deployments); err != nil {
			return err
		}
	}
	return p.verify(ctx, deployments)
}

// deployAll sends the deployments that are not done, in order, and stops at the first that fails.
func (p *syncPass) deployAll(ctx context.Context, deployments []deployment) error {
	for i, d := range deployments {
		if !p.Units[i].Done {
			if err := p.deployOne(ctx, i, d); err != nil {
				return err
			}
		}
		if !p.Units[i].Done {
			return nil // the failure is recorded in the state
		}
		if !p.Units[i].Ended.IsZero() {
			if err := p.learnNoise(ctx, i, d); err != nil {
				return err
			}
		}
	}
	if p.Current.FullyDeployed() {
		return nil
	}
	return p.write(ctx, func(s *state.State) {
		s.Current.Failures = 0
		s.Current.Retry = time.Time{}
		s.Current.Drift = state.Comparison{}
		s.SetPhase(s.Current, state.Verifying, "")
	})
}

// deployOne records an attempt, sends the deployment, and records its outcome.
func (p *syncPass) deployOne(ctx context.Context, i int, d deployment) error {
	err := p.writeUnlessPaused(ctx, func(s *state.State) {
		unit := &s.Units[i]
		if unit.Attempt == "" {
			unit.Attempt = rand.Text()
		}
		unit.Deadline = time.Now().UTC().Add(p.spec.DeployTimeout)
		s.SetPhase(s.Current, state.Deploying, d.Source)
	})
	if err != nil {
		return err
	}
	p.reportCommitStatuses(ctx)
	request := armDeployment(p.spec.Target, p.Units[i])
	request.Properties = d.Properties
	request.BeforeSend = p.checkNotPaused
	outcome, err := p.azure.Deploy(ctx, request)
	if err != nil {
		return fmt.Errorf("%s: %w", d.Source, err)
	}
	var cause string
	if outcome.Failure != nil {
		cause = d.trace.MaskQuotations(outcome.Failure.Error())
	}
	return p.recordOutcome(ctx, i, outcome, cause)
}

// checkNotPaused returns errPaused during a pause. It reads the stored state, because a pause may have begun
// since the last write.
func (p *syncPass) checkNotPaused(ctx context.Context) error {
	s, err := p.store.Read(ctx)
	if err != nil {
		return err
	}
	if s.Paused() {
		return errPaused
	}
	return nil
}

// armDeployment returns the request for a unit, without its properties.
func armDeployment(target config.Target, unit state.Unit) armops.Deployment {
	d := armops.Deployment{Scope: target.ID(), Name: unit.Name, Attempt: unit.Attempt, Deadline: unit.Deadline}
	if unit.Subscription {
		d.Scope = "/subscriptions/" + target.Subscription
		d.Location = target.Location
	}
	return d
}

// recordOutcome stores how a unit's deployment ended. For a failure, cause is the text that is safe to show.
func (p *syncPass) recordOutcome(ctx context.Context, i int, outcome *armops.Outcome, cause string) error {
	p.metrics.observeDeployment(outcome.Failure)
	return p.write(ctx, func(s *state.State) {
		unit := &s.Units[i]
		if unit.Attempt == "" {
			return
		}
		unit.Attempt = ""
		unit.Deadline = time.Time{}
		if outcome.Failure != nil {
			s.Current.Failures++
			s.Current.Retry = time.Now().UTC().Add(p.retryDelay(s.Current.Failures))
			s.SetPhase(s.Current, state.Failed, p.mask(unit.Source+": "+cause))
			return
		}
		unit.Done = true
		unit.Ended = outcome.Ended
		unit.Resources = outcome.Resources
		unit.Noise = nil
		s.Inventory = slices.Concat(s.Inventory, without(outcome.Resources, s.Inventory))
		s.Record(s.Current.Commit, "deployed "+unit.Source+" as "+unit.Name)
	})
}

// learnNoise records what what-if still reports right after a deployment. Otherwise noise that is not on the
// built-in list would count as drift, and be corrected again and again.
func (p *syncPass) learnNoise(ctx context.Context, i int, d deployment) error {
	var noise []string
	if time.Since(p.Units[i].Ended) < noiseWindow && !p.Paused() {
		source := diffSource{deployment: d, livePlaces: p.SecretPlaces}
		diff, _ := runWhatIf(ctx, p.azure, p.spec.Target, source, nil) // the drift check reports the error
		noise = diff.NoiseKeys()
	}
	return p.write(ctx, func(s *state.State) {
		s.Units[i].Ended = time.Time{}
		s.Units[i].Noise = noise
	})
}
