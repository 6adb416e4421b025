package supervisor

import (
	"context"
	"errors"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

// Plan returns what a rollout would change. Failed pre-checks are part of the plan, not an error.
func (s *Supervisor) Plan(ctx context.Context, request rollout.Request) (*rollout.Plan, error) {
	if err := s.plans.slots.acquire(ctx); err != nil {
		return nil, err
	}
	defer s.plans.slots.release()
	return withFailedChecks(s.plan(ctx, request))
}

// PlanRollback is Plan for a rollback. It never waits for the plan of a rollout.
func (s *Supervisor) PlanRollback(ctx context.Context, request rollout.RollbackRequest) (*rollout.Plan, error) {
	if err := s.rollbacks.slots.acquire(ctx); err != nil {
		return nil, err
	}
	defer s.rollbacks.slots.release()
	return withFailedChecks(s.Driver().PlanRollback(ctx, request))
}

func (s *Supervisor) plan(ctx context.Context, request rollout.Request) (*rollout.Plan, error) {
	driver, err := s.Reload(ctx)
	if err != nil && request.Run == "" {
		return nil, err
	}
	if err != nil {
		driver = s.Driver() // an open run's plan is frozen, so the last valid description is enough
	}
	return driver.Plan(ctx, request)
}

func withFailedChecks(plan *rollout.Plan, err error) (*rollout.Plan, error) {
	if err != nil && !errors.Is(err, rollout.ErrChecks) {
		return nil, err
	}
	return plan, nil
}

// LiveStatus checks the health of every cluster. That is as expensive as a plan, so it shares Plan's limit.
func (s *Supervisor) LiveStatus(ctx context.Context) (*rollout.Status, error) {
	if err := s.plans.slots.acquire(ctx); err != nil {
		return nil, err
	}
	defer s.plans.slots.release()
	return s.Driver().Status(ctx)
}
