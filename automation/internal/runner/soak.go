package runner

import (
	"context"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/cluster"
	"github.com/fluxfleet/fluxfleet/automation/internal/notify"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// relapseTimeout is how long a cluster may be unhealthy during a soak before it fails.
const relapseTimeout = time.Minute

// currentWave is the wave that a run has reached.
type currentWave struct {
	run  int
	wave *rulebook.Wave
	// healthy are its clusters whose steps have succeeded.
	healthy []rulebook.Cluster
}

// currentWave returns the wave that the latest run has reached, if the run's next action has one of the given
// verbs. Otherwise it returns nil.
func (r *Runner) currentWave(ctx context.Context, verbs ...rulebook.Verb) (*currentWave, error) {
	var current *currentWave
	err := r.Record.Read(ctx, func(s *rulebook.State) {
		action := s.Next(time.Now())
		if !slices.Contains(verbs, action.Verb) {
			return
		}
		current = &currentWave{run: s.Run.Number, wave: action.Wave}
		for _, target := range action.Wave.Targets {
			known := s.Known(target.Cluster)
			if s.Run.Steps[target.Cluster].State == rulebook.Healthy && known.Target != nil {
				current.healthy = append(current.healthy, known)
			}
		}
	})
	return current, err
}

// soak checks the current wave's health at intervals, until the rule book has something else to do.
func (r *Runner) soak(ctx context.Context, run int) error {
	var nextCheck time.Time
	for {
		action, err := r.nextAction(ctx, run)
		if err != nil || action.Verb != rulebook.Soak {
			return err
		}
		if !time.Now().Before(nextCheck) {
			if err := r.recheckWave(ctx); err != nil {
				return err
			}
			nextCheck = time.Now().Add(soakCheckInterval(action.Wave))
		}
		if err := await.Sleep(ctx, min(time.Second, time.Until(action.Until))); err != nil {
			return err
		}
	}
}

func soakCheckInterval(wave *rulebook.Wave) time.Duration { return min(wave.Soak/10, 30*time.Second) }

// recheckWave is recheck for all of the wave's clusters.
func (r *Runner) recheckWave(ctx context.Context) error {
	return r.recheck(ctx, func(rulebook.Cluster) bool { return true }, "")
}

// recheck checks the health of the soaking wave's clusters that include selects, and records each one that is no
// longer healthy. If whyUnreachable is set, they cannot be checked, and fail with that message. It needs no lock.
func (r *Runner) recheck(ctx context.Context, include func(rulebook.Cluster) bool, whyUnreachable string) error {
	current, err := r.currentWave(ctx, rulebook.Soak, rulebook.Check)
	if current == nil {
		return err
	}
	included := slices.DeleteFunc(current.healthy, func(c rulebook.Cluster) bool { return !include(c) })
	sources, timeout := r.Deployer.NewSources(), min(current.wave.Timeout, relapseTimeout)
	results := make([]rulebook.Result, len(included))
	await.Each(included, cluster.MaxConcurrentReads, func(n int, known rulebook.Cluster) {
		if whyUnreachable != "" {
			results[n] = rulebook.Result{State: rulebook.Unreachable, Message: whyUnreachable}
		} else {
			results[n] = r.Deployer.CheckHealth(ctx, known, sources, timeout)
		}
	})
	if err := context.Cause(ctx); err != nil {
		return err
	}
	for n, result := range results {
		if result.State == rulebook.Healthy {
			continue
		}
		if err := r.recordRelapse(ctx, current, included[n].Target.Cluster, result); err != nil {
			return err
		}
	}
	return nil
}

// recordRelapse fails a cluster's step, unless the run has moved on or the cluster was suspended during the check.
func (r *Runner) recordRelapse(ctx context.Context, current *currentWave, name string, result rulebook.Result) error {
	result.Message = "in the soak: " + result.Message
	var applies bool
	err := r.Record.Append(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
		run := s.Run
		isSameRun := run.Unfinished() && run.Number == current.run
		applies = isSameRun && run.Steps[name].State == rulebook.Healthy && run.Steps[name].Wave == run.Wave && !s.Known(name).Suspended
		if !applies {
			return nil, nil
		}
		return r.stamp(ctx, rulebook.Event{Kind: rulebook.ClusterFinished, Run: current.run, Wave: current.wave.Name, Cluster: name, Result: &result}), nil
	})
	if err == nil && applies {
		r.Notifier.Announce(notify.ResultEvent(current.wave.Name, name, result))
	}
	return err
}
