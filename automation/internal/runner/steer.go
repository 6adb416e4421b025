package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/deploy"
	"github.com/fluxfleet/fluxfleet/automation/internal/planner"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/problem"
)

var errStale = errors.New("a run was paused or changed, or a cluster was frozen, suspended or unsuspended, after you read the status; " +
	"check the status, and try again")

type versionKey struct{}

// WithVersion returns a context in which Steer refuses a command unless the record has a State.Version. An empty one matches any.
func WithVersion(ctx context.Context, version string) context.Context {
	return context.WithValue(ctx, versionKey{}, version)
}

// Steer records a person's command, such as an approval or a freeze. A command for a run that names none applies to the only
// open run. One that is repeated is recorded once. It needs no lease.
func (r *Runner) Steer(ctx context.Context, command rulebook.Event) error {
	if command.Kind == rulebook.FleetFrozen { // it may be the record's first event
		if err := r.Backend.Prepare(ctx); err != nil {
			return err
		}
	}
	return r.append(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
		return r.admitCommand(ctx, s, command)
	})
}

// CheckCommand returns the error that Steer would return now, and records nothing.
func (r *Runner) CheckCommand(ctx context.Context, command rulebook.Event) error {
	var refusal error
	err := r.Record.Read(ctx, func(s *rulebook.State) { _, refusal = r.admitCommand(ctx, s, command) })
	return cmp.Or(err, refusal)
}

// admitCommand returns the event to record for a command, or nil if the command has had its effect already.
func (r *Runner) admitCommand(ctx context.Context, s *rulebook.State, command rulebook.Event) (*rulebook.Event, error) {
	event := r.stamp(ctx, command)
	if s.Repeats(*event) {
		return nil, nil
	}
	err := s.CheckCommand(event)
	if errors.Is(err, rulebook.ErrAmbiguous) {
		err = problem.Errorf("%v", err)
	}
	if err != nil {
		return nil, planner.Conflict(err)
	}
	if version, _ := ctx.Value(versionKey{}).(string); version != "" && version != s.Version() {
		return nil, planner.Conflict(errStale)
	}
	return event, nil
}

// Abort aborts each open run that is selected. It needs no lease.
func (r *Runner) Abort(ctx context.Context, isSelected func(*rulebook.Run) bool) error {
	for {
		index := -1
		err := r.append(ctx, func(s *rulebook.State) (*rulebook.Event, error) {
			open := s.Open()
			index = slices.IndexFunc(open, isSelected)
			if index < 0 {
				return nil, nil
			}
			return &rulebook.Event{Kind: rulebook.RunAborted, Run: open[index].Number}, nil
		})
		if err != nil || index < 0 {
			return err
		}
	}
}

// Unlock removes Pulumi's locks on a cluster's stacks, under the fleet lock.
func (r *Runner) Unlock(ctx context.Context, clusterName string) error {
	return r.withLease(ctx, fleetLock, func(ctx context.Context, session deploy.Session) error {
		return deploy.Unlock(ctx, session, clusterName)
	})
}

// Remove uninstalls Flux from some clusters or, if they are gone, only forgets them. It returns the names of those
// that it removed. A failure on one cluster does not stop the others.
func (r *Runner) Remove(ctx context.Context, clusters []rulebook.Cluster, areGone bool) ([]string, error) {
	failures := make([]error, len(clusters))
	err := r.withLease(ctx, fleetLock, func(ctx context.Context, session deploy.Session) error {
		includesCluster := func(run *rulebook.Run) bool {
			return slices.ContainsFunc(clusters, func(c rulebook.Cluster) bool { return run.Steps[c.Target.Cluster] != nil })
		}
		if err := r.Abort(ctx, includesCluster); err != nil { // resuming them would install Flux again
			return err
		}
		var stateID string
		if err := r.Record.Read(ctx, func(s *rulebook.State) {
			stateID = s.ID
			for n, known := range clusters { // a run may have written to them while this waited for the lock
				if latest := s.Known(known.Target.Cluster, nil); latest.Target != nil {
					clusters[n] = latest
				}
			}
		}); err != nil {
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
