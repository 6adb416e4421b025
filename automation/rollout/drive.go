package rollout

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// drive does what the rule book says, until that is to stop, to hold or to soak.
func (s *session) drive(ctx context.Context) (rulebook.Action, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	ended, inFlight := make(chan error), 0
	defer func() {
		for cancel(nil); inFlight > 0; inFlight-- {
			<-ended
		}
	}()
	for ctx.Err() == nil {
		action, j, err := s.advance(ctx)
		switch {
		case err != nil:
		case action.Verb == rulebook.Start:
			inFlight++
			go func() { ended <- s.step(ctx, j) }()
		// A step that has recorded its result may not have returned yet.
		case inFlight > 0:
			inFlight--
			err = <-ended
		case action.Verb == rulebook.Check:
			if action.Wave.Soak > 0 {
				err = s.recheck(ctx, everyCluster, "")
			}
			if err == nil {
				err = s.check(ctx)
			}
		case action.Verb != rulebook.End:
			return action, nil
		}
		if err != nil {
			return action, err
		}
	}
	return rulebook.Action{}, context.Cause(ctx)
}

// advance records the run's next action, as one with deciding on it.
func (s *session) advance(ctx context.Context) (action rulebook.Action, j job, err error) {
	err = s.decide(ctx, func(state *rulebook.State) (*rulebook.Event, error) {
		run := state.Run
		switch action = state.Next(time.Now()); action.Verb {
		case rulebook.Start:
			j = jobOf(state, action.Cluster)
			return &rulebook.Event{Kind: rulebook.ClusterStarted, Run: run.Number, Wave: action.Wave.Name, Cluster: action.Cluster}, nil
		case rulebook.End:
			return &rulebook.Event{Kind: rulebook.RunEnded, Run: run.Number, Outcome: action.State, Message: action.Cause}, nil
		}
		return nil, nil
	})
	return action, j, err
}

var errAborted = errors.New("the run was aborted")

// step takes one cluster to its target, and records the result. One that is interrupted, is aborted
// or must wait for an approval has none.
func (s *session) step(ctx context.Context, j job) error {
	ctx, stop := s.untilAborted(ctx)
	defer stop()
	if j.known.Suspended {
		return s.finish(ctx, j, rulebook.Result{State: rulebook.Suspended, Message: "left out, since it is suspended"}, nil)
	}
	d := s.deploy(ctx, j)
	switch cause := context.Cause(ctx); {
	case d.hasNoResult:
		return nil
	case d.result.State == rulebook.Healthy:
		return s.finish(ctx, j, d.result, d.foundIfOther())
	case errors.Is(cause, errAborted):
		return nil
	case cause != nil:
		return cause
	default:
		return s.finish(ctx, j, d.result, nil)
	}
}

// finish records a step's result, with the release that it has verified if the plan has another.
func (s *session) finish(ctx context.Context, j job, result rulebook.Result, found *rulebook.Release) error {
	err := s.append(ctx, rulebook.Event{Kind: rulebook.ClusterFinished, Run: j.run, Wave: j.wave.Name, Cluster: j.planned.Cluster, Result: &result, Found: found})
	s.announce(eventOf(j.wave.Name, j.planned.Cluster, result))
	return err
}

func eventOf(wave, cluster string, result rulebook.Result) Event {
	return Event{Wave: wave, Cluster: cluster, State: ClusterState(result.State), Message: cmp.Or(result.Message, string(result.State))}
}

// untilAborted returns a context that ends with the run, so that a rollback need not wait for a cluster
// that will never be well.
func (s *session) untilAborted(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for sleep(ctx, time.Second/2) == nil {
			_ = s.record.Glance(ctx, func(state *rulebook.State) { // the lease's renewal minds an outage
				if !state.Run.Unfinished() {
					cancel(errAborted)
				}
			})
		}
	})
	return ctx, func() {
		cancel(nil)
		watcher.Wait()
	}
}
