package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fluxfleet/fluxfleet/automation/internal/pin"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

// ErrUnchanged is matched when a request with IfChanged starts nothing.
var ErrUnchanged = errors.New("there is nothing new to roll out")

// Start freezes a run, passes it through the pre-checks and records it, but changes no cluster. It
// returns the run's ID. That is not new if a run is unfinished, or the request's Key has started one.
func (d *Driver) Start(ctx context.Context, request Request) (id string, isNew bool, err error) {
	if id, err := d.startedWith(ctx, request.Key, request.String()); id != "" || err != nil {
		return id, false, err
	}
	// If that cannot be done, a new run may be what mends it.
	if latest, err := d.latest(ctx); err == nil && latest.owesRollback {
		_, _, _ = d.StartRollback(ctx, "")
	}
	checkouts := &pin.Checkouts{Env: d.env}
	defer checkouts.Close()
	run, err := d.prepare(ctx, request, checkouts)
	switch {
	case err != nil:
		return "", false, err
	case run.unfinished && request.Key != "":
		return "", false, conflict{fmt.Errorf("run %d is unfinished; wait for it, or abort it", run.number)}
	case run.unfinished:
		return strconv.Itoa(run.number), false, nil
	case request.IfChanged:
		err = d.checkChanged(ctx, &run.plan)
	}
	if err == nil && hasWork(&run.plan) && d.simulated == nil {
		var meanwhile sync.WaitGroup
		meanwhile.Go(func() { d.cli.Warm(ctx) })
		defer meanwhile.Wait()
	}
	if err == nil {
		err = (&inspector{Driver: d, checkouts: checkouts, skipsChecks: request.SkipChecks}).checkRun(ctx, run)
	}
	if err != nil {
		return "", false, err
	}
	return d.start(ctx, run)
}

// startedWith returns the run that a key has started, if any.
func (d *Driver) startedWith(ctx context.Context, key, request string) (id string, err error) {
	var earlier rulebook.Keyed
	if key != "" {
		err = d.record.Read(ctx, func(s *rulebook.State) { earlier = s.Keys[key] })
	}
	switch {
	case earlier.Run == 0:
		return "", err
	case earlier.Request != request:
		return "", conflict{fmt.Errorf("this key started run %d, with another request; use a new key", earlier.Run)}
	}
	return strconv.Itoa(earlier.Run), nil
}

func (d *Driver) checkChanged(ctx context.Context, plan *rulebook.Plan) (unchanged error) {
	err := d.record.Read(ctx, func(s *rulebook.State) {
		if revision := s.RejectedIn(plan); revision != "" {
			unchanged = fmt.Errorf("%w: %.15s has failed or was stopped; push another revision, or ask for a rollout", ErrUnchanged, revision)
		} else if plan.Digest == s.Seen || !hasWork(plan) {
			unchanged = ErrUnchanged
		}
	})
	return cmp.Or(err, unchanged)
}

func hasWork(plan *rulebook.Plan) bool {
	return slices.ContainsFunc(plan.Waves, func(w rulebook.Wave) bool { return !w.Settled })
}

// latest returns the latest run, with only its plan.
func (d *Driver) latest(ctx context.Context) (*frozen, error) {
	run := &frozen{sources: d.sources()}
	err := d.record.Read(ctx, func(s *rulebook.State) {
		if s.Run != nil {
			run.number, run.plan, run.unfinished = s.Run.Number, s.Run.Plan, s.Run.Unfinished()
			run.owesRollback, run.found = s.OwesRollback(), map[string]string{}
			run.started, run.awaitsApproval = s.Run.Started, s.Next(time.Now()).State == rulebook.AwaitingApproval
			for name, step := range s.Run.Steps {
				if run.unfinished && step.State == rulebook.Pending && step.Message != "" {
					run.found[name] = step.Message
				}
			}
		}
		run.names, run.rolledBack = maps.Clone(s.Names), s.RolledBackRevisions()
	})
	if err == nil {
		run.known, err = d.known(ctx)
	}
	return run, err
}

// prepare returns the unfinished run, or freezes a new one.
func (d *Driver) prepare(ctx context.Context, request Request, checkouts *pin.Checkouts) (*frozen, error) {
	run, err := d.latest(ctx)
	switch asked := request.String(); {
	case err != nil:
		return nil, cmp.Or(d.fleet.Validate(), err)
	case !run.unfinished:
		return d.freeze(ctx, request, run, checkouts)
	case asked != "" && asked != run.plan.Request:
		return nil, conflict{problem.Errorf("run %d is unfinished, and was not asked for with %s; go on with a plain rollout, or abort it", run.number, asked)}
	default:
		return run, d.fleet.Each(nil, nil, d.home.Check(len(run.known) > 0))
	}
}

// start records the run that follows the latest. The lease keeps it from a driver that still finishes
// that one's steps, or removes clusters.
func (d *Driver) start(ctx context.Context, run *frozen) (id string, isNew bool, err error) {
	// The driver of a run that has just ended needs a moment to let go.
	if err := d.awaitLease(ctx, 3*time.Second, func(context.Context) error { return nil }); err != nil && !errors.Is(err, ErrBusy) {
		return "", false, err
	}
	followsLatest := func(state *rulebook.State) error {
		if state.Run != nil && (state.Run.Number != run.number || state.Run.Unfinished() && !run.plan.Rollback) {
			return fmt.Errorf("%w: run %d has come in between; try again", ErrBusy, state.Run.Number)
		}
		return nil
	}
	for _, note := range run.plan.Notes {
		d.tell(Event{Message: note})
	}
	err = d.withLease(ctx, followsLatest, func(ctx context.Context, s *session) error {
		var keeps errgroup.Group
		keeps.SetLimit(lookConcurrency)
		for key, description := range run.descriptions {
			keeps.Go(func() error { return s.record.Keep(ctx, key, description) })
		}
		if err := keeps.Wait(); err != nil {
			return err
		}
		if run.plan.Rollback {
			if err := s.abortUnfinished(ctx); err != nil {
				return err
			}
		}
		return s.decide(ctx, func(state *rulebook.State) (*rulebook.Event, error) {
			if err := followsLatest(state); err != nil {
				return nil, err
			}
			return &rulebook.Event{Kind: rulebook.RunStarted, Run: run.number + 1, Plan: &run.plan}, nil
		})
	})
	if err != nil {
		return "", false, err
	}
	d.announce(Event{Message: fmt.Sprintf("run %d started", run.number+1)})
	return strconv.Itoa(run.number + 1), true, nil
}

// abortUnfinished needs no lease.
func (d *Driver) abortUnfinished(ctx context.Context) error {
	return d.record.Append(ctx, func(state *rulebook.State) (*rulebook.Event, error) {
		if !state.Run.Unfinished() {
			return nil, nil
		}
		return d.stamp(ctx, rulebook.Event{Kind: rulebook.RunAborted, Run: state.Run.Number}), nil
	})
}
