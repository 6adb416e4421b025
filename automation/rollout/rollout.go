package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// Rollout starts a run, or goes on with the unfinished one, and returns when it has ended or waits
// for a person. It is Start, and then Continue.
//
// A mistake in the input matches fleet.ErrInvalid, and a failed pre-check ErrChecks; both come before
// any change. Once a run exists, its status is returned along with any error: ErrFailed or ErrWaiting.
//
// When the context ends, nothing new is started and Pulumi is given Options.Grace to stop. The run
// stays unfinished, for the next call.
func (d *Driver) Rollout(ctx context.Context, request Request) (*Status, error) {
	id, isNew, err := d.Start(ctx, request)
	if err != nil {
		return nil, err
	}
	if !isNew {
		d.tell(Event{Message: fmt.Sprintf("going on with run %s, as it was frozen; later changes wait for the next run", id)})
	}
	status, err := d.Continue(ctx, request.NoWait)
	if err == nil && status.Run.Rollback && status.Run.ID == id {
		err = fmt.Errorf("%w: this only finished a rollback; roll out again for a new run", ErrFailed)
	}
	return status, err
}

// Continue takes the latest run as far as it can go, as Rollout does, and starts none but the rollback
// that the fleet may ask for after a failure. With noWait it returns ErrWaiting at a soak.
func (d *Driver) Continue(ctx context.Context, noWait bool) (*Status, error) {
	run, err := d.latest(ctx)
	switch {
	case err != nil:
		return nil, err
	case run.number == 0:
		return nil, conflict{errors.New("there is no run yet; start one")}
	case !run.unfinished:
	case d.options.Executor != nil:
		err = d.delegate(ctx, run.number, noWait)
	default:
		err = d.execute(ctx, run.number, noWait)
	}
	status, err := d.conclude(context.WithoutCancel(ctx), run, err)
	if now, _ := d.latest(ctx); errors.Is(err, ErrFailed) && now.number == run.number && now.owesRollback {
		after, undoErr := d.Rollback(ctx)
		return cmp.Or(after, status), errors.Join(err, cmp.Or(undoErr, errors.New("it was rolled back")))
	}
	return status, err
}

// next returns what a run is to do. Once another has followed it, that is to stop.
func (d *Driver) next(ctx context.Context, run int) (action rulebook.Action, err error) {
	err = d.record.Read(ctx, func(s *rulebook.State) {
		if s.Run.Number == run && s.Run.Unfinished() {
			action = s.Next(time.Now())
		}
	})
	return action, err
}

// execute takes a run forward in this process. It holds the lease only while there is work to do.
func (d *Driver) execute(ctx context.Context, run int, noWait bool) error {
	for {
		action, err := d.next(ctx, run)
		if err != nil || action.Verb == rulebook.Stop {
			return err
		}
		err = d.withLease(ctx, nil, func(ctx context.Context, s *session) (err error) {
			action, err = s.drive(ctx)
			return err
		})
		if err != nil || action.Verb != rulebook.Soak {
			return err
		}
		d.announce(Event{Wave: action.Wave.Name, Message: fmt.Sprintf("wave %s soaks until %s", action.Wave.Name, action.Until.Local().Format(time.DateTime))})
		if noWait {
			return nil
		}
		if err := d.soak(ctx, run); err != nil {
			return err
		}
	}
}

// conclude returns the run's status, with the error that stopped the work on it or else its own.
func (d *Driver) conclude(ctx context.Context, run *frozen, stopped error) (*Status, error) {
	status, err := d.recorded(ctx)
	if errors.Is(stopped, ErrBusy) || err != nil {
		return nil, cmp.Or(stopped, err)
	}
	known, _ := d.known(ctx) // just read
	status.Clusters = append(status.Clusters, d.unlisted(known)...)
	if status.Run.ID != strconv.Itoa(run.number) {
		return status, cmp.Or(stopped, d.outcomeOfEarlier(ctx, run.number))
	}
	if run.unfinished && stopped == nil && status.Run.State != Soaking {
		d.announce(Event{Wave: status.Run.Wave, Message: fmt.Sprintf("run %s: %s", status.Run.ID, status.Run.State)})
	}
	return status, cmp.Or(stopped, status.err())
}

// outcomeOfEarlier keeps a later run, such as a rollback, from passing for the one that was asked about.
func (d *Driver) outcomeOfEarlier(ctx context.Context, run int) (outcome error) {
	err := d.record.Read(ctx, func(s *rulebook.State) {
		if s.Run.Number != run+1 || s.Run.Previous != rulebook.Succeeded {
			outcome = fmt.Errorf("%w: run %d has taken the place of run %d", ErrFailed, s.Run.Number, run)
		}
	})
	return cmp.Or(err, outcome)
}
