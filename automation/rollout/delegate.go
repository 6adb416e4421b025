package rollout

import (
	"context"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

// delegate has the executor take the run forward, and tells of what the record shows meanwhile.
func (d *Driver) delegate(ctx context.Context, run int, noWait bool) error {
	after, err := d.record.Last(ctx)
	if err != nil {
		return err
	}
	returned := make(chan error, 1)
	go func() { returned <- d.executeElsewhere(ctx, run, noWait) }()
	for done := false; !done; {
		select {
		case err = <-returned:
			done = true
		case <-time.After(time.Second / 2):
		}
		lasting := context.WithoutCancel(ctx)
		_, _ = d.record.Last(lasting) // progress can do without, and the status will say
		_ = d.record.Forwards(lasting, after, func(number int, e rulebook.Event) bool {
			if after = number; e.Kind == rulebook.ClusterStarted {
				d.tell(Event{Wave: e.Wave, Cluster: e.Cluster, State: Updating, Message: "started"})
			} else if e.Kind == rulebook.WaveReopened {
				d.tell(Event{Wave: e.Wave, Cluster: e.Cluster, Message: e.Message})
			} else if e.Kind == rulebook.ClusterFinished {
				d.tell(eventOf(e.Wave, e.Cluster, *e.Result))
			}
			return true
		})
	}
	return err
}

// executeElsewhere asks again if the workflow that it joined was just ending, or was told not to wait.
func (d *Driver) executeElsewhere(ctx context.Context, run int, noWait bool) error {
	for {
		if err := d.options.Executor.Execute(ctx, d.fleet.Name, noWait); err != nil {
			return err
		}
		action, err := d.next(ctx, run)
		if err != nil || action.Verb == rulebook.Stop || action.Verb == rulebook.Hold || action.Verb == rulebook.Soak && noWait {
			return err
		}
	}
}
