package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/preview"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook/desired"
	"github.com/fluxfleet/fluxfleet/automation/internal/runner"
	"github.com/fluxfleet/fluxfleet/automation/internal/workspace"
)

// StartChanged starts a run for each sync that has changed, or one run for all of them if what they share has. It returns the
// runs that it started. A sync that cannot be rolled out does not keep the others back, and the error says why.
func (d *Dispatcher) StartChanged(ctx context.Context) ([]int, error) {
	w := d.NewWorkspace()
	defer w.Close()
	var started []int
	var errs []error
	collect := func(choice Choice, err error) {
		if choice.IsNew {
			started = append(started, choice.Run)
		}
		// A wrapped ErrUnchanged names a revision that is being held back.
		isProblem := err != nil && err != planner.ErrUnchanged //nolint:errorlint // only the bare error means that nothing has changed
		if isProblem && !slices.ContainsFunc(errs, func(other error) bool { return other.Error() == err.Error() }) {
			errs = append(errs, err)
		}
	}

	all := planner.SyncsOf(d.Planner.Fleet)
	changed := all
	var removed []string
	choice, err := d.startIfChanged(ctx, nil, w, func(run *planner.Run) bool {
		pieces := run.NewPieces()
		changed = slices.DeleteFunc(slices.Clone(pieces), func(piece string) bool { return !slices.Contains(all, piece) })
		removed = slices.DeleteFunc(pieces, func(piece string) bool { return slices.Contains(all, piece) || piece == desired.Shared })
		return len(all) <= 1 || run.ChangesShared()
	})
	collect(choice, err)

	if syncCount := len(all) + len(removed); syncCount > 1 && errors.Is(err, preview.ErrChecks) {
		if failing := d.failingSyncs(ctx, changed, w); len(failing) > 0 && len(failing) < syncCount {
			collect(d.startHolding(ctx, failing, w))
			return started, errors.Join(errs...) // a run for one sync would supersede that one
		}
	}
	if !choice.IsNew && len(all) > 1 {
		for _, sync := range changed {
			collect(d.startIfChanged(ctx, desired.Scope{sync}, w, func(*planner.Run) bool { return true }))
		}
	}
	return started, errors.Join(errs...)
}

// startIfChanged plans a run of some scope, and records it if it is wanted and has a change that no run has tried. While a
// rollback overlaps the scope, it starts nothing.
func (d *Dispatcher) startIfChanged(ctx context.Context, scope desired.Scope, w *workspace.Workspace, isWanted func(*planner.Run) bool) (Choice, error) {
	d.startDueRollbacks(ctx, scope)
	request := planner.Request{Syncs: scope, IfChanged: true}
	run, err := d.Planner.Rollout(ctx, request, w)
	if err != nil {
		return Choice{}, err
	}
	isRollingBack := slices.ContainsFunc(run.Open, func(open planner.OpenRun) bool { return open.Plan.Rollback })
	if !isWanted(run) || isRollingBack || run.Repeats() != nil {
		return Choice{}, nil
	}
	choice, err := d.startPlanned(ctx, run, request, w)
	if errors.Is(err, runner.ErrOvertaken) { // the next call plans it again
		return Choice{}, nil
	}
	return choice, err
}

// checkChanged returns an error that matches planner.ErrUnchanged if a run would repeat an earlier one, or would ship a
// revision that has failed or been aborted.
func (d *Dispatcher) checkChanged(ctx context.Context, run *planner.Run) error {
	var rejected string
	err := d.Planner.Record.Read(ctx, func(s *rulebook.State) { rejected = s.RejectedIn(&run.Plan) })
	// A run that changes no cluster still has to supersede an open one whose change has been taken back.
	hasNothingToDo := !run.HasChanges() && (len(run.Open) == 0 || run.Repeats() != nil)
	switch {
	case err != nil:
		return err
	case rejected != "":
		return fmt.Errorf("%w: %s has failed or was stopped; push another revision, or start a rollout by hand", planner.ErrUnchanged, rejected)
	case len(run.NewPieces()) == 0 || hasNothingToDo:
		return planner.ErrUnchanged
	default:
		return nil
	}
}
