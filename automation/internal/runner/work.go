package runner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/deploy"
	"github.com/fluxfleet/fluxfleet/automation/internal/executor"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// Work returns the pieces of a run as a workflow engine calls them. They do what drive does, but each may run in
// another process.
func (r *Runner) Work() executor.Work { return work{runner: r} }

type work struct{ runner *Runner }

func (w work) Fleet() string { return w.runner.Fleet.Name }

func (w work) Advance(ctx context.Context, holder string) (executor.Turn, error) {
	l := w.runner.leaseOf(holder)
	for {
		isIdle, err := l.holdWhileBusy(ctx)
		if err != nil {
			return executor.Turn{}, err
		}
		if isIdle {
			break
		}
		action, _, err := advance(ctx, l)
		if err != nil {
			return executor.Turn{}, err
		}
		if action.Verb != rulebook.Start && action.Verb != rulebook.End {
			break
		}
	}
	var turn executor.Turn
	err := w.runner.Record.Read(ctx, func(s *rulebook.State) { turn = turnOf(s) })
	return turn, err
}

func (w work) Renew(ctx context.Context, holder string) error {
	_, err := w.runner.leaseOf(holder).holdWhileBusy(ctx)
	return err
}

// holdWhileBusy takes or renews a workflow's lease if the run has work to do, and otherwise releases it. A workflow
// has no process to look for, so only the lease's expiry shows that it is gone.
func (l lease) holdWhileBusy(ctx context.Context) (isIdle bool, err error) {
	err = l.record.Append(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
		verb := s.Next(time.Now()).Verb
		isIdle = verb == rulebook.Stop || verb == rulebook.Hold || verb == rulebook.Soak
		isOurs := s.Lease != nil && s.Lease.Holder == l.holder
		switch {
		case isIdle && isOurs:
			return l.stamp(ctx, rulebook.Event{Kind: rulebook.Released}), nil
		case isIdle, isOurs && time.Until(s.Lease.Until) > executor.LeaseDuration/2:
			return nil, nil
		case !isOurs && IsLive(s.Lease):
			return nil, errHeldBy(s.Lease)
		}
		claimed := &rulebook.Lease{Holder: l.holder, Until: time.Now().Add(executor.LeaseDuration).UTC()}
		return l.stamp(ctx, rulebook.Event{Kind: rulebook.Leased, Lease: claimed}), nil
	})
	return isIdle, err
}

// turnOf returns what the workflow must do now.
func turnOf(s *rulebook.State) executor.Turn {
	action := s.Next(time.Now())
	if action.Wave == nil || action.Verb == rulebook.Hold || action.Verb == rulebook.End {
		return executor.Turn{Again: action.Verb == rulebook.End}
	}
	turn := executor.Turn{Again: action.Verb == rulebook.Start, RunGates: action.Verb == rulebook.Check, WorkerTimeout: action.Wave.Timeout}
	if action.Verb == rulebook.Soak {
		turn.Soak = max(time.Millisecond, min(time.Until(action.Until), soakCheckInterval(action.Wave)))
	}
	rechecksHealth := action.Wave.Soak > 0 && (action.Verb == rulebook.Check || action.Verb == rulebook.Soak)
	for _, target := range action.Wave.Targets {
		stepState := s.Run.Steps[target.Cluster].State
		switch {
		case stepState == rulebook.Updating:
			turn.Steps = append(turn.Steps, executor.Step{Cluster: target.Cluster, Queue: target.Queue})
		case stepState == rulebook.Healthy && rechecksHealth && !slices.Contains(turn.HealthCheckQueues, target.Queue):
			turn.HealthCheckQueues = append(turn.HealthCheckQueues, target.Queue)
		}
	}
	return turn
}

// startedJob returns the job of a cluster whose step is in flight under the lease, or nil.
func (l lease) startedJob(ctx context.Context, clusterName string) (*deploy.Job, error) {
	var job *deploy.Job
	err := l.Decide(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
		step := s.Run.Steps[clusterName]
		if step != nil && step.State == rulebook.Updating && s.Run.Unfinished() {
			job = new(deploy.JobOf(s, clusterName))
		}
		return nil, nil
	})
	return job, err
}

func (w work) Step(ctx context.Context, holder, clusterName string) error {
	r := w.runner
	l := r.leaseOf(holder)
	job, err := l.startedJob(ctx, clusterName)
	if job == nil {
		return err
	}
	if err := r.Fleet.ValidateWith(r.Backend.Check(false)); err != nil {
		return r.finishStep(ctx, l, *job, rulebook.Result{State: rulebook.NotApplied, Message: "its worker cannot start: " + err.Error()}, nil)
	}

	// Every attempt at this step has the same owner, so it can kill what an attempt that was killed has left.
	owner := fmt.Sprintf("%.8x", sha256.Sum256([]byte(job.StateID+clusterName)))
	r.Pulumi.KillOrphans(owner)
	session, err := r.newSession(ctx, l, owner)
	if err != nil {
		return err
	}
	return r.runStep(ctx, session, *job)
}

func (w work) FailStep(ctx context.Context, holder, clusterName, cause string) error {
	l := w.runner.leaseOf(holder)
	job, err := l.startedJob(ctx, clusterName)
	if job == nil {
		return err
	}
	return w.runner.finishStep(ctx, l, *job, rulebook.Result{State: rulebook.Unreachable, Message: cause}, nil)
}

func (w work) RecheckHealth(ctx context.Context, queue, cause string) error {
	return w.runner.recheck(ctx, func(c rulebook.Cluster) bool { return c.Target.Queue == queue }, cause)
}

func (w work) RunGates(ctx context.Context, holder string) error {
	return w.runner.judgeWave(ctx, w.runner.leaseOf(holder))
}

func (w work) Release(ctx context.Context, holder string) error {
	err := w.runner.leaseOf(holder).release(ctx)
	if errors.Is(err, errLeaseLost) {
		return nil
	}
	return err
}
