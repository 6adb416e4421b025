package supervisor

import (
	"context"
	"errors"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// planCacheLifetime is how long a cached plan is reused.
const planCacheLifetime = time.Minute

// cachedPlan is the plan of a run that is waiting for approval, which every open page requests.
type cachedPlan struct {
	plan *rollout.Plan
	// key identifies the run and the wave that it is waiting at.
	key     string
	builtAt time.Time
}

// Plan returns what a rollout would change. Failed pre-checks are part of the plan, not an error.
func (s *Supervisor) Plan(ctx context.Context, request rollout.Request) (*rollout.Plan, error) {
	if err := s.planning.acquire(ctx); err != nil {
		return nil, err
	}
	defer s.planning.release()

	status, err := s.Driver().Progress(ctx)
	if err != nil {
		return nil, err
	}
	run := status.Run
	isPlanOfWaitingRun := run != nil && run.State == rollout.AwaitingApproval && request.String() == ""
	if !isPlanOfWaitingRun {
		driver, err := s.Reload(ctx)
		if err != nil {
			return nil, err
		}
		return buildPlan(ctx, driver, request)
	}

	key := run.ID + " " + run.Wave
	if s.cachedPlan.key == key && time.Since(s.cachedPlan.builtAt) < planCacheLifetime {
		return s.cachedPlan.plan, nil
	}
	driver, err := s.Reload(ctx)
	if err != nil {
		driver = s.Driver() // the run's plan is frozen, so the last valid description is enough
	}
	plan, err := buildPlan(ctx, driver, request)
	if err != nil {
		return nil, err
	}
	s.cachedPlan = cachedPlan{plan: plan, key: key, builtAt: time.Now()}
	return plan, nil
}

func buildPlan(ctx context.Context, driver *rollout.Driver, request rollout.Request) (*rollout.Plan, error) {
	plan, err := driver.Plan(ctx, request)
	if err != nil && !errors.Is(err, rollout.ErrChecks) {
		return nil, err
	}
	return plan, nil
}

// LiveStatus checks the health of every cluster. That is as expensive as a plan, so it shares Plan's limit.
func (s *Supervisor) LiveStatus(ctx context.Context) (*rollout.Status, error) {
	if err := s.planning.acquire(ctx); err != nil {
		return nil, err
	}
	defer s.planning.release()
	return s.Driver().Status(ctx)
}
