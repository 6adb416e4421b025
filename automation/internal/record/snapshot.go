package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/fluxfleet/fluxfleet/automation/internal/rulebook"
)

const (
	lastNumber            = 999_999_999_999
	leastSnapshotDistance = 100
	// snapshotsTried is how many of the latest snapshots load tries, before it starts from the first event.
	snapshotsTried = 20
)

type snapshot struct {
	Format int             `json:"format"`
	Event  int             `json:"event"`
	State  *rulebook.State `json:"state"`
}

// Snapshots count down, so that the first key of a listing is the latest.
func snapshotKey(number int) string { return fmt.Sprintf("snapshots/%012d.json", lastNumber-number) }

// load builds the state from the latest usable snapshot and the events after it, or from all events.
func (r *Record) load(ctx context.Context) error {
	keys, err := r.list(ctx, "snapshots/", snapshotsTried)
	if err != nil {
		return err
	}
	r.newestSnapshot, r.gapCheckedAt = 0, time.Time{}
	for _, countdown := range numbersIn(keys) {
		number := lastNumber - countdown
		r.newestSnapshot = max(r.newestSnapshot, number)
		err := r.loadSnapshot(ctx, number)
		// If the fault is an event's, it comes up again on the way from the first event.
		isUnusable := errors.Is(err, errDamaged) || errors.Is(err, errMisfit) || errors.Is(err, fs.ErrNotExist)
		if !isUnusable {
			return err
		}
	}
	r.startFrom(rulebook.State{}, 0)
	return r.replay(ctx)
}

func (r *Record) loadSnapshot(ctx context.Context, number int) error {
	var stored snapshot
	if err := r.get(ctx, snapshotKey(number), &stored); err != nil {
		return err
	}
	if stored.Event != number || stored.State == nil {
		return r.damaged(snapshotKey(number))
	}
	// A snapshot without its event would hide that the events end too early.
	if _, err := r.event(ctx, number); err != nil {
		return err
	}
	r.startFrom(*stored.State, number)
	return r.replay(ctx)
}

func (r *Record) startFrom(state rulebook.State, number int) {
	r.state, r.last, r.snapshotAt = state, number, number
	r.rehearsal, r.loaded = nil, true
}

// snapshotDistance is the most events between two snapshots. A snapshot costs as much as the fleet is
// large, so their distance grows with it.
func (r *Record) snapshotDistance() int {
	return max(leastSnapshotDistance, 2*len(r.state.Clusters), 2*r.state.Run.Size())
}

// snapshotIfDue also supersedes a damaged snapshot, which cannot be overwritten.
func (r *Record) snapshotIfDue(ctx context.Context, latest rulebook.Event) {
	isDue := latest.Kind == rulebook.RunEnded || r.snapshotAt < r.newestSnapshot || r.last-r.snapshotAt >= r.snapshotDistance()
	if !isDue {
		return
	}
	r.snapshotAt = r.last
	// A missing snapshot only makes the next reader slower.
	data, err := json.Marshal(snapshot{format, r.last, &r.state})
	if err == nil {
		_ = r.store.Create(ctx, snapshotKey(r.last), data)
	}
}
