package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/deploy"
	"github.com/fluxfleet/fluxfleet/automation/internal/gates"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/runplan"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// finishWave checks a soaked wave's health one last time, and then runs the gates that are due.
func (r *Runner) finishWave(ctx context.Context, journal deploy.Journal, run int, action rulebook.Action) error {
	if action.Verb == rulebook.Check && action.Wave.Soak > 0 {
		if err := r.recheckWave(ctx, run); err != nil {
			return err
		}
	}
	return r.judgeWave(ctx, journal.Decide, run, action.Verb, nil)
}

// appender records the event that decide derives from the latest state.
type appender func(ctx context.Context, decide func(*rulebook.State) (*rulebook.Event, error)) error

// judgeWave runs the gates that belong to an action of a run: Enter, Soak or Check. It records their verdict, unless a
// relapse or a person's command has changed the run in the meantime. onPending, if given, gets each reason
// why a gate could not be judged yet.
func (r *Runner) judgeWave(ctx context.Context, record appender, run int, verb rulebook.Verb, onPending func(string)) error {
	current, err := r.currentWave(ctx, run, verb)
	if current == nil {
		return err
	}
	untilAborted, stop := r.untilAborted(ctx, run)
	defer stop()
	result, gateErr := r.runGates(untilAborted, current, verb)
	for _, line := range result.Pending {
		if onPending != nil {
			onPending(line)
		}
	}
	if untilAborted.Err() != nil {
		return context.Cause(ctx) // nil after an abort
	}

	name := current.wave.Name
	failure, hasFailed := errors.AsType[*gates.Error](gateErr)
	verdict := rulebook.Event{Run: run, Wave: name, Gates: result.Verdicts(failure)}
	switch {
	case hasFailed:
		verdict.Kind = rulebook.GateFailed
		verdict.Message = fmt.Sprintf("wave %s: %v", name, failure)
		verdict.Output = failure.Output
	case gateErr != nil || verb == rulebook.Soak:
		return gateErr
	case verb == rulebook.Enter:
		verdict.Kind = rulebook.WaveEntered
	default:
		verdict.Kind = rulebook.WavePassed
	}
	return record(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
		action := s.Next(s.Find(run), time.Now())
		isDue := action.Verb == verb || verb == rulebook.Soak && action.Verb == rulebook.Check
		if !isDue || action.Wave.Name != name {
			return nil, nil
		}
		return &verdict, nil
	})
}

// runGates runs the gates of an action. A wave that changes nothing has none to pass.
func (r *Runner) runGates(ctx context.Context, current *currentWave, verb rulebook.Verb) (gates.Result, error) {
	if current.wave.Settled {
		return gates.Result{}, nil
	}
	wave, err := GatedWave(current.wave, current.targets, func(target *rulebook.Target) (stacks.Cluster, error) {
		return r.Deployer.Releases.Description(ctx, target)
	})
	if err != nil {
		return gates.Result{}, err
	}
	wave.Run = current.run
	wave.SoakStart = current.soakStart
	switch verb {
	case rulebook.Enter:
		return r.Gates.Before(ctx, wave)
	case rulebook.Soak:
		return r.Gates.Sample(ctx, wave)
	default:
		return r.Gates.After(ctx, wave)
	}
}

// GatedWave returns a wave with some of its targets, as its gates need it. It reads descriptions only for a Prometheus gate,
// whose query may use their values.
func GatedWave(planned *rulebook.Wave, targets []*rulebook.Target, describe func(*rulebook.Target) (stacks.Cluster, error)) (wave gates.Wave, err error) {
	wave = gates.Wave{Name: planned.Name, Gates: planned.Gates, Soak: planned.Soak, Timeout: planned.Timeout}
	readsValues := slices.ContainsFunc(planned.Gates, func(gate runplan.Gate) bool { return gate.Prometheus != nil })
	for _, target := range targets {
		var description stacks.Cluster
		if readsValues {
			description, err = describe(target)
		}
		if err != nil {
			return wave, err
		}
		description.Labels = target.Labels
		wave.Clusters = append(wave.Clusters, gates.NewCluster(target.Cluster, description))
	}
	return wave, nil
}
