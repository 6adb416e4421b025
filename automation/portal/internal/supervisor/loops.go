package supervisor

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/rollout"
)

const (
	// pollInterval is how soon the supervisor notices that another process has let the run advance, as by an approval.
	pollInterval = 2 * time.Second
	// Without Config.Watch, the pause between two reloads of the description is reloadPauseFactor times as long as a
	// reload, within these limits. A list of clusters in a stack takes a Pulumi process to read.
	minReloadPause    = 15 * time.Second
	maxReloadPause    = 5 * time.Minute
	reloadPauseFactor = 100
	// WatchActor is the actor that the run record names for a run that Config.Watch started.
	WatchActor = "watch"
)

// resumeRuns resumes each run that can advance and that no other driver is executing, each in a goroutine of its own.
func (s *Supervisor) resumeRuns() {
	// resumed holds the IDs of the runs that have a goroutine.
	var resumed sync.Map
	var triedRollbacks []string
	for s.lifetime.Err() == nil {
		driver := s.Driver()
		status, err := driver.Progress(s.lifetime)
		s.setBackgroundError("The run record cannot be read", err)
		var due []string
		if err == nil {
			// A failed run is continued only once, because its rollback may be refused every time.
			untried := slices.DeleteFunc(slices.Clone(status.RollbackDue), func(id string) bool { return slices.Contains(triedRollbacks, id) })
			triedRollbacks = status.RollbackDue
			due = append(resumable(status.Runs), untried...)
		}
		for _, id := range due {
			if _, isResumed := resumed.LoadOrStore(id, true); isResumed {
				continue
			}
			s.active.Go(func() {
				defer resumed.Delete(id)
				s.setBackgroundError("A run cannot be resumed", continueRun(s.lifetime, driver, id))
			})
		}
		select {
		case <-s.lifetime.Done():
		case <-s.wake:
		case <-time.After(pollInterval):
		}
	}
}

func resumable(open []rollout.Run) []string {
	var ids []string
	for _, run := range open {
		if run.State == rollout.Interrupted || run.State == rollout.Soaking || run.State == rollout.Queued {
			ids = append(ids, run.ID)
		}
	}
	return ids
}

// continueRun returns only the errors that the run's status does not already show.
func continueRun(ctx context.Context, driver *rollout.Driver, id string) error {
	_, err := driver.ContinueRun(ctx, id, false)
	if errors.Is(err, rollout.ErrFailed) || errors.Is(err, rollout.ErrWaiting) || errors.Is(err, rollout.ErrBusy) {
		return nil
	}
	return err
}

// watch reloads the description regularly. If Config.Watch is set, it also starts a run for each sync that changes.
func (s *Supervisor) watch() {
	ctx := rollout.WithActor(s.lifetime, WatchActor)
	for ctx.Err() == nil {
		began := time.Now()
		driver, err := s.Reload(ctx)
		pause := pauseAfterReload(s.config.Watch, time.Since(began), err)
		if err == nil && s.config.Watch > 0 {
			s.startIfChanged(ctx, driver)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// pauseAfterReload returns how long to wait before the next reload. A plan or a new run never waits: it reloads by itself.
func pauseAfterReload(watch, took time.Duration, failure error) time.Duration {
	switch {
	case watch > 0:
		return watch
	case failure != nil: // so that the error disappears soon after it is fixed
		return minReloadPause
	default:
		return min(max(took*reloadPauseFactor, minReloadPause), maxReloadPause)
	}
}

func (s *Supervisor) startIfChanged(ctx context.Context, driver *rollout.Driver) {
	_, _, err := s.StartRun(ctx, func() (string, bool, error) {
		_, err := driver.StartChanged(ctx)
		return "", false, err
	})
	s.setBackgroundError("No run was started", err)
}
