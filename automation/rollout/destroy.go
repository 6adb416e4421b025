package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"golang.org/x/sync/errgroup"

	"github.com/fluxfleet/fluxfleet/automation/fleet"
	"github.com/fluxfleet/fluxfleet/automation/internal/engine"
	"github.com/fluxfleet/fluxfleet/automation/internal/health"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
	"github.com/fluxfleet/fluxfleet/internal/problem"
	"github.com/fluxfleet/fluxfleet/stacks"
)

// Removal says which clusters to take Flux off.
type Removal struct {
	// Clusters are their names. One that has left the fleet's description can be named too.
	Clusters []string
	// All takes every cluster that has been rolled out to.
	All bool
	// Gone forgets the clusters without touching them, for those that no longer exist.
	Gone bool
}

// Destroy removes the syncs and then the controllers, and forgets the clusters' stacks. Workloads
// stay, unless their sync says DeleteWorkloads, and so do Flux's CRDs and namespace.
//
// It returns the clusters that it removed. One that fails does not keep it from the others.
func (d *Driver) Destroy(ctx context.Context, removal Removal) ([]string, error) {
	known, err := d.known(ctx)
	if err != nil {
		return nil, err
	}
	names, err := removal.names(d.fleet, known)
	if err = cmp.Or(d.fleet.Each(nil, nil), err); err != nil || len(names) == 0 {
		return nil, err
	}
	if err := d.fleet.Each(nil, nil, d.home.Check(true)); err != nil && !removal.Gone {
		return nil, err
	}

	failures := make([]error, len(names))
	err = d.withLease(ctx, nil, func(ctx context.Context, s *session) error {
		if err := s.abortUnfinished(ctx); err != nil { // or it would put Flux back
			return err
		}
		var removals errgroup.Group
		removals.SetLimit(fleet.DefaultConcurrency)
		for i, name := range names {
			removals.Go(func() error {
				if err := s.remove(ctx, name, known[name], removal.Gone); err != nil {
					failures[i] = fmt.Errorf("cluster %s: %w", name, err)
				}
				return nil
			})
		}
		return removals.Wait()
	})
	if err != nil {
		return nil, err
	}
	var removed []string
	for i, name := range names {
		if failures[i] == nil {
			removed = append(removed, name)
		}
	}
	return removed, errors.Join(failures...)
}

// names returns the chosen clusters that have something to remove.
func (r Removal) names(f *fleet.Fleet, known map[string]rulebook.Cluster) ([]string, error) {
	deployed := slices.Sorted(maps.Keys(known))
	if r.All == (len(r.Clusters) > 0) {
		return nil, problem.Errorf("name the clusters to destroy, or give --all, but not both")
	}
	var problems problem.List
	for _, name := range r.Clusters {
		if _, listed := f.Clusters[name]; !listed && known[name].Target == nil {
			problems.Add(nil, "the fleet has no cluster %q; %s", name, problem.Suggest(name, f.Names()))
		}
	}
	return slices.DeleteFunc(deployed, func(name string) bool { return !r.All && !slices.Contains(r.Clusters, name) }), problems.Err()
}

func (s *session) remove(ctx context.Context, name string, known rulebook.Cluster, gone bool) error {
	begin := s.forget
	if !gone {
		s.tell(Event{Cluster: name, State: Updating, Message: "taking Flux off"})
		begin = s.empty
	}
	if err := begin(ctx, known); err != nil {
		return err
	}
	for _, part := range allParts {
		if part == extraPart && s.options.Extra == nil {
			continue // without its program, its state is all that knows of its resources
		}
		if err := s.engine().Remove(ctx, stackName(name, part)); err != nil {
			return err
		}
	}
	return s.append(ctx, rulebook.Event{Kind: rulebook.ClusterRemoved, Cluster: name})
}

func (s *session) empty(ctx context.Context, known rulebook.Cluster) error {
	c, err := s.contactAt(ctx, known.Target, known, s.sources, stacks.Cluster.Reach)
	if errors.Is(err, errUnreachable) {
		return fmt.Errorf("%s; if it no longer exists, add --gone", c.redact(err.Error()))
	} else if err != nil {
		return err
	}
	var stateID string
	if err := s.record.Read(ctx, func(state *rulebook.State) { stateID = state.ID }); err != nil {
		return err
	}
	if err := c.cluster.Stamp(ctx, stateID, false); err != nil {
		return fmt.Errorf("%w; to forget it here, add --gone", err)
	}
	if err := s.forget(ctx, known); err != nil {
		return err
	}
	if err := s.removeFromARM(ctx, c, known); err != nil {
		return err
	}
	// Flux does not delete the workloads of a Kustomization that is suspended when it goes.
	if _, err := c.cluster.Resume(ctx, c.want(known.Target)); err != nil {
		return errors.New(c.redact(err.Error()))
	}
	// The syncs go first, while the controllers can still clear their finalizers.
	for _, part := range slices.Backward(c.resolved.Parts()) {
		if err := s.up(ctx, c, part, engine.Update{Program: c.resolved.Removal()}); err != nil && !errors.Is(err, engine.ErrNoStack) {
			return errors.New(c.redact(err.Error()))
		}
	}
	if s.options.Extra != nil {
		if err := s.up(ctx, c, extraPart, engine.Update{Program: func(*pulumi.Context) error { return nil }}); err != nil && !errors.Is(err, engine.ErrNoStack) {
			return err
		}
	}
	if _, err := c.cluster.Resume(ctx, health.Want{}); err != nil { // nested ones that are left
		return errors.New(c.redact(err.Error()))
	}
	return c.cluster.Stamp(ctx, "", false)
}

// forget drops the fingerprints. Were the removal cut short, a rollout would otherwise skip stacks.
func (s *session) forget(ctx context.Context, known rulebook.Cluster) error {
	change := &rulebook.Change{Identity: known.Identity, Kind: known.Kind, Forget: slices.Sorted(maps.Keys(known.Fingerprints))}
	return s.append(ctx, rulebook.Event{Kind: rulebook.ClusterChanging, Cluster: known.Target.Cluster, Change: change})
}
