package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/deploy"
	"github.com/fluxfleet/fluxfleet/automation/internal/notify"
	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// Steer records a person's command, such as an approval or a pause, and announces it with the words in done. A
// command without a run number applies to the latest run. It needs no lock.
func (r *Runner) Steer(ctx context.Context, command rulebook.Event, done string) error {
	err := r.Record.Append(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
		event := r.stamp(ctx, command)
		if event.Run == 0 && s.Run != nil {
			event.Run = s.Run.Number
		}
		if err := s.CheckCommand(*event); err != nil {
			return nil, planner.Conflict(err)
		}
		return event, nil
	})
	if err != nil {
		return err
	}
	r.Notifier.Announce(notify.Event{Wave: command.Wave, Cluster: command.Cluster, Message: done + " by " + r.actor(ctx)})
	return nil
}

// StopOtherProcess aborts the run of any process that holds the fleet lock, and waits for it to release the lock.
func (r *Runner) StopOtherProcess(ctx context.Context) error {
	return r.awaitUnlocked(ctx, r.Grace+leaseDuration, r.abortUnfinished)
}

// abortUnfinished aborts the latest run, unless it has ended. It needs no lock.
func (r *Runner) abortUnfinished(ctx context.Context) error {
	return r.Record.Append(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
		if !s.Run.Unfinished() {
			return nil, nil
		}
		return r.stamp(ctx, rulebook.Event{Kind: rulebook.RunAborted, Run: s.Run.Number}), nil
	})
}

// Unlock removes Pulumi's locks on a cluster's stacks, under the fleet lock.
func (r *Runner) Unlock(ctx context.Context, clusterName string) error {
	return r.withLock(ctx, nil, func(ctx context.Context, session deploy.Session) error {
		return deploy.Unlock(ctx, session, clusterName)
	})
}

// Remove uninstalls Flux from some clusters or, if they are gone, only forgets them. It returns the names of those
// that it removed. A failure on one cluster does not stop the others.
func (r *Runner) Remove(ctx context.Context, clusters []rulebook.Cluster, areGone bool) ([]string, error) {
	failures := make([]error, len(clusters))
	err := r.withLock(ctx, nil, func(ctx context.Context, session deploy.Session) error {
		if err := r.abortUnfinished(ctx); err != nil { // resuming it would install Flux again
			return err
		}
		var stateID string
		if err := r.Record.Read(ctx, func(s *rulebook.State) { stateID = s.ID }); err != nil {
			return err
		}
		await.Each(clusters, fleet.DefaultConcurrency, func(n int, known rulebook.Cluster) {
			if areGone {
				failures[n] = r.Deployer.Forget(ctx, session, known)
			} else {
				failures[n] = r.Deployer.Uninstall(ctx, session, stateID, known)
			}
		})
		return nil
	})
	if err != nil {
		return nil, err
	}

	var removed []string
	for n, known := range clusters {
		name := known.Target.Cluster
		if failures[n] != nil {
			failures[n] = fmt.Errorf("cluster %s: %w", name, failures[n])
		} else {
			removed = append(removed, name)
		}
	}
	return removed, errors.Join(failures...)
}
