package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/internal/agent/agentspec"
	"github.com/fluxfleet/fluxfleet/internal/agent/agentstate"
	"github.com/fluxfleet/fluxfleet/internal/azure/arm"
)

// justDeployed is how long after a deployment a difference is more likely noise than someone's change.
const justDeployed = 5 * time.Minute

// settle waits for a deployment that an earlier sync lost sight of, before anything can overtake it.
func (p *pass) settle(ctx context.Context) error {
	for i, unit := range p.Units {
		if unit.Attempt == "" {
			continue
		}
		outcome, err := p.azure.Follow(ctx, request(p.spec.Target, unit))
		if outcome != nil {
			err = p.conclude(ctx, i, outcome, p.causeOfEarlier(ctx, i, outcome))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", unit.Source, err)
		}
	}
	return nil
}

// causeOfEarlier returns why a deployment of an earlier sync failed, or nothing if it did not.
func (p *pass) causeOfEarlier(ctx context.Context, i int, outcome *arm.Outcome) string {
	if outcome.Failure == nil {
		return ""
	}
	deployments, _, err := p.deployments(ctx, p.Current.Commit)
	if err != nil || !p.knowsSecretsOfUnits(deployments) {
		return withheld + "; see the deployment " + p.Units[i].Name + " in Azure"
	}
	cause := outcome.Failure.Error()
	for _, d := range deployments {
		cause = d.trace.MaskQuotations(cause)
	}
	return cause
}

// tend brings Azure to the current commit, and watches it there. If the commit cannot be read just now, it
// only watches.
func (p *pass) tend(ctx context.Context) error {
	if p.Current == nil {
		return nil
	}
	deployments, _, unreadable := p.deployments(ctx, p.Current.Commit)
	if unreadable != nil {
		return cmp.Or(p.watch(ctx, nil), unreadable)
	}
	if units := p.plan(deployments); content(units) != content(p.Units) {
		if p.Paused() {
			return p.watch(ctx, nil)
		}
		diff, _ := p.compare(ctx, deployments, units)
		if err := p.announce(ctx, func(s *agentstate.State) {
			s.Units, s.Current.Diff, s.Current.Failures = units, diff, 0
			s.Move(s.Current, agentstate.Deploying, "the agent's parameters or settings have changed")
		}); err != nil {
			return err
		}
	}
	if p.Current.Phase != agentstate.Failed || p.forced || time.Now().After(p.Current.Retry) {
		if err := p.deploy(ctx, deployments); err != nil {
			return err
		}
	}
	return p.watch(ctx, deployments)
}

// deploy sends those that are not done, in order, and stops at one that fails.
func (p *pass) deploy(ctx context.Context, deployments []deployment) error {
	for i, d := range deployments {
		if !p.Units[i].Done {
			if err := p.send(ctx, i, d); err != nil || !p.Units[i].Done {
				return err
			}
		}
		if !p.Units[i].Ended.IsZero() {
			if err := p.learnNoise(ctx, i, d); err != nil {
				return err
			}
		}
	}
	if p.Current.Phase != agentstate.Deploying && p.Current.Phase != agentstate.Failed {
		return nil
	}
	return p.write(ctx, func(s *agentstate.State) {
		s.Current.Failures, s.Current.Retry, s.Current.Drift = 0, time.Time{}, agentstate.Comparison{}
		s.Move(s.Current, agentstate.Verifying, "")
	})
}

func (p *pass) send(ctx context.Context, i int, d deployment) error {
	if err := p.announce(ctx, func(s *agentstate.State) {
		unit := &s.Units[i]
		unit.Attempt, unit.Deadline = cmp.Or(unit.Attempt, rand.Text()), time.Now().UTC().Add(p.spec.DeployTimeout)
		s.Move(s.Current, agentstate.Deploying, d.Source)
	}); err != nil {
		return err
	}
	p.report(ctx)
	request := request(p.spec.Target, p.Units[i])
	request.Properties, request.MaySend = d.Properties, p.unpaused
	outcome, err := p.azure.Deploy(ctx, request)
	if err != nil {
		return fmt.Errorf("%s: %w", d.Source, err)
	}
	var cause string
	if outcome.Failure != nil {
		cause = d.trace.MaskQuotations(outcome.Failure.Error())
	}
	return p.conclude(ctx, i, outcome, cause)
}

// unpaused fails with errPaused during a pause, which may have begun since the last write.
func (p *pass) unpaused(ctx context.Context) error {
	s, err := p.state.Read(ctx)
	if err == nil && s.Paused() {
		return errPaused
	}
	return err
}

func request(target agentspec.Target, unit agentstate.Unit) arm.Deployment {
	d := arm.Deployment{Scope: target.Group(), Name: unit.Name, Attempt: unit.Attempt, Deadline: unit.Deadline}
	if unit.Subscription {
		d.Scope, d.Location = "/subscriptions/"+target.Subscription, target.Location
	}
	return d
}

// conclude records an outcome. If it is a failure, cause is what may be said of it.
func (p *pass) conclude(ctx context.Context, i int, outcome *arm.Outcome, cause string) error {
	p.metrics.observeDeployment(outcome.Failure)
	return p.write(ctx, func(s *agentstate.State) {
		unit := &s.Units[i]
		if unit.Attempt == "" {
			return
		}
		unit.Attempt, unit.Deadline = "", time.Time{}
		if outcome.Failure != nil {
			s.Current.Failures++
			s.Current.Retry = time.Now().UTC().Add(p.backOff(s.Current.Failures))
			s.Move(s.Current, agentstate.Failed, p.mask(unit.Source+": "+cause))
			return
		}
		unit.Done, unit.Ended, unit.Resources, unit.Noise = true, outcome.Ended, outcome.Resources, nil
		s.Inventory = slices.Concat(s.Inventory, without(outcome.Resources, s.Inventory))
		s.Record(s.Current.Commit, "deployed "+unit.Source+" as "+unit.Name)
	})
}

// learnNoise keeps noise that nobody has listed from being corrected over and over.
func (p *pass) learnNoise(ctx context.Context, i int, d deployment) error {
	var marks []string
	if time.Since(p.Units[i].Ended) < justDeployed && !p.Paused() {
		diff, _ := predict(ctx, p.azure, p.spec.Target, replacing{deployment: d, livePlaces: p.SecretPlaces}, nil) // the look for drift reports a failure
		marks = diff.Marks()
	}
	return p.write(ctx, func(s *agentstate.State) { s.Units[i].Ended, s.Units[i].Noise = time.Time{}, marks })
}
