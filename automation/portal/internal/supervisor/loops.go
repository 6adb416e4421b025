package supervisor

import (
	"context"
	"errors"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

const (
	// pollInterval is how soon the supervisor notices that another process has let the run advance, as by an approval.
	pollInterval = 2 * time.Second
	// reloadInterval is how often the description is reloaded if Config.Watch is not set.
	reloadInterval = 15 * time.Second
	// WatchActor is the actor that the run record names for a run that Config.Watch started.
	WatchActor = "watch"
)

// resumeRuns resumes any run that can advance and that no other driver is executing.
func (s *Supervisor) resumeRuns() {
	lastFailedRun := ""
	for s.lifetime.Err() == nil {
		driver := s.Driver()
		status, err := driver.Progress(s.lifetime)
		if err == nil && status.Run != nil {
			run := status.Run
			// A failed run is continued once, because onFailure may still require its rollback.
			isNewFailure := run.State == rollout.Failed && run.ID != lastFailedRun
			if isNewFailure {
				lastFailedRun = run.ID
			}
			if isNewFailure || run.State == rollout.Interrupted || run.State == rollout.Soaking {
				err = continueRun(s.lifetime, driver)
			}
		}
		s.setBackgroundError("The run cannot be resumed", err)
		select {
		case <-s.lifetime.Done():
		case <-s.wake:
		case <-time.After(pollInterval):
		}
	}
}

// continueRun returns only the errors that the run's status does not already show.
func continueRun(ctx context.Context, driver *rollout.Driver) error {
	_, err := driver.Continue(ctx, false)
	if errors.Is(err, rollout.ErrFailed) || errors.Is(err, rollout.ErrWaiting) || errors.Is(err, rollout.ErrBusy) {
		return nil
	}
	return err
}

// watch reloads the description regularly. If Config.Watch is set, it also starts a run for any change.
func (s *Supervisor) watch() {
	interval := reloadInterval
	if s.config.Watch > 0 {
		interval = s.config.Watch
	}
	ctx := rollout.WithActor(s.lifetime, WatchActor)
	for ctx.Err() == nil {
		driver, err := s.Reload(ctx)
		if err == nil && s.config.Watch > 0 {
			s.startIfChanged(ctx, driver)
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}

func (s *Supervisor) startIfChanged(ctx context.Context, driver *rollout.Driver) {
	_, _, err := s.StartRun(ctx, func() (string, bool, error) {
		return driver.Start(ctx, rollout.Request{IfChanged: true})
	})
	// A wrapped ErrUnchanged names a revision that is being held back, which the page should show.
	nothingChanged := err == rollout.ErrUnchanged //nolint:errorlint // only the bare error means this
	if nothingChanged || errors.Is(err, rollout.ErrBusy) {
		err = nil
	}
	s.setBackgroundError("No run was started", err)
}
