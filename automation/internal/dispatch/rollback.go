package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/allowdelete"
	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/rollback"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/runner"
)

// StartRollback returns the rollback that a request leads to. If failed is not 0, it undoes that run.
func (d *Dispatcher) StartRollback(ctx context.Context, request rollback.Request, failed int) (Choice, error) {
	var aborted []int
	return retryIfOvertaken(func() (Choice, error) { return d.chooseRollback(ctx, request, failed, &aborted) })
}

// chooseRollback is one attempt of StartRollback. It adds the runs that it aborts to those of the earlier attempts.
func (d *Dispatcher) chooseRollback(ctx context.Context, request rollback.Request, failed int, aborted *[]int) (Choice, error) {
	earlier, err := d.Planner.StartedWithKey(ctx, request.Key, request.String())
	if err != nil || earlier != 0 {
		return Choice{Run: earlier}, err
	}
	open, aim, err := d.openOrAim(ctx, request, failed)
	if err != nil {
		return Choice{}, err
	}
	if open != nil {
		return Choice{Run: open.Number}, checkDigest(request.Expect, digestOfOpen(open.Number))
	}
	if err := checkDigest(request.Expect, digestOfRollback(aim, request, *aborted)); err != nil {
		return Choice{}, err
	}

	// A run that is being worked on is aborted before the planning, because all that it writes must be undone too. One that
	// only waits is left alone until the rollback has passed its checks.
	var driven []int
	for _, conflict := range aim.Conflicts {
		if runner.IsLive(conflict.Lease) {
			driven = append(driven, conflict.Number)
		}
	}
	if len(driven) > 0 {
		*aborted = append(*aborted, driven...)
		err := d.Runner.Abort(ctx, func(run *rulebook.Run) bool { return slices.Contains(driven, run.Number) })
		return Choice{}, cmp.Or(err, runner.ErrOvertaken)
	}

	w := d.NewWorkspace()
	defer w.Close()
	run, err := rollback.Plan(ctx, d.Planner, aim, request, w)
	if err != nil {
		return Choice{}, err
	}
	return d.checkAndRecord(ctx, run, w, request.SkipChecks)
}

// openOrAim returns the unfinished rollback that a request resumes or, if there is none, what the request undoes. A rollback
// that awaits approval of a new secret is planned again, because the old secret may be back.
func (d *Dispatcher) openOrAim(ctx context.Context, request rollback.Request, failed int) (*planner.OpenRun, *rollback.Aim, error) {
	var runs []planner.OpenRun
	var latest int
	err := d.Planner.Record.Read(ctx, func(s *rulebook.State) {
		runs = planner.OpenRuns(s, nil)
		latest = s.NextNumber() - 1
	})
	if err := cmp.Or(allowdelete.Validate(request.AllowDelete), d.validate(latest > 0), err); err != nil {
		return nil, nil, err
	}
	for _, open := range slices.Backward(runs) {
		// Once another run has started, the latest change may be another.
		isMeant := request.Aim() == open.Plan.Aim && (open.Plan.Aim != "" || open.Number == latest)
		if failed != 0 {
			isMeant = open.Plan.After == failed
		}
		if open.Plan.Rollback && isMeant && open.Next.State != rulebook.AwaitingApproval {
			return &open, nil, nil
		}
	}
	aim, err := rollback.Choose(ctx, d.Planner, request, failed)
	return nil, aim, err
}

// startDueRollbacks starts the automatic rollback of each failed run within a scope that has not had one. If one
// cannot start, a new run may be what repairs the fleet, so that is not an error.
func (d *Dispatcher) startDueRollbacks(ctx context.Context, scope desired.Scope) {
	var due []int
	_ = d.Planner.Record.Read(ctx, func(s *rulebook.State) { // the caller's next read reports a failure
		for _, run := range s.Runs {
			if scope.Covers(run.Plan.Scope) && s.RollbackIsDue(run) {
				due = append(due, run.Number)
			}
		}
	})
	for _, failed := range due {
		_, _ = d.StartRollback(ctx, rollback.Request{}, failed)
	}
}

// RollbackAfter returns the automatic rollback of a failed run, and starts it if it is due. The run is 0 if there is none.
func (d *Dispatcher) RollbackAfter(ctx context.Context, failed int) (Choice, error) {
	var started int
	var isDue bool
	read := func(s *rulebook.State) {
		isDue = s.RollbackIsDue(s.Find(failed))
		for _, run := range s.Runs {
			if run.Plan.After == failed {
				started = run.Number
			}
		}
	}
	if err := d.Planner.Record.Read(ctx, read); err != nil || !isDue {
		return Choice{Run: started}, err
	}
	choice, err := d.StartRollback(ctx, rollback.Request{}, failed)
	if errors.Is(err, rollback.ErrNothingToRollBack) && d.Planner.Record.Read(ctx, read) == nil && started != 0 {
		return Choice{Run: started}, nil // another process has done it meanwhile
	}
	return choice, err
}
