package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/await"
	"github.com/fluxfleet/fluxfleet/automation/internal/overview"
	"github.com/fluxfleet/fluxfleet/automation/portal/internal/review"
	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// The methods in this file return what a page shows, and what takes too long to compute for each of its refreshes.

const (
	// pageWait is how long a page waits for a result, before it is shown without it.
	pageWait = 700 * time.Millisecond

	// These say how old each kind of result may get while a page shows it.
	maxPlanAge      = 10 * time.Minute
	maxDriftAge     = 5 * time.Minute
	maxPositionsAge = 2 * time.Minute
	maxTreeAge      = 5 * time.Second
	// sharedResultAge is how old the diff of an open run may be when a page is opened.
	sharedResultAge = time.Minute
)

// Visit says when a page was opened, and when the record last changed in a way that may affect its results.
type Visit struct{ Opened, Changed time.Time }

func (v Visit) freshness(reuse, maxAge time.Duration) freshness {
	outdatedBefore := time.Now().Add(-maxAge)
	if v.Changed.After(outdatedBefore) && v.Changed.Before(time.Now()) { // another machine's clock may be ahead
		outdatedBefore = v.Changed
	}
	return freshness{opened: v.Opened, reuse: reuse, outdatedBefore: outdatedBefore, wait: pageWait}
}

// results are the caches behind those methods.
type results struct {
	plans, rollbacks *cache[*review.Review]
	trees            *cache[overview.Check]
	drifts           *cache[Drift]
	positions        *cache[*rollout.Positions]
	histories        *cache[history]
}

func newResults(s *Supervisor) results {
	return results{
		plans:     newCache[*review.Review](s, 32, 2),
		rollbacks: newCache[*review.Review](s, 16, 2),
		trees:     newCache[overview.Check](s, 100, 8),
		drifts:    newCache[Drift](s, 100, 2),
		positions: newCache[*rollout.Positions](s, 1, 1),
		histories: newCache[history](s, 200, 8),
	}
}

// removeUnusedResults frees what no page has asked for lately.
func (s *Supervisor) removeUnusedResults() {
	for await.Sleep(s.lifetime, time.Minute) == nil {
		s.plans.removeUnused()
		s.rollbacks.removeUnused()
		s.trees.removeUnused()
		s.drifts.removeUnused()
		s.positions.removeUnused()
		s.histories.removeUnused()
	}
}

// Review returns the plan of a rollout. standing must change whenever the plan is known to be out of date. If a pre-check
// fails, the result has both a value and an error, and is computed again like any failure.
func (s *Supervisor) Review(ctx context.Context, request rollout.Request, standing string, visit Visit) Result[*review.Review] {
	var reuse time.Duration
	if request.Run != "" {
		reuse = sharedResultAge
	}
	key := fmt.Sprintf("%q %q %q %t %q", request.Run, request.Wave, request, request.IgnoreWindows, standing)
	return s.plans.get(ctx, key, visit.freshness(reuse, maxPlanAge), func(ctx context.Context, _ *review.Review) (*review.Review, error) {
		return reviewOf(s.plan(ctx, request))
	})
}

// ReviewRollback is Review for a rollback.
func (s *Supervisor) ReviewRollback(ctx context.Context, request rollout.RollbackRequest, visit Visit) Result[*review.Review] {
	return s.rollbacks.get(ctx, request.String(), visit.freshness(0, maxPlanAge), func(ctx context.Context, _ *review.Review) (*review.Review, error) {
		return reviewOf(s.Driver().PlanRollback(ctx, request))
	})
}

// reviewOf returns an error beside the review of a plan that could not reach some cluster, so that it is computed again.
func reviewOf(plan *rollout.Plan, err error) (*review.Review, error) {
	if err == nil && plan.HasUnreachableClusters() {
		err = errors.New("some clusters could not be reached")
	}
	return review.Of(plan), err
}

// Tree returns a health check of a cluster with its tree of objects. The overview then shows that check too. wait is how long to
// wait for it, if that is longer than a page would.
func (s *Supervisor) Tree(ctx context.Context, cluster string, visit Visit, wait time.Duration) Result[overview.Check] {
	f := visit.freshness(maxTreeAge, maxTreeAge)
	f.wait = max(f.wait, wait)
	return s.trees.get(ctx, cluster, f, func(ctx context.Context, _ overview.Check) (overview.Check, error) {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		check, err := s.Driver().Overview().Check(ctx, cluster, true)
		if err == nil {
			s.monitor.store(cluster, check)
		}
		return check, err
	})
}

// Drift is how a cluster differs from its release.
type Drift struct {
	// Changes are the lines of the diff that would restore it.
	Changes []string
	// Unchecked says what could not be compared.
	Unchecked []string
}

// Drift returns the drift of a cluster.
func (s *Supervisor) Drift(ctx context.Context, cluster string, visit Visit) Result[Drift] {
	f := visit.freshness(0, maxDriftAge)
	f.wait = 0
	return s.drifts.get(ctx, cluster, f, func(ctx context.Context, _ Drift) (Drift, error) {
		drift, unchecked, err := s.Driver().ClusterDrift(ctx, cluster)
		if drift.Error != "" {
			err = errors.New(drift.Error)
		}
		return Drift{Changes: drift.Changes, Unchecked: unchecked}, err
	})
}

// Positions returns what the sources last said about each wave's revisions, or nil. It never waits for them.
func (s *Supervisor) Positions(ctx context.Context, visit Visit) *rollout.Positions {
	f := freshness{outdatedBefore: visit.freshness(0, maxPositionsAge).outdatedBefore}
	return s.positions.get(ctx, "", f, func(ctx context.Context, _ *rollout.Positions) (*rollout.Positions, error) {
		return s.Driver().Syncs(ctx)
	}).Value
}

// history is a page of the history, as of the entry with the ID latest.
type history struct {
	entries []rollout.Entry
	latest  int
}

// History returns a page of the history, the oldest entry first. It reads only the events that are new since the last call,
// because one cluster's entries can be far apart in the record of a large fleet.
func (s *Supervisor) History(ctx context.Context, page rollout.Page) Result[[]rollout.Entry] {
	f := freshness{outdatedBefore: time.Now(), wait: pageWait}
	result := s.histories.get(ctx, fmt.Sprintf("%#v", page), f, func(ctx context.Context, earlier history) (history, error) {
		driver := s.Driver()
		newest, err := driver.History(ctx, rollout.Page{Before: page.Before, Limit: 1})
		if err != nil || len(newest) == 0 || newest[0].ID == earlier.latest {
			return earlier, err
		}
		added, err := driver.History(ctx, rollout.Page{Cluster: page.Cluster, Run: page.Run, After: earlier.latest, Before: newest[0].ID + 1, Limit: page.Limit})
		if err != nil {
			return earlier, err
		}
		entries := slices.Concat(earlier.entries, added)
		return history{entries: entries[max(0, len(entries)-page.Limit):], latest: newest[0].ID}, nil
	})
	return Result[[]rollout.Entry]{Value: result.Value.entries, Err: result.Err, At: result.At, IsPending: result.IsPending}
}
