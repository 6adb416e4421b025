package runner

import (
	"context"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/notify"
	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// progressPollInterval is how often the record is read for the progress of a run that an executor runs.
const progressPollInterval = time.Second / 2

// delegate has the executor take a run forward, and meanwhile reports the progress that appears in the record.
func (r *Runner) delegate(ctx context.Context, run int, noWait bool) error {
	reported, err := r.Record.Last(ctx)
	if err != nil {
		return err
	}
	returned := make(chan error, 1)
	go func() { returned <- r.execute(ctx, run, noWait) }()

	// The executor's steps still record their results after the context has ended.
	reading := context.WithoutCancel(ctx)
	for {
		select {
		case err := <-returned:
			r.reportProgress(reading, reported)
			return err
		case <-time.After(progressPollInterval):
			reported = r.reportProgress(reading, reported)
		}
	}
}

// execute calls the executor again if the workflow that it joined was just ending, or had been started with noWait.
func (r *Runner) execute(ctx context.Context, run int, noWait bool) error {
	for {
		if err := r.Executor.Execute(ctx, r.Fleet.Name, noWait); err != nil {
			return err
		}
		action, err := r.nextAction(ctx, run)
		if err != nil {
			return err
		}
		if action.Verb == rulebook.Stop || action.Verb == rulebook.Hold || action.Verb == rulebook.Soak && noWait {
			return nil
		}
	}
}

// reportProgress reports the events after a given number, and returns the number of the last one. It ignores a
// failure to read the record, which the run's final status reports.
func (r *Runner) reportProgress(ctx context.Context, after int) int {
	_, _ = r.Record.Last(ctx) // Forwards alone may use a slightly older state
	_ = r.Record.Forwards(ctx, after, func(number int, e rulebook.Event) bool {
		after = number
		switch e.Kind {
		case rulebook.ClusterStarted:
			r.Notifier.Progress(notify.Event{Wave: e.Wave, Cluster: e.Cluster, State: rulebook.Updating, Message: "started"})
		case rulebook.WaveReopened:
			r.Notifier.Progress(notify.Event{Wave: e.Wave, Cluster: e.Cluster, Message: e.Message})
		case rulebook.ClusterFinished:
			r.Notifier.Progress(notify.ResultEvent(e.Wave, e.Cluster, *e.Result))
		}
		return true
	})
	return after
}
