package rollout

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/executor"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// Work is how the package temporal has a driver do pieces of a run. It is of no use to other callers.
func (d *Driver) Work() executor.Work { return work{d} }

type work struct{ *Driver }

func (w work) Fleet() string { return w.fleet.Name }

func (w work) Advance(ctx context.Context, holder string) (turn executor.Turn, err error) {
	s := w.session(holder)
	for action := (rulebook.Action{Verb: rulebook.Start}); err == nil && (action.Verb == rulebook.Start || action.Verb == rulebook.End); {
		var idle bool
		if idle, err = s.leaseForWorkflow(ctx); idle || err != nil {
			break
		}
		action, _, err = s.advance(ctx)
	}
	if err == nil {
		err = w.record.Read(ctx, func(state *rulebook.State) { turn = turnOf(state) })
	}
	return turn, err
}

func (w work) Renew(ctx context.Context, holder string) error {
	_, err := w.session(holder).leaseForWorkflow(ctx)
	return err
}

// leaseForWorkflow holds the lease just while the run has work to do. A workflow has no process, so only
// time shows that it has gone.
func (s *session) leaseForWorkflow(ctx context.Context) (idle bool, err error) {
	err = s.record.Append(ctx, func(state *rulebook.State) (*rulebook.Event, error) {
		held, verb := state.Lease, state.Next(time.Now()).Verb
		idle = verb == rulebook.Stop || verb == rulebook.Hold || verb == rulebook.Soak
		switch isOurs := held != nil && held.Holder == s.holder; {
		case idle && isOurs:
			return s.stamp(ctx, rulebook.Event{Kind: rulebook.Released}), nil
		case idle, isOurs && time.Until(held.Until) > executor.LeaseDuration/2:
			return nil, nil
		case !isOurs && isLive(held):
			return nil, errHeldBy(held)
		}
		return s.stamp(ctx, rulebook.Event{Kind: rulebook.Leased, Lease: &rulebook.Lease{Holder: s.holder, Until: time.Now().Add(executor.LeaseDuration).UTC()}}), nil
	})
	return idle, err
}

func turnOf(s *rulebook.State) (turn executor.Turn) {
	action := s.Next(time.Now())
	if action.Wave == nil || action.Verb == rulebook.Hold || action.Verb == rulebook.End {
		return executor.Turn{Again: action.Verb == rulebook.End}
	}
	turn.Check, turn.Patience = action.Verb == rulebook.Check, action.Wave.Timeout
	if action.Verb == rulebook.Soak {
		turn.Soak = max(time.Millisecond, min(time.Until(action.Until), lookInterval(action.Wave)))
	}
	for _, target := range action.Wave.Targets {
		switch state := s.Run.Steps[target.Cluster].State; {
		case state == rulebook.Updating:
			turn.Steps = append(turn.Steps, executor.Step{Cluster: target.Cluster, Queue: target.Queue})
		case state == rulebook.Healthy && action.Wave.Soak > 0 && (turn.Check || turn.Soak > 0) && !slices.Contains(turn.Look, target.Queue):
			turn.Look = append(turn.Look, target.Queue)
		}
	}
	turn.Again = action.Verb == rulebook.Start
	return turn
}

// started returns the job of a cluster that is in flight for the session.
func (s *session) started(ctx context.Context, cluster string) (j job, is bool, err error) {
	err = s.decide(ctx, func(state *rulebook.State) (*rulebook.Event, error) {
		if step := state.Run.Steps[cluster]; step != nil && step.State == rulebook.Updating && state.Run.Unfinished() {
			j, is = jobOf(state, cluster), true
		}
		return nil, nil
	})
	return j, is, err
}

func (w work) Step(ctx context.Context, holder, cluster string) error {
	s := w.session(holder)
	j, isStarted, err := s.started(ctx, cluster)
	if !isStarted {
		return err
	}
	if err := w.fleet.Each(nil, nil, w.home.Check(false)); err != nil {
		return s.finish(ctx, j, rulebook.Result{State: rulebook.NotApplied, Message: "its worker cannot start: " + err.Error()}, nil)
	}
	if err := s.prepareHome(ctx); err != nil {
		return err
	}
	// An attempt before this one may have been killed on this machine.
	if s.owner = fmt.Sprintf("%.8x", sha256.Sum256([]byte(j.stateID+cluster))); s.simulated == nil {
		engine.ClearAway(s.owner)
	}
	return s.step(ctx, j)
}

func (w work) GiveUp(ctx context.Context, holder, cluster, cause string) error {
	s := w.session(holder)
	j, isStarted, err := s.started(ctx, cluster)
	if !isStarted {
		return err
	}
	return s.finish(ctx, j, rulebook.Result{State: rulebook.Unreachable, Message: cause}, nil)
}

func (w work) Look(ctx context.Context, queue, cause string) error {
	return w.recheck(ctx, func(c rulebook.Cluster) bool { return c.Target.Queue == queue }, cause)
}

func (w work) Check(ctx context.Context, holder string) error { return w.session(holder).check(ctx) }

func (w work) Release(ctx context.Context, holder string) error {
	if err := w.session(holder).append(ctx, rulebook.Event{Kind: rulebook.Released}); !errors.Is(err, errLeaseLost) {
		return err
	}
	return nil
}
